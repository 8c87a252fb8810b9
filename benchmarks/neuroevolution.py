"""HyperNEAT and feature accumulation on MNIST, each beside its controls, and the speed of painting.

Evolution sees training images only. Within a seed, every network's head starts from the same weights and sees the same
batches. Accuracies are on the 10,000 test images.

    python benchmarks/neuroevolution.py --data DATA    # reads DATA/mnist
"""

import argparse
import json
import timeit
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from random import Random
from statistics import mean, stdev
from types import SimpleNamespace

import torch
from image_data import mnist
from lightning.pytorch import Callback, Trainer, seed_everything
from plain_trainers import QUIET
from torch import Tensor, nn

from lightning_nas import Search
from lightning_nas.data import MNIST
from lightning_nas.neuroevolution import CPPN, DivergentFeatures, ImageFitness
from lightning_nas.neuroevolution.genes import NeatGenome, neat
from lightning_nas.neuroevolution.painting import express, grid, query, sheet
from lightning_nas.records import Trial
from lightning_nas.spaces import HyperNEAT
from lightning_nas.strategies import NEAT
from lightning_nas.tasks import Classifier
from lightning_nas.training.allocator import keep_freed_memory
from lightning_nas.training.quiet import silence_lightning

EVOLUTION = {"dense": (30, 12), "conv": (30, 14)}
"""Each substrate's population and generations."""
FITNESS = {"dense": {"examples": 2000, "ridge": 0.01}, "conv": {"examples": 500}}
"""Painting is most of a dense candidate's cost, so its sample can be larger."""
CONTROLS = ("unevolved", "sampled", "random_weights")
"""The best CPPN of the first generation; the best of as many random CPPNs as evolution tried; no CPPN."""
RESOLUTIONS = (14, 20, 56)

Figures = Iterator[tuple[str, float]]


def painting() -> Figures:
    """The weights from 784 pixels to 100 neurons, by a genome of 40 mutations. Ours includes reading the genome."""
    space, rng = HyperNEAT(), Random(0)
    genome = space.sample(rng)
    for _ in range(40):
        genome = space.mutate(genome, rng)
    theirs = neat.nn.FeedForwardNetwork.create(
        NeatGenome.from_json(genome), SimpleNamespace(genome_config=space.config)
    )
    x1, y1, maps = grid(1, 28, 28)
    x2, y2 = (axis.view(-1, 1, 1, 1) for axis in sheet(100)[:2])
    links = torch.broadcast_tensors(x1, y1, maps, x2, y2, torch.tensor(-1.0), torch.hypot(x1 - x2, y1 - y2))
    queries = torch.stack(links, dim=-1).flatten(0, -2).tolist()

    def ours() -> Tensor:
        return express(query(CPPN(genome), grid(1, 28, 28), 100, depth=-1.0)[0])

    def one_at_a_time() -> Tensor:
        return express(torch.tensor([theirs.activate(link)[0] for link in queries]))

    yield "painting_difference", float((ours().flatten() - one_at_a_time()).abs().max())
    ours_seconds = min(timeit.repeat(ours, number=20, repeat=3)) / 20
    their_seconds = min(timeit.repeat(one_at_a_time, number=1, repeat=3))
    yield "painting_nodes", len(theirs.node_evals)
    yield "painting_ms", 1000 * ours_seconds
    yield "neat_python_ms", 1000 * their_seconds
    yield "painting_speedup", their_seconds / ours_seconds


def train(model: Classifier, data: MNIST, epochs: int, *callbacks: Callback) -> Classifier:
    trainer = Trainer(devices=1, max_epochs=epochs, limit_val_batches=0, callbacks=[*callbacks], **QUIET)
    trainer.fit(model, data)
    return model


@torch.no_grad()
def accuracy(model: nn.Module, data: MNIST, *sizes: int) -> float:
    """On the test images, resized to each of `sizes` in turn."""
    hits = []
    for images, labels in data.test_dataloader():
        for size in sizes:
            images = nn.functional.interpolate(images, size, mode="bilinear", antialias=True)
        hits.append(model.cpu().eval()(images.cpu()).argmax(dim=1) == labels.cpu())
    return float(torch.cat(hits).float().mean())


def search(substrate: str, head: str, seed: int, data: MNIST, evolve: bool = True) -> list[Trial]:
    population, generations = EVOLUTION[substrate]
    strategy = NEAT(population, species=3) if evolve else "Random"
    run = Search(
        HyperNEAT(substrate, head=head), strategy=strategy, trials=population * generations, mode="max", seed=seed
    )
    return run.optimize(ImageFitness(data, seed=seed, **FITNESS[substrate]), batch_size=population).trials


def best_classifier(trials: list[Trial], seed: int, data: MNIST) -> Classifier:
    seed_everything(seed, verbose=False)
    best = max(trials, key=lambda trial: trial.score)
    return Classifier(**best.params, optimizer="adamw", lr=0.03, label_smoothing=0.0, data_info=data.data_info())


def alone(seed: int, data: MNIST) -> Figures:
    """The CPPN paints the head too, and nothing is trained."""
    for substrate in EVOLUTION:
        yield (
            f"{substrate}_alone",
            accuracy(best_classifier(search(substrate, "painted", seed, data), seed, data), data),
        )


def hyperneat(substrate: str, seed: int, data: MNIST) -> Figures:
    population, classifier = EVOLUTION[substrate][0], partial(best_classifier, seed=seed, data=data)
    trials, sampled = (search(substrate, "trained", seed, data, evolve) for evolve in (True, False))
    evolved = train(classifier(trials), data, 2)
    yield f"{substrate}_accuracy", accuracy(evolved, data)
    yield f"{substrate}_unevolved", accuracy(train(classifier(trials[:population]), data, 2), data)
    yield f"{substrate}_sampled", accuracy(train(classifier(sampled), data, 2), data)
    unpainted = classifier(trials)
    with torch.random.fork_rng([]):
        for layer in unpainted.network.features:
            if isinstance(layer, nn.Linear | nn.Conv2d):
                layer.reset_parameters()
    yield f"{substrate}_random_weights", accuracy(train(unpainted, data, 2), data)
    for size in RESOLUTIONS:
        repainted = nn.Sequential(evolved.standardise, evolved.network.at_resolution(size, size))
        yield f"{substrate}_{size}_repainted", accuracy(repainted, data, size)
        yield f"{substrate}_{size}_resized", accuracy(evolved, data, size, 28)


def accumulation(features: int, seed: int, data: MNIST) -> Figures:
    for name, callbacks in (("ddfa", [DivergentFeatures()]), ("random_init", [])):
        seed_everything(seed, verbose=False)
        network = nn.Sequential(nn.Flatten(), nn.Linear(784, features), nn.ReLU(), nn.Linear(features, 10))
        model = Classifier(network, optimizer="adamw", lr=0.002, data_info=data.data_info())
        yield f"{name}_error", 1 - accuracy(train(model, data, 4, *callbacks), data)


def main() -> None:
    parts = ["painting", "dense", "conv", "alone", "ddfa"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--features", type=int, default=1500, help="for feature accumulation; the paper also has 3000")
    options = parser.parse_args()
    keep_freed_memory()
    silence_lightning()
    torch.set_num_threads(1)  # as neat-python has
    data = mnist(options.data, batch_size=256)
    seeded = {name: partial(hyperneat, name) for name in EVOLUTION}
    seeded |= {"alone": alone, "ddfa": partial(accumulation, options.features)}
    runs = defaultdict(list)
    for part in options.parts:
        for seed in range(options.seeds if part in seeded else 1):
            figures = dict(seeded[part](seed, data) if part in seeded else painting())
            print(f"seed {seed}:", ", ".join(f"{name} {value:.4g}" for name, value in figures.items()), flush=True)
            for name, value in figures.items():
                runs[name].append(value)
    pairs = [(f"{name}_accuracy", f"{name}_{control}") for name in EVOLUTION for control in CONTROLS]
    for first, second in [*pairs, ("ddfa_error", "random_init_error")]:
        if len(runs.get(first, ())) > 1:
            gaps = [a - b for a, b in zip(runs[first], runs[second], strict=True)]
            error, higher = stdev(gaps) / len(gaps) ** 0.5, sum(gap > 0 for gap in gaps)
            print(f"{first} - {second}: {mean(gaps):+.4f} ± {error:.4f}, higher in {higher} of {len(gaps)} seeds")
    print(json.dumps({name: float(f"{mean(values):.4g}") for name, values in runs.items()}))


if __name__ == "__main__":
    main()
