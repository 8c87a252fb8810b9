"""`Search`: find the best candidate of a space."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from random import Random
from typing import Any, Literal

from lightning_nas.errors import SetupError, suggest
from lightning_nas.names import resolve
from lightning_nas.records import Goal, Run, Trial
from lightning_nas.search.agenda import Starter
from lightning_nas.search.door import Door, FunctionDoor
from lightning_nas.search.experiment import Experiment, Plan
from lightning_nas.search.halving import SuccessiveHalving
from lightning_nas.search.loop import Budget
from lightning_nas.search.result import SearchResult
from lightning_nas.seeds import derive_seed
from lightning_nas.spaces.choices import ChoiceSpace
from lightning_nas.spaces.plain import plain
from lightning_nas.strategies.base import Strategy
from lightning_nas.strategies.grid import Grid
from lightning_nas.training.objective import COSTS, Objective
from lightning_nas.training.portable import portable

DEFAULT_TRIALS = 24
MAX_GRID = 10_000


@dataclass(kw_only=True)
class Search(Experiment[SearchResult]):
    """Finds the best candidate of a space, and exports it.

    Args:
        trials: How many trials to run in all, counting earlier runs and every status. Default: 24, the whole of a
            grid, or no limit if max_time is set.
        strategy: What proposes the candidates: a name, a class or an instance. Default: Guided.
        early_stopping: Whether poor trials stop early, or a SuccessiveHalving. Default: wherever the strategy can
            use partial scores and there is one objective.
        baseline: Whether to train the unchanged config first. Default: if it lies inside the space.
        queue: Candidates to train first, each as values by name or path. What they leave open is taken from the
            config, or drawn.
        limits: The most parameters, flops or latency_ms that a candidate may have. One that is over is not trained,
            and does not count as a trial.
        objectives: Further metrics or costs, each with min or max, for a Pareto front.
        utility: A function of a trial's arguments and metrics whose value replaces the monitored metric.
        retrain: How many leaders to train again on fresh seeds at the end; their means then pick the winner.
        retrain_seeds: On how many seeds.
        target: A score at which to stop.
    """

    trials: int | None = None
    strategy: Any = None
    early_stopping: bool | SuccessiveHalving | None = None
    baseline: bool | None = None
    queue: list[dict] = field(default_factory=list)
    limits: dict[str, float] = field(default_factory=dict)
    objectives: dict[str, Literal["min", "max"]] = field(default_factory=dict)
    utility: Any = None
    retrain: int = 0
    retrain_seeds: int = 3
    target: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, least in (("trials", 1), ("retrain", 0), ("retrain_seeds", 1)):
            self._require_at_least(least, name)
        if not all(isinstance(limit, int | float) and limit > 0 for limit in self.limits.values()):
            raise SetupError(f"Every limit must be a number above 0; got {self.limits}.")
        if not isinstance(self.objectives, Mapping) or not set(self.objectives.values()) <= {"min", "max"}:
            raise SetupError(f"objectives must map each metric to 'min' or 'max'; got {self.objectives!r}.")
        self.strategy = _as_strategy(self.strategy or ("Guided" if isinstance(self.space, ChoiceSpace) else "Random"))
        # Taken now, since a strategy may fill in its own defaults once it is attached.
        self._described = portable({"strategy": self.strategy, "utility": self.utility}, describe=True)

    def _plan(self, door: Door) -> Plan:
        if not isinstance(door, FunctionDoor):
            for name in self.limits.keys() - set(COSTS):
                raise SetupError(f"There can be no limit on {name!r}. {suggest(name, COSTS)}")
        monitor, mode = ("utility", self.mode or "max") if self.utility else self._direction(door)
        goal = Goal(monitor, mode, dict(self.objectives))
        starters, rng = tuple(self._starters(door)), Random(0)
        if not isinstance(door, FunctionDoor):
            door.check([*(self.space.params(self.space.sample(rng)) for _ in range(32)), *(s.params for s in starters)])
        objective = {"monitor": monitor, "mode": mode, "objectives": self.objectives, "limits": self.limits}
        return Plan(
            self.strategy,
            Objective(goal, self.limits, self.utility, self.strategy.wants_predictions),
            Budget(self._trials(), self.max_time, self.target),
            identity={
                "objective": {**objective, "utility": self._described["utility"]},
                "strategy": self._described["strategy"],
            },
            notes={"retrain": (self.retrain, self.retrain_seeds)},
            halving=self._halving(),
            starters=starters,
            exports=True,
        )

    def _result(self, run: Run, folder: Path | None, load_model: Callable[[Trial], Any] | None) -> SearchResult:
        return SearchResult(run, folder, load_model)

    def _trials(self) -> int | None:
        if self.trials or self.max_time:
            return self.trials
        if not isinstance(self.strategy, Grid) or not isinstance(self.space, ChoiceSpace):
            return DEFAULT_TRIALS
        if sum(1 for _ in islice(self.space.grid(self.strategy.points), MAX_GRID + 1)) > MAX_GRID:
            raise SetupError(f"The grid has over {MAX_GRID:,} cells. Shrink it, or set trials or max_time.")
        return None

    def _halving(self) -> SuccessiveHalving | None:
        if isinstance(self.early_stopping, SuccessiveHalving):
            return self.early_stopping
        # Halving by score alone would stop the small models that a Pareto front is there to show.
        usual = self.strategy.uses_partial_scores and not self.objectives
        wanted = usual if self.early_stopping is None else self.early_stopping
        return SuccessiveHalving(rungs=self.space.rungs) if wanted else None

    def _starters(self, door: Door) -> Iterator[Starter]:
        present = door.present_values
        inside = None if present is None else self.space.locate(present)
        if self.baseline and present is None:
            raise SetupError("There is no unchanged config to train as the baseline. Name a model, or use queue.")
        if self.baseline or (self.baseline is None and inside is not None):
            yield Starter("baseline", {} if inside is None else self.space.params(inside), inside)
        for index, entry in enumerate(self.queue):
            if not isinstance(entry, Mapping):
                raise SetupError(f"Each entry of the queue must map names to values; got {entry!r}.")
            values = plain(dict(entry), "The queue")
            rng = Random(derive_seed(self.seed or 0, "queue", index))
            candidate = self.space.locate({**(inside or {}), **values}, rng) or self.space.locate(values, rng)
            yield Starter("queued", values if candidate is None else self.space.params(candidate), candidate)


def _as_strategy(strategy: Any) -> Strategy:
    if isinstance(strategy, str):
        strategy = resolve(strategy, "lightning_nas.strategies")
    strategy = strategy() if isinstance(strategy, type) else strategy
    if not isinstance(strategy, Strategy):
        raise SetupError(f"{strategy!r} is not a strategy. Name a built-in one, or subclass Strategy.")
    return strategy
