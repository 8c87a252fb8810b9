"""Accuracy against the number of labels, with and without transfer from five other classes of CIFAR-10.

Source and target share no image and no class. Every method gets the same labels, steps and default settings. There is
no validation set, which would be larger than the labels: the last weights are tested.
"""

import argparse
import json
import tempfile
from pathlib import Path
from statistics import fmean, stdev

import lightning.pytorch as pl
import numpy as np
from image_data import cifar10_arrays
from plain_trainers import QUIET

from lightning_nas.data import Arrays
from lightning_nas.tasks import Classifier, Transfer
from lightning_nas.tasks.precision import fastest_precision
from lightning_nas.training.allocator import keep_freed_memory
from lightning_nas.training.quiet import lightning_silenced

BIRD, DOG, HORSE, SHIP, TRUCK = TARGET_CLASSES = (2, 5, 7, 8, 9)
ATTRIBUTES = {"animal": (BIRD, DOG, HORSE), "four legs": (DOG, HORSE), "carries loads": (HORSE, SHIP, TRUCK)}
METHODS = ("scratch", "random_features", "linear_probe", "fine_tune")
TEST_IMAGES = 1000


def fit_and_test(model, data, **length):
    precision = fastest_precision("cpu", model.data_info)
    trainer = pl.Trainer(limit_val_batches=0, accelerator="cpu", precision=precision, **QUIET, **length)
    trainer.fit(model, data)
    return trainer, trainer.test(model, data, verbose=False)[0]["test_balanced_accuracy"]


def train_source(images, labels, epochs, path):
    pl.seed_everything(0)
    data = Arrays(images, labels, val_size=0, test_size=TEST_IMAGES, shift=2, flip=True)
    trainer, accuracy = fit_and_test(Classifier(optimizer="muon", data_info=data.data_info()), data, max_epochs=epochs)
    trainer.save_checkpoint(path)
    return accuracy


def compare(source, images, targets, size, arguments):
    """Each method's mean and deviation over the seeds, each of which also draws its own labelled images."""
    accuracies = {method: [] for method in METHODS}
    pool, test = (images[TEST_IMAGES:], targets[TEST_IMAGES:]), (images[:TEST_IMAGES], targets[:TEST_IMAGES])
    for seed in range(arguments.seeds):
        data = Arrays(*pool, test=test, train_size=size, val_size=0, split_seed=seed, batch_size=25, shift=2, flip=True)
        for method, found in accuracies.items():
            pl.seed_everything(seed)
            model = Transfer(source, method=method, data_info=data.data_info())
            found.append(fit_and_test(model, data, max_steps=arguments.steps)[1])
    return {method: {"mean": fmean(found), "deviation": stdev(found)} for method, found in accuracies.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="a folder with cifar10/")
    parser.add_argument("--labels", type=int, nargs="+", default=[25, 100, 500])
    parser.add_argument("--attribute-labels", type=int, nargs="*", default=[100])
    parser.add_argument("--seeds", type=int, default=3, help="at least 2")
    parser.add_argument("--steps", type=int, default=150, help="of training on the target")
    parser.add_argument("--source-epochs", type=int, default=3)
    arguments = parser.parse_args()
    keep_freed_memory()
    images, labels = cifar10_arrays(arguments.data)
    in_target = np.isin(labels, TARGET_CLASSES)
    attributes = np.stack([np.isin(labels[in_target], classes) for classes in ATTRIBUTES.values()], axis=1)
    questions = [("classes", labels[in_target], size) for size in arguments.labels]
    questions += [("attributes", attributes, size) for size in arguments.attribute_labels]
    with tempfile.TemporaryDirectory() as folder, lightning_silenced():
        source = Path(folder, "source.ckpt")
        figures = {"source": train_source(images[~in_target], labels[~in_target], arguments.source_epochs, source)}
        for kind, targets, size in questions:
            figures[f"{kind}_{size}"] = compare(source, images[in_target], targets, size, arguments)
            print(f"{kind}, {size} labels: {figures[f'{kind}_{size}']}", flush=True)
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
