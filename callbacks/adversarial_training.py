"""Training on adversarial examples (Madry et al., 2018)."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from lightning_nas.callbacks.base import DropInCallback
from lightning_nas.callbacks.batches import INPUTS, TARGETS, Forward, Selector, predict
from lightning_nas.callbacks.losses import Loss, check_loss, example_losses
from lightning_nas.callbacks.measuring import evaluating
from lightning_nas.callbacks.pgd import PGD, log_odds_of_error
from lightning_nas.callbacks.pixels import PerChannel, PixelScale
from lightning_nas.callbacks.step_seeds import StepSeeds
from lightning_nas.callbacks.wrapping import replaced_batch


class AdversarialTraining(DropInCallback):
    """Replaces each training batch's inputs with the result of an ℓ∞ PGD attack on the current model.

    Args:
        epsilon: How far each pixel may move, in pixel units: 8 of 255 grey levels is 0.0314.
        steps: Attack steps for each batch. Each costs a forward and a backward pass.
        step_size: How far a step moves each pixel. By default 2.5 * epsilon / steps.
        warmup_steps: Optimizer steps over which epsilon and the step size rise from zero. Without them a small
            network under a large epsilon can collapse to a constant.
        fraction: The share of each batch that is attacked. The rest stays clean.
        mean: What the data loader subtracts from the pixels, if it normalises them: one value or one a channel.
        std: What the data loader then divides by.
        bounds: The lowest and the highest pixel value, or None for unbounded inputs.
        loss: What the attack raises where the model is not a classifier: binary_cross_entropy (multi-label), mse,
            cross_entropy (segmentation), or a function of outputs and targets with a value for each example.
        inputs: The inputs' key or position in the batch, or a function of the batch.
        targets: The same for the targets.
        outputs: The same for the logits in the model's output.
        forward: The method or submodule that maps inputs to outputs, if not `forward`.
    """

    def __init__(
        self,
        epsilon: float = 8 / 255,
        steps: int = 10,
        step_size: float | None = None,
        warmup_steps: int = 0,
        fraction: float = 1.0,
        mean: PerChannel = 0.0,
        std: PerChannel = 1.0,
        bounds: tuple[float, float] | None = (0.0, 1.0),
        loss: Loss | None = None,
        inputs: Selector = None,
        targets: Selector = None,
        outputs: Selector = None,
        forward: Forward = None,
    ) -> None:
        self.keep_arguments(locals())
        if not 0 < fraction <= 1:
            raise ValueError(f"`fraction` must be above 0 and at most 1, not {fraction}.")
        if warmup_steps < 0:
            raise ValueError(f"`warmup_steps` must not be negative, but is {warmup_steps}.")
        if loss is not None:
            check_loss(loss)
        self.attack = PGD(epsilon, steps, step_size, scale=PixelScale(mean, std, bounds))
        self.warmup_steps, self.fraction = warmup_steps, fraction
        self.loss = log_odds_of_error if loss is None else partial(example_losses, loss=loss)
        self.inputs, self.targets, self.outputs, self.forward = inputs, targets, outputs, forward
        self._seeds = StepSeeds(stream=1)
        self._checked = False

    def on_fit_start(self, trainer: Any, pl_module: Any) -> None:
        self._checked = False
        self.until_teardown(replaced_batch(pl_module, partial(self._attacked, trainer, pl_module)))

    def state_dict(self) -> dict[str, Any]:
        return self._seeds.state_dict()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._seeds.load_state_dict(state_dict)

    def _attacked(self, trainer: Any, pl_module: Any, batch: Any) -> Any:
        inputs, targets = INPUTS.find(batch, self.inputs), TARGETS.find(batch, self.targets)
        if not self._checked:  # once, because it waits for the device
            self.attack.scale.check(inputs)
            self._checked = True
        count = math.ceil(self.fraction * len(inputs))
        model = partial(predict, pl_module, forward=self.forward, outputs=self.outputs)
        generator = self._seeds.generator(trainer, inputs.device)
        with evaluating(pl_module):
            attack = self._attack_at(trainer.global_step)
            attacked = attack.perturb(model, inputs[:count], targets[:count], self.loss, generator)
        if count < len(inputs):
            attacked = torch.cat([attacked, inputs[count:]])
        return INPUTS.replace(batch, attacked, self.inputs)

    def _attack_at(self, step: int) -> PGD:
        if step >= self.warmup_steps:
            return self.attack
        share, step_size = (step + 1) / self.warmup_steps, self.attack.step_size
        return replace(self.attack, epsilon=share * self.attack.epsilon, step_size=step_size and share * step_size)
