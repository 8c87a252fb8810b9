"""Searches without this library: Optuna as the tutorials use it, Optuna with every switch, and Ray Tune with ASHA.

Each takes a `space` (a function of `choose`) and `fit(params, seed, callback)`, which trains one candidate. Each
returns, for every trial that ran to its end, the time of day at which it did and its best validation accuracy.
"""

import os
import time
from functools import partial

import lightning.pytorch as pl
import optuna
from loopback import require_loopback
from optuna_spaces import suggested
from peers import CORES, CUDA, process_pool


class Reporting(pl.Callback):
    """Passes each validation's epoch count and accuracy to `report`, and keeps the best."""

    def __init__(self, report):
        self.report, self.best = report, 0.0

    def on_validation_end(self, trainer, module):
        if not trainer.sanity_checking:
            accuracy = trainer.callback_metrics["val_accuracy"].item()
            self.best = max(self.best, accuracy)
            self.report(trainer.current_epoch + 1, accuracy, self.best, trainer.current_epoch + 1 == trainer.max_epochs)


def _objective(space, fit, seed, trial):
    def report(epochs, accuracy, best, is_last):
        trial.report(accuracy, epochs)
        if not is_last and trial.should_prune():
            raise optuna.TrialPruned

    fit(suggested(space, trial), 1000 * seed + trial.number, reporting := Reporting(report))
    return reporting.best


def _completed(study):
    done = study.get_trials(states=[optuna.trial.TrialState.COMPLETE])
    return [(trial.datetime_complete.timestamp(), trial.value) for trial in done]


def stock_optuna(space, fit, options):
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=options.seed))
    study.optimize(partial(_objective, space, fit, options.seed), n_trials=options.trials)
    return _completed(study)


def _shared_study(options, worker):
    return optuna.create_study(
        study_name=f"seed {options.seed}",  # Hyperband assigns its brackets by this name
        storage=optuna.storages.JournalStorage(optuna.storages.journal.JournalFileBackend(f"{options.folder}/log")),
        direction="maximize",
        sampler=optuna.samplers.TPESampler(
            seed=100 * options.seed + worker, multivariate=True, group=True, constant_liar=True
        ),
        pruner=optuna.pruners.HyperbandPruner(min_resource=1, max_resource=options.epochs),
        load_if_exists=True,
    )


def _tuned_worker(space, fit, options, worker):
    study = _shared_study(options, worker)
    while len(study.get_trials(deepcopy=False)) < options.trials:
        study.optimize(partial(_objective, space, fit, options.seed), n_trials=1)


def tuned_optuna(space, fit, options):
    study = _shared_study(options, 0)
    with process_pool(options.processes) as pool:
        list(pool.map(partial(_tuned_worker, space, fit, options), range(options.processes)))
    return _completed(study)


def _ray_space(space, trial):
    return {"params": suggested(space, trial), "number": trial.number}


def _ray_trial(config, fit, seed):
    from ray import tune

    def report(epochs, accuracy, best, is_last):
        tune.report({"accuracy": accuracy, "best": best, "ended": time.time() if is_last else 0})

    fit(config["params"], 1000 * seed + config["number"], Reporting(report))


def ray_tune(space, fit, options):
    require_loopback()
    import ray
    from ray import tune
    from ray.tune.search.optuna import OptunaSearch

    os.environ["PYTHONPATH"] = os.path.dirname(__file__)  # noqa: PTH120
    ray.init(num_cpus=CORES, include_dashboard=False)
    share = {"cpu": CORES / options.processes, "gpu": CUDA / options.processes}
    settings = tune.TuneConfig(
        num_samples=options.trials,
        search_alg=OptunaSearch(partial(_ray_space, space), metric="accuracy", mode="max", seed=options.seed),
        scheduler=tune.schedulers.ASHAScheduler(
            metric="accuracy", mode="max", max_t=options.epochs, reduction_factor=3
        ),
        max_concurrent_trials=options.processes,
        reuse_actors=True,
    )
    trainable = tune.with_resources(tune.with_parameters(_ray_trial, fit=fit, seed=options.seed), share)
    run = tune.RunConfig(storage_path=str(options.folder), verbose=0)
    results = tune.Tuner(trainable, tune_config=settings, run_config=run).fit()
    assert not results.errors, results.errors
    return [(result.metrics["ended"], result.metrics["best"]) for result in results if result.metrics["ended"]]
