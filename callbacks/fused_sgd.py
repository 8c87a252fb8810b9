"""Letting torch's fused SGD train weights that get their first gradient late."""

import torch


def allow_late_gradients(optimizer: torch.optim.Optimizer) -> None:
    """The fused kernel fails if only some weights have a momentum, so give the others one of zero."""
    if not isinstance(optimizer, torch.optim.SGD):
        return
    for group in optimizer.param_groups:
        for weight in group["params"] if group["fused"] and group["momentum"] else ():
            if optimizer.state[weight].get("momentum_buffer") is None:
                optimizer.state[weight]["momentum_buffer"] = torch.zeros_like(weight)
