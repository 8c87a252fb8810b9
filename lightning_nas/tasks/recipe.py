"""The optimizers and the learning-rate schedule of the built-in supervised tasks."""

import math
from typing import Literal

import torch
from torch import nn

from lightning_nas.callbacks.fused_sgd import allow_late_gradients
from lightning_nas.tasks.muon import Muon

OptimizerName = Literal["sgd", "adamw", "muon"]

DEFAULTS = {"sgd": (0.1, 5e-4), "adamw": (3e-3, 0.05), "muon": (0.01, 0.05)}
"""Each optimizer's learning rate and weight decay."""
WARM_UP = 0.15


def make_optimizer(
    network: nn.Module, name: OptimizerName, lr: float | None, weight_decay: float | None, fused: bool
) -> torch.optim.Optimizer:
    """An optimizer that decays weights, but not biases and norms."""
    lr = DEFAULTS[name][0] if lr is None else lr
    weight_decay = DEFAULTS[name][1] if weight_decay is None else weight_decay
    trained = [parameter for parameter in network.parameters() if parameter.requires_grad]
    weights, others = [p for p in trained if p.ndim > 1], [p for p in trained if p.ndim <= 1]
    groups = [{"params": weights, "weight_decay": weight_decay}, {"params": others, "weight_decay": 0.0}]
    if name == "muon":
        return Muon(groups, lr)
    if name == "adamw":
        return torch.optim.AdamW(groups, lr, betas=(0.9, 0.99), fused=fused)
    optimizer = torch.optim.SGD(groups, lr, momentum=0.9, nesterov=True, fused=fused)
    allow_late_gradients(optimizer)  # a network may skip layers, or have them unfrozen later
    return optimizer


def lr_factor(step: int, total_steps: float) -> float:
    """A triangle: up over the first steps, then down to zero after the last. Constant if training has no end."""
    if not 0 < total_steps < math.inf:
        return 1.0
    peak = math.ceil(WARM_UP * total_steps)
    return (step + 1) / peak if step < peak else max(total_steps - step, 0) / max(total_steps - peak, 1)
