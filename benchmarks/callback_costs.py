"""What DropoutStudy and SGLDDistillation add to a training step and to a validation, on random data."""

import argparse
import json
import tempfile
from statistics import median

import lightning.pytorch as pl
import numpy as np
from plain_trainers import QUIET, Clock

from lightning_nas.callbacks import DropoutStudy, SGLDDistillation
from lightning_nas.data.arrays import Arrays
from lightning_nas.tasks import Classifier
from lightning_nas.training.allocator import keep_freed_memory
from lightning_nas.training.quiet import lightning_silenced

BATCH, VALIDATION = 64, 512
# An example's shape, the network and its arguments, and the steps to time.
NETWORKS = {
    "perceptron": ((784,), "Chain", {"conv": [], "dense": [400, 400], "dropout": 0.3}, 60),
    "wrn_10_1": ((32, 32, 3), "WideResNet", {"depth": 10, "width": 1, "dropout": 0.3}, 10),
}
CALLBACKS = {
    "plain": list,
    "dropout_study": lambda: [DropoutStudy()],
    "sgld_distillation": lambda: [SGLDDistillation(burn_in=0, thinning=100)],
}


def measure(shape, network, network_args, steps, callbacks, folder):
    rng, clock, count = np.random.default_rng(0), Clock(), steps * BATCH + VALIDATION
    arrays = rng.random((count, *shape), np.float32), np.arange(count) % 10
    data = Arrays(*arrays, batch_size=BATCH, val_size=VALIDATION, test_size=0)
    quiet = QUIET | {"logger": True}
    trainer = pl.Trainer(
        max_epochs=1, devices=1, callbacks=[clock, *callbacks], default_root_dir=folder, num_sanity_val_steps=0, **quiet
    )
    trainer.fit(Classifier(network, network_args=network_args, data_info=data.data_info()), data)
    (validation,) = clock.between("validation start", "validation end")
    return {"step_ms": 1000 * median(np.diff(clock.times["step start"])), "validation_ms": 1000 * validation}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="not needed")
    parser.parse_args()
    keep_freed_memory()
    figures = {}
    with tempfile.TemporaryDirectory() as folder, lightning_silenced():
        measure(*NETWORKS["perceptron"], [DropoutStudy()], folder)  # pays for the imports
        for network, settings in NETWORKS.items():
            figures[network] = {name: measure(*settings, make(), folder) for name, make in CALLBACKS.items()}
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
