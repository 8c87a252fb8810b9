"""Images for the benchmarks. CIFAR-10 is five lossless WebP sheets of 100 by 100 training images, with labels."""

from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

from lightning_nas.data.arrays import ArrayData
from lightning_nas.data.standard import MNIST


def cifar10_arrays(data):
    """The 50,000 training images (uint8, NHWC) and their labels, from DATA/cifar10."""
    folder = Path(data, "cifar10")
    sheets = [np.asarray(Image.open(folder / f"train_{index}.webp").convert("RGB")) for index in range(5)]
    images = np.concatenate(sheets).reshape(-1, 32, 100, 32, 3).swapaxes(1, 2).reshape(-1, 32, 32, 3)
    return images, np.load(folder / "train_labels.npy").astype(np.int64)


class CIFAR10Part(ArrayData):
    """Some of DATA/cifar10 to train on, some to validate on, and as many again to test on."""

    def __init__(self, data: str, train_size: int, val_size: int):
        super().__init__(
            batch_size=128, train_size=train_size, val_size=val_size, test_size=val_size, shift=2, flip=True
        )
        self.data = data

    def source_key(self):
        return self.data

    def arrays(self):
        images, labels = cifar10_arrays(self.data)
        return {"train": images}, {"train": labels}, None


def mnist(data, **arguments):
    """A data module for DATA/mnist, without augmentation."""
    return MNIST(str(Path(data, "mnist")), download=False, shift=0, **arguments)


@cache
def small_part(name, data, train_size, val_size):
    """A data module for a part of `cifar10` or `mnist`, and its `data_info()`. A process reads the files once."""
    if name == "mnist":
        module = mnist(data, batch_size=64, train_size=train_size, val_size=val_size)
    else:
        module = CIFAR10Part(data, train_size, val_size)
    return module, module.data_info()
