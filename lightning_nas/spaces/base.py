"""What every space offers to the strategies and to the search loop."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from random import Random
from typing import TYPE_CHECKING, Any, ClassVar

from lightning_nas.spaces.plain import Candidate, Params, canonical_json

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Space(ABC):
    """A set of candidates, and the operations on them. No operation changes a candidate that it is given."""

    task: ClassVar[str | None] = None
    """The import path of the LightningModule that takes this space's arguments, used when the user names none."""

    rungs: ClassVar[tuple[float, ...] | None] = None
    """The shares of training at which scores tell candidates apart, if early stopping's usual ones are too soon."""

    @abstractmethod
    def sample(self, rng: Random) -> Candidate:
        """A random candidate."""

    @abstractmethod
    def params(self, candidate: Candidate) -> Params:
        """The arguments that a candidate stands for."""

    @abstractmethod
    def mutate(self, candidate: Candidate, rng: Random) -> Candidate:
        """A copy with one random change."""

    @abstractmethod
    def crossover(self, first: Candidate, second: Candidate, rng: Random) -> Candidate:
        """A child of two candidates."""

    def neighbours(self, candidate: Candidate, rng: Random) -> list[Candidate]:
        """The candidates one small change away."""
        return [self.mutate(candidate, rng) for _ in range(16)]

    def key(self, candidate: Candidate) -> str:
        """A canonical form: candidates with the same key are the same model."""
        return canonical_json(self.params(candidate))

    def all_candidates(self) -> Iterator[Candidate] | None:
        """Every candidate, lazily, or None if they cannot be listed."""
        return None

    def adapt(self, data_info: Mapping[str, Any]) -> None:
        """Fit the space to the data, before the first draw. See `data_info` in docs/architecture.md."""

    def locate(self, values: Mapping[str, Any], rng: Random | None = None) -> Candidate | None:
        """The candidate that has these values, if any. With `rng`, whatever they leave open is drawn."""
        return None

    def fingerprint(self) -> Any:
        """JSON that changes when the space does, so that a run folder can refuse another space."""
        rng = Random(0)
        return [self.params(self.sample(rng)) for _ in range(8)]

    def figure(self, candidate: Candidate) -> "Figure | None":
        """A picture of a candidate, for a space that can do better than a list of layers."""
        return None
