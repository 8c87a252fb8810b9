"""How much sooner a search has a model as good as the one that a peer ends with.

Two races: the default space on a part of CIFAR-10, and a user's own LightningModule and DataLoader on a part of MNIST.
Each contender is a fresh process, timed from its start. Its curve is the best validation accuracy among its finished
trials, averaged over the seeds. A ratio is the time at which a peer's curve reaches its final value, over the time at
which ours reaches that value. Ours has default settings and a minute: by the command in the first race, and from
Python in the second.
"""

import argparse
import json
import os
import sys
from functools import partial
from statistics import fmean

from contenders import contend, parse_or_contend
from loopback import can_confine

RACES = {"built_in": ("tuned", "ray", "stock"), "own": ("stock",)}
SEEDS = {"built_in": 4, "own": 8}
"""As many as fit into an hour on two cores."""


def data_of(options):
    from image_data import small_part

    return small_part(
        "mnist" if options.race == "own" else "cifar10", options.data, options.train_size, options.val_size
    )


def space_of(options):
    if options.race == "own":
        from own_module import space

        return space
    from lightning_nas.spaces import Chains

    return Chains().define


def ours_by_command(options, settings):
    from lightning_nas.__main__ import main

    data = {"data": options.data, "train_size": options.train_size, "val_size": options.val_size}
    sys.argv[1:] = ["search", "--data=image_data.CIFAR10Part", f"--trainer.max_epochs={options.epochs}"]
    sys.argv += [f"--data.{name}={value}" for name, value in data.items()]
    sys.argv += [f"--search.{name}={value}" for name, value in {**settings, "cuda_graphs": options.cuda_graphs}.items()]
    assert main() == 0


def ours_from_python(options, settings):
    from own_module import ConvNet, space
    from peers import peer_loaders

    from lightning_nas import Search

    train, val = peer_loaders(*data_of(options), options.own_workers)
    search = Search(space, monitor="val_accuracy", **settings)
    search.fit(ConvNet, trainer={"max_epochs": options.epochs}, train_dataloaders=train, val_dataloaders=val)


def ours(options):
    folder = options.folder / "search"
    settings = {"max_time": options.seconds, "seed": options.seed, "dir": folder}
    (ours_from_python if options.race == "own" else ours_by_command)(options, settings)
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    events = EventAccumulator(str(folder / "progress")).Reload()
    return [(event.wall_time, event.value) for event in events.Scalars("search/score")]


def peer_fit(options, params, seed, callback):
    import lightning.pytorch as pl
    from own_module import ConvNet
    from peers import PeerClassifier, loader_workers, peer_loaders, peer_trainer

    pl.seed_everything(seed, verbose=False)
    (data, info), tuned = data_of(options), options.name != "stock"
    if options.race == "own":
        model, workers = ConvNet(**params), options.own_workers
    else:
        model = PeerClassifier(params, info, tuned)
        workers = loader_workers(options, tuned)
    trainer = peer_trainer(tuned, options.folder, max_epochs=options.epochs, callbacks=[callback])
    trainer.fit(model, *peer_loaders(data, info, workers))


def peer(options):
    import peer_searches
    from peers import default_processes

    options.processes = options.processes or default_processes()
    search = {"stock": peer_searches.stock_optuna, "tuned": peer_searches.tuned_optuna, "ray": peer_searches.ray_tune}
    if options.name == "tuned":
        data_of(options)  # once, before the processes fork
    return search[options.name](space_of(options), partial(peer_fit, options), options)


def with_clock(contender, options):
    return sorted((ended - options.started, accuracy) for ended, accuracy in contender(options))


def mean_curve(runs):
    """The times at which the mean over seeds of the best accuracy so far rises, and its values."""
    curve = []
    for moment in sorted(ended for run in runs for ended, _ in run):
        best = [max((accuracy for ended, accuracy in run if ended <= moment), default=None) for run in runs]
        if None not in best and (not curve or fmean(best) > curve[-1][1]):
            curve.append((moment, fmean(best)))
    return curve


def speed_up(peer_curve, our_curve):
    """None if ours never got there."""
    seconds, final = peer_curve[-1]
    return next((round(seconds / ours, 2) for ours, accuracy in our_curve if accuracy >= final - 1e-9), None)


def run_race(race, peers, options):
    def runs_of(name):
        runs = []
        for seed in options.seeds or range(SEEDS[race]):
            seconds, run = contend(name, race=race, seed=seed)
            print(f"{race}, {name}, seed {seed}: {seconds:.0f} s; {json.dumps(mean_curve([run]))}", flush=True)
            runs.append(run)
        return runs

    runs = {name: runs_of(name) for name in (*peers, "ours")}
    curves, figures = {name: mean_curve(each) for name, each in runs.items()}, {}
    for name, curve in curves.items():
        figures |= {f"{name}_seconds": round(curve[-1][0], 1), f"{name}_accuracy": round(curve[-1][1], 4)}
        if name != "ours":
            figures[f"vs_{name}"] = speed_up(curve, curves["ours"])
            pairs = zip(runs[name], runs["ours"], strict=True)
            figures[f"vs_{name}_by_seed"] = [speed_up(mean_curve([a]), mean_curve([b])) for a, b in pairs]
    return curves, {("own_" if race == "own" else "") + key: value for key, value in figures.items()}


def plot(races, path):
    from matplotlib.figure import Figure

    titles = {"built_in": "The default space on CIFAR-10", "own": "A user's module and DataLoader on MNIST"}
    labels = {"stock": "Optuna, stock", "tuned": "Optuna, tuned", "ray": "Ray Tune with ASHA", "ours": "lightning-nas"}
    figure = Figure(figsize=(5.5 * len(races), 4), layout="constrained")
    for axes, (race, curves) in zip(figure.subplots(1, len(races), squeeze=False)[0], races.items(), strict=True):
        for name, curve in curves.items():
            colour = f"C{list(labels).index(name)}"
            axes.step(
                *zip(*curve, strict=True), where="post", label=labels[name], color=colour, marker="o", markevery=[-1]
            )
        axes.set(title=titles[race], xlabel="seconds", ylabel="best validation accuracy, mean over seeds", xlim=0)
        lowest, highest = (end(curve[-1][1] for curve in curves.values()) for end in (min, max))
        axes.set_ylim(lowest - 0.05, highest + 0.005)  # a first trial that diverges would flatten the rest
        axes.legend(loc="lower right")
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, type=os.path.abspath, help="the folder that holds cifar10/ and mnist/")
    parser.add_argument("--races", nargs="+", choices=RACES, default=list(RACES))
    parser.add_argument("--peers", nargs="+", choices=RACES["built_in"], default=RACES["built_in"])
    parser.add_argument("--seeds", nargs="+", type=int, help="by default 0 to 3, and 0 to 7 for the own module")
    parser.add_argument("--seconds", type=float, default=60, help="our budget")
    parser.add_argument("--trials", type=int, default=24, help="each peer's budget")
    parser.add_argument("--epochs", type=int, default=9)
    parser.add_argument("--train-size", type=int, default=2048)
    parser.add_argument("--val-size", type=int, default=1000)
    parser.add_argument("--processes", type=int, help="the tuned peers'; by default one a core, or four on a GPU")
    parser.add_argument("--stock-workers", type=int, help="the stock peer's num_workers; by default the quickest")
    parser.add_argument("--own-workers", type=int, default=0, help="the num_workers of the user's own DataLoader")
    parser.add_argument("--cuda-graphs", action="store_true")
    parser.add_argument("--plot", default="time_to_accuracy.png")
    contenders = {name: partial(with_clock, ours if name == "ours" else peer) for name in (*RACES["built_in"], "ours")}
    options = parse_or_contend(parser, contenders)
    wanted = [name for name in options.peers if name != "ray" or can_confine()]
    curves, figures = {}, {}
    for race in options.races:
        curves[race], own = run_race(race, [name for name in RACES[race] if name in wanted], options)
        figures |= own
    plot(curves, options.plot)
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
