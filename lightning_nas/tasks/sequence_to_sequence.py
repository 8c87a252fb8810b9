"""Mapping one short text to another, scored by edit distance."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import torch
from lightning.pytorch import LightningModule
from torch import Tensor, nn
from torch.nn import functional as F

from lightning_nas.callbacks.measuring import evaluating, sum_over_ranks
from lightning_nas.data.text_pairs import split_tokens
from lightning_nas.data.vocabulary import END, PADDING, UNKNOWN, encode_padded
from lightning_nas.errors import SetupError
from lightning_nas.networks.build import build_network
from lightning_nas.tasks.export import save_token_model
from lightning_nas.tasks.linear_decay import linear_decay

Batch = tuple[Tensor, Tensor]


def edit_distances(first: Tensor, second: Tensor) -> Tensor:
    """The Levenshtein distance between each two rows, which are padded on the right."""
    steps = torch.arange(second.shape[1] + 1, device=second.device)
    row = steps.expand(len(second), -1)
    for tokens in first.split(1, dim=1):
        best = torch.minimum(row[:, 1:] + 1, row[:, :-1] + (tokens != second))
        # A running minimum takes in the insertions, which depend on the cell to the left.
        following = (torch.cat([row[:, :1] + 1, best], dim=1) - steps).cummin(1).values + steps
        row = following.where(tokens != PADDING, row)
    return row.gather(1, (second != PADDING).sum(1, keepdim=True))[:, 0]


class NextTokenLogits(nn.Module):
    """An encoder and a decoder as one function of the source and the output so far."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network

    def forward(self, source: Tensor, previous: Tensor) -> Tensor:
        return self.network.decode(previous, self.network.encode(source))[0]


class SequenceToSequence(LightningModule):
    """Trains an encoder and a decoder on `TextPairs` by teacher forcing, and decodes greedily.

    For `val_` and `test_` it logs `loss` (nats a token), `token_error` (edits over reference tokens) and
    `sequence_error` (the share of outputs that are not exactly right).

    Args:
        network: A built-in network's name, or the import path of one with `EncoderDecoder`'s two methods.
        network_args: The network's arguments.
        lr: AdamW's rate. It falls to zero over the second half of the run.
        weight_decay: AdamW's weight decay.
        data_info: The data module's `data_info()`. The command line and `Search` fill it in.
    """

    # Not the loss: RAML spreads probability on purpose, so its loss says little about its outputs.
    search_defaults: ClassVar[dict[str, str]] = {"monitor": "val_token_error", "mode": "min"}

    # What the RAML callback asks of a module, beside `target_vocab_size`.
    padding_token = PADDING
    special_tokens = (UNKNOWN, END)

    def __init__(
        self,
        network: str = "EncoderDecoder",
        network_args: dict[str, Any] | None = None,
        lr: float = 1e-2,
        weight_decay: float = 0.01,
        data_info: dict | None = None,
    ) -> None:
        super().__init__()
        if not data_info or "target_vocabulary" not in data_info:
            raise SetupError("SequenceToSequence needs TextPairs, and in Python data_info=data.data_info().")
        self.save_hyperparameters()
        self.target_vocab_size = len(data_info["target_vocabulary"])
        sizes = {"source_vocab_size": len(data_info["source_vocabulary"]), "target_vocab_size": self.target_vocab_size}
        self.network = build_network(network, network_args, **sizes)
        self._totals: list[Tensor] = []

    def forward(self, source: Tensor) -> Tensor:
        """The greedy outputs, padded on the right and without their end tokens."""
        return self._generate(source, self.network.encode(source))

    @torch.no_grad()
    def translate(self, texts: Sequence[str]) -> list[str]:
        """The output for each text."""
        info = self.hparams["data_info"]
        sources = [split_tokens(text, info["source_unit"]) for text in texts]
        if not all(sources):
            raise ValueError(f"Text {sources.index([])} is empty, so there is nothing to translate.")
        with evaluating(self):
            outputs = self(encode_padded(sources, info["source_vocabulary"]).to(self.device)).tolist()
        separator = " " if info["target_unit"] == "word" else ""
        return [
            separator.join(info["target_vocabulary"][token] for token in row if token != PADDING) for row in outputs
        ]

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        source, target = batch
        loss = self._summed_loss(target, self.network.encode(source)) / (target != PADDING).sum()
        self.log("train_loss", loss, on_step=False, on_epoch=True, batch_size=len(target), sync_dist=True)
        return loss

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        source, target = batch
        encoded = self.network.encode(source)
        reference = target.masked_fill(target == END, PADDING)
        edits = edit_distances(self._generate(source, encoded), reference)
        sums = [self._summed_loss(target, encoded), edits.sum(), (edits > 0).sum()]
        counts = [(target != PADDING).sum(), (reference != PADDING).sum(), edits.new_tensor(len(edits))]
        self._totals = [*(self._totals if batch_idx else []), torch.stack([part.float() for part in sums + counts])]

    def test_step(self, batch: Batch, batch_idx: int) -> None:
        self.validation_step(batch, batch_idx)

    def on_validation_epoch_end(self) -> None:
        self._log_totals("val")

    def on_test_epoch_end(self) -> None:
        self._log_totals("test")

    def configure_optimizers(self) -> Any:
        optimizer = torch.optim.AdamW(self.parameters(), self.hparams["lr"], weight_decay=self.hparams["weight_decay"])
        return linear_decay(optimizer, self.trainer.estimated_stepping_batches)

    def save_deployable(self, directory: Path) -> None:
        """Write `model.pt2`. Its inputs are padded to the longest source, and to the longest target plus one."""
        info = self.hparams["data_info"]
        shapes = [(info["longest_source"],), (info["longest_target"] + 1,)]
        save_token_model(NextTokenLogits(self.network), shapes, directory)

    def _summed_loss(self, target: Tensor, encoded: Any) -> Tensor:
        # The decoder's inputs are made here, so they follow a callback's changes to the target.
        logits, _ = self.network.decode(F.pad(target[:, :-1], (1, 0), value=END), encoded)
        return F.cross_entropy(logits.flatten(0, 1), target.flatten(), ignore_index=PADDING, reduction="sum")

    def _generate(self, source: Tensor, encoded: Any) -> Tensor:
        # An output that does not end is cut at the longest training target, or at twice its source if that is more.
        limits = (2 * (source != PADDING).sum(1, keepdim=True)).clamp(min=self.hparams["data_info"]["longest_target"])
        token, state = source.new_full((len(source), 1), END), None
        outputs: list[Tensor] = []
        running = torch.ones_like(token, dtype=torch.bool)
        while running.any():
            logits, state = self.network.decode(token, encoded, state)
            token = logits[..., END:].argmax(-1) + END  # never padding or unknown
            running = running & (token != END) & (len(outputs) < limits)
            outputs.append(token.where(running, PADDING))
        return torch.cat(outputs, dim=1)

    def _log_totals(self, split: str) -> None:
        sums, counts = sum_over_ranks(self.trainer, torch.stack(self._totals).sum(0)).chunk(2)
        for name, value in zip(("loss", "token_error", "sequence_error"), sums / counts, strict=True):
            # Every process holds the same value; without `sync_dist` Lightning would warn.
            self.log(f"{split}_{name}", value, prog_bar=name == "token_error", sync_dist=True)
