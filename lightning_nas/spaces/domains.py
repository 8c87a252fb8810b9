"""What one choice can be: one of a list, or a number in a range."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from random import Random
from typing import Any

from lightning_nas.errors import SetupError
from lightning_nas.spaces.plain import plain

NEIGHBOUR_SPREAD = 0.15
"""The deviation of a step to a neighbour, as a share of a range."""


def is_number(value: Any) -> bool:
    return type(value) in (int, float)


@dataclass(frozen=True)
class Options:
    """A list of values. A list of numbers is ordered, so its neighbours are the next smaller and larger ones."""

    values: Sequence[Any]

    @property
    def ordered(self) -> bool:
        return all(map(is_number, self.values))

    def __contains__(self, value: Any) -> bool:
        return self.index(value) is not None

    def index(self, value: Any) -> int | None:
        for index, option in enumerate(self.values):
            if _same(option, value):
                return index
        return None

    def cast(self, value: Any) -> Any:
        """The option itself, for a value that JSON or a config may have spelt differently."""
        return self.values[self.index(value) or 0]

    def sample(self, rng: Random) -> Any:
        return rng.choice(self.values)

    def middle(self, rng: Random) -> Any:
        """The median of an ordered list, or either of its two. Labels have none, so any is drawn."""
        if not self.ordered:
            return self.sample(rng)
        return rng.choice(sorted(self.values)[(len(self.values) - 1) // 2 : len(self.values) // 2 + 1])

    def others(self, value: Any) -> list[Any]:
        return [option for option in self.values if not _same(option, value)]

    def redraw(self, value: Any, rng: Random) -> Any:
        """Any other value, if there is one."""
        return rng.choice(self.others(value) or [value])

    def neighbours(self, value: Any, rng: Random) -> list[Any]:
        if not self.ordered:
            return self.others(value)
        ranked = sorted(self.values)
        rank = ranked.index(value)
        return ranked[max(rank - 1, 0) : rank] + ranked[rank + 1 : rank + 2]

    def position(self, value: Any) -> float:
        """Where an ordered list's value lies, from 0 to 1."""
        return sorted(self.values).index(value) / max(len(self.values) - 1, 1)

    def grid(self, points: int) -> Sequence[Any]:
        return self.values


@dataclass(frozen=True)
class Range:
    """The numbers from `low` to `high`, both included. Whole bounds give whole numbers."""

    low: float
    high: float
    log: bool = False
    ordered = True

    @property
    def whole(self) -> bool:
        return isinstance(self.low, int) and isinstance(self.high, int)

    def __contains__(self, value: Any) -> bool:
        return is_number(value) and self.low <= value <= self.high and not (self.whole and value != int(value))

    def cast(self, value: float) -> float:
        return int(value) if self.whole else float(value)

    def sample(self, rng: Random) -> float:
        return self.at(rng.random())

    def middle(self, rng: Random) -> float:
        return self.at(0.5)

    def redraw(self, value: float, rng: Random) -> float:
        """Any other value, if there is one."""
        while (drawn := self.sample(rng)) == value and self.low < self.high:
            pass
        return drawn

    def neighbours(self, value: float, rng: Random) -> list[float]:
        """A step of random length down, and one up."""
        found = []
        for direction in (-1, 1):
            moved = self.at(self.position(value) + direction * abs(rng.gauss(0, NEIGHBOUR_SPREAD)))
            if self.whole and moved == value:
                moved += direction
            if moved != value and moved in self:
                found.append(moved)
        return found

    def position(self, value: float) -> float:
        """Where a value lies, from 0 to 1."""
        start, stop = self._ends()
        return ((math.log(value) if self.log else value) - start) / (stop - start) if stop > start else 0.5

    def at(self, position: float) -> float:
        """The value at a position from 0 to 1."""
        if not 0 < position < 1:
            return self.cast(self.low if position <= 0 else self.high)
        start, stop = self._ends()
        value = start + position * (stop - start)
        value = math.exp(value) if self.log else value
        return self.cast(min(max(round(value) if self.whole else value, self.low), self.high))

    def grid(self, points: int) -> Sequence[float]:
        """Every whole number of a linear range; otherwise `points` evenly spaced values. 0 asks for no thinning."""
        if self.whole and not (self.log and points):
            return range(int(self.low), int(self.high) + 1)
        points = max(points, 2)
        return list(dict.fromkeys(self.at(step / (points - 1)) for step in range(points)))

    def _ends(self) -> tuple[float, float]:
        # Half a unit more on each side gives the bounds of a whole range their fair share.
        margin = 0.5 if self.whole else 0.0
        start, stop = self.low - margin, self.high + margin
        return (math.log(start), math.log(stop)) if self.log else (start, stop)


Domain = Options | Range

MAX_OPTIONS = 100_000


def make_domain(name: str, options: Iterable[Any] | None, low: Any, high: Any, log: bool) -> Domain:
    """The domain that the arguments of `choose` describe."""
    if options is None:
        return _make_range(name, low, high, log)
    if low is not None or high is not None or log:
        raise SetupError(f"Choice {name!r} has both a list and a range. Give either the list, or low and high.")
    if isinstance(options, str | dict | set | frozenset) or not isinstance(options, Iterable):
        raise SetupError(f"The options of choice {name!r} must be a list, not {options!r}.")
    if isinstance(options, Sequence) and len(options) > MAX_OPTIONS:
        raise SetupError(f"Choice {name!r} lists more than {MAX_OPTIONS:,} options. Give low and high instead.")
    values = plain(list(options), f"Choice {name!r}")
    if not values:
        raise SetupError(f"Choice {name!r} has an empty list. Give it at least one option.")
    return Options(values)


def _make_range(name: str, low: Any, high: Any, log: bool) -> Range:
    if not all(isinstance(end, Real) and not isinstance(end, bool) and math.isfinite(end) for end in (low, high)):
        raise SetupError(f"Choice {name!r} needs a list, or finite numbers as low and high; got {low!r} and {high!r}.")
    if low > high:
        raise SetupError(f"Choice {name!r} has an empty range: low ({low}) is above high ({high}). Swap them.")
    if log and low <= 0:
        raise SetupError(f"Choice {name!r} is on a log scale, so low must be above 0; got {low}.")
    kind = int if isinstance(low, Integral) and isinstance(high, Integral) else float
    return Range(kind(low), kind(high), bool(log))


def _same(option: Any, value: Any) -> bool:
    """Equality that keeps True apart from 1, and takes a tuple for the list that JSON makes of it."""
    if isinstance(option, list | tuple):
        return isinstance(value, list | tuple) and len(option) == len(value) and all(map(_same, option, value))
    if isinstance(option, dict):
        return (
            isinstance(value, dict) and option.keys() == value.keys() and all(_same(option[k], value[k]) for k in value)
        )
    return option == value and isinstance(option, bool) == isinstance(value, bool)
