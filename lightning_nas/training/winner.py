"""Testing a trained trial, and writing the files that deploy it."""

import shutil
import traceback
from pathlib import Path
from typing import Any

import torch
import yaml
from lightning.pytorch.loggers.logger import DummyLogger

from lightning_nas.callbacks.base import DropInCallback
from lightning_nas.run_folder import CHECKPOINT, EXPORT
from lightning_nas.training.config_paths import Config
from lightning_nas.training.costs import tracing_layers
from lightning_nas.training.heartbeat import Heartbeat
from lightning_nas.training.messages import Assignment, Progressed, Result, Send, disk_is_full
from lightning_nas.training.namespaces import overrides
from lightning_nas.training.portable import portable
from lightning_nas.training.recipe import Recipe
from lightning_nas.training.trainer_setup import make_trainer


def export_trial(recipe: Recipe, assignment: Assignment, send: Send, test: bool) -> Result:
    """Fill the trial's export folder. A step that fails is reported, and costs none of the others."""
    assert assignment.folder is not None
    folder = assignment.folder / EXPORT
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    checkpoint = Path(shutil.copyfile(assignment.folder / CHECKPOINT, folder / CHECKPOINT))
    parts, config = recipe.build(assignment.params, assignment.seed)
    write_config(config, folder / "config.yaml")
    result = Result(assignment.number, "complete")
    trainer = make_trainer(parts, assignment.folder, last=[_SignsOfLife(assignment.number, send)], limit_val_batches=1)
    arguments = {"datamodule": parts.data, "ckpt_path": checkpoint, "verbose": False, "weights_only": True}

    def run_test() -> None:
        if test and overrides(parts.module, "test_step") and any(overrides(x, "test_dataloader") for x in owners):
            for logged in trainer.test(parts.module, **arguments):
                result.metrics |= _test_names(logged, parts.module)

    def trace() -> None:
        loggers, trainer.loggers = trainer.loggers, [DummyLogger()]  # one batch is no point on a curve
        try:
            with tracing_layers(parts.module) as layers:
                trainer.validate(parts.module, **arguments)
        finally:
            trainer.loggers = loggers
        result.layers = layers

    def deploy() -> None:
        saved = torch.load(checkpoint, map_location="cpu", weights_only=True)
        load_weights(parts.module, saved)
        for callback in trainer.callbacks:
            if hasattr(callback, "save_deployable") and callback.state_key in saved.get("callbacks", {}):
                callback.load_state_dict(saved["callbacks"][callback.state_key])
        for owner in (*owners, *trainer.callbacks):
            if hasattr(owner, "save_deployable"):
                owner.save_deployable(folder)

    owners = [parts.module, parts.data]
    for step, purpose in ((trace, "Drawing it"), (run_test, "Testing it"), (deploy, "Exporting it")):
        try:
            step()
        except Exception as error:
            if disk_is_full(error):
                raise
            result.error = f"{result.error or ''} {purpose} failed: {type(error).__name__}: {error}".strip()
            with (folder / "error.txt").open("a", encoding="utf-8") as file:
                traceback.print_exc(file=file)
    return result


def load_weights(module: Any, checkpoint: dict[str, Any]) -> None:
    """Put a checkpoint's weights into a module that was built for it, in evaluation mode."""
    if checkpoint["state_dict"].keys() - module.state_dict().keys():  # it builds its layers late
        module.setup("fit")
        module.configure_model()
    module.on_load_checkpoint(checkpoint)
    module.load_state_dict(checkpoint["state_dict"])
    module.eval()


def write_config(config: Config, path: Path) -> None:
    """The config as stock LightningCLI reads it."""
    sections = portable(config, describe=True)
    sections["trainer"] = {name: value for name, value in sections["trainer"].items() if value is not None}
    if (sections.get("data") or {}).get("class_path", "").startswith("lightning_nas.training."):
        del sections["data"]  # the user's own loaders, which no config can name
    ordered = {"seed_everything": None, "model": None, "data": None} | sections
    text = yaml.safe_dump({k: v for k, v in ordered.items() if v is not None}, sort_keys=False, allow_unicode=True)
    path.write_text(text, encoding="utf-8")


def _test_names(logged: dict[str, float], module: Any) -> dict[str, float]:
    """A user's metrics keep their names; those of the built-in tasks lose the prefix that the section repeats."""
    built_in = any(kind.__module__.startswith("lightning_nas.tasks.") for kind in type(module).__mro__)
    return {name.removeprefix("test_") if built_in else name: float(value) for name, value in logged.items()}


class _SignsOfLife(DropInCallback):
    def __init__(self, number: int, send: Send) -> None:
        super().__init__()
        self._number, self._send, self._heartbeat = number, send, Heartbeat()

    def on_test_batch_end(self, *args: Any, **kwargs: Any) -> None:
        if self._heartbeat.is_due():
            self._send(Progressed(self._number, 1.0))
