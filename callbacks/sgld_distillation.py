"""Bayesian dark knowledge (Korattikara et al., 2015): SGLD samples teach one student as they are drawn."""

import math
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, get_args

import torch
from torch import Tensor, nn

from lightning_nas.callbacks.base import DropInCallback
from lightning_nas.callbacks.batches import Forward, Selector
from lightning_nas.callbacks.likelihoods import (
    Forecast,
    Gaussian,
    LikelihoodName,
    Scores,
    draw_reliability,
    make_likelihood,
    mean_and_log_variance,
)
from lightning_nas.callbacks.logs import PacedFigures
from lightning_nas.callbacks.measuring import evaluating, measuring, own_randomness, sum_over_ranks
from lightning_nas.callbacks.running_ensemble import RunningEnsemble
from lightning_nas.callbacks.sgld import mixed_seed
from lightning_nas.callbacks.sgld_sampler import ModelAccess, Sampler, check_finite
from lightning_nas.callbacks.students import InputsName, Student, perturbed_inputs
from lightning_nas.callbacks.wrapping import wrapped_training_step

BURN_IN_SHARE, LONGEST_BURN_IN = 0.2, 1000
ENSEMBLE_MEMBERS, LONGEST_THINNING = 50, 100
LOWEST_STUDENT_LR, HIGHEST_STUDENT_LR = 3e-3, 2e-2


class SGLDDistillation(DropInCallback):
    """Trains the module with SGLD, and distils the posterior's predictions into one network, `student`.

    It replaces the module's optimizer, schedulers and loss, and leaves a posterior sample in the module. It logs
    accuracy (or RMSE), NLL and calibration error as `val_student_nll`, `val_ensemble_ece`, `val_sample_accuracy`, etc.

    Args:
        student: A network from inputs to logits; for regression, to each example's means and then as many
            log-variances. By default a copy of the module, which follows it until burn-in ends.
        likelihood: What the module's outputs are: logits of one class, logits of several labels, or means.
        step_size: SGLD's η, or a function from the number of steps so far to η. The default scales with the size of
            the training set, and is lowered if the first gradient is steep.
        prior_precision: Of the zero-mean Gaussian prior on each weight.
        noise_precision: A regression's 1 / noise variance. By default it is inferred from the residuals.
        temperature: 1 samples the posterior, and less sharpens it.
        preconditioned: Adapt the step to each weight, as RMSprop does.
        burn_in: Steps before samples count. By default a fifth of training, and at most 1,000.
        thinning: Steps between the ensemble's samples. By default enough for 50 samples, and at most 100.
        ensemble_examples: The most validation examples that the ensemble is scored on. 0 turns it off.
        student_every: Steps between the student's updates.
        student_lr: Adam's first learning rate. It falls to zero by the end of training. By default it is the size of
            SGLD's noise in a step, kept between 0.003 and 0.02.
        student_weight_decay: AdamW's.
        student_inputs: What the student learns on: training inputs with noise, also mixed with one another, uniform
            over their range, or a function from a batch of training inputs to as many new ones.
        input_noise: That noise, in standard deviations of the inputs. For uniform, the margin around their range.
        dataset_size: The number of training examples, for a loader that cannot be counted.
        inputs: The inputs' key or position in the batch, or a function of the batch.
        targets: The same for the targets.
        outputs: The same for the predictions in the model's output.
        forward: The method or submodule that maps inputs to outputs, if not `forward`.
    """

    def __init__(
        self,
        student: nn.Module | None = None,
        likelihood: LikelihoodName = "classification",
        step_size: float | Callable[[int], float] | None = None,
        prior_precision: float = 1.0,
        noise_precision: float | None = None,
        temperature: float = 1.0,
        preconditioned: bool = False,
        burn_in: int | None = None,
        thinning: int | None = None,
        ensemble_examples: int = 10_000,
        student_every: int = 1,
        student_lr: float | None = None,
        student_weight_decay: float = 0.0,
        student_inputs: InputsName | Callable[[Any], Any] = "noise",
        input_noise: float = 0.1,
        dataset_size: int | None = None,
        inputs: Selector = None,
        targets: Selector = None,
        outputs: Selector = None,
        forward: Forward = None,
    ) -> None:
        self.keep_arguments(locals())
        for name in ("step_size", "noise_precision", "dataset_size", "thinning", "student_every", "student_lr"):
            if isinstance(value := self.hparams[name], int | float) and not value > 0:
                raise ValueError(f"`{name}` must be positive, not {value}.")
        if min(prior_precision, temperature, burn_in or 0, ensemble_examples, input_noise) < 0:
            raise ValueError(
                "`prior_precision`, `temperature`, `burn_in`, `ensemble_examples` and `input_noise` cannot be negative."
            )
        if noise_precision is not None and likelihood != "regression":
            raise ValueError("`noise_precision` is for regression. Set `likelihood` to regression, or leave it out.")
        if not callable(student_inputs) and student_inputs not in get_args(InputsName):
            raise ValueError(f"`student_inputs` is {student_inputs!r}. Choose noise, mix, uniform or a function.")
        self.burn_in, self.thinning, self.student_every = burn_in, thinning, student_every
        self.student_lr, self.student_inputs, self.input_noise = student_lr, student_inputs, input_noise
        self._access = ModelAccess(inputs, targets, outputs, forward)
        self._likelihood = make_likelihood(likelihood)
        settings = {"prior_precision": prior_precision, "temperature": temperature, "preconditioned": preconditioned}
        self._sampler = Sampler(self._access, self._likelihood, step_size, noise_precision, dataset_size, settings)
        self._student = Student(student, self._access.predict, self._likelihood, student_weight_decay)
        self._ensemble = RunningEnsemble(ensemble_examples)
        self._sampler.use_residuals({})
        self._steps = self._burn_in = self._thinning = 0
        self._total_steps = math.inf
        self._totals: dict[str, Tensor] = {}
        self._figures = PacedFigures()

    @property
    def student(self) -> nn.Module:
        """The distilled network, in evaluation mode."""
        return self._student.network

    def load_student(self, checkpoint: str | Path, module: nn.Module) -> nn.Module:
        """The student in a Trainer's checkpoint. `module` is an instance of the teacher, with any weights."""
        states = torch.load(checkpoint, map_location="cpu", weights_only=True).get("callbacks", {})
        if self.state_key not in states:
            raise ValueError(f"{checkpoint} holds no student. Save it with this callback, without `save_weights_only`.")
        self._student.attach(module)
        self.load_state_dict(states[self.state_key])
        return self.student

    def save_deployable(self, directory: str | Path) -> None:
        """Write the student's `state_dict` as `student.pt`, and `student.pt2` for `torch.export.load`."""
        self._student.save(Path(directory))

    def state_dict(self) -> dict[str, Any]:
        parts = {"student": self._student.state_dict(), "ensemble": self._ensemble.state_dict()}
        return {**parts, "residuals": dict(self._sampler.residuals)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._student.load_state_dict(state_dict["student"])
        self._ensemble.load_state_dict(state_dict["ensemble"])
        self._sampler.use_residuals(state_dict["residuals"])

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        if self._student.attach(pl_module) and stage == "fit":  # what another module left behind does not apply
            self._student.reset()
            self._ensemble = RunningEnsemble(self._ensemble.examples)
            self._sampler.use_residuals({})

    def on_fit_start(self, trainer: Any, pl_module: Any) -> None:
        self._sampler.take_over(trainer, pl_module)
        self._student.place(trainer)
        self._ensemble.batches = []
        step = partial(self._sampler.training_step, pl_module)
        self.until_teardown(wrapped_training_step(pl_module, step, innermost=True))

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        self._sampler.start(trainer, pl_module)
        self._steps = self._sampler.group["steps"]
        total = trainer.estimated_stepping_batches
        total = self._total_steps = total if total > 0 else math.inf
        self._burn_in = int(min(BURN_IN_SHARE * total, LONGEST_BURN_IN)) if self.burn_in is None else self.burn_in
        self._thinning = self.thinning or int(min(max((total - self._burn_in) / ENSEMBLE_MEMBERS, 1), LONGEST_THINNING))
        if self._burn_in >= total and not trainer.fast_dev_run:
            raise ValueError(
                f"`burn_in` is {self._burn_in} steps of {total}, so the student would never learn. Lower it."
            )

    def on_before_optimizer_step(self, trainer: Any, pl_module: Any, optimizer: Any) -> None:
        self._sampler.set_step(trainer)

    def on_train_batch_end(self, trainer: Any, pl_module: Any, outputs: Any, batch: Any, batch_idx: int) -> None:
        if self._sampler.group["steps"] == self._steps:  # gradients were accumulated, or overflowed
            return
        self._steps = self._sampler.group["steps"]
        samples = self._steps - self._burn_in
        if samples > 0 and (samples - 1) % self.student_every == 0:
            self._distil(trainer, pl_module, batch, samples - 1)
        if samples > 0 and (samples - 1) % self._thinning == 0:
            self._ensemble.add(trainer, pl_module, self._sampler)

    def on_train_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        check_finite(pl_module)

    def on_train_end(self, trainer: Any, pl_module: Any) -> None:
        self._student.follow_teacher()
        self._ensemble.batches = []
        self._figures.flush(trainer)
        if not self._student.updates and not trainer.fast_dev_run:
            warnings.warn("Training stopped during burn-in, so nothing was distilled. Lower `burn_in`.", stacklevel=1)

    def on_validation_epoch_start(self, trainer: Any, pl_module: Any) -> None:
        self._student.place(trainer)
        self._student.follow_teacher()
        self._totals = {}

    def on_validation_batch_start(
        self, trainer: Any, pl_module: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        if dataloader_idx != 0:
            return
        inputs, targets = self._access.read(batch)
        with measuring(pl_module), trainer.precision_plugin.forward_context():
            sample, student = self._access.predict(pl_module, inputs), self._student.predict(inputs)
        forecasts = {"sample": self._likelihood.forecast(sample, targets), "student": self._forecast(student, targets)}
        self._totals = {name: forecast.totals() + self._totals.get(name, 0) for name, forecast in forecasts.items()}

    def on_validation_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        if not self._totals:
            return
        regression, stage = self._likelihood.regression, "test" if trainer.testing else "val"
        scores = {name: Scores(sum_over_ranks(trainer, totals), regression) for name, totals in self._totals.items()}
        metrics = {}
        if trainer.state.fn == "fit" and self._ensemble.examples:
            # Until the first sample counts, the current weights are the whole ensemble.
            scores["ensemble"] = self._ensemble.scores(regression) if self._ensemble.members else scores["sample"]
            metrics["sgld/samples"] = float(self._ensemble.members)
        if isinstance(self._likelihood, Gaussian):
            metrics["sgld/noise_precision"] = self._likelihood.noise_precision
        for name, score in scores.items():
            metrics |= score.named(f"{stage}_{name}")
        pl_module.log_dict(metrics, sync_dist=True)
        self._figures.log(trainer, f"sgld/{stage}_reliability", partial(draw_reliability, scores))

    on_test_epoch_start = on_validation_epoch_start
    on_test_batch_start = on_validation_batch_start
    on_test_epoch_end = on_validation_epoch_end

    def _forecast(self, outputs: Tensor, targets: Tensor) -> Forecast:
        if isinstance(self._likelihood, Gaussian):
            mean, log_variance = mean_and_log_variance(outputs, targets.numel())
            return self._likelihood.forecast(mean, targets, log_variance)
        return self._likelihood.forecast(outputs, targets)

    def _distil(self, trainer: Any, teacher: Any, batch: Any, elapsed: int) -> None:
        inputs, targets = self._access.read(batch)
        if math.isinf(self._total_steps):
            decay = (1 + elapsed / LONGEST_BURN_IN) ** -0.5
        else:
            decay = max(1 - elapsed / max(self._total_steps - self._burn_in, 1), 0.0)
        # A student that starts as a sample must be able to undo the noise in its weights.
        lr = self.student_lr or min(max(self._sampler.noise, LOWEST_STUDENT_LR), HIGHEST_STUDENT_LR)
        seed = mixed_seed((self._sampler.group["seed"], self._steps, trainer.global_rank, 1))
        with own_randomness(teacher.device, seed):
            with torch.no_grad(), evaluating(teacher):
                if callable(self.student_inputs):
                    inputs = self.student_inputs(inputs)
                else:
                    inputs = perturbed_inputs(inputs, self.student_inputs, self.input_noise)
                with trainer.precision_plugin.train_step_context():
                    lesson = self._access.predict(teacher, inputs)
            self._student.learn(trainer, inputs, lesson, targets, lr * decay)
