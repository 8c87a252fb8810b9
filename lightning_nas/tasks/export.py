"""A trained network as a file that needs only torch, or only an ONNX runtime."""

import copy
import warnings
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import nn

from lightning_nas.errors import import_extra


def exported(model: nn.Module, input_shape: Sequence[int]) -> torch.export.ExportedProgram:
    """The model for batches of any size."""
    model = set_memory_format(_frozen_copy(model), torch.contiguous_format)
    return torch.export.export(model, (torch.rand(2, *input_shape),), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},))


def save_token_model(model: nn.Module, shapes: Sequence[Sequence[int]], directory: Path, ragged: bool = False) -> None:
    """Write `model.pt2` for any number of rows. `shapes` has a row's shape for each input; if `ragged`, it may vary."""
    examples = tuple(torch.ones(2, *shape, dtype=torch.long) for shape in shapes)
    free = [dict.fromkeys(range(example.ndim if ragged else 1), torch.export.Dim.DYNAMIC) for example in examples]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*_flat_weights")  # about a cache inside torch's own RNN layers
        program = torch.export.export(_frozen_copy(model), examples, dynamic_shapes=free)
    torch.export.save(program, directory / "model.pt2")


def save_onnx(model: nn.Module, input_shape: Sequence[int], path: str | Path) -> None:
    import_extra("onnxscript", "onnx")
    program = exported(model, input_shape)
    torch.onnx.export(
        program, (), path, input_names=["inputs"], output_names=["outputs"], external_data=False, verbose=False
    )


def set_memory_format(model: nn.Module, memory_format: torch.memory_format) -> nn.Module:
    """Only the 2-D convolutions' weights: `Module.to` would refuse a model that also has 5-D ones."""
    for layer in model.modules():
        if isinstance(layer, nn.Conv2d) and not nn.parameter.is_lazy(layer.weight):
            layer.to(memory_format=memory_format)  # type: ignore[call-overload]
    return model


def _frozen_copy(model: nn.Module) -> nn.Module:
    return copy.deepcopy(model).to("cpu", torch.float32).eval().requires_grad_(False)
