"""PlaNet and latent overshooting: speed, control, multi-step error, pixels and curiosity. It needs no data files."""

import argparse
import json
import logging
import statistics
import time
import warnings

import lightning.pytorch as pl
import torch
from plain_trainers import QUIET
from scipy import stats
from torch.distributions import Normal, kl_divergence

from lightning_nas.callbacks import LatentOvershooting
from lightning_nas.callbacks.latent_rollouts import Trajectories, overshooting_loss
from lightning_nas.data import GymEpisodes
from lightning_nas.networks import RSSM
from lightning_nas.tasks import PlaNet, WorldModel
from lightning_nas.tasks.planet import mean_return

PATHS = ["both", "deterministic", "stochastic"]


def train(task, data, seed, epochs, callbacks=(), **arguments):
    """The last epoch's model: nothing is selected on held-out episodes."""
    pl.seed_everything(seed, verbose=False)
    model = task(data_info=data.data_info(), **arguments)
    trainer = pl.Trainer(max_epochs=epochs, callbacks=list(callbacks), devices=1, limit_val_batches=0, **QUIET)
    trainer.fit(model, data)
    return model, trainer


def train_and_test(task, data, *arguments, **options):
    model, trainer = train(task, data, *arguments, **options)
    return trainer.test(model, data, verbose=False)[0]


def paired(first, second):
    """The mean of `first - second` and its 95% interval."""
    differences = [a - b for a, b in zip(first, second, strict=True)]
    interval = stats.ttest_1samp(differences, 0).confidence_interval()
    return {"mean": statistics.mean(differences), "low": float(interval.low), "high": float(interval.high)}


def double_loop(transition, states, posteriors, actions, distance):
    """The overshooting term with one rollout from each start time, shared by all its distances."""
    length = actions.shape[1]
    total = 0
    for start in range(length - 2):
        state = tuple(part[:, start] for part in states)
        for end in range(start + 1, min(start + distance + 1, length)):
            state, prior = transition(state, actions[:, end - 1])
            if end - start > 1:
                target = Normal(posteriors.loc[:, end].detach(), posteriors.scale[:, end].detach(), validate_args=False)
                total = total + kl_divergence(target, prior).sum(1).mean() / (length - (end - start))
    return total / (distance - 1)


def time_term(batch_size, **sizes):
    torch.manual_seed(0)
    network = RSSM((3,), 1, **sizes).eval()  # without sampling, so that the gradients can be compared
    actions = torch.randn(batch_size, 50, 1)
    with torch.no_grad():
        states, _, posteriors = network(torch.randn(batch_size, 50, 3), actions)
    states = tuple(part.requires_grad_() for part in states)
    leaves = [*states, *network.inputs.parameters(), *network.core.parameters(), *network.prior.parameters()]
    ways = {
        "batched": lambda: overshooting_loss(network.transition, Trajectories(states, posteriors, actions), 10),
        "loop": lambda: double_loop(network.transition, states, posteriors, actions, 10),
    }
    seconds, gradients = {name: [] for name in ways}, {}
    for _ in range(5):
        for name, term in ways.items():
            start = time.perf_counter()
            gradients[name] = torch.autograd.grad(term(), leaves)
            seconds[name].append(time.perf_counter() - start)
    torch.testing.assert_close(gradients["batched"], gradients["loop"], atol=1e-6, rtol=1e-3)
    batched, loop = (1000 * statistics.median(seconds[name]) for name in ways)
    return {"batched_ms": batched, "loop_ms": loop, "speedup": loop / batched}


def speed(options):
    """Forward and backward of the term at length 50 and distance 10. `speedup` is at the default sizes and batch."""
    cases = {
        "batch_16": time_term(16),
        "batch_32": time_term(32),
        "paper_sizes": time_term(50, deterministic=200, stochastic=30, hidden=200),
    }
    return {"speedup": cases["batch_32"]["speedup"], "speed": cases}


def control(options):
    """Pendulum after 5 random and 20 planned episodes, on 20 unseen starts for each seed."""
    returns, random_returns = [], []
    for seed in options.seeds[:3]:
        data = GymEpisodes(held_out_episodes=20, seed=seed)
        returns.append(train_and_test(PlaNet, data, seed, epochs=21, test_episodes=20)["test_return"])
        random_returns.append(mean_return(data.episodes["test"]))
        print(f"control, seed {seed}: return {returns[-1]:.0f}", flush=True)
    return {
        "return": statistics.mean(returns),
        "returns": returns,
        "episodes": len(data.episodes["train"]),
        "random_return": statistics.mean(random_returns),
    }


def overshooting(options):
    """Error over 10 open-loop steps. A pair shares its episodes, its initial weights and its batches."""
    results = {}
    for paths in options.paths:
        errors = {"with": [], "without": []}
        for seed in options.seeds:
            data = GymEpisodes(random_episodes=20, held_out_episodes=30, batches=600, seed=seed)
            for arm, callbacks in (("with", [LatentOvershooting(distance=5)]), ("without", [])):
                metrics = train_and_test(WorldModel, data, seed, 1, callbacks, network_args={"paths": paths})
                errors[arm].append(metrics["test_error"])
            print(f"overshooting, {paths}, seed {seed}: {errors}", flush=True)
        means = {arm: statistics.mean(values) for arm, values in errors.items()}
        results[paths] = {**means, "difference": paired(errors["with"], errors["without"])}
    rssm = results.get("both", {"with": None, "without": None})
    return {"error_with_overshooting": rssm["with"], "error_without": rssm["without"], "errors": results}


def pixels(options):
    """Pendulum from 32x32 images, as in configs/planet_pixels.yaml, beside two predictors that know no dynamics."""
    data = GymEpisodes(pixels=True, image_size=32, random_episodes=10, batch_size=16, seed=options.seeds[0])
    model, trainer = train(
        PlaNet, data, options.seeds[0], options.pixel_epochs, network_args={"channels": 8}, observation_weight=20.0
    )
    metrics = trainer.test(model, data, verbose=False)[0]
    model.eval()
    mean_image = model.as_floats(torch.cat([episode["observations"] for episode in data.episodes["train"]])).mean(0)
    errors = {"mean_image": [], "last_frame": []}
    for batch in data.test_dataloader():
        images = model.as_floats(batch["observations"])
        for name, guess in (("mean_image", mean_image), ("last_frame", images[:, model.context - 1, None])):
            errors[name].append(
                (images - guess).square().mean((2, 3, 4))[:, model.context :][batch["mask"][:, model.context :]]
            )
    return {
        "pixel_error": metrics["test_error"],
        **{f"pixel_error_of_{name}": float(torch.cat(values).mean()) for name, values in errors.items()},
        "pixel_return": metrics["test_return"],
        "pixel_random_return": mean_return(data.episodes["test"]),
    }


def coverage(episodes):
    """The share of a 20x20 grid over MountainCar's position and velocity that the episodes visit."""
    observations = torch.cat([episode["observations"] for episode in episodes])
    shares = (observations - torch.tensor([-1.2, -0.07])) / torch.tensor([1.8, 0.14])
    return len((20 * shares).long().clamp(0, 19).unique(dim=0)) / 400


def curiosity(options):
    """MountainCar, whose reward punishes effort until the goal is found: 2 random episodes, then 6 more."""
    arms = {"curious": 10.0, "greedy": 0.0, "random": None}
    covered, goals = {arm: [] for arm in arms}, dict.fromkeys(arms, 0)
    for seed in options.seeds:
        for arm, weight in arms.items():
            settings = {"action_repeat": 6, "max_steps": 240, "held_out_episodes": 1, "seed": seed}
            data = GymEpisodes("MountainCarContinuous-v0", random_episodes=8 if weight is None else 2, **settings)
            if weight is not None:
                train(PlaNet, data, seed, epochs=7, curiosity=weight, horizon=12, candidates=100, elites=10)
            covered[arm].append(coverage(data.episodes["train"]))
            goals[arm] += any(episode["terminals"].any() for episode in data.episodes["train"])
        print(f"curiosity, seed {seed}: coverage {covered}, runs that found the goal {goals}", flush=True)
    return {
        **{f"coverage_{arm}": statistics.mean(values) for arm, values in covered.items()},
        "coverage_over_greedy": paired(covered["curious"], covered["greedy"]),
        "coverage_over_random": paired(covered["curious"], covered["random"]),
        "runs_that_found_the_goal": goals,
    }


SECTIONS = {section.__name__: section for section in (speed, control, overshooting, pixels, curiosity)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="ignored")
    parser.add_argument("--sections", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[11, 12, 13, 14, 15], help="control uses 3, pixels 1")
    parser.add_argument("--paths", nargs="+", choices=PATHS, default=PATHS, help="the models that overshoot")
    parser.add_argument("--pixel-epochs", type=int, default=25)
    options = parser.parse_args()
    logging.disable(logging.INFO)
    warnings.filterwarnings("ignore", module="lightning")
    torch.set_num_threads(1)  # these networks are too small to gain from more
    figures = {}
    for name in options.sections:
        figures |= SECTIONS[name](options)
        print(json.dumps(figures), flush=True)
