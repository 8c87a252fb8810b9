"""What stands out in an image, beside what the model responds to."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.nn import functional as F

from lightning_nas.callbacks.base import DropInCallback
from lightning_nas.callbacks.batches import INPUTS, Forward, Selector, predict
from lightning_nas.callbacks.logs import PacedFigures, log_scalars
from lightning_nas.callbacks.measuring import measuring
from lightning_nas.callbacks.pgd import Model, input_gradient
from lightning_nas.callbacks.pixels import PerChannel, PixelScale
from lightning_nas.callbacks.saliency import fixations, itti_koch

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def gradient_saliency(model: Model, inputs: Tensor) -> Tensor:
    """The size of the top output's gradient at each pixel, in its strongest channel (Simonyan et al., 2014)."""
    with torch.enable_grad():
        inputs = inputs.detach().clone().requires_grad_()
        top = model(inputs).reshape(len(inputs), -1).amax(dim=1)
        return input_gradient(top, inputs).abs().amax(dim=1).float()


@dataclass(frozen=True)
class SaliencyComparison:
    """Images and their two kinds of saliency, on the CPU."""

    images: Tensor  # (count, channels, height, width), in [0, 1]
    bottom_up: Tensor  # (count, height, width)
    fixations: Tensor  # (count, fixations, 2)
    gradient: Tensor  # (count, height, width)

    @property
    def correlation(self) -> float:
        """Pearson's correlation between the two maps, averaged over the images. A flat map gives 0."""
        first, second = (maps.flatten(1) - maps.mean(dim=(1, 2))[:, None] for maps in (self.bottom_up, self.gradient))
        return float((F.normalize(first) * F.normalize(second)).sum(dim=1).mean())

    def draw(self, figure: "Figure") -> None:
        """A column for each image: its fixations in order, its Itti-Koch map, and the model's gradient."""
        rows = figure.subplots(3, len(self.images), squeeze=False, subplot_kw={"xticks": [], "yticks": []})
        for index, (top, middle, bottom) in enumerate(rows.T):
            top.imshow(self.images[index].expand(3, -1, -1).permute(1, 2, 0).numpy())
            for number, (row, column) in enumerate(self.fixations[index].tolist(), start=1):
                if row >= 0:
                    circle = {"boxstyle": "circle,pad=0.1", "facecolor": "yellow", "alpha": 0.7, "linewidth": 0}
                    top.text(column, row, str(number), ha="center", va="center", size=7, bbox=circle, in_layout=False)
            middle.imshow(self.bottom_up[index].numpy(), cmap="inferno", vmin=0)
            bottom.imshow(self.gradient[index].numpy(), cmap="inferno", vmin=0)
        for axes, label in zip(rows[:, 0], ("fixations", "Itti-Koch", "model's gradient"), strict=True):
            axes.set_ylabel(label, size=9)


class SaliencyMaps(DropInCallback):
    """Logs a few images' Itti-Koch saliency and fixations beside the model's own gradient saliency.

    The images come from the first batch of each validation or test, or of each training epoch where there is no
    validation. The newest maps are kept in `latest`.

    Args:
        images: How many images to show.
        fixations: Fixations to mark on each.
        every_n_epochs: How often to log while fitting.
        mean: What the data loader subtracts from the pixels, if it normalises them: one value or one a channel.
        std: What the data loader then divides by.
        inputs: The images' key or position in the batch, or a function of the batch.
        outputs: The same for the logits in the model's output.
        forward: The method or submodule that maps inputs to outputs, if not `forward`.
    """

    def __init__(
        self,
        images: int = 8,
        fixations: int = 3,
        every_n_epochs: int = 1,
        mean: PerChannel = 0.0,
        std: PerChannel = 1.0,
        inputs: Selector = None,
        outputs: Selector = None,
        forward: Forward = None,
    ) -> None:
        self.keep_arguments(locals())
        if images < 1 or every_n_epochs < 1 or fixations < 0:
            raise ValueError(
                "`images` and `every_n_epochs` must be at least 1 and `fixations` at least 0, "
                f"not {images}, {every_n_epochs} and {fixations}."
            )
        self.images, self.fixations, self.every_n_epochs = images, fixations, every_n_epochs
        self.scale = PixelScale(mean, std)
        self.inputs, self.outputs, self.forward = inputs, outputs, forward
        self.latest: SaliencyComparison | None = None
        self._figures = PacedFigures()

    def on_train_end(self, trainer: Any, pl_module: Any) -> None:
        self._figures.flush(trainer)

    def on_train_batch_end(self, trainer: Any, pl_module: Any, outputs: Any, batch: Any, batch_idx: int) -> None:
        if batch_idx == 0 and not trainer.enable_validation:
            self._compare(trainer, pl_module, batch, "train")

    def on_validation_batch_end(
        self, trainer: Any, pl_module: Any, outputs: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        if batch_idx == dataloader_idx == 0:
            self._compare(trainer, pl_module, batch, "test" if trainer.testing else "val")

    on_test_batch_end = on_validation_batch_end

    def _compare(self, trainer: Any, pl_module: Any, batch: Any, stage: str) -> None:
        fitting = trainer.state.fn == "fit" and not trainer.sanity_checking
        if fitting and (trainer.current_epoch + 1) % self.every_n_epochs:
            return
        inputs = INPUTS.find(batch, self.inputs)[: self.images]
        self.scale.check(inputs, advice="")
        images = self.scale.pixels(inputs.detach().float()).clamp(0, 1)
        bottom_up = itti_koch(images).map.cpu()
        with measuring(pl_module, gradients=True):
            gradient = gradient_saliency(
                partial(predict, pl_module, forward=self.forward, outputs=self.outputs), inputs
            )
        self.latest = SaliencyComparison(images.cpu(), bottom_up, fixations(bottom_up, self.fixations), gradient.cpu())
        log_scalars(trainer, {f"saliency/{stage}_correlation": self.latest.correlation})
        self._figures.log(trainer, f"saliency/{stage}", self.latest.draw, size=(0.4 + 1.3 * len(images), 4))
