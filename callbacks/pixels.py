"""Relating a batch's inputs to pixel values, where the data loader has normalised them."""

from collections.abc import Sequence

import torch
from torch import Tensor

# One number, or one for each channel.
PerChannel = float | Sequence[float]

_SLACK = 0.1  # of the range: interpolation overshoots a little
_FOR_ATTACKS = " To attack inputs that are not pixels, set `bounds` to their range or to None."


class PixelScale:
    """Inputs are `(pixels - mean) / std`, and pixels lie within `bounds`, or anywhere if that is None."""

    def __init__(self, mean: PerChannel = 0.0, std: PerChannel = 1.0, bounds: Sequence[float] | None = (0, 1)) -> None:
        self.mean = torch.as_tensor(mean, dtype=torch.float64).flatten()
        self.std = torch.as_tensor(std, dtype=torch.float64).flatten()
        self.bounds = bounds
        if not (self.std > 0).all():
            raise ValueError(f"`std` must be positive, not {std}.")
        if bounds is not None and (len(bounds) != 2 or bounds[0] >= bounds[1]):
            raise ValueError(f"`bounds` must be the lowest and the highest pixel value, not {bounds}.")

    def pixels(self, inputs: Tensor) -> Tensor:
        return inputs * _per_channel(self.std, inputs) + _per_channel(self.mean, inputs)

    def distance(self, pixel_distance: float, inputs: Tensor) -> Tensor:
        """A distance between pixel values in the units of `inputs`, shaped to broadcast over them."""
        return _per_channel(pixel_distance / self.std, inputs)

    def clamp(self, inputs: Tensor) -> Tensor:
        """The nearest inputs that stand for valid pixels."""
        if self.bounds is None:
            return inputs
        low, high = (_per_channel(bound - self.mean, inputs) / _per_channel(self.std, inputs) for bound in self.bounds)
        return inputs.clamp(low, high)

    def check(self, inputs: Tensor, advice: str = _FOR_ATTACKS) -> None:
        """Refuse inputs that are normalised in some other way, since every distance would be wrong."""
        if not inputs.is_floating_point():
            raise ValueError(f"The inputs are {inputs.dtype}. Convert them to floats before they reach the module.")
        if self.bounds is None:
            return
        low, high = self.bounds
        smallest, largest = (float(value) for value in self.pixels(inputs.detach()).aminmax())
        if max(low - smallest, largest - high) > _SLACK * (high - low):
            raise ValueError(
                f"The batch's pixels run from {smallest:.3g} to {largest:.3g}, but should lie in [{low}, {high}]. "
                f"If the data loader normalises them, give this callback the same `mean` and `std`.{advice}"
            )


def _per_channel(values: Tensor, inputs: Tensor) -> Tensor:
    if len(values) == 1:
        return values[0].to(inputs.dtype).to(inputs.device)
    if inputs.ndim < 2 or inputs.shape[1] != len(values):
        raise ValueError(
            f"`mean` and `std` are for {len(values)} channels, but the inputs have shape {tuple(inputs.shape)}. "
            "Give one value, or one for each entry of the second dimension."
        )
    return values.to(inputs.dtype).to(inputs.device).view(-1, *[1] * (inputs.ndim - 2))
