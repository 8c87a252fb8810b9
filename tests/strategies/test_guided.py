import math
from random import Random

import numpy as np
import pytest
from scipy import integrate, optimize, stats
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from support.strategy_driver import Driver, count_a, letters

from lightning_nas import strategies
from lightning_nas.spaces.choices import FunctionSpace
from lightning_nas.spaces.features import Block, Encoder
from lightning_nas.strategies import Guided
from lightning_nas.strategies.gaussian_process import Evidence, Kernel, Posterior
from lightning_nas.strategies.partial_scores import best_so_far, estimate_finals
from lightning_nas.strategies.surrogate import log_expected_improvement


def square(choose):
    return {axis: choose(axis, low=0.0, high=1.0) for axis in "xy"}


def bowl(params):
    return -math.hypot(params["x"] - 0.3, params["y"] - 0.8)


def test_the_posterior_matches_scikit_learn_and_running_trials_only_remove_doubt():
    rng = np.random.default_rng(0)
    points, targets, queries = rng.normal(size=(15, 3)), rng.normal(size=12), rng.normal(size=(5, 3))
    kernel = Kernel(np.array([0.5, 1.0, 2.0]), np.ones(3), 1.5, 0.1)
    theirs = 1.5 * kernels.Matern(1 / kernel.scales, nu=2.5) + kernels.DotProduct(1.0)

    def reference(features, values):
        return GaussianProcessRegressor(theirs, alpha=0.1, optimizer=None).fit(features, values).predict(queries, True)

    mean, deviation = Posterior(kernel, points, targets, np.zeros(12)).predict(queries)
    assert mean == pytest.approx(reference(points[:12], targets)[0])
    assert deviation == pytest.approx(reference(points, np.zeros(15))[1])


def test_the_evidence_has_the_right_gradient():
    rng = np.random.default_rng(0)
    blocks = [Block("label", 3), Block("position", 2), Block("tally", 1)]
    evidence = Evidence(blocks, rng.normal(size=(10, 6)), rng.normal(size=(10, 2)), rng.random(10))
    at = rng.normal(size=7)
    assert evidence(at)[1] == pytest.approx(optimize.approx_fprime(at, lambda x: evidence(x)[0], 1e-6), abs=1e-3)


@pytest.mark.parametrize("gain", [-12.0, -1.0, 0.0, 2.0, 80.0])
def test_expected_improvement_matches_the_integral(gain):
    area, _ = integrate.quad(lambda x: x * stats.norm.pdf(x, gain, 2), max(gain - 20, 0), max(gain, 0) + 20, epsabs=0)
    assert log_expected_improvement(np.array(gain), np.array(2.0)) == pytest.approx(math.log(area))


def test_features_follow_order_labels_and_absence():
    def define(choose):
        choose("kind", ["a", "b", "c"])
        return {"lr": choose("lr", low=1e-4, high=1.0, log=True) if choose("tuned", [False, True]) else None}

    space = FunctionSpace(define)
    encoder = Encoder.survey(space)
    candidates = [{"kind": "a", "tuned": True, "lr": lr} for lr in (1e-4, 1e-3, 1e-2)]
    candidates += [{"kind": kind, "tuned": False} for kind in "abc"]
    codes = encoder.encode([space.replay(candidate) for candidate in candidates])
    assert [encoder.decode(row) for row in codes] == [pytest.approx(candidate) for candidate in candidates]
    features = encoder.features(codes)
    distances = np.linalg.norm(features[:, None] - features, axis=2)
    assert distances[0, 2] == pytest.approx(2 * distances[0, 1])
    assert distances[3, 4:] == pytest.approx([1, 1])


def test_a_stopped_trial_gets_the_final_value_of_its_rank():
    curves = [[(0.5, 1), (1, 10)], [(0.5, 3), (1, 20)], [(0.5, 2)], [(0.5, 0)], [(0.25, 7)], []]
    fitness, stopped = np.array([10.0, 20, 2, 0, 7, 5]), np.arange(6) > 1
    assert estimate_finals(fitness, stopped, np.array([*map(best_so_far, curves)])).tolist() == [10, 20, 15, 9, 7, 5]


def test_it_finds_optima_that_random_search_would_not():
    assert Driver(Guided(), letters(8), count_a).run(30).best == 8  # one in 65,536
    assert Driver(Guided(), square, bowl).run(30).best > -0.02


def test_it_starts_in_the_middle_of_whatever_is_ordered_and_only_once():
    def define(choose):
        rates = {"lr": choose("lr", low=1e-4, high=1.0, log=True), "depth": choose("depth", low=1, high=5)}
        return {**rates, "width": choose("width", [64, 8, 16, 32]), "kind": choose("kind", ["a", "b", "c"])}

    runs = [Driver(Guided(), define, lambda params: 0.0, seed).run(4).params for seed in range(20)]
    firsts = [params[0] for params in runs]
    assert all((first["lr"], first["depth"]) == (pytest.approx(0.01), 3) for first in firsts)
    assert {first["width"] for first in firsts} == {16, 32} and {first["kind"] for first in firsts} == set("abc")
    assert all(later["lr"] != params[0]["lr"] for params in runs for later in params[1:])


def test_one_wild_score_does_not_blind_it():
    assert Driver(Guided(), square, lambda p: -1e30 if p["x"] > 0.7 else bowl(p)).run(40).best > -0.04


def test_it_learns_from_stopped_trials_alone():
    def stopped(params):
        return {"status": "stopped", "fitness": bowl(params), "curve": [(0.3, bowl(params))]}

    assert Driver(Guided(), square, stopped).run(30).best > -0.03


def test_trials_that_run_together_keep_apart():
    def gaps(seed, parallel):
        driver = Driver(Guided(), square, bowl, seed, workers=99).run(8)
        if parallel:
            proposals = driver.run(16, drain=False).proposals[8:]
        else:
            proposals = [driver.strategy.ask(Random(draw)) for draw in range(8)]
        points = np.array([list(proposal.candidate.values()) for proposal in proposals])
        return np.sort(np.linalg.norm(points[:, None] - points, axis=2))[:, 1].mean()

    together, unaware = (sum(gaps(seed, parallel) for seed in range(4)) for parallel in (True, False))
    assert together > 3 * unaware


@pytest.mark.parametrize("status", ["rejected", "failed"])
def test_it_works_along_a_limit(status):
    def judge(params):  # 8% of the square is allowed, and the best of it is the point (0, 0.4)
        allowed = params["x"] + params["y"] < 0.4
        return params["x"] + 2 * params["y"] if allowed else {"status": status, "fitness": None}

    driver = Driver(Guided(), square, judge).run(50)
    assert sum(outcome.fitness is not None for outcome in driver.outcomes) > 15
    assert driver.best > 0.75


def test_two_objectives_give_a_wider_front_than_random_search():
    def space(choose):
        return {"x": [choose(f"x{i}", low=0.0, high=1.0) for i in range(5)]}

    def judge(params):
        along, *off = params["x"]
        return {"fitness": along - sum(off) / 2, "objectives": [1 - along**2 - sum(off) / 2]}

    def covered(strategy):
        points = np.array([[o.fitness, *o.objectives] for o in Driver(strategy, space, judge).run(50).outcomes])
        probes = np.random.default_rng(0).random((2000, 1, 2))
        return (points >= probes).all(axis=2).any(axis=1).mean()

    assert covered(Guided()) > 0.6 > 2 * covered(strategies.Random())  # the true front covers two thirds


def test_asking_changes_nothing_even_past_the_model_size(monkeypatch):
    monkeypatch.setattr("lightning_nas.strategies.surrogate.MOST_MODELLED", 12)
    monkeypatch.setattr("lightning_nas.strategies.surrogate.MOST_FITTED", 8)
    plain, pestered = (Driver(Guided(), square, bowl) for _ in range(2))
    for trials in range(1, 21):
        pestered.run(trials).strategy.ask(Random(-trials))
    assert pestered.params == plain.run(20).params
