"""What the spaces of convolutional networks have in common."""

from collections.abc import Mapping
from typing import Any

from lightning_nas.errors import SetupError
from lightning_nas.spaces.choices import ChoiceSpace

ANNEALED_RUNGS = (0.4,)
"""Near the peak of the classifier's learning rate, scores say next to nothing about which sound candidate ends best."""


class ImageSpace(ChoiceSpace):
    """A space whose networks take images of any size and any number of channels."""

    task = "lightning_nas.tasks.Classifier"
    rungs = ANNEALED_RUNGS

    def adapt(self, data_info: Mapping[str, Any]) -> None:
        shape = data_info.get("input_shape")
        if shape is not None and len(shape) != 3:
            raise SetupError(
                f"{type(self).__name__} needs images (channels, height, width), but the inputs have shape {shape}. "
                "For feature vectors use the space Chains."
            )
