"""What the robustness, fine-tuning, curriculum and saliency callbacks cost, in CPU time on one thread.

The network is the default Chain, on batches of 64 CIFAR-10 images in fp32. The cases take turns.
"""

import argparse
import json
import tempfile
import time
from collections import defaultdict
from statistics import median

import lightning.pytorch as pl
import torch
from image_data import cifar10_arrays
from plain_trainers import QUIET, Clock

from lightning_nas.callbacks import (
    AdversarialTraining,
    FineTuning,
    LearningProgressCurriculum,
    SaliencyMaps,
    itti_koch,
)
from lightning_nas.data import Arrays
from lightning_nas.tasks import Classifier
from lightning_nas.training.allocator import keep_freed_memory
from lightning_nas.training.quiet import lightning_silenced

CASES = {
    "plain": lambda head: [],
    "adversarial_1_step": lambda head: [AdversarialTraining(steps=1)],
    "adversarial_10_steps": lambda head: [AdversarialTraining()],
    "frozen_backbone": lambda head: [FineTuning(head=head, unfreeze_at=None)],
    "unfrozen_backbone": lambda head: [FineTuning(head=head, unfreeze_at=0)],
    "curriculum": lambda head: [LearningProgressCurriculum()],
    "curriculum_every_4_batches": lambda head: [LearningProgressCurriculum(every_n_batches=4)],
    "curriculum_keeping_a_quarter": lambda head: [LearningProgressCurriculum(keep=0.25)],
}


def step_seconds(data, case, steps=4):
    """The mean over the steps after the first, which pays for set-up."""
    model, clock = Classifier(data_info=data.data_info()), Clock(time.process_time)
    callbacks = [*case(f"network.{len(model.network) - 1}"), clock]
    options = {"accelerator": "cpu", "limit_val_batches": 0, **QUIET}
    pl.Trainer(max_steps=steps + 1, callbacks=callbacks, **options).fit(model, data)
    return (clock.times["step end"][-1] - clock.times["step end"][0]) / steps


def seconds(function, *arguments):
    started = time.process_time()
    function(*arguments)
    return time.process_time() - started


def validation_seconds(data, *callbacks):
    with tempfile.TemporaryDirectory() as folder:
        logger = pl.loggers.TensorBoardLogger(folder)
        trainer = pl.Trainer(callbacks=list(callbacks), accelerator="cpu", **QUIET | {"logger": logger})
        return seconds(trainer.validate, Classifier(data_info=data.data_info()), data, None, False)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="a folder with cifar10/")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    keep_freed_memory()
    torch.set_num_threads(1)
    images, labels = cifar10_arrays(arguments.data)
    data = Arrays(images[:1000], labels[:1000], batch_size=64, val_size=64, test_size=0)
    times = defaultdict(list)
    with lightning_silenced():
        for _ in range(arguments.rounds):
            for name, case in CASES.items():
                times[name].append(step_seconds(data, case))
            times["saliency_report"].append(validation_seconds(data, SaliencyMaps()) - validation_seconds(data))
            for side in (32, 256):
                times[f"itti_koch_image_of_{side}"].append(seconds(itti_koch, torch.rand(16, 3, side, side)) / 16)
    milliseconds = {name: round(1000 * median(found), 1) for name, found in times.items()}
    ratios = {name: round(milliseconds[name] / milliseconds["plain"], 2) for name in CASES}
    print(json.dumps({"milliseconds": milliseconds, "step_vs_plain": ratios}))


if __name__ == "__main__":
    main()
