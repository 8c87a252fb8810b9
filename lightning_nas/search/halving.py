"""Asynchronous successive halving: at each rung, only the best share of the trials goes on."""

import math
from bisect import bisect_right, insort
from collections import defaultdict
from collections.abc import Iterator, Sequence

from lightning_nas.errors import SetupError
from lightning_nas.records import Point


class SuccessiveHalving:
    """Stops a trial that is behind those which reached the same rung before it (ASHA; Li et al., 2020).

    The rungs lie at 1/3, 1/9, 1/27, ... of a trial's planned training. Values are signed so that higher is better.

    Args:
        reduction: The ratio of successive rungs; about one trial in this many passes each.
        min_trials: How many earlier trials a rung needs before it stops any.
        min_epochs: Rungs below the top two exist only from this many epochs on, since earlier scores say little.
        rungs: The shares of training at which to judge, in place of those.
    """

    def __init__(
        self, reduction: float = 3, min_trials: int = 1, min_epochs: float = 3, rungs: Sequence[float] | None = None
    ) -> None:
        if reduction <= 1 or min_trials < 1 or min_epochs <= 0:
            raise SetupError("SuccessiveHalving needs reduction above 1, min_trials from 1 and min_epochs above 0.")
        if rungs is not None and not (rungs and all(0 < share < 1 for share in rungs)):
            raise SetupError(f"SuccessiveHalving needs rungs that are shares above 0 and below 1; got {rungs}.")
        self.reduction = reduction
        self.min_trials = min_trials
        self.min_epochs = min_epochs
        self.rungs = rungs
        self.reset()

    def reset(self) -> None:
        self._values: dict[int, list[float]] = defaultdict(list)
        self._entries: dict[int, dict[int, float]] = defaultdict(dict)

    def should_stop(self, number: int, curve: Sequence[Point]) -> bool:
        """Note a trial's curve so far, and judge its last point."""
        self.forget(number)
        verdict = False
        for index, rung, value in self._arrivals(curve):
            others = self._values[rung]
            if index == len(curve) - 1 and len(others) >= self.min_trials:
                better = len(others) - bisect_right(others, value)
                verdict = better >= math.ceil((len(others) + 1) / self.reduction)
            insort(others, value)
            self._entries[number][rung] = value
        return verdict

    def forget(self, number: int) -> None:
        """Take a trial off the rungs, so that one that failed later sets no bar."""
        for rung, value in self._entries.pop(number, {}).items():
            self._values[rung].remove(value)

    def _arrivals(self, curve: Sequence[Point]) -> Iterator[tuple[int, int, float]]:
        """The index, rung and best value so far of each point that is the first at its rung."""
        best, reached = -math.inf, None
        for index, point in enumerate(curve):
            best = max(best, point.value)
            if (rung := self._rung(point)) is not None and rung != reached:
                reached = rung
                yield index, rung, best

    def _rung(self, point: Point) -> int | None:
        """The last rung that a point has reached, if any."""
        if not 0 < point.progress < 1:
            return None
        if self.rungs:
            return sum(share <= point.progress + 1e-9 for share in self.rungs) or None
        rung = max(math.ceil(-math.log(point.progress, self.reduction) - 1e-9), 1)
        planned_epochs = point.epochs / point.progress
        return rung if rung <= 2 or planned_epochs / self.reduction**rung >= self.min_epochs else None
