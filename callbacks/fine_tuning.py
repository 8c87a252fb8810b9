"""Fitting a new head on a frozen backbone, then the backbone too at a lower rate."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from lightning.pytorch.callbacks import BaseFinetuning
from torch import Tensor, nn
from torch.optim import Optimizer

from lightning_nas.callbacks.base import DropInCallback
from lightning_nas.callbacks.fused_sgd import allow_late_gradients


class FineTuning(DropInCallback, BaseFinetuning):  # type: ignore[misc]
    """Keeps a backbone frozen, BatchNorm statistics included, and then trains it at a share of the learning rate.

    It adds no parameter group in mid-training, so it works with any scheduler, under DDP and after resuming.

    Args:
        backbone: The names of the submodules to freeze.
        head: Instead, the names of those not to freeze, such as `net.fc`. The backbone is everything else.
        unfreeze_at: An epoch, or below 1 a share of all training steps. None keeps the backbone frozen.
        lr_ratio: The backbone's learning rate as a share of the optimizer's.
        train_bn: Whether the backbone's BatchNorm layers follow the new data once it is unfrozen.
    """

    def __init__(
        self,
        backbone: str | Sequence[str] = "backbone",
        head: str | Sequence[str] | None = None,
        unfreeze_at: int | float | None = 0.25,
        lr_ratio: float = 0.1,
        train_bn: bool = True,
    ) -> None:
        super().__init__()
        if head is not None and backbone != "backbone":
            raise ValueError("Set `backbone` or `head`, not both.")
        if unfreeze_at is not None and not 0 < unfreeze_at < 1:
            if unfreeze_at < 0 or unfreeze_at % 1:
                raise ValueError(f"`unfreeze_at` must be an epoch, a share below 1 or None, not {unfreeze_at}.")
            unfreeze_at = int(unfreeze_at)  # a saved config may have 2.0 for 2
        if not lr_ratio > 0:
            raise ValueError(f"`lr_ratio` must be positive, not {lr_ratio}. To never unfreeze, set `unfreeze_at=None`.")
        self.backbone, self.head = backbone, head
        self.unfreeze_at, self.lr_ratio, self.train_bn = unfreeze_at, lr_ratio, train_bn
        self.frozen: bool | None = None
        self._modes: dict[nn.Module, bool] = {}  # the backbone's layers, and whether each was in training mode
        self._weights: list[nn.Parameter] = []  # without those that the user keeps frozen
        self._before_step: list[Tensor] = []
        self._unfreezing_step = 0.0

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        if stage == "fit":
            self.until_teardown(self._holding_backbone(pl_module))
            super().setup(trainer, pl_module, stage)

    def freeze_before_training(self, pl_module: Any) -> None:
        # Weights that will train must still look trainable to `configure_optimizers` and to DDP.
        # Modes wait for the first batch, since Lightning warns of layers that start in evaluation mode.
        if self.unfreeze_at is None:
            for weight in self._weights:
                weight.requires_grad = False

    def on_fit_start(self, trainer: Any, pl_module: Any) -> None:
        if self.unfreeze_at is not None:  # the optimizer may hold the head alone
            held = {weight for each in trainer.optimizers for group in each.param_groups for weight in group["params"]}
            trainer.optimizers[0].param_groups[0]["params"] += [w for w in self._weights if w not in held]

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        if isinstance(self.unfreeze_at, float):
            steps = trainer.estimated_stepping_batches
            if not 0 <= steps < math.inf:
                raise ValueError("Training has no known length to take a share of. Set `unfreeze_at` to an epoch.")
            self._unfreezing_step = self.unfreeze_at * steps
        for optimizer in trainer.optimizers:
            allow_late_gradients(optimizer)
            self.until_teardown(optimizer.register_step_pre_hook(self._remember_weights))
            self.until_teardown(optimizer.register_step_post_hook(self._shorten_step))

    def finetune_function(self, pl_module: Any, epoch: int, optimizer: Optimizer) -> None:
        self.frozen = None  # the module may have called `train()` between epochs

    def on_train_batch_start(self, trainer: Any, pl_module: Any, batch: Any, batch_idx: int) -> None:
        if isinstance(self.unfreeze_at, float):
            frozen = trainer.global_step < self._unfreezing_step
        else:
            frozen = self.unfreeze_at is None or trainer.current_epoch < self.unfreeze_at
        if frozen != self.frozen:
            # DDP waits for every gradient that it saw at the start, so there they are computed and then dropped.
            self._set_frozen(frozen, keep_gradients=trainer.model is not pl_module and self.unfreeze_at is not None)

    def on_before_optimizer_step(self, trainer: Any, pl_module: Any, optimizer: Optimizer) -> None:
        if self.frozen:
            for weight in self._weights:
                weight.grad = None

    def state_dict(self) -> dict[str, Any]:
        return {}  # everything follows from the Trainer's progress

    def _set_frozen(self, frozen: bool, keep_gradients: bool = False) -> None:
        self.frozen = frozen
        for layer, training in self._modes.items():
            fixed_statistics = not self.train_bn and getattr(layer, "track_running_stats", False)
            layer.training = training and not (frozen or fixed_statistics)
        for weight in self._weights:
            weight.requires_grad = keep_gradients or not frozen

    def _remember_weights(self, optimizer: Optimizer, args: Any, kwargs: Any) -> None:
        unchanged = self.frozen or self.lr_ratio == 1
        self._before_step = [] if unchanged else [weight.detach().clone() for weight in self._weights]

    @torch.no_grad()
    def _shorten_step(self, optimizer: Optimizer, args: Any, kwargs: Any) -> None:
        # A step is proportional to the learning rate, so this equals a lower rate, and no scheduler needs to know.
        for weight, before in zip(self._weights, self._before_step, strict=False):
            weight.lerp_(before, 1 - self.lr_ratio)
        self._before_step = []

    @contextmanager
    def _holding_backbone(self, module: nn.Module) -> Iterator[None]:
        names = self.backbone if self.head is None else self.head
        names = [names] if isinstance(names, str) else list(names)
        layers = dict(module.named_modules(remove_duplicate=False))
        if missing := [name for name in names if name not in layers]:
            raise ValueError(
                f"{type(module).__name__} has no submodule {missing[0]!r}. Set `backbone` or `head` to names such as "
                f"{[name for name in layers if name and name.count('.') < 2][:30]}."
            )
        named = {layer for name in names for layer in layers[name].modules()}
        weights = {weight for name in names for weight in layers[name].parameters()}
        if self.head is not None:
            named = {layer for layer in layers.values() if named.isdisjoint(layer.modules())}
            weights = set(module.parameters()) - weights
        trainable = [weight for weight in module.parameters() if weight.requires_grad]
        if self.unfreeze_at != 0 and weights.issuperset(trainable):
            raise ValueError("Nothing would train while the backbone is frozen. Leave the head out of `backbone`.")
        self._modes = {layer: layer.training for layer in named}
        self._weights = [weight for weight in trainable if weight in weights]
        try:
            yield
        finally:
            for layer, training in self._modes.items():
                layer.training = training
            for weight in self._weights:
                weight.requires_grad = True
            self.frozen, self._modes, self._weights, self._before_step = None, {}, [], []
