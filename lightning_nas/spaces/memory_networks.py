"""End-to-end memory networks (Sukhbaatar et al., 2015), for question answering and for language modelling."""

from collections.abc import Sequence

from lightning_nas.spaces.arguments import check_counts
from lightning_nas.spaces.choices import ChoiceSpace, Choose
from lightning_nas.spaces.plain import Params


class MemoryNetworks(ChoiceSpace):
    """Hops, width, tying, the two encodings, time noise and linear start, for `Stories` or `Babi`.

    Args:
        hops: The numbers of hops to try.
        widths: The embedding sizes to try.
        restarts: How many copies of each candidate are trained side by side; the best gives its score.
    """

    task = "lightning_nas.tasks.QuestionAnswering"
    rungs = (0.6,)  # a candidate with linear start looks poor until its softmax has been back for a while

    def __init__(
        self, hops: Sequence[int] = (1, 2, 3, 4, 5), widths: Sequence[int] = (20, 40, 80), restarts: int = 4
    ) -> None:
        check_counts(hops=hops, widths=widths, restarts=restarts)
        self.hops, self.widths, self.restarts = hops, widths, restarts

    def define(self, choose: Choose) -> Params:
        network = {
            "hops": choose("hops", self.hops),
            "width": choose("width", self.widths),
            "tying": choose("tying", ["adjacent", "layerwise"]),
            "position": choose("position", ["centered", "paper", "none"]),
            "temporal": choose("temporal", [True, False]),
            "restarts": self.restarts,
        }
        if network["position"] == "centered":
            network["contrast"] = choose("contrast", [1.0, 2.0, 3.0])
        if network["temporal"]:
            network["time_noise"] = choose("time_noise", [0.0, 0.1, 0.2, 0.4])
        return {"network_args": network, "linear_start": choose("linear_start", [0.0, 0.3])}


class MemoryLanguageNetworks(ChoiceSpace):
    """Hops, memories, width and learning rate, for a `TextCorpus`.

    Args:
        hops: The numbers of hops to try.
        memories: The numbers of remembered tokens to try.
        widths: The embedding sizes to try.
    """

    task = "lightning_nas.tasks.LanguageModel"

    def __init__(
        self,
        hops: Sequence[int] = (2, 3, 4, 5, 6, 7),
        memories: Sequence[int] = (25, 50, 100, 150),
        widths: Sequence[int] = (100, 150, 200),
    ) -> None:
        check_counts(hops=hops, memories=memories, widths=widths)
        self.options = {"hops": hops, "memories": memories, "width": widths}

    def define(self, choose: Choose) -> Params:
        return {
            "network": "MemoryLanguageNetwork",
            "network_args": {name: choose(name, options) for name, options in self.options.items()},
            "lr": choose("lr", low=1e-3, high=1e-2, log=True),
        }
