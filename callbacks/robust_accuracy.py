"""Accuracy under attack, as a metric to monitor or search for."""

import math
import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

import torch
from torch import Tensor

from lightning_nas.callbacks.base import DropInCallback
from lightning_nas.callbacks.batches import INPUTS, TARGETS, Forward, Selector, predict
from lightning_nas.callbacks.measuring import measuring, sum_over_ranks
from lightning_nas.callbacks.pgd import PGD
from lightning_nas.callbacks.pixels import PerChannel, PixelScale


@dataclass
class _Tally:
    """One data loader's pass."""

    chosen: Tensor | None = None  # which of its examples are attacked; None for all
    seen: int = 0
    attacked: int = 0
    robust: int = 0
    waiting: list[tuple[Tensor, Tensor]] = field(default_factory=list)


class RobustAccuracy(DropInCallback):
    """Logs `val_robust_accuracy` and `test_robust_accuracy`: the share of examples that an ℓ∞ PGD attack cannot break.

    An example counts only if it is right as it is and at every step of every restart. That is an upper bound on the
    true robust accuracy, and tighter the more steps and restarts there are.

    Args:
        epsilon: How far each pixel may move, in pixel units: 8 of 255 grey levels is 0.0314.
        steps: Attack steps.
        step_size: How far a step moves each pixel. By default 2.5 * epsilon / steps.
        restarts: Attacks on each example, from different random starts.
        max_examples: Attack at most this many of a loader's examples, the same random ones each time.
        stages: When to measure. Two of these callbacks give a quick attack for validation and a strong one for test.
        name: The metric's name after `val_` or `test_`.
        mean: What the data loader subtracts from the pixels, if it normalises them: one value or one a channel.
        std: What the data loader then divides by.
        bounds: The lowest and the highest pixel value, or None for unbounded inputs.
        inputs: The inputs' key or position in the batch, or a function of the batch.
        targets: The same for the class indices.
        outputs: The same for the logits in the model's output.
        forward: The method or submodule that maps inputs to outputs, if not `forward`.
    """

    def __init__(
        self,
        epsilon: float = 8 / 255,
        steps: int = 20,
        step_size: float | None = None,
        restarts: int = 1,
        max_examples: int | None = None,
        stages: Sequence[Literal["val", "test"]] = ("val", "test"),
        name: str = "robust_accuracy",
        mean: PerChannel = 0.0,
        std: PerChannel = 1.0,
        bounds: tuple[float, float] | None = (0.0, 1.0),
        inputs: Selector = None,
        targets: Selector = None,
        outputs: Selector = None,
        forward: Forward = None,
    ) -> None:
        self.keep_arguments(locals())
        if restarts < 1 or (max_examples is not None and max_examples < 1):
            raise ValueError(f"`restarts` and `max_examples` must be at least 1, not {restarts} and {max_examples}.")
        if not stages or not set(stages) <= {"val", "test"}:
            raise ValueError(f"`stages` must be a list of 'val', 'test' or both, not {stages!r}.")
        self.attack = PGD(epsilon, steps, step_size, scale=PixelScale(mean, std, bounds))
        self.restarts, self.max_examples, self.stages, self.name = restarts, max_examples, stages, name
        self.inputs, self.targets, self.outputs, self.forward = inputs, targets, outputs, forward
        self._tallies: dict[int, _Tally] = defaultdict(_Tally)

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        if "val" in self.stages and not trainer.enable_validation:
            warnings.warn(f"There is no validation, so `val_{self.name}` will not be measured.", stacklevel=1)

    def on_validation_epoch_start(self, trainer: Any, pl_module: Any) -> None:
        self._tallies.clear()

    def on_validation_batch_end(
        self, trainer: Any, pl_module: Any, outputs: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        if _stage(trainer) not in self.stages:
            return
        inputs, targets = INPUTS.find(batch, self.inputs), TARGETS.find(batch, self.targets)
        tally, size = self._tallies[dataloader_idx], len(inputs)
        if tally.seen == 0:
            self.attack.scale.check(inputs)
            tally.chosen = self._choose(_batch_counts(trainer)[dataloader_idx] * size, trainer.world_size)
        if tally.chosen is not None:
            rows = tally.chosen[tally.seen : tally.seen + size].nonzero()[:, 0]
            inputs, targets = inputs[rows], targets[rows]
        tally.seen += size
        if tally.waiting and tally.waiting[0][0].shape[1:] != inputs.shape[1:]:
            self._attack_waiting(pl_module, tally)
        if len(inputs):
            tally.waiting.append((inputs, targets))
        # A thin sample is gathered into full batches, which are far quicker to attack.
        if sum(len(waiting) for waiting, _ in tally.waiting) >= size:
            self._attack_waiting(pl_module, tally)

    def on_validation_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        if _stage(trainer) not in self.stages:
            return
        loaders = len(_batch_counts(trainer))
        for index in range(loaders):
            tally = self._tallies[index]
            self._attack_waiting(pl_module, tally)
            counts = torch.tensor([tally.robust, tally.attacked], device=pl_module.device)
            robust, attacked = sum_over_ranks(trainer, counts).tolist()
            if attacked:
                suffix = f"/dataloader_idx_{index}" if loaders > 1 else ""
                name = f"{_stage(trainer)}_{self.name}{suffix}"
                pl_module.log(name, robust / attacked, prog_bar=True, sync_dist=True, add_dataloader_idx=False)

    on_test_epoch_start = on_validation_epoch_start
    on_test_batch_end = on_validation_batch_end
    on_test_epoch_end = on_validation_epoch_end

    def _choose(self, examples: float, world_size: int) -> Tensor | None:
        """A random sample, since a loader's first examples may all be of one class."""
        if self.max_examples is None:
            return None
        count = math.ceil(self.max_examples / world_size)
        if math.isinf(examples):  # a loader of unknown length
            return torch.ones(count, dtype=torch.bool)
        return torch.randperm(int(examples), generator=torch.Generator().manual_seed(0)) < count

    def _attack_waiting(self, pl_module: Any, tally: _Tally) -> None:
        if not tally.waiting:
            return
        model = partial(predict, pl_module, forward=self.forward, outputs=self.outputs)
        with measuring(pl_module, seed=tally.attacked, gradients=True):
            inputs, targets = (torch.cat(parts) for parts in zip(*tally.waiting, strict=True))
            tally.robust += int(self.attack.survivors(model, inputs, targets, self.restarts).sum())
        tally.attacked += len(inputs)
        tally.waiting.clear()


def _stage(trainer: Any) -> str:
    return "test" if trainer.testing else "val"


def _batch_counts(trainer: Any) -> list[float]:
    """The number of batches of each loader that is being evaluated."""
    if trainer.testing:
        return trainer.num_test_batches
    return trainer.num_sanity_val_batches if trainer.sanity_checking else trainer.num_val_batches
