"""The base of the drop-in callbacks."""

from contextlib import AbstractContextManager, ExitStack
from functools import cached_property
from typing import Any, TypeVar

import lightning.pytorch
import pytorch_lightning

T = TypeVar("T")


class DropInCallback(lightning.pytorch.Callback, pytorch_lightning.Callback):  # type: ignore[misc]
    """A callback for the Trainers of both `lightning.pytorch` and `pytorch_lightning` that cleans up after itself.

    A subclass that overrides `teardown` or `on_exception` calls `super()`.
    """

    def keep_arguments(self, arguments: dict[str, Any]) -> None:
        """Pass `locals()`, first thing in a constructor that does not keep each argument under its own name.

        A search writes them into its records and into the winner's config.
        """
        self.hparams = {name: value for name, value in arguments.items() if name != "self"}

    def until_teardown(self, change: AbstractContextManager[T]) -> T:
        """Enter `change` now and leave it when the Trainer's run ends, by an exception too."""
        return self._changes.enter_context(change)

    def teardown(self, trainer: Any, pl_module: Any, stage: str) -> None:
        self._changes.close()

    def on_exception(self, trainer: Any, pl_module: Any, exception: BaseException) -> None:
        self._changes.close()  # Lightning skips `teardown` after an exception

    @cached_property
    def _changes(self) -> ExitStack:
        return ExitStack()

    def __getstate__(self) -> dict[str, Any]:
        # The changes belong to one running Trainer: a copy must neither hold nor undo them.
        return {name: value for name, value in vars(self).items() if name != "_changes"}
