"""An object frozen in a nameless temporary file, from which any process makes private copies that share its arrays."""

import importlib
import mmap
import pickle
import struct
import sys
import tempfile
import zlib
from io import BytesIO
from types import FunctionType, ModuleType
from typing import IO, Any

import cloudpickle
import numpy as np

_FOOTER = struct.Struct("<Q")
_ALIGNMENT = 64


class _Pickler(cloudpickle.Pickler):
    """Hands over the memory of tensors as NumPy does that of arrays: out of band, so that it can be mapped."""

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, type | FunctionType) and obj.__module__ in sys.modules and not _importable(obj.__module__):
            cloudpickle.register_pickle_by_value(sys.modules[obj.__module__])
        if isinstance(obj, ModuleType) and type(obj) is not ModuleType and obj.__name__.startswith("torch."):
            return importlib.import_module, (obj.__name__,)  # cloudpickle knows only plain modules
        torch = sys.modules.get("torch")
        if torch and type(obj) is torch.Tensor and obj.is_cpu and obj.layout == torch.strided:
            if not (obj.requires_grad or obj.is_quantized or obj.is_nested or obj.is_conj()):
                return _rebuild_tensor, (
                    obj.untyped_storage(),
                    obj.dtype,
                    obj.storage_offset(),
                    obj.shape,
                    obj.stride(),
                )
        elif torch and type(obj) is torch.UntypedStorage and obj.device.type == "cpu":
            # Views of one tensor have the same storage object, so it is written once.
            return _rebuild_storage, (torch.empty(0, dtype=torch.uint8).set_(obj).numpy(),)
        return super().reducer_override(obj)


def _importable(module: str) -> bool:
    """Whether a worker could import a module by its name. One that was loaded from a path must travel whole."""
    top = module.partition(".")[0]
    if top in ("__main__", "lightning_nas", "torch") or top in sys.stdlib_module_names:
        return True  # cloudpickle sees to `__main__` itself
    return any(finder.find_spec(top, None) for finder in sys.meta_path if hasattr(finder, "find_spec"))


def _rebuild_storage(array: np.ndarray) -> Any:
    import torch

    return torch.from_numpy(array).untyped_storage()


def _rebuild_tensor(storage: Any, dtype: Any, offset: int, shape: Any, stride: Any) -> Any:
    import torch

    return torch.empty(0, dtype=dtype).set_(storage, offset, shape, stride)


def _pickle(obj: Any) -> tuple[bytes, list[memoryview]]:
    stream = BytesIO()
    buffers: list[pickle.PickleBuffer] = []
    _Pickler(stream, protocol=5, buffer_callback=buffers.append).dump(obj)
    return stream.getvalue(), [buffer.raw() for buffer in buffers]


def array_checksum(obj: Any) -> int:
    """A checksum of all the tensors and arrays that an object holds. It fails for an object that cannot be frozen."""
    return sum(zlib.crc32(buffer) for buffer in _pickle(obj)[1]) % 2**32


def freeze(obj: Any) -> IO[bytes]:
    """Write `obj` to a file that has no name, so that not even a killed process leaves it behind."""
    body, buffers = _pickle(obj)
    file = tempfile.TemporaryFile()  # noqa: SIM115
    spans = []
    for buffer in buffers:
        start = file.seek(-file.tell() % _ALIGNMENT, 1)
        spans.append((start, start + file.write(buffer)))
    index = pickle.dumps((body, spans))
    file.write(index + _FOOTER.pack(len(index)))
    file.flush()
    return file


def thaw(descriptor: int) -> Any:
    """A new copy of a frozen object. Its arrays share memory with all other copies until they are written to."""
    memory = memoryview(mmap.mmap(descriptor, 0, access=mmap.ACCESS_COPY))
    (length,) = _FOOTER.unpack(memory[-_FOOTER.size :])
    body, spans = pickle.loads(memory[-_FOOTER.size - length : -_FOOTER.size])
    return pickle.loads(body, buffers=[memory[start:stop] for start, stop in spans])
