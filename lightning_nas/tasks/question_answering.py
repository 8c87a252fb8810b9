"""Answering questions about stories with a memory network, whose restarts are trained side by side."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import torch
from lightning.pytorch import LightningModule
from torch import Tensor
from torch.nn import functional as F

from lightning_nas.callbacks.logs import log_figure
from lightning_nas.callbacks.measuring import evaluating, sum_over_ranks
from lightning_nas.data.stories import split_words
from lightning_nas.data.vocabulary import PADDING, UNKNOWN, encode_padded
from lightning_nas.errors import SetupError
from lightning_nas.networks.memory import MemoryNetwork, OneRestart
from lightning_nas.tasks.export import save_token_model
from lightning_nas.tasks.linear_decay import linear_decay

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Batch = tuple[Tensor, Tensor, Tensor]

PICTURES = 5
"""How many times a run's attention is drawn."""


class QuestionAnswering(LightningModule):
    """Trains a `MemoryNetwork` on `Stories`. It logs `loss` and `error` (a share) for `train_`, `val_` and `test_`.

    Each validation in training chooses the restart with the lowest sum of training and validation error. Metrics and
    predictions are that restart's alone.

    Args:
        network_args: `MemoryNetwork`'s arguments, such as `hops` and `restarts`.
        lr: SGD's rate, on the mean loss. It falls to zero over the second half of the run.
        momentum: The weight of the old average of gradients.
        weight_decay: SGD's weight decay.
        linear_start: The share of the run, at its start, in which attention has no softmax.
        max_gradient_norm: The limit on the gradient's norm, for each parameter of each restart.
        data_info: The data module's `data_info()`. The command line and `Search` fill it in.
    """

    search_defaults: ClassVar[dict[str, str]] = {"monitor": "val_error", "mode": "min"}
    chosen: Tensor

    def __init__(
        self,
        network_args: dict[str, Any] | None = None,
        lr: float = 0.3,
        momentum: float = 0.9,
        weight_decay: float = 0.0,
        linear_start: float = 0.3,
        max_gradient_norm: float = 1.25,
        data_info: dict | None = None,
    ) -> None:
        super().__init__()
        if not data_info or "vocabulary" not in data_info:
            raise SetupError("QuestionAnswering needs Stories or Babi, and in Python data_info=data.data_info().")
        if not 0 <= linear_start < 1:
            raise SetupError(f"linear_start is a share of the run, from 0 to below 1, not {linear_start}.")
        self.save_hyperparameters()
        self.vocabulary: list[str] = data_info["vocabulary"]
        self.network = MemoryNetwork(len(self.vocabulary), **(network_args or {}))
        self.register_buffer("chosen", torch.tensor(0))
        self._totals: dict[str, Tensor] = {}
        self._steps = math.inf

    def forward(self, story: Tensor, question: Tensor) -> Tensor:
        """The chosen restart's logits."""
        return self.network(story, question).logits[self.chosen]

    @torch.no_grad()
    def answer(self, sentences: Sequence[str], question: str) -> str:
        """The answer to a question about these sentences, which are in the order in which they are told."""
        story = encode_padded([split_words(text) for text in reversed(sentences)] or [[]], self.vocabulary)
        asked = encode_padded([split_words(question)], self.vocabulary)
        with evaluating(self):
            return self.vocabulary[int(_best_word(self(story[None].to(self.device), asked.to(self.device))))]

    def on_train_batch_start(self, batch: Batch, batch_idx: int) -> None:
        self.network.linear.fill_(self.global_step < self.hparams["linear_start"] * self._steps)

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        # A sum, so that each restart has the gradient that it would have alone.
        return self._losses("train", batch, batch_idx).sum()

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        self._losses("val", batch, batch_idx)
        if batch_idx == 0:
            self._example = batch[0][:1], batch[1][:1], batch[2][:1]

    def test_step(self, batch: Batch, batch_idx: int) -> None:
        self._losses("test", batch, batch_idx)

    def on_train_epoch_end(self) -> None:
        if "train" in self._totals:
            means = self._means("train")
            if not self.trainer.enable_validation:
                self._choose(means)
            self._log("train", means)

    def on_validation_epoch_end(self) -> None:
        means = self._means("val")
        if self.trainer.state.fn == "fit" and "train" in self._totals:
            self._choose(means + self._means("train"))
        self._log("val", means)
        epochs, done = self.trainer.max_epochs or 0, self.current_epoch + 1
        if self.trainer.state.fn != "fit" or done == epochs or done % max(epochs // PICTURES, 1) == 0:
            log_figure(self.trainer, "attention", self._draw_attention, size=(7, 4))

    def on_test_epoch_end(self) -> None:
        self._log("test", self._means("test"))

    def configure_optimizers(self) -> Any:
        settings = self.hparams
        self._steps = self.trainer.estimated_stepping_batches
        if settings["linear_start"] and not 0 <= self._steps < math.inf:
            raise SetupError("linear_start is a share of the run, so set the trainer's max_epochs or max_steps.")
        optimizer = torch.optim.SGD(
            self.parameters(),
            settings["lr"],
            momentum=settings["momentum"],
            dampening=settings["momentum"],
            weight_decay=settings["weight_decay"],
        )
        return linear_decay(optimizer, self._steps)

    def configure_gradient_clipping(
        self, optimizer: Any, gradient_clip_val: float | None = None, gradient_clip_algorithm: str | None = None
    ) -> None:
        if gradient_clip_algorithm == "value":
            self.clip_gradients(optimizer, gradient_clip_val, gradient_clip_algorithm)
        elif limit := gradient_clip_val or self.hparams["max_gradient_norm"]:
            for parameter in self.parameters():
                if parameter.grad is not None:
                    parameter.grad.renorm_(2, dim=0, maxnorm=limit)

    def save_deployable(self, directory: Path) -> None:
        """Write the chosen restart as `model.pt2`, which maps stories and questions of any size to logits."""
        save_token_model(OneRestart(self.network, int(self.chosen)), [(3, 4), (5,)], directory, ragged=True)

    def _losses(self, split: str, batch: Batch, batch_idx: int) -> Tensor:
        """Each restart's mean loss. Its summed loss, errors and count are added to the split's totals."""
        story, question, answer = batch
        logits = self.network(story, question).logits
        answers = answer.expand(len(logits), -1)
        losses = F.cross_entropy(logits.flatten(0, 1), answers.flatten(), reduction="none").view_as(answers)
        wrong = (_best_word(logits) != answer).float()
        totals = torch.stack([losses.detach().float(), wrong, torch.ones_like(wrong)]).sum(-1)
        self._totals[split] = totals + (self._totals.get(split, 0) if batch_idx else 0)
        return losses.mean(-1)

    def _means(self, split: str) -> Tensor:
        """The loss and then the error, for each restart."""
        totals = sum_over_ranks(self.trainer, self._totals[split])
        return totals[:2] / totals[2]

    def _choose(self, means: Tensor) -> None:
        loss, error = means
        # The loss only breaks ties, and rules out a restart that has diverged.
        self.chosen.copy_((error + 1e-5 * loss).nan_to_num(math.inf).argmin())

    def _log(self, split: str, means: Tensor) -> None:
        loss, error = means[:, self.chosen]
        # Every process holds the same value; without `sync_dist` Lightning would warn.
        self.log(f"{split}_loss", loss, sync_dist=True)
        self.log(f"{split}_error", error, sync_dist=True, prog_bar=True)

    def _draw_attention(self, figure: "Figure") -> None:
        def text(words: Tensor) -> str:
            return " ".join(self.vocabulary[word] for word in words.flatten().tolist() if word != PADDING)

        story, question, answer = self._example
        logits, attention = (part[self.chosen, 0] for part in self.network(story, question))
        sentences = [line for line in map(text, story[0, : attention.shape[1]]) if line][::-1] or [""]
        weights = attention[:, : len(sentences)].flip(1).T.float().cpu().numpy()
        figure.set_figheight(1.6 + 0.22 * len(sentences))
        axes = figure.subplots()
        colours = {"cmap": "RdBu"} if self.network.linear else {"cmap": "Blues", "vmin": 0, "vmax": 1}
        figure.colorbar(axes.imshow(weights, aspect="auto", **colours))  # type: ignore[arg-type]
        axes.set_xticks(range(self.network.hops), [f"hop {hop + 1}" for hop in range(self.network.hops)])
        axes.set_yticks(range(len(sentences)), sentences)
        figure.suptitle(f"{text(question)}? {text(_best_word(logits))} (answer: {text(answer)})")


def _best_word(logits: Tensor) -> Tensor:
    """The likeliest real word, so that an answer outside the vocabulary always counts as an error."""
    return logits[..., UNKNOWN + 1 :].argmax(-1) + UNKNOWN + 1
