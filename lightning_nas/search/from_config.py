"""The `search:` and `study:` sections of a config."""

import argparse
import importlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from lightning_nas.errors import SetupError
from lightning_nas.names import import_path
from lightning_nas.search.door import FunctionDoor
from lightning_nas.search.search import Search
from lightning_nas.search.study import Study
from lightning_nas.search.training_door import default_task
from lightning_nas.tasks.supervised import SupervisedTask
from lightning_nas.training.config_paths import Config
from lightning_nas.training.config_recipe import ConfigRecipe, instantiate, make_data

EXPERIMENTS: dict[str, type[Search] | type[Study]] = {"search": Search, "study": Study}
RUNS = Path("runs")

_NAMED = {
    "space": (
        "spaces",
        "Config paths with their choices; or a built-in space, or the import path of a function of `choose`, by "
        "name or as class_path with init_args. Default: Chains.",
    ),
    "strategy": ("strategies", "What proposes candidates, by name or as class_path with init_args. Default: Guided."),
    "utility": ("spaces", "A function of a trial's arguments and metrics whose value replaces the monitored metric."),
    "objective": ("neuroevolution", "In place of a model: a function, or a callable class, that scores the arguments."),
}
"""The options that name code: the package of their built-ins, and their help."""


def add_experiment_options(parser: Any, command: str | None) -> None:
    """The options of `command`. The sections of other commands may stand in the same file, and are ignored."""
    for name, kind in EXPERIMENTS.items():
        if name != command:
            parser.add_argument(f"--{name}", type=dict | None, help=argparse.SUPPRESS)
            continue
        parser.add_class_arguments(kind, name, skip=set(_NAMED), instantiate=False)
        for option, (_, purpose) in _NAMED.items():
            if option in (*kind.__dataclass_fields__, "objective"):
                parser.add_argument(f"--{name}.{option}", type=dict | str | None, help=purpose)
        parser.add_argument(
            f"--{name}.batch_size", type=int | None, help="How many candidates `objective` takes at once."
        )
        for option in ("ckpt_path", "weights_only"):  # as in a config that `fit` wrote
            parser.add_argument(f"--{option}", type=type(None), help=argparse.SUPPRESS)


def built_ins_text(command: str) -> str:
    lists = [
        f"Built-in {package}: {', '.join(importlib.import_module(f'lightning_nas.{package}').__all__)}."
        for package in ("spaces", "strategies", "data", "tasks", "callbacks")
    ]
    return " ".join([(EXPERIMENTS[command].__doc__ or "").splitlines()[0], *lists])


def run_experiment(command: str, config: Config, make_recipe: Callable[[Config], ConfigRecipe]) -> Any:
    """Run the search or study that a parsed config describes."""
    settings = {name: value for name, value in config[command].items() if value is not None or name == "stall_timeout"}
    seed = config["seed_everything"]
    settings.setdefault("seed", None if isinstance(seed, bool) else seed)
    config = {
        k: v for k, v in config.items() if k not in (*EXPERIMENTS, "seed_everything", "ckpt_path", "weights_only")
    }
    is_users = config.get("model") is not None
    if "space" not in settings and (command == "study" or (is_users and not _takes_chains(make_recipe(config)))):
        raise SetupError(
            f"Say what to vary. Add this to the config, with your own paths and values:\n\n{command}:\n  space:\n"
            "    model.init_args.width: [32, 64, 128]\n    model.init_args.lr: {low: 1e-4, high: 1e-1, log: true}"
        )
    settings.setdefault("space", "Chains")
    described = {"objective": settings.get("objective")}
    for name, (package, _) in _NAMED.items():
        given = settings.get(name)
        if given is not None and not (name == "space" and isinstance(given, dict) and "class_path" not in given):
            settings[name] = instantiate(given, f"lightning_nas.{package}")
    if isinstance(settings.get("early_stopping"), dict):
        settings["early_stopping"] = instantiate(settings["early_stopping"], "")
    objective, batch_size = settings.pop("objective", None), settings.pop("batch_size", None)
    experiment = EXPERIMENTS[command](**{"verbose": True, **settings})
    if objective is not None:
        door = FunctionDoor(objective, batch_size)
        door.identity = {"function": described["objective"]}
        return experiment.evaluate(door, RUNS)
    if not is_users:
        config["data"] = config.get("data") or {"class_path": "lightning_nas.data.Digits"}
        task = default_task(experiment.space, make_data(config["data"], None))
        config["model"] = {"class_path": import_path(task), "init_args": {}}
    recipe = make_recipe(config)
    return experiment.train(recipe, is_users, RUNS)


def _takes_chains(recipe: ConfigRecipe) -> bool:
    return issubclass(recipe.model_class, SupervisedTask)
