"""Surrogate-guided evolution, the default strategy."""

from functools import cache
from random import Random

import numpy as np
from threadpoolctl import ThreadpoolController

from lightning_nas.spaces.base import Space
from lightning_nas.spaces.features import Encoder
from lightning_nas.strategies.base import Outcome, Pause, Proposal, Strategy
from lightning_nas.strategies.breeding import Breeding
from lightning_nas.strategies.novelty import squared_distances
from lightning_nas.strategies.selection import check_counts
from lightning_nas.strategies.surrogate import MOST_MODELLED, Surrogate

PARENTS = 5
STARTUP_DRAWS = 12
GUESS = "first guess"

_thread_pools = cache(ThreadpoolController)


class Guided(Strategy):
    """Breeds hundreds of children from the best trials, and trains the one that a model of the scores rates highest.

    The model is a Gaussian process. It learns from stopped trials too, keeps away from running ones and from regions
    that fail or are over a limit, and weighs several objectives anew for each trial. No candidate is trained twice.

    Args:
        startup: How many scores to gather, from the space's first guess and candidates spread over it, before the
            model is used.
    """

    uses_partial_scores = True

    def __init__(self, startup: int = 4) -> None:
        check_counts(startup=startup)
        self.startup = startup

    def attach(self, space: Space, seed: int) -> None:
        super().attach(space, seed)
        self.surrogate = Surrogate(Encoder.survey(self.choices))
        self._guessed = False

    def begin(self, number: int, proposal: Proposal) -> None:
        super().begin(number, proposal)
        self._guessed |= proposal.memo == GUESS
        self.surrogate.begin(number, self.choices.replay(proposal.candidate))

    def tell(self, outcome: Outcome) -> None:
        super().tell(outcome)
        self.surrogate.tell(outcome)

    def ask(self, rng: Random) -> Proposal | Pause:
        if not self.surrogate.encoder.domains:
            return self.explore(rng)
        starting = len(self.surrogate.scored) < self.startup
        if starting and not self._guessed and self.is_new(guess := self.choices.first_guess(rng)):
            return Proposal(guess, memo=GUESS)
        with _thread_pools().limit(limits=1, user_api="blas"):  # the matrices are small, and the other cores train
            if starting:
                found = self._spread_out(rng)
            else:
                promise, ranked = self.surrogate.assess(list(self.running), rng)
                found = Breeding(self, self.surrogate, promise, rng).best_descendant(ranked[:PARENTS])
        return found or self.explore(rng)

    def _spread_out(self, rng: Random) -> Proposal | None:
        """Of some random candidates, one that is far from the trials so far and likely to give a score."""
        surrogate, encoder = self.surrogate, self.surrogate.encoder
        draws = [self.choices.complete({}, rng) for _ in range(STARTUP_DRAWS)]
        codes = encoder.encode(draws)
        tried = surrogate.features(list(surrogate.candidates)[-MOST_MODELLED:])
        distances = squared_distances(encoder.features(codes), tried)
        crowding = np.exp(-2 * distances / len(encoder.domains)).sum(axis=1)
        ranked = (draws[row].candidate for row in np.argsort(np.log(crowding) - surrogate.feasibility()(codes)))
        return next((Proposal(candidate) for candidate in ranked if self.is_new(candidate)), None)
