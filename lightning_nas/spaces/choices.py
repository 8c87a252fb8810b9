"""Spaces made of choices. Every operation is written once, by running the space's function with other answers."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from random import Random
from typing import Any, NamedTuple, Protocol

from lightning_nas.errors import SetupError
from lightning_nas.spaces.base import Space
from lightning_nas.spaces.domains import Domain, Range, make_domain
from lightning_nas.spaces.plain import Candidate, Params, canonical_json, plain

MAX_CHOICES = 10_000
"""The most calls of `choose` for one candidate; more is taken for an endless loop."""

LOCATE_LIMIT = 2_000
"""How many candidates `locate` compares when the choices are not named after the arguments."""


class Choose(Protocol):
    """`choose("width", [32, 64])` or `choose("lr", low=1e-4, high=1e-1, log=True)`."""

    def __call__(
        self,
        name: str,
        options: Iterable[Any] | None = None,
        *,
        low: float | None = None,
        high: float | None = None,
        log: bool = False,
    ) -> Any: ...


Pick = Callable[[str, Domain], Any]
"""Answers one choice, given its name and domain."""


class Draw(NamedTuple):
    """One run of a space's function. `candidate` and `domains` are in the order of the choices."""

    candidate: Candidate
    domains: dict[str, Domain]
    params: Params


class _OutsideSpace(Exception):
    pass


class _Continuous(Exception):
    pass


class ChoiceSpace(Space):
    """A space given by `define`, a plain function from choices to arguments."""

    @abstractmethod
    def define(self, choose: Choose) -> Params:
        """The arguments for the answers that `choose` gives. It must depend on nothing else that varies."""

    def run(self, pick: Pick) -> Draw:
        """Run `define`, with `pick` answering each choice."""
        candidate: Candidate = {}
        domains: dict[str, Domain] = {}
        calls = 0

        def choose(
            name: str,
            options: Iterable[Any] | None = None,
            *,
            low: float | None = None,
            high: float | None = None,
            log: bool = False,
        ) -> Any:
            nonlocal calls
            calls += 1
            if calls > MAX_CHOICES:
                raise SetupError(f"The space made over {MAX_CHOICES:,} choices for one candidate, last {name!r}.")
            domain = make_domain(name, options, low, high, log)
            if name not in domains:
                domains[name] = domain
                candidate[name] = pick(name, domain)
            elif domains[name] != domain:
                raise SetupError(f"The space asks for {name!r} twice, with different options. Give each its own name.")
            return plain(candidate[name], name)  # a copy, which `define` may change

        params = self.define(choose)
        if not isinstance(params, dict):
            raise SetupError(f"A space must return a dict of arguments, but it returned {params!r}.")
        return Draw(candidate, domains, plain(params, "The space's result"))

    def complete(self, values: Mapping[str, Any], rng: Random) -> Draw:
        """Keep each of `values` that is still asked for and allowed, and draw the rest."""
        return self.run(
            lambda name, domain: (
                domain.cast(values[name]) if name in values and values[name] in domain else domain.sample(rng)
            )
        )

    def replay(self, candidate: Candidate) -> Draw:
        """The domains and arguments of a known candidate."""

        def recorded(name: str, domain: Domain) -> Any:
            if name not in candidate or candidate[name] not in domain:
                raise SetupError(
                    f"The space no longer allows the recorded choice {name!r} of {candidate}. It was changed, "
                    "or it depends on something other than `choose`, such as a random number."
                )
            return domain.cast(candidate[name])

        return self.run(recorded)

    def sample(self, rng: Random) -> Candidate:
        return self.run(lambda _, domain: domain.sample(rng)).candidate

    def first_guess(self, rng: Random) -> Candidate:
        """The best bet before any score is known. People put their ranges around what they expect to work."""
        return self.run(lambda _, domain: domain.middle(rng)).candidate

    def params(self, candidate: Candidate) -> Params:
        return self.replay(candidate).params

    def mutate(self, candidate: Candidate, rng: Random) -> Candidate:
        domains = self.replay(candidate).domains
        free = [name for name, domain in domains.items() if len(domain.grid(2)) > 1]
        if not free:
            return dict(candidate)
        name = rng.choice(free)
        return self.complete({**candidate, name: domains[name].redraw(candidate[name], rng)}, rng).candidate

    def crossover(self, first: Candidate, second: Candidate, rng: Random) -> Candidate:
        def inherit(name: str, domain: Domain) -> Any:
            offered = [parent[name] for parent in (first, second) if name in parent and parent[name] in domain]
            return domain.cast(rng.choice(offered)) if offered else domain.sample(rng)

        return self.run(inherit).candidate

    def neighbours(self, candidate: Candidate, rng: Random) -> list[Candidate]:
        return [
            self.complete({**candidate, name: value}, rng).candidate
            for name, domain in self.replay(candidate).domains.items()
            for value in domain.neighbours(candidate[name], rng)
        ]

    def grid(self, points: int) -> Iterator[Draw]:
        """Every combination, lazily, with the last choice changing fastest. A range of floats gives `points` values."""
        return self._combinations(lambda domain: domain.grid(points))

    def all_candidates(self) -> Iterator[Candidate] | None:
        def every_value(domain: Domain) -> Sequence[Any]:
            if isinstance(domain, Range) and not domain.whole and domain.low < domain.high:
                raise _Continuous
            return domain.grid(0)

        try:
            next(self._combinations(every_value))
        except _Continuous:
            return None
        return (draw.candidate for draw in self._combinations(lambda domain: domain.grid(0)))

    def locate(self, values: Mapping[str, Any], rng: Random | None = None) -> Candidate | None:
        def by_name(name: str, domain: Domain) -> Any:
            if name in values and values[name] in domain:
                return domain.cast(values[name])
            if name in values or rng is None:
                raise _OutsideSpace
            return domain.sample(rng)

        def matches(draw: Draw) -> bool:
            known = {**draw.candidate, **draw.params}
            names = values if rng else draw.params
            return all(name in known and name in values and _equal(known[name], values[name]) for name in names)

        try:
            if matches(draw := self.run(by_name)):
                return draw.candidate
        except _OutsideSpace:
            pass

        def narrowed(name: str, domain: Domain) -> Sequence[Any]:
            return [domain.cast(values[name])] if name in values and values[name] in domain else domain.grid(2)

        others = islice(self._named_combinations(narrowed), LOCATE_LIMIT)
        return next((draw.candidate for draw in others if matches(draw)), None)

    def fingerprint(self) -> Any:
        rng = Random(0)
        draws = [self.complete({}, rng) for _ in range(32)]
        return [[repr(draw.domains), draw.params] for draw in draws]

    def _combinations(self, values_of: Callable[[Domain], Sequence[Any]]) -> Iterator[Draw]:
        return self._named_combinations(lambda _, domain: values_of(domain))

    def _named_combinations(self, values_of: Callable[[str, Domain], Sequence[Any]]) -> Iterator[Draw]:
        # An odometer whose later wheels exist, and have their sizes, according to the earlier ones.
        wheels: list[int] = []
        sizes: list[int] = []

        def turn(name: str, domain: Domain) -> Any:
            values = values_of(name, domain)
            if len(sizes) == len(wheels):
                wheels.append(0)
            sizes.append(len(values))
            return values[wheels[len(sizes) - 1]]

        while True:
            sizes.clear()
            yield self.run(turn)
            while wheels and wheels[-1] + 1 == sizes[len(wheels) - 1]:
                wheels.pop()
            if not wheels:
                return
            wheels[-1] += 1


class FunctionSpace(ChoiceSpace):
    """A user's function of `choose`."""

    def __init__(self, function: Callable[[Choose], Params]) -> None:
        self.function = function

    def define(self, choose: Choose) -> Params:
        return self.function(choose)


def _equal(first: Any, second: Any) -> bool:
    return first == second or canonical_json(first) == canonical_json(second)
