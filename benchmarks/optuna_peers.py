"""Optuna's samplers at their defaults, in Optuna's own loop. Their results are cached: the GP sampler takes long."""

import json
from pathlib import Path
from random import Random

import optuna
from nas_tables import BUDGETS, shortfalls
from optuna_spaces import suggested

CACHE = Path(__file__).with_suffix(".json")
SAMPLERS = {"Optuna TPE": optuna.samplers.TPESampler, "Optuna GP": optuna.samplers.GPSampler}


def run_peer(sampler: str, problem, seed: int) -> list[float]:
    noise, history = Random(seed), []

    def objective(trial: optuna.Trial) -> float:
        params = suggested(problem.space, trial)
        history.append((params, problem.score(params, noise)))
        return history[-1][1]

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    optuna.create_study(direction="maximize", sampler=SAMPLERS[sampler](seed=seed)).optimize(objective, max(BUDGETS))
    return shortfalls(problem, history)


def peer_results(sampler: str, problems: dict, runs: int, recompute: bool = False) -> dict[str, list[list[float]]]:
    """For each problem, each run's shortfalls. Runs that the cache lacks are made, and added to it."""
    cache = json.loads(CACHE.read_text()) if CACHE.exists() else {}
    results = cache.setdefault(sampler, {"optuna": optuna.__version__})
    for name in problems:
        if recompute or name not in results:
            results[name] = []
    for seed in range(runs):
        for name, problem in problems.items():
            if len(results[name]) == seed:
                results[name].append([float(f"{value:.5g}") for value in run_peer(sampler, problem, seed)])
                results["optuna"] = optuna.__version__
                CACHE.write_text(json.dumps(cache, separators=(",", ":")).replace("]],", "]],\n") + "\n")
    return {name: results[name][:runs] for name in problems}
