"""The learning-rate schedule of the text tasks and the world model."""

import math
from typing import Any

import torch


def linear_decay(optimizer: torch.optim.Optimizer, steps: float, share: float = 0.5) -> Any:
    """What `configure_optimizers` returns for a rate that falls to zero over the last `share` of `steps`.

    In a run of unknown length the rate stays constant.
    """
    if not (share and 0 < steps < math.inf):
        return optimizer
    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min(1.0, max(1 - step / steps, 0) / share))
    return [optimizer], [{"scheduler": scheduler, "interval": "step"}]
