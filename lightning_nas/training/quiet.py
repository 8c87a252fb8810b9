"""Keeping Lightning's advice for a single fit from being printed once a trial."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

_LOGGERS = ("lightning", "lightning.pytorch", "lightning.fabric", "pytorch_lightning", "lightning_fabric")
_ADVICE = (
    ".*does not have many workers",
    ".*is smaller than the logging interval",
    ".*LeafSpec",
    ".*configure_optimizers` will be overridden",
    ".*args parameter is intended to run from within Python",
    ".*The `srun` command is available",
    ".*Checkpoint directory .* exists and is not empty",
    ".*It is recommended to use `self.log",
    ".*GPU available but not used",
    ".*dirpath has changed from",
    ".*Total length of `list` across ranks is zero",  # data without a test split
)


def silence_lightning() -> None:
    for name in _LOGGERS:
        logging.getLogger(name).setLevel(logging.WARNING)
    for pattern in _ADVICE:
        warnings.filterwarnings("ignore", pattern)


@contextmanager
def lightning_silenced() -> Iterator[None]:
    levels = {name: logging.getLogger(name).level for name in _LOGGERS}
    with warnings.catch_warnings():
        silence_lightning()
        try:
            yield
        finally:
            for name, level in levels.items():
                logging.getLogger(name).setLevel(level)
