"""The callback that scores a trial, keeps its best checkpoint and talks to the driver."""

import math
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from lightning_nas.callbacks.base import DropInCallback
from lightning_nas.errors import SetupError
from lightning_nas.records import Point
from lightning_nas.run_folder import replacing
from lightning_nas.spaces.plain import Params
from lightning_nas.training.costs import behaviour_probe, count_parameters, measure_behaviour, measure_costs
from lightning_nas.training.heartbeat import Heartbeat
from lightning_nas.training.messages import Assignment, Progressed, Result, Send, Validated
from lightning_nas.training.objective import Objective

METRIC_PATIENCE_SECONDS = 5.0
"""How long to train towards a first validation when the sanity check did not log the monitored metric."""
UNBOUNDED_EPOCHS = 1000
"""Lightning's own default, taken as the plan of a trial that sets no end."""


class Diverged(ArithmeticError):
    """The score or the weights are no longer numbers."""


class OverLimit(Exception):
    """The candidate costs more than a limit allows."""


@dataclass
class Scorecard:
    """A trial's results so far, in plain values."""

    curve: list[tuple[float, float, float]] = field(default_factory=list)
    score: float | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    behaviour: list[float] | None = None
    costs: dict[str, float] = field(default_factory=dict)
    checkpoint: str | None = None
    batches: int = 0
    batch_seconds: float = 0.0
    earlier_seconds: float = 0.0
    """Spent before the trial was resumed."""

    @property
    def points(self) -> list[Point]:
        return [Point(*point) for point in self.curve]

    def add(
        self, objective: Objective, params: Params, module: Any, logged: dict[str, float], position: tuple[float, float]
    ) -> bool:
        """Note a validation, and say whether it is the best so far."""
        metrics = {**self.costs, "parameters": count_parameters(module), **logged}
        score = objective.score(params, metrics)
        _require_numbers(score, objective.goal.monitor, module)
        self.curve.append((*position, score))
        merit = objective.goal.merit
        if is_best := self.score is None or merit(score, metrics) > merit(self.score, self.metrics):
            self.score, self.metrics = score, metrics
        return is_best

    def result(self, number: int, stopped: bool, seconds: float = 0.0) -> Result:
        metrics = self.metrics | ({"seconds_per_batch": self.batch_seconds / self.batches} if self.batches else {})
        status: Any = "stopped" if stopped else "complete"
        return Result(number, status, self.score, metrics, self.points, self.behaviour, self.earlier_seconds + seconds)


class Scoring(DropInCallback):
    """Goes after the user's callbacks, so that it sees whatever they log."""

    def __init__(self, assignment: Assignment, objective: Objective, send: Send, checkpoints: Path | None) -> None:
        super().__init__()
        self.card = Scorecard()
        self.stopped = False
        self.protected: str | None = None
        """A superseded checkpoint that resuming still needs."""
        self._assignment = assignment
        self._objective = objective
        self._send = send
        self._checkpoints = checkpoints
        self._epoch_batches = 0
        self._batch_started = 0.0
        self._heartbeat = Heartbeat()
        self._sanity_metrics: dict[str, float] | None = None
        self._probe: Any = None

    def on_fit_start(self, trainer: Any, pl_module: Any) -> None:
        if not trainer.enable_validation:
            raise SetupError(
                "There is no validation, so trials cannot be scored. Give the module a validation_step and the data a "
                "val_dataloader, and do not set limit_val_batches to 0."
            )
        if (trainer.check_val_every_n_epoch or 0) > trainer.max_epochs >= 0:
            raise SetupError("Training would end before the first validation: lower check_val_every_n_epoch.")

    def on_train_epoch_start(self, trainer: Any, pl_module: Any) -> None:
        self._epoch_batches = 0
        if trainer.val_dataloaders is not None and not sum(trainer.num_val_batches):
            raise SetupError(
                "There is no validation data: val_dataloader gives no batches, so trials cannot be scored."
            )

    def on_train_batch_start(self, trainer: Any, pl_module: Any, batch: Any, batch_idx: int) -> None:
        if not self.card.costs:
            self.card.costs = trainer.strategy.broadcast(measure_costs(pl_module, batch, self._objective.costs))
            if excess := self._objective.excess(self.card.costs):
                raise OverLimit(excess)
        self._batch_started = time.perf_counter()

    def on_train_batch_end(self, trainer: Any, pl_module: Any, outputs: Any, batch: Any, batch_idx: int) -> None:
        self.card.batch_seconds += time.perf_counter() - self._batch_started
        self.card.batches += 1
        self._epoch_batches = batch_idx + 1
        self._beat(trainer)
        if self._sanity_metrics and self.card.batch_seconds > METRIC_PATIENCE_SECONDS and not self.card.curve:
            self._objective.require(
                {**self._sanity_metrics, **trainer.callback_metrics, **self.card.costs},
                " If it is logged only outside the sanity check, set trainer.num_sanity_val_steps to 0.",
            )
            self._sanity_metrics = None

    def on_validation_batch_end(
        self, trainer: Any, pl_module: Any, outputs: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        if self._objective.wants_predictions and self._probe is None:
            self._probe = behaviour_probe(batch)
        self._beat(trainer)

    def on_validation_end(self, trainer: Any, pl_module: Any) -> None:
        if trainer.sanity_checking:
            self._sanity_metrics = dict(trainer.callback_metrics)
            return
        if self.stopped:
            return
        params = self._assignment.params
        is_best = self.card.add(self._objective, params, pl_module, _logged(trainer), self._position(trainer))
        stop = trainer.is_global_zero and self._send(Validated(self._assignment.number, self.card.points))
        may_stop = trainer.current_epoch >= (trainer.min_epochs or 0) and trainer.global_step >= (
            trainer.min_steps or 0
        )
        # A trial that the user's own early stopping has just ended is complete.
        self.stopped = trainer.strategy.broadcast(bool(stop) and may_stop and not trainer.should_stop)
        trainer.should_stop |= self.stopped
        if is_best:
            if self._probe is not None:
                self.card.behaviour = measure_behaviour(pl_module, self._probe)
            if self._checkpoints and not self.stopped:
                self._keep_checkpoint(trainer, self._checkpoints)

    def _keep_checkpoint(self, trainer: Any, folder: Path) -> None:
        superseded, self.card.checkpoint = self.card.checkpoint, f"validation-{len(self.card.curve)}.ckpt"
        save_checkpoint(trainer, folder / self.card.checkpoint)
        if trainer.is_global_zero and superseded not in (None, self.protected):
            (folder / str(superseded)).unlink(missing_ok=True)

    def _position(self, trainer: Any) -> tuple[float, float]:
        """The epochs done, and their share of the plan."""
        length = trainer.num_training_batches
        epochs = trainer.current_epoch + (self._epoch_batches / length if 0 < length < math.inf else 1.0)
        shares = [trainer.global_step / trainer.max_steps] if trainer.max_steps > 0 else []
        if (trainer.max_epochs or 0) > 0:
            shares.append(epochs / trainer.max_epochs)
        return epochs, max(shares, default=epochs / UNBOUNDED_EPOCHS)

    def _beat(self, trainer: Any) -> None:
        if self._heartbeat.is_due() and trainer.is_global_zero:
            self._send(
                Progressed(self._assignment.number, 0.0 if trainer.sanity_checking else self._position(trainer)[1])
            )


def save_checkpoint(trainer: Any, path: Path) -> None:
    """Every rank takes part, and the first writes."""
    if trainer.is_global_zero:
        with replacing(path) as partial:
            trainer.save_checkpoint(partial)
    else:
        trainer.save_checkpoint(path)


def _logged(trainer: Any) -> dict[str, float]:
    """The logged metrics, averaged over ranks, since one logged without `sync_dist` covers only a rank's share."""
    metrics = {name: float(value) for name, value in trainer.callback_metrics.items() if value.numel() == 1}
    if trainer.world_size == 1:
        return metrics
    ranks: list[Any] = [None] * trainer.world_size
    torch.distributed.all_gather_object(ranks, metrics)
    values = {name: [rank[name] for rank in ranks if name in rank] for name in ranks[0]}
    return {name: math.fsum(found) / len(found) if len(set(found)) > 1 else found[0] for name, found in values.items()}


def _require_numbers(score: float, monitor: str, module: Any) -> None:
    if not math.isfinite(score):
        raise Diverged(f"{monitor} is {'NaN' if math.isnan(score) else score}")
    # An accuracy stays finite whatever the weights are.
    weights = [weight.detach() for weight in module.parameters() if not torch.nn.parameter.is_lazy(weight)]
    if weights and torch.nn.utils.get_total_norm(weights).isnan():
        raise Diverged("the weights are NaN")
