"""Predictions as a table. A `predict_step` returns each batch's columns, as lists by name."""

import csv
from collections.abc import Iterable, Mapping
from typing import Any, TextIO

from torch import Tensor

from lightning_nas.spreadsheets import as_text


def named_inputs(batch: Any) -> tuple[Tensor, dict[str, list[Any]]]:
    """A batch's inputs, and the column `input` if the batch names them."""
    inputs, *rest = [batch] if isinstance(batch, Tensor) else batch
    return inputs, {"input": list(rest[0])} if rest and isinstance(rest[0][0], str) else {}


def write_predictions(batches: Iterable[Mapping[str, list[Any]]], file: TextIO) -> None:
    """Write what `Trainer.predict` returned as CSV."""
    writer = csv.writer(file, lineterminator="\n")
    for index, columns in enumerate(batches):
        if index == 0:
            writer.writerow(map(_cell, columns))
        writer.writerows(map(_cell, row) for row in zip(*columns.values(), strict=True))


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return f"{value:.7g}"
    # The class "-1" is only a number.
    return as_text(value) if isinstance(value, str) and not value[1:].isdigit() else value
