"""The process-wide switches of torch that a script sets before it trains, and that its trials must have too."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import torch

_Switch = tuple[Callable[[], Any], Callable[[Any], Any]]


def _flag(backend: Any, name: str) -> _Switch:
    return partial(getattr, backend, name), partial(setattr, backend, name)


_SWITCHES: dict[str, _Switch] = {
    "default dtype": (torch.get_default_dtype, torch.set_default_dtype),
    "matmul precision": (torch.get_float32_matmul_precision, torch.set_float32_matmul_precision),
    "deterministic algorithms": (torch.get_deterministic_debug_mode, torch.set_deterministic_debug_mode),
    "mkldnn enabled": _flag(torch.backends.mkldnn, "enabled"),
    **{
        f"cudnn {name}": _flag(torch.backends.cudnn, name)
        for name in ("enabled", "benchmark", "deterministic", "allow_tf32")
    },
}


def torch_settings() -> dict[str, Any]:
    settings = {}
    for name, (read, _) in _SWITCHES.items():
        with suppress(RuntimeError):  # torch has two ways to allow TF32, and one cannot read what the other has set
            settings[name] = read()
    return settings


def adopt_torch_settings(settings: dict[str, Any]) -> None:
    present = torch_settings()
    for name, value in settings.items():
        if present.get(name) != value:
            _SWITCHES[name][1](value)
