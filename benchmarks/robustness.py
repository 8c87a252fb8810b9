"""Robust accuracy on MNIST against the size of the training set, and our attack against foolbox's.

Every size gets the same network and number of steps. The last weights are tested; nothing is selected.
"""

import argparse
import json
import time
from statistics import fmean

import foolbox
import lightning.pytorch as pl
import torch
from image_data import mnist
from plain_trainers import QUIET

from lightning_nas.callbacks import PGD, AdversarialTraining, RobustAccuracy
from lightning_nas.callbacks.pgd import is_correct
from lightning_nas.tasks import Classifier
from lightning_nas.tasks.precision import fastest_precision
from lightning_nas.training.allocator import keep_freed_memory
from lightning_nas.training.quiet import lightning_silenced

EPSILON, STEPS, STEP_SIZE = 0.3, 40, 0.02


def train(data, steps):
    model = Classifier(
        network_args={"conv": [16, 32], "dense": [128], "pool": [0, 1]},
        optimizer="adamw",
        lr=0.01,
        label_smoothing=0.0,
        data_info=data.data_info(),
    )
    trainer = pl.Trainer(
        max_steps=steps,
        callbacks=[AdversarialTraining(EPSILON, steps=5, step_size=0.1, warmup_steps=int(0.3 * steps))],
        accelerator="cpu",
        precision=fastest_precision("cpu", model.data_info),
        limit_val_batches=0,
        **QUIET,
    )
    trainer.fit(model, data)
    return model, trainer


def test(model, data, examples, steps=STEPS, restarts=1):
    attack = RobustAccuracy(EPSILON, steps, STEP_SIZE, restarts, max_examples=examples)
    (metrics,) = pl.Trainer(callbacks=[attack], accelerator="cpu", **QUIET).test(model, data, verbose=False)
    return {"clean": metrics["test_accuracy"], "robust": metrics["test_robust_accuracy"]}


def compare_attacks(model, data, examples):
    """Accuracy and seconds on the same batches, taking turns. Frozen weights spare foolbox their gradients."""
    model = model.deployable().eval().requires_grad_(False)
    ours, theirs = PGD(EPSILON, STEPS, STEP_SIZE), foolbox.attacks.LinfPGD(abs_stepsize=STEP_SIZE, steps=STEPS)
    wrapped = foolbox.PyTorchModel(model, bounds=(0, 1), device="cpu")
    attacks = {
        "foolbox": lambda images, labels: ~theirs(wrapped, images, labels, epsilons=EPSILON)[2],
        "ours": lambda images, labels: ours.survivors(model, images, labels),
        "ours_every_step": lambda images, labels: is_correct(model(ours.perturb(model, images, labels)), labels),
    }
    images, labels = (torch.cat(parts)[:examples] for parts in zip(*data.test_dataloader(), strict=True))
    results = {name: {"accuracy": 0.0, "seconds": 0.0} for name in attacks}
    torch.manual_seed(0)
    for attack in attacks.values():
        attack(images[:4], labels[:4])  # the first call pays for set-up
    for batch in zip(images.split(100), labels.split(100), strict=True):
        for name, attack in attacks.items():
            started = time.perf_counter()
            results[name]["accuracy"] += attack(*batch).sum().item() / len(images)
            results[name]["seconds"] += time.perf_counter() - started
    return {
        "gap_to_reference_attack": abs(results["ours"]["accuracy"] - results["foolbox"]["accuracy"]),
        "speed_vs_reference_attack": results["foolbox"]["seconds"] / results["ours"]["seconds"],
        "attacks": results,
    }


def study(arguments):
    """The figures, and the last model trained on the most data."""
    runs = {size: [] for size in sorted(arguments.sizes)}
    for seed in range(arguments.seeds):
        for size, results in runs.items():
            pl.seed_everything(seed)
            data = mnist(arguments.data, batch_size=50, train_size=size, split_seed=seed)
            model, trainer = train(data, arguments.steps)
            results.append(test(model, data, arguments.examples))
            print(f"{size} examples, seed {seed}: {results[-1]}", flush=True)
    if arguments.save:
        trainer.save_checkpoint(arguments.save)
    means = {size: {name: fmean(run[name] for run in runs[size]) for name in ("clean", "robust")} for size in runs}
    figures = {"robust_smallest": means[min(runs)]["robust"], "robust_largest": means[max(runs)]["robust"]}
    stronger = test(model, data, arguments.examples, steps=100, restarts=2)["robust"]
    return {**figures, "by_size": means, "last_model_under_stronger_attack": stronger}, model


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="a folder with mnist/")
    parser.add_argument("--sizes", type=int, nargs="+", default=[200, 2000, 50000])
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--steps", type=int, default=500, help="of training")
    parser.add_argument("--examples", type=int, default=1000, help="test images to attack")
    parser.add_argument("--save", help="where to keep the last model")
    parser.add_argument("--load", help="skip the training, and compare the attacks on this saved model")
    arguments = parser.parse_args()
    keep_freed_memory()
    with lightning_silenced():
        figures, model = ({}, Classifier.load_from_checkpoint(arguments.load)) if arguments.load else study(arguments)
    print(json.dumps(figures | compare_attacks(model, mnist(arguments.data), arguments.examples)))


if __name__ == "__main__":
    main()
