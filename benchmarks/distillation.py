"""SGLD distillation on MNIST and Boston housing, and the sampler's step beside that of `posteriors`.

The settings below were chosen on examples held out of the training sets. The test sets go to the Trainer as its
validation data, so that the running ensemble is scored on them; only the figures after the last step are read.
"""

import argparse
import json
import math
import time
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import fmean, median, stdev

import lightning.pytorch as pl
import numpy as np
import torch
from plain_trainers import QUIET
from torch import nn
from torch.nn import functional as F
from torch.utils.data import TensorDataset

from lightning_nas.callbacks import SGLD, SGLDDistillation
from lightning_nas.data import MNIST
from lightning_nas.training.quiet import lightning_silenced

MNIST_EXAMPLES = 50_000
# Each method's learning rate on the mean loss, its prior precision, and whether the rate falls to zero.
SGD_SETTINGS = {"sgd": (0.4, 5.0, True), "constant_sgd": (0.2, 1.0, False)}
DISTILLATIONS = {
    "": {"step_size": 2 * 0.4 / MNIST_EXAMPLES, "prior_precision": 5.0, "temperature": 0.1},
    "untempered_": {"step_size": 2 * 0.2 / MNIST_EXAMPLES},
}
BOSTON = {"prior_precision": 2.5, "noise_precision": 14.0, "preconditioned": True, "student_lr": 0.01}
BOSTON_LR = 0.01


class Perceptron(pl.LightningModule):
    """An ordinary module, whose own optimizer is SGD with the weight decay of a Gaussian prior."""

    def __init__(self, widths, loss=F.cross_entropy, sgd=SGD_SETTINGS["sgd"]):
        super().__init__()
        layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU())]
        self.net, self.loss, self.sgd = nn.Sequential(*layers[:-1]), loss, sgd

    def forward(self, inputs):
        return self.net(inputs)

    def training_step(self, batch):
        return self.loss(self(batch[0]), batch[1])

    def validation_step(self, batch):
        self.log("val_loss", self.loss(self(batch[0]), batch[1]))
        self.log("val_accuracy", (self(batch[0]).argmax(dim=1) == batch[1]).float().mean())

    def configure_optimizers(self):
        lr, prior_precision, falls = self.sgd
        optimizer = torch.optim.SGD(self.parameters(), lr, weight_decay=prior_precision / MNIST_EXAMPLES, fused=True)
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0 if falls else 1.0, self.trainer.max_steps)
        return [optimizer], [{"scheduler": schedule, "interval": "step"}]


class Batches:
    """`count` full batches, cut from one shuffle after another."""

    def __init__(self, inputs, targets, size, count):
        self.dataset, self.size, self.count = TensorDataset(inputs, targets), size, count

    def __len__(self):
        return self.count

    def __iter__(self):
        generator, wanted = torch.Generator().manual_seed(torch.initial_seed()), self.size * self.count
        shuffles = math.ceil(wanted / len(self.dataset))
        order = torch.cat([torch.randperm(len(self.dataset), generator=generator) for _ in range(shuffles)])
        return (self.dataset[rows] for rows in order[:wanted].split(self.size))


def final_metrics(make_module, callbacks, train, test, seed):
    torch.manual_seed(seed)
    trainer = pl.Trainer(max_steps=len(train), callbacks=callbacks, devices=1, num_sanity_val_steps=0, **QUIET)
    trainer.fit(make_module(), train, Batches(*test, size=len(test[0]), count=1))
    return {name: float(value) for name, value in trainer.callback_metrics.items()}


def means_of(runs):
    return {name: fmean(run[name] for run in runs) for name in runs[0]}


def mnist(arguments):
    data = MNIST(Path(arguments.data, "mnist"), download=False, val_size=60_000 - MNIST_EXAMPLES)
    data.setup()
    splits = {name: split.take(split.rows) for name, split in data.splits.items()}
    splits = {name: (images.flatten(1) / 255, labels) for name, (images, labels) in splits.items()}
    train, runs = Batches(*splits["train"], 100, arguments.steps), []
    make_module = partial(Perceptron, [784, arguments.width, arguments.width, 10])
    for seed in range(arguments.seeds):
        run = {}
        for name, sgd in SGD_SETTINGS.items():
            metrics = final_metrics(partial(make_module, sgd=sgd), [], train, splits["test"], seed)
            run |= {f"{name}_nll": metrics["val_loss"], f"{name}_accuracy": metrics["val_accuracy"]}
        for prefix, settings in DISTILLATIONS.items():
            metrics = final_metrics(make_module, [SGLDDistillation(**settings)], train, splits["test"], seed)
            for who in ("sample", "ensemble", "student"):
                run |= {f"{prefix}{who}_{what}": metrics[f"val_{who}_{what}"] for what in ("nll", "accuracy", "ece")}
        print(f"MNIST, seed {seed}: {run}", flush=True)
        runs.append(run)
    return means_of(runs)


def boston(arguments):
    folder, runs = Path(arguments.data, "uci", "bostonHousing"), []
    table = torch.tensor(np.loadtxt(folder / "data.txt"), dtype=torch.float32)
    for split in arguments.splits:
        parts = [table[np.loadtxt(folder / f"index_{part}_{split}.txt").astype(int)] for part in ("train", "test")]
        deviation, mean = torch.std_mean(parts[0], dim=0)
        train, test = (((part - mean) / deviation).split([13, 1], dim=1) for part in parts)
        callback = SGLDDistillation(likelihood="regression", step_size=2 * BOSTON_LR / len(parts[0]), **BOSTON)
        batches = Batches(*train, 128, arguments.boston_steps)
        metrics = final_metrics(partial(Perceptron, [13, 50, 1], F.mse_loss), [callback], batches, test, split)
        scale = float(deviation[-1])  # back to the targets' own units
        run = {f"boston_{who}_ll": -metrics[f"val_{who}_nll"] - math.log(scale) for who in ("student", "ensemble")}
        runs.append(run | {"boston_student_rmse": scale * metrics["val_student_rmse"]})
        print(f"Boston, split {split}: {runs[-1]}", flush=True)
    standard_error = stdev(run["boston_student_ll"] for run in runs) / math.sqrt(len(runs))
    return means_of(runs) | {"boston_student_ll_standard_error": standard_error}


def speed(arguments):
    """On the network that is distilled above, and on the paper's."""
    paper = {f"paper_size_{name}": figure for name, figure in time_steps(400).items()}
    return time_steps(arguments.width) | paper


def time_steps(width):
    """A whole step, gradient included. The faster of the peer's two modes counts."""
    import posteriors

    network, lr = Perceptron([784, width, width, 10]).net, 0.1
    inputs, labels = torch.rand(100, 784), torch.randint(10, (100,))
    optimizer = SGLD(network.parameters(), lr, MNIST_EXAMPLES)

    def gradient():
        optimizer.zero_grad()
        F.cross_entropy(network(inputs), labels).backward()

    def ours():
        gradient()
        optimizer.step()

    def log_posterior(weights, batch):
        nll = F.cross_entropy(torch.func.functional_call(network, weights, batch[0]), batch[1])
        prior = posteriors.diag_normal_log_prob(weights, normalize=False)
        return prior / MNIST_EXAMPLES - nll, torch.tensor([])

    def theirs(inplace):
        sampler = posteriors.sgmcmc.sgld.build(log_posterior, lr, temperature=1 / MNIST_EXAMPLES)
        state = sampler.init({name: weight.detach().clone() for name, weight in network.named_parameters()})

        def step():
            nonlocal state
            state, _ = sampler.update(state, (inputs, labels), inplace=inplace)

        return step

    steps = {"gradient": gradient, "ours": ours, "copying": theirs(False), "in_place": theirs(True)}
    times = {name: [] for name in steps}
    for _ in range(7):  # in turns, so that a busy moment hits all alike
        for name, step in steps.items():
            started = time.perf_counter()
            for _ in range(20):
                step()
            times[name].append(1000 * (time.perf_counter() - started) / 20)
    own, peer = median(times["ours"]), min(median(times["copying"]), median(times["in_place"]))
    return {"gradient_ms": median(times["gradient"]), "step_ms": own, "posteriors_ms": peer, "speedup": peer / own}


def main():
    sections = {"mnist": mnist, "boston": boston, "speed": speed}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="a folder with mnist/ and uci/bostonHousing/")
    parser.add_argument("--sections", nargs="+", choices=sections, default=list(sections))
    parser.add_argument("--width", type=int, default=128, help="of MNIST's two hidden layers; the paper's is 400")
    parser.add_argument("--steps", type=int, default=6000, help="on MNIST")
    parser.add_argument("--seeds", type=int, default=1, help="on MNIST")
    parser.add_argument("--boston-steps", type=int, default=2000)
    parser.add_argument("--splits", type=int, nargs="+", default=range(20), help="of Boston; at least two")
    arguments = parser.parse_args()
    figures = {}
    with lightning_silenced():
        for name in arguments.sections:
            figures |= sections[name](arguments)
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
