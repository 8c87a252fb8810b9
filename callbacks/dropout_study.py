"""Setting, scheduling or inserting dropout, and measuring what it does."""

import itertools
import math
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, Literal

import torch
from torch import Tensor

from lightning_nas.callbacks.base import DropInCallback
from lightning_nas.callbacks.batches import INPUTS, TARGETS, Forward, Selector, predict
from lightning_nas.callbacks.dropout_probe import DropoutProbe, draw_sensitivities, oscillation
from lightning_nas.callbacks.dropout_sites import OwnSite, Site, matching_sites, own_sites
from lightning_nas.callbacks.likelihoods import LikelihoodName, Scores, draw_reliability, make_likelihood
from lightning_nas.callbacks.loaders import BatchSample
from lightning_nas.callbacks.logs import PacedFigures, log_scalars
from lightning_nas.callbacks.wrapping import loss_of

EARLY = 0.2  # the share of training that the early and late schedules set apart

SCHEDULES: dict[str, Callable[[float], float]] = {
    "constant": lambda progress: 1.0,
    "rising": lambda progress: progress,
    "falling": lambda progress: 1 - progress,
    "early": lambda progress: float(progress < EARLY),
    "late": lambda progress: float(progress >= EARLY),
}


class DropoutStudy(DropInCallback):
    """Sets, schedules or inserts dropout, and logs its effects under `dropout/` at each validation.

    Args:
        rate: The dropout rate. By default the model keeps its own rates.
        where: Globs over module names. Dropout is inserted after each match, and the model's own is left as it is. By
            default `rate` goes to the model's own dropout, in attention and recurrent layers too.
        schedule: How the rate changes: rising from 0, falling to 0, early (only the first fifth of training), late
            (all but that), or a function from progress in [0, 1] to a factor of the rate.
        channels: Make inserted dropout drop whole feature maps.
        examples: How many training and how many validation examples are measured. 0 turns measuring off.
        mc_samples: Forward passes for Monte Carlo dropout. 0 turns it off.
        probe_rate: The rate at which one site at a time drops, to measure its sensitivity. 0 turns that off.
        window: The number of validations over which oscillation is measured.
        likelihood: What the outputs predict. By default it is told from the targets.
        inputs: The inputs' key or position in the batch, or a function of the batch.
        targets: The same for the targets.
        outputs: The same for the predictions in the model's output.
        forward: The method or submodule that maps inputs to outputs, if not `forward`.
    """

    def __init__(
        self,
        rate: float | None = None,
        where: str | Sequence[str] | None = None,
        schedule: Literal["constant", "rising", "falling", "early", "late"] | Callable[[float], float] = "constant",
        channels: bool = False,
        examples: int = 512,
        mc_samples: int = 8,
        probe_rate: float = 0.3,
        window: int = 10,
        likelihood: LikelihoodName | None = None,
        inputs: Selector = None,
        targets: Selector = None,
        outputs: Selector = None,
        forward: Forward = None,
    ) -> None:
        self.keep_arguments(locals())
        if not (0 <= (rate or 0) < 1 and 0 <= probe_rate < 1):
            raise ValueError(f"`rate` and `probe_rate` must be at least 0 and below 1, not {rate} and {probe_rate}.")
        if where is not None and (rate is None or not where):
            raise ValueError("To insert dropout, give a `rate` and at least one pattern in `where`.")
        if channels and where is None:
            raise ValueError("`channels` applies to inserted dropout. Set `where`.")
        if not callable(schedule) and schedule not in SCHEDULES:
            raise ValueError(f"`schedule` is {schedule!r}. Choose from {', '.join(SCHEDULES)}, or give a function.")
        if examples < 0 or mc_samples < 0 or window < 3:
            raise ValueError("`examples` and `mc_samples` cannot be negative, and `window` must be at least 3.")
        self.rate, self.schedule, self.channels = rate, schedule, channels
        self.where = [where] if isinstance(where, str) else list(where or ())
        self.examples, self.mc_samples, self.probe_rate, self.window = examples, mc_samples, probe_rate, window
        self.inputs, self.targets = inputs, targets
        self._probe = DropoutProbe(
            partial(predict, forward=forward, outputs=outputs), likelihood and make_likelihood(likelihood)
        )
        self._sites: list[Site] = []
        self._curves: dict[str, list[float]] = {"train_loss": [], "val_error": []}
        self._factor, self._total_steps = 1.0, 1.0
        self._training, self._held_out = BatchSample(0), BatchSample(0)
        self._losses: list[Tensor] = []
        self._figures = PacedFigures()

    @property
    def state_key(self) -> str:
        return f"DropoutStudy{self.where or ''}"  # several can study different layers

    def state_dict(self) -> dict[str, Any]:
        curves = {name: list(curve) for name, curve in self._curves.items()}
        return {"curves": curves, "factor": self._factor, "noise_precision": self._probe.noise_precision}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._curves = {name: list(curve) for name, curve in state_dict["curves"].items()}
        self._factor, self._probe.noise_precision = state_dict["factor"], state_dict["noise_precision"]

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        self._sites, self._losses, self._training = [], [], self._new_sample(trainer)
        if stage == "fit" and trainer.global_step == 0:
            self._curves = {name: [] for name in self._curves}

    def on_fit_start(self, trainer: Any, pl_module: Any) -> None:
        self._find_sites(pl_module)

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        if self.schedule != "constant":
            self._total_steps = trainer.estimated_stepping_batches
            if not 0 < self._total_steps < math.inf:
                raise ValueError("A dropout `schedule` needs the length of training. Set the Trainer's `max_steps`.")
        # Not sooner: callbacks that copy the module as the fit starts must not copy the hooks.
        for site in self._sites:
            self.until_teardown(site.installed())
        self._follow_schedule(trainer)

    def on_train_batch_start(self, trainer: Any, pl_module: Any, batch: Any, batch_idx: int) -> None:
        if self.schedule != "constant":
            self._follow_schedule(trainer)
        self._offer(self._training, batch)

    def on_train_batch_end(self, trainer: Any, pl_module: Any, outputs: Any, batch: Any, batch_idx: int) -> None:
        if self.examples and outputs and "loss" in outputs:
            self._losses.append(loss_of(outputs).detach())

    def on_train_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        for pattern in self.where:
            if not any(site.ran for site in self._sites if fnmatchcase(site.name, pattern)):
                raise ValueError(f"`where` has {pattern!r}, but no module that it matches was called in a whole epoch.")
        if not trainer.enable_validation:
            self._report(trainer, pl_module, "val")

    def on_train_end(self, trainer: Any, pl_module: Any) -> None:
        self._figures.flush(trainer)

    def on_validation_epoch_start(self, trainer: Any, pl_module: Any) -> None:
        self._find_sites(pl_module)
        self._held_out = self._new_sample(trainer)

    def on_validation_batch_start(
        self, trainer: Any, pl_module: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        if dataloader_idx == 0:
            self._offer(self._held_out, batch)

    def on_validation_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        self._report(trainer, pl_module, "test" if trainer.testing else "val")

    on_test_epoch_start = on_validation_epoch_start
    on_test_batch_start = on_validation_batch_start
    on_test_epoch_end = on_validation_epoch_end

    def _find_sites(self, module: Any) -> None:
        if self._sites:
            return
        self._sites = matching_sites(module, self.where, self.channels) if self.where else [*own_sites(module)]
        if not self._sites:
            raise ValueError(f"{type(module).__name__} has no dropout layers. Set `where` and `rate` to insert some.")
        if self.rate is not None:
            for site in self._sites:
                site.peak = self.rate

    def _follow_schedule(self, trainer: Any) -> None:
        schedule = self.schedule if callable(self.schedule) else SCHEDULES[self.schedule]
        self._factor = float(schedule(min(trainer.global_step / self._total_steps, 1.0)))
        for site in self._sites:
            site.rate = site.peak * self._factor

    def _new_sample(self, trainer: Any) -> BatchSample:
        return BatchSample(math.ceil(self.examples / trainer.world_size))

    def _offer(self, sample: BatchSample, batch: Any) -> None:
        if self.examples:
            sample.offer(INPUTS.find(batch, self.inputs), TARGETS.find(batch, self.targets))

    def _report(self, trainer: Any, module: Any, stage: str) -> None:
        metrics = {"rate": self._factor * sum(site.peak for site in self._sites) / len(self._sites)}
        train = held_out = None
        if self._training.batches:
            train = self._probe.training_scores(trainer, module, self._training.batches)
            metrics |= train.named("train")
        if self._losses:
            # Lightning hands callbacks the loss divided by the number of accumulated batches.
            divisor = trainer.accumulate_grad_batches if module.automatic_optimization else 1
            loss = trainer.strategy.reduce(torch.stack(self._losses).float().mean(), reduce_op="mean")
            metrics["train_loss_oscillation"] = self._extend("train_loss", float(loss) * divisor)
        if self._held_out.batches:
            held_out = self._probe.scores(trainer, module, self._held_out.batches)
            metrics |= held_out.named(stage) | self._measure_dropout(trainer, module, stage, held_out)
        if train and held_out:
            metrics |= {"error_gap": held_out.error - train.error, "nll_gap": held_out.nll - train.nll}
            metrics["val_error_oscillation"] = self._extend("val_error", held_out.error)
        elif held_out and trainer.sanity_checking:  # so that whoever monitors these finds them from the start
            later = ("error_gap", "nll_gap", "val_error_oscillation", "train_loss_oscillation")
            metrics |= dict.fromkeys(itertools.chain(later, held_out.named("train")), math.nan)
        module.log_dict({f"dropout/{name}": value for name, value in metrics.items()}, sync_dist=True)
        self._losses, self._training, self._held_out = [], self._new_sample(trainer), self._new_sample(trainer)

    def _measure_dropout(self, trainer: Any, module: Any, stage: str, plain: Scores) -> dict[str, float]:
        """Monte Carlo dropout and each site's sensitivity, on the held-out examples."""
        scores = partial(self._probe.scores, trainer, module, self._held_out.batches)
        curves, metrics = {"Dropout off": plain}, {}
        if self.mc_samples:
            studied = [site.module for site in self._sites if isinstance(site, OwnSite)]
            rates: dict[Site, float] = {site: site.rate for site in own_sites(module) if site.module not in studied}
            rates |= {site: site.peak * self._factor for site in self._sites}
            dropped = curves["Monte Carlo"] = scores(rates, self.mc_samples) if any(rates.values()) else plain
            metrics = dropped.named(f"{stage}_mc")
        if trainer.loggers and not trainer.sanity_checking:
            self._figures.log(trainer, f"dropout/{stage}_reliability", partial(draw_reliability, curves))
            if self.probe_rate and stage == "val":
                rises = {site.name: scores({site: self.probe_rate}).nll - plain.nll for site in self._sites}
                log_scalars(trainer, {f"dropout_sensitivity/{name}": rise for name, rise in rises.items()})
                draw = partial(draw_sensitivities, rises, self.probe_rate)
                self._figures.log(trainer, "dropout/sensitivity", draw, size=(6, 1.2 + 0.22 * len(rises)))
        return metrics

    def _extend(self, name: str, value: float) -> float:
        self._curves[name] = [*self._curves[name], value][-self.window :]
        return oscillation(self._curves[name])
