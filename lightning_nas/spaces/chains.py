"""Chains of convolutions and dense layers, sized to the data."""

import math
from collections.abc import Mapping
from random import Random
from typing import Any

from lightning_nas.errors import SetupError
from lightning_nas.networks.chain_plan import after_stem, pooled, useful_poolings
from lightning_nas.spaces.choices import ChoiceSpace, Choose
from lightning_nas.spaces.domains import Domain
from lightning_nas.spaces.image_space import ANNEALED_RUNGS
from lightning_nas.spaces.plain import Candidate, Params

WIDTHS = (16, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024)
WIDTH_OPTIONS = 3
MACS_A_PIXEL = 16_000
MAX_STAGES = 4


class Chains(ChoiceSpace):
    """Stages of one to three convolutions, an optional dense layer, and the training recipe. The default space.

    The stages follow from the images' size, and each offers the widest few widths that its share of `max_macs` allows.
    For feature vectors the space is one of dense layers.

    Args:
        max_macs: The multiply-adds an image that the convolutions may take. By default 16,000 for each pixel, as far
            as the first convolution's stride keeps them: 1 million at 8x8, 16 million at 32x32, at most 37 million.
    """

    task = "lightning_nas.tasks.Classifier"
    rungs = ANNEALED_RUNGS

    def __init__(self, max_macs: float | None = None) -> None:
        if max_macs is not None and not max_macs > 0:
            raise SetupError(f"max_macs must be above 0, not {max_macs}.")
        self.max_macs = max_macs
        self.input_shape = [3, 32, 32]

    def adapt(self, data_info: Mapping[str, Any]) -> None:
        self.input_shape = list(data_info.get("input_shape", self.input_shape))

    def define(self, choose: Choose) -> Params:
        layers = self._image_layers(choose) if len(self.input_shape) == 3 else self._vector_layers(choose)
        return {
            "network": "Chain",
            "network_args": {**layers, "dropout": choose("dropout", [0.0, 0.1, 0.25])},
            "optimizer": "muon",
            "lr": choose("lr", low=3e-3, high=3e-2, log=True),
            "weight_decay": choose("weight_decay", low=0.01, high=0.3, log=True),
        }

    def first_guess(self, rng: Random) -> Candidate:
        """For images, a wide and shallow chain at a high rate: quick to train, and seldom far from the best."""
        if len(self.input_shape) != 3:
            return super().first_guess(rng)
        last = _stages(useful_poolings(self.input_shape[1:])) - 1
        known = {f"depth{last}": 2, "dense": 128, "dropout": 0.1, "lr": 0.017, "weight_decay": 0.05}

        def pick(name: str, domain: Domain) -> Any:
            if name in known and known[name] in domain:
                return known[name]
            end = {"width": max, "depth": min}.get(name.rstrip("0123456789"))
            return end(domain.grid(2)) if end else domain.middle(rng)

        return self.run(pick).candidate

    def _image_layers(self, choose: Choose) -> dict[str, Any]:
        channels, *image = self.input_shape
        size, poolings = after_stem(image), useful_poolings(image)
        stages = _stages(poolings)
        budget = self.max_macs or MACS_A_PIXEL * max(math.prod(size), 64)
        conv: list[int] = []
        pool: list[int] = []
        for stage in range(stages):
            pools = stage >= stages - poolings
            smaller = pooled(size) if pools else size
            depth = choose(f"depth{stage}", [1, 2] if stage == 0 else [1, 2, 3])
            share = budget / (stages - stage)
            costs = {
                width: 9 * width * (channels * math.prod(size) + (depth - 1) * width * math.prod(smaller))
                for width in WIDTHS
            }
            widest = 32 * 2**stage * math.sqrt(max(self.max_macs or 0, MACS_A_PIXEL * 1024) / (MACS_A_PIXEL * 1024))
            affordable = [width for width in WIDTHS if costs[width] <= share and width <= widest] or [WIDTHS[0]]
            channels = choose(f"width{stage}", affordable[-WIDTH_OPTIONS:])
            pool += [len(conv)] if pools else []
            conv += [channels] * depth
            size, budget = smaller, budget - costs[channels]
        dense = choose("dense", [0, 64, 128])
        return {"conv": conv, "pool": pool, "dense": [dense] if dense else []}

    def _vector_layers(self, choose: Choose) -> dict[str, Any]:
        depth = choose("depth", [1, 2, 3, 4])
        return {"conv": [], "dense": [choose(f"width{layer}", [32, 64, 128, 256]) for layer in range(depth)]}


def _stages(poolings: int) -> int:
    return min(max(poolings, 2), MAX_STAGES)
