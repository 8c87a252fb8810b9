"""What workers gain and what isolation costs, beside Optuna and Ray Tune; and how a very long search behaves.

`workers` and `ray` train the same small trials on one thread each, and give the seconds a trial after start-up.
`many` is a random `optimize` of a cheap function, and `memory` is a long `lightning-nas search`.
"""

import argparse
import gc
import json
import logging
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import psutil
from loopback import can_confine, confined, require_loopback

SPACE = {"width": {"low": 16, "high": 256}, "lr": {"low": 1e-4, "high": 1e-1, "log": True}}


def seconds(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def rates(options):
    return np.geomspace(1e-3, 1e-1, options.trials).tolist()


def train(epochs, lr):
    """A trial with nothing around it: no logger, checkpoint or display."""
    import lightning.pytorch as pl
    from plain_trainers import QUIET
    from small_trials import Data, Net

    logging.disable(logging.INFO)
    warnings.simplefilter("ignore")
    trainer = pl.Trainer(max_epochs=epochs, accelerator="cpu", **QUIET)
    trainer.fit(Net(lr=lr), Data())
    return trainer.callback_metrics["val_loss"].item()


def ours(epochs, lrs, workers):
    """The seconds until the last trial is stored."""
    from small_trials import Data, Net

    from lightning_nas import Search

    search = Search({"lr": lrs}, strategy="Grid", baseline=False, verbose=False, workers=workers)
    trials = search.fit(Net, Data(), {"max_epochs": epochs, "accelerator": "cpu"}).trials
    assert [trial.status for trial in trials] == ["complete"] * len(lrs)
    return max(trial.finished_at for trial in trials)


def optuna(epochs, lrs, processes):
    """Forked processes that share a journal file, and run their trials without isolation."""
    import optuna
    from optuna.storages.journal import JournalFileBackend

    def work(trials):
        own = optuna.load_study(study_name=study.study_name, storage=storage)
        own.optimize(lambda trial: train(epochs, trial.suggest_float("lr", 1e-3, 1e-1)), trials)

    storage = optuna.storages.JournalStorage(JournalFileBackend("journal.log"))
    study = optuna.create_study(storage=storage)
    for lr in lrs:
        study.enqueue_trial({"lr": lr})
    fork = multiprocessing.get_context("fork").Process
    forks = [fork(target=work, args=[len(lrs[index::processes])]) for index in range(processes)]
    total = seconds(lambda: [getattr(each, step)() for step in ("start", "join") for each in forks])
    assert sum(trial.value is not None for trial in study.trials) == len(lrs)
    return total


def workers(options):
    """The contenders take turns, and ratios are medians over the rounds, because a machine's speed drifts."""

    def bare(epochs, lrs):
        return seconds(lambda: [train(epochs, lr) for lr in lrs])

    contenders = {
        "bare": bare,
        "one_worker": partial(ours, workers=1),
        "two_workers": partial(ours, workers=2),
        "optuna_one": partial(optuna, processes=1),
        "optuna_two": partial(optuna, processes=2),
    }
    for contender in contenders.values():
        contender(1, [0.01, 0.02])
    gc.freeze()  # as our workers do, so that no contender's collector scans the imports
    rounds = []
    for index in range(options.rounds):
        order = list(contenders)[:: -1 if index % 2 else 1]
        rounds.append({name: contenders[name](options.epochs, rates(options)) / options.trials for name in order})
        rounds[-1]["tiny_overhead"] = (ours(1, rates(options), 1) - bare(1, rates(options))) / options.trials
        print({name: round(value, 3) for name, value in rounds[-1].items()}, flush=True)
    each = {name: np.array([times[name] for times in rounds]) for name in rounds[0]}
    return {
        **{f"{name}_seconds": np.median(times) for name, times in each.items()},
        "speedup": np.median(each["one_worker"] / each["two_workers"]),
        "overhead_seconds": np.median(each["one_worker"] - each["bare"]),
        "optuna_speedup": np.median(each["optuna_one"] / each["optuna_two"]),
    }


def ray(options):
    """Two trials at a time, timed from when the first has its imports."""
    require_loopback()
    import ray
    from ray import tune

    def trial(config):
        import small_trials  # noqa: F401
        import torch._dynamo  # noqa: F401  the first optimizer would

        return {"began": time.time(), "val_loss": train(options.epochs, config["lr"]), "ended": time.time()}

    def search(reuse):
        results = tune.Tuner(
            trial,
            param_space={"lr": tune.grid_search(rates(options))},
            tune_config=tune.TuneConfig(reuse_actors=reuse),
            run_config=tune.RunConfig(storage_path=str(Path.cwd() / f"reuse-{reuse}"), verbose=0),
        ).fit()
        assert len(results) == options.trials and not results.errors
        span = max(each.metrics["ended"] for each in results) - min(each.metrics["began"] for each in results)
        print(f"Ray Tune with reuse_actors={reuse}: {span / options.trials:.3f} s a trial", flush=True)
        return span / options.trials

    ray.init(num_cpus=2, include_dashboard=False, log_to_driver=False)
    figures = {"ray_reusing_seconds": search(True), "ray_isolated_seconds": search(False)}
    ray.shutdown()
    return figures


def optimize(trials):
    """Returns the time, memory and open files at each thousandth call."""
    from lightning_nas import Search

    process, calls, readings = psutil.Process(), iter(range(trials)), []

    def objective(params):
        if next(calls) % 1000 == 0:
            readings.append((time.perf_counter(), process.memory_info().rss / 1e6, process.num_fds()))
        return abs(params["width"] - 100) + params["lr"]

    result = Search(SPACE, trials=trials, mode="min", strategy="Random", dir="run").optimize(objective)
    assert len(result.trials) == trials
    return readings


def many(options):
    start = time.perf_counter()
    times, memory, files = zip(*optimize(options.many), strict=True)
    total = time.perf_counter() - start
    run = partial(subprocess.run, check=True, stdout=subprocess.DEVNULL)
    return {
        "optimize_ms": 1000 * total / options.many,
        "optimize_ms_second_thousand": times[2] - times[1],
        "optimize_ms_last_thousand": times[-1] - times[-2],
        "optimize_memory_mb": [round(memory[1]), round(memory[-1])],
        "optimize_open_files": [files[1], files[-1]],
        "resume_seconds": seconds(run, [sys.executable, "-c", f"import scaling; scaling.optimize({options.many + 1})"]),
        "report_seconds": seconds(run, [sys.executable, "-m", "lightning_nas", "report", "run"]),
    }


def memory(options):
    from lightning_nas.__main__ import main

    gauge = {"class_path": "small_trials.Gauge", "init_args": {"path": "gauge.txt", "driver": os.getpid()}}
    # With its gradients and Adam's state, a model takes 1 to 5 MB: a leak of one a trial would show.
    space = {"model.init_args.width": {"low": 1000, "high": 4000}}
    config = {
        "model": {"class_path": "small_trials.Net"},
        "data": {"class_path": "small_trials.Data", "init_args": {"size": 64}},
        "trainer": {"max_epochs": 1, "accelerator": "cpu", "callbacks": [gauge]},
        "search": {"dir": "run", "trials": options.long, "strategy": "Random", "workers": 1, "space": space},
    }
    Path("config.yaml").write_text(json.dumps(config))
    assert main(["search", "-c", "config.yaml", "--search.verbose=false"]) == 0
    fifths = np.array_split(np.loadtxt("gauge.txt"), 5)
    columns = ("worker_memory_mb", "worker_open_files", "driver_memory_mb", "driver_open_files")
    medians = [np.median(fifth, axis=0) for fifth in fifths]
    figures = {name: [round(median[index]) for median in medians] for index, name in enumerate(columns)}
    return {**figures, "checkpoints_kept": len(list(Path("run").rglob("*.ckpt")))}


PARTS = {part.__name__: part for part in (workers, ray, many, memory)}


def in_own_process(name):
    command = [sys.executable, Path(__file__).resolve(), *sys.argv[1:], "--run", name]
    environment = {**os.environ, "OMP_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(confined(*command) if name == "ray" else command, cwd=folder, env=environment, check=True)
        return json.loads(Path(folder, "figures.json").read_text())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="not used: the data is synthetic")
    parser.add_argument("--trials", type=int, default=6, help="in each round")
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--epochs", type=int, default=30, help="of 16 steps, in each of those trials")
    parser.add_argument("--many", type=int, default=10_000, help="trials of the `optimize`; at least 3,000")
    parser.add_argument("--long", type=int, default=500, help="trials over which memory is watched")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--run", choices=PARTS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.run:
        Path("figures.json").write_text(json.dumps(PARTS[options.run](options)))
        return
    figures = {}
    for name in options.only:
        if name == "ray" and not can_confine():
            print("Ray Tune is left out: this machine has no loopback-only network namespace.", file=sys.stderr)
            continue
        figures |= {key: np.round(value, 3).tolist() for key, value in in_own_process(name).items()}
        print(json.dumps(figures), flush=True)


if __name__ == "__main__":
    main()
