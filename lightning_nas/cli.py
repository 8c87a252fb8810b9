"""LightningCLI with `search` and `study` added."""

import copy
import functools
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytorch_lightning.cli
import yaml
from jsonargparse import Namespace
from lightning.pytorch.cli import LightningCLI

from lightning_nas.names import accepts, import_built_ins, resolve
from lightning_nas.preview import preview
from lightning_nas.search.from_config import EXPERIMENTS, add_experiment_options, built_ins_text, run_experiment
from lightning_nas.tasks.predictions import write_predictions
from lightning_nas.tasks.supervised import SupervisedTask
from lightning_nas.training.config_paths import Config
from lightning_nas.training.config_recipe import ConfigRecipe, make_data
from lightning_nas.training.namespaces import lightning_of
from lightning_nas.training.quiet import lightning_silenced
from lightning_nas.training.recipe import Parts, info_of, trainer_defaults

_Base = LightningCLI if TYPE_CHECKING else object


class _Searching(_Base):  # type: ignore[valid-type,misc]
    """What is added to the LightningCLI of either namespace."""

    _experiment: str | None = None
    _trial_stage: str | None = None
    _options: dict[str, Any]
    trainer_class: Any

    def __init__(
        self, model_class: Any = None, datamodule_class: Any = None, *, args: Any = None, **options: Any
    ) -> None:
        import_built_ins()  # the parser knows a class by its short name once it is imported
        self._options = {"model_class": model_class, "datamodule_class": datamodule_class, **options}
        given = sys.argv[1:] if args is None else args
        if options.get("run", True) and isinstance(given, list) and given[:1] and given[0] in EXPERIMENTS:
            self._experiment, args = given[0], given[1:]
            help_text = {"prog": f"{Path(sys.argv[0]).name} {given[0]}", "description": built_ins_text(given[0])}
            help_text["usage"] = "%(prog)s [-h] [-c CONFIG]... [--SECTION.OPTION VALUE]..."
            options |= {"run": False, "parser_kwargs": {**help_text, **self._own_parser_options()}}
            with lightning_silenced():
                super().__init__(model_class, datamodule_class, args=args, **options)
            self.result = run_experiment(self._experiment, self._dumped(), self._recipe)
        else:
            super().__init__(model_class, datamodule_class, args=args, **options)

    def add_core_arguments_to_parser(self, parser: Any) -> None:
        if self._experiment:  # a built-in space brings its own model
            add = parser.add_lightning_class_args
            parser.add_lightning_class_args = lambda *args, **kwargs: add(*args, **{**kwargs, "required": False})
        super().add_core_arguments_to_parser(parser)
        if self._trial_stage is None:
            add_experiment_options(parser, self._experiment)

    def parse_arguments(self, parser: Any, args: Any) -> None:
        super().parse_arguments(parser, args)
        command = self.config.get("subcommand")
        section = self.config[command] if command else self.config
        if self._experiment:
            # Lightning is about to replace `true` with a random seed, which no second run could resume.
            self._seed, section["seed_everything"] = section["seed_everything"], False
        elif self._trial_stage is None:
            for name in EXPERIMENTS:
                section.pop(name, None)
            self._complete(section, command)

    def instantiate_classes(self) -> None:
        if self._experiment is None and self._trial_stage != "check":
            super().instantiate_classes()

    def instantiate_trainer(self, **kwargs: Any) -> Any:
        if self._trial_stage is None:
            return super().instantiate_trainer(**kwargs)
        # A trial gets the Trainer's arguments, and builds it itself.
        trainer_class, self.trainer_class = self.trainer_class, dict
        return Parts(self.model, self.datamodule, trainer_class, super().instantiate_trainer(**kwargs))  # type: ignore[arg-type]

    def predict(self, **arguments: Any) -> None:
        batches = self.trainer.predict(**arguments)
        if isinstance(self.model, SupervisedTask) and batches:
            write_predictions(batches, sys.stdout)

    def _complete(self, section: Any, command: str | None) -> None:
        """Give a built-in task what it needs from the data, and the defaults that a search would."""
        model_class = self._model_of(section.get("model"))
        if model_class is None or not accepts(model_class, "data_info"):
            return
        model = section["model"]
        arguments = model.get("init_args") if "class_path" in model else model
        data = section.get("data")
        data = make_data(data and data.as_dict(), self.datamodule_class)
        # A trained model keeps what it knows of the data that it was trained on.
        if arguments.get("data_info") is None or (command in ("fit", None) and not section.get("ckpt_path")):
            arguments["data_info"] = (None if section.get("ckpt_path") else info_of(data)) or arguments.get("data_info")
        if command in ("fit", None):
            for path, value in trainer_defaults(
                section["trainer"], model_class, data, arguments["data_info"] or {}
            ).items():
                section[path] = value
        elif command == "predict":
            section["trainer.enable_progress_bar"] = False  # it would land among the predictions

    def _model_of(self, section: Any) -> Any:
        return (
            resolve(section["class_path"], "lightning_nas.tasks")
            if section and "class_path" in section
            else self.model_class
        )

    def _own_parser_options(self) -> dict[str, Any]:
        given = self._options.get("parser_kwargs") or {}
        return {name: value for name, value in given.items() if name not in self.subcommands()}

    def _dumped(self) -> Config:
        config = yaml.safe_load(self.parser.dump(self.config, skip_none=False, format="yaml"))
        return {**_with_whole_numbers(config, self.config), "seed_everything": self._seed}

    def _recipe(self, config: Config) -> ConfigRecipe:
        options = {**self._options, "parser_kwargs": {**self._own_parser_options(), "exit_on_error": False}}
        read = functools.partial(_read_trial, type(self), {**options, "run": False, "save_config_callback": None})
        # Linked arguments tie the data to the model, so that each trial's parser must build both.
        plain_parser = self.add_arguments_to_parser.__qualname__.startswith("LightningCLI.")
        return ConfigRecipe(config, self._model_of(config["model"]), self.datamodule_class, read, plain_parser)


class SearchCLI(_Searching, LightningCLI):
    """Use in place of `LightningCLI`, with the same arguments and hooks, to give a project `search` and `study`.

    Attributes:
        result: What the search or study returned.
    """


class LegacySearchCLI(_Searching, pytorch_lightning.cli.LightningCLI):
    """`SearchCLI` for a project that imports `pytorch_lightning`."""


def cli_for(arguments: Sequence[str]) -> type[_Searching]:
    """The CLI of the namespace that the model in these arguments was written for."""
    model = preview(arguments, "model.class_path") or preview(arguments, "model")
    with suppress(Exception):  # whatever is wrong with it, the real parser says it better
        if model.endswith((".yaml", ".yml")):
            model = preview(["-c", model], "class_path")
        if lightning_of(resolve(model, "lightning_nas.tasks")) is pytorch_lightning:
            return LegacySearchCLI
    return SearchCLI


def _read_trial(cli_class: type[_Searching], options: dict[str, Any], config: Config, build: bool) -> Any:
    """Run a fresh CLI over a trial's config. A subclass's constructor is skipped: it already gave its options."""
    cli = cli_class.__new__(cli_class)
    cli._trial_stage = "build" if build else "check"
    # The parser turns the dicts inside lists into its own namespaces, in place.
    _Searching.__init__(cli, args={"seed_everything": False, **copy.deepcopy(config)}, **options)
    return cli.trainer if build else None


def _with_whole_numbers(dumped: Any, parsed: Any) -> Any:
    """The parser writes an `int | float` as a float, but `limit_val_batches: 1` is one batch and 1.0 is all."""
    if isinstance(dumped, dict) and isinstance(parsed, dict | Namespace):
        return {key: _with_whole_numbers(value, parsed.get(key)) for key, value in dumped.items()}
    if isinstance(dumped, list) and isinstance(parsed, list | tuple):
        return list(map(_with_whole_numbers, dumped, parsed))
    return parsed if type(parsed) is int else dumped
