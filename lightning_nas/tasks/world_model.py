"""Learning an environment's dynamics and rewards in a latent space."""

from typing import Any

import torch
from lightning.pytorch import LightningModule
from torch import Tensor
from torch.distributions import Distribution, kl_divergence
from torch.nn import functional as F

from lightning_nas.callbacks.latent_reports import log_open_loop
from lightning_nas.callbacks.latent_rollouts import map_tensors
from lightning_nas.callbacks.measuring import sum_over_ranks
from lightning_nas.errors import SetupError
from lightning_nas.networks.build import build_network
from lightning_nas.tasks.linear_decay import linear_decay

Batch = dict[str, Tensor]
VECTOR_WEIGHT = 200.0
PIXEL_LEVELS = 32


class WorldModel(LightningModule):
    """A latent dynamics model, trained on the variational bound. It has all that `LatentOvershooting` needs.

    On held-out chunks it watches `context` steps and predicts the rest from the actions alone. `val_error` and
    `test_error` are the mean squared errors of those observations, with each feature in units of its standard deviation
    and pixels in [0, 1]. `val_reward_error` and `test_reward_error` are relative to the mean squared reward.

    Args:
        network: A built-in network's name, or the import path of one with the methods of `RSSM`.
        network_args: The network's arguments.
        lr: Adam's learning rate.
        lr_decay: The last share of the run, over which the rate falls to zero.
        free_nats: A step's KL below this gives no gradient. The paper has 3, for images.
        observation_weight: The weight of half the squared error, summed over an observation. By default 1 for images,
            as in the paper, and 200 for vectors, whose few features would otherwise lose to the KL.
        reward_weight: The weight of half the squared error of the reward, which is scaled and compressed first.
        context: The steps that the model watches before it predicts, in validation and testing.
        data_info: The data module's `data_info()`. The command line and `Search` fill it in.
    """

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        network: str = "RSSM",
        network_args: dict[str, Any] | None = None,
        lr: float = 3e-3,
        lr_decay: float = 0.3,
        free_nats: float = 0.0,
        observation_weight: float | None = None,
        reward_weight: float = 600.0,
        context: int = 5,
        data_info: dict | None = None,
    ) -> None:
        super().__init__()
        if data_info is None or not {"observation_shape", "action_size"} <= data_info.keys():
            raise SetupError(
                f"{type(self).__name__} needs episodes: use GymEpisodes, and in Python pass data_info=data.data_info()."
            )
        if context < 1 or min(lr_decay, free_nats, reward_weight, observation_weight or 0) < 0:
            raise SetupError("`context` must be at least 1, and `lr_decay`, `free_nats` and the weights at least 0.")
        self.save_hyperparameters()
        self.network = build_network(network, network_args, **data_info)
        self.lr, self.lr_decay = lr, lr_decay
        self.free_nats, self.reward_weight, self.context = free_nats, reward_weight, context
        self.images = len(data_info["observation_shape"]) == 3
        usual_weight = 1.0 if self.images else VECTOR_WEIGHT
        self.observation_weight = usual_weight if observation_weight is None else observation_weight
        self.reward_scale = data_info.get("reward_scale", 1.0)
        for name, default in (("mean", 0.0), ("std", 1.0)):
            values = torch.tensor(data_info.get(name, default), dtype=torch.float32)
            self.register_buffer(name, values.view(-1, 1, 1) if self.images else values)
        self._totals: list[Tensor] = []

    def forward(self, observations: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """Watch `observations`, then predict the observations and rewards that the remaining `actions` lead to.

        Both are batch by time, and `actions[:, t]` leads from `t` to `t + 1`. Predicted images are floats in [0, 1].
        """
        watched = observations.shape[1]
        states, _, _ = self.network(self.standardise(self.as_floats(observations)), _previous(actions, watched))
        features = self.imagine(map_tensors(states, lambda part: part[:, -1]), actions[:, watched - 1 :])
        return self.network.decode(features) * self.std + self.mean, self.outcome(features)[0] * self.reward_scale

    def transition(self, state: Any, action: Tensor) -> tuple[Any, Distribution]:
        """The next state and its prior."""
        return self.network.transition(state, action)

    def decode(self, state: Any) -> Tensor:
        """The observation that a state predicts."""
        return self.network.decode(self.network.features(state)) * self.std + self.mean

    def imagine(self, state: Any, actions: Tensor) -> Tensor:
        """The features of the states that `actions` lead to under the prior, batch by time."""
        features = []
        for action in actions.unbind(1):
            state, _ = self.transition(state, action)
            features.append(self.network.features(state))
        return torch.stack(features, dim=1)

    def outcome(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The reward for arriving in a state, in units of `reward_scale`, and the chance of ending there."""
        compressed, ending = self.network.outcome(features)
        return compressed.sign() * compressed.abs().expm1(), ending.sigmoid()

    def as_floats(self, observations: Tensor) -> Tensor:
        """Vectors as they are. Bytes go to [0, 1] at five bits, and in training are spread evenly over their bins."""
        if observations.dtype != torch.uint8:
            return observations.to(self.mean.dtype)
        levels = (observations // (256 // PIXEL_LEVELS)).to(self.mean.dtype)
        return (levels + (torch.rand_like(levels) if self.training else 0.5)) / PIXEL_LEVELS

    def standardise(self, observations: Tensor) -> Tensor:
        """Float observations as the network sees them."""
        return (observations - self.mean) / self.std

    def training_step(self, batch: Batch, batch_idx: int) -> dict[str, Any]:
        observations, actions, mask = self.as_floats(batch["observations"]), batch["actions"], batch["mask"]
        states, priors, posteriors = self.network(self.standardise(observations), _previous(actions, mask.shape[1]))
        error = self._squared_errors(self.decode(states), observations).sum(2)
        kl = kl_divergence(posteriors, priors).flatten(2).sum(2)

        # The compression keeps a rare large reward, which random episodes never saw, from swamping the other terms.
        rewards = batch["rewards"] / self.reward_scale
        predicted, ending = self.network.outcome(self.network.features(states))
        reward_error = (predicted - rewards.sign() * rewards.abs().log1p()).square()
        ending_loss = F.binary_cross_entropy_with_logits(ending, batch["terminals"].to(ending), reduction="none")
        # Nothing is known of the action that led to a chunk's first step, so its outcome cannot be predicted.
        outcome_loss = F.pad((0.5 * self.reward_weight * reward_error + ending_loss)[:, 1:], (1, 0))

        losses = 0.5 * self.observation_weight * error + kl.clamp(min=self.free_nats) + outcome_loss
        parts = torch.stack([losses, error, reward_error, kl]).where(mask, 0).sum((1, 2)) / mask.sum()
        self._log_training(parts.detach(), batch_idx)
        return {
            "loss": parts[0],
            "states": states,
            "posteriors": posteriors,
            "actions": actions,
            "mask": mask,
            "observations": observations,
        }

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        self._predict_held_out("val", batch, batch_idx)

    def test_step(self, batch: Batch, batch_idx: int) -> None:
        self._predict_held_out("test", batch, batch_idx)

    def on_validation_epoch_end(self) -> None:
        self._log_errors("val")

    def on_test_epoch_end(self) -> None:
        self._log_errors("test")

    def configure_optimizers(self) -> Any:
        # Under mixed precision Lightning refuses to clip the gradients of a fused optimizer.
        fused = not self.trainer.precision.endswith("mixed")
        optimizer = torch.optim.Adam(self.parameters(), self.lr, eps=1e-4, fused=fused)
        return linear_decay(optimizer, self.trainer.estimated_stepping_batches, self.lr_decay)

    def _squared_errors(self, predicted: Tensor, actual: Tensor) -> Tensor:
        """Batch by time by value."""
        return (predicted - actual if self.images else (predicted - actual) / self.std).square().flatten(2)

    def _log_training(self, parts: Tensor, batch_idx: int) -> None:
        # Each `log` call is slow beside a small model's step, so only the steps that the logger keeps make one.
        if batch_idx == 0 or (self.global_step + 1) % max(self.trainer.log_every_n_steps, 1) == 0:  # type: ignore[attr-defined]
            names = ("train_loss", "train_reconstruction", "train_reward_loss", "train_kl")
            self.log_dict(dict(zip(names, parts, strict=True)), batch_size=1)

    def _predict_held_out(self, split: str, batch: Batch, batch_idx: int) -> None:
        if batch_idx == 0:
            self._totals.clear()
        mask = batch["mask"][:, self.context :]
        if not mask.shape[1]:
            return
        predicted, rewards = self(batch["observations"][:, : self.context], batch["actions"][:, :-1])
        actual = self.as_floats(batch["observations"][:, self.context :])
        errors = self._squared_errors(predicted, actual).mean(2)
        reward_errors = ((rewards - batch["rewards"][:, self.context :]) / self.reward_scale).square()
        self._totals.append(torch.stack([errors, reward_errors, torch.ones_like(errors)]).where(mask, 0).sum((1, 2)))
        if batch_idx == 0 and mask[0, 0] and self._is_picture_due(split):
            log_open_loop(self.trainer, f"{split}_open_loop", actual[0][mask[0]], predicted[0][mask[0]])

    def _is_picture_due(self, split: str) -> bool:
        """At epochs 1, 2, 4, 8, ... and the last, since drawing takes a fair share of a short epoch."""
        epoch = self.current_epoch + 1
        return split == "test" or epoch.bit_count() == 1 or epoch == self.trainer.max_epochs

    def _log_errors(self, split: str) -> None:
        if not self._totals:
            raise SetupError(
                f"No held-out chunk is longer than the context of {self.context} steps: there is nothing to predict. "
                "Lower the model's `context` or the data's `action_repeat`, or raise its `held_out_length`."
            )
        error, reward_error, count = sum_over_ranks(self.trainer, torch.stack(self._totals).sum(0))
        self.log(f"{split}_error", error / count, prog_bar=True, sync_dist=True)
        self.log(f"{split}_reward_error", reward_error / count, sync_dist=True)


def _previous(actions: Tensor, length: int) -> Tensor:
    """The action that led to each of the first `length` steps: zero for the first."""
    return F.pad(actions[:, : length - 1], (0, 0, 1, 0))
