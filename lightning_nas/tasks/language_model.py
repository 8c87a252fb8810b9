"""Predicting the next token of a stream, with any network that carries its state from batch to batch."""

import math
from pathlib import Path
from typing import Any, ClassVar, Literal

import torch
from lightning.pytorch import LightningModule
from lightning_utilities.core.apply_func import apply_to_collection
from torch import Tensor, nn
from torch.nn import functional as F

from lightning_nas.callbacks.measuring import sum_over_ranks
from lightning_nas.data.token_stream import NO_TARGET
from lightning_nas.errors import SetupError
from lightning_nas.names import accepts
from lightning_nas.networks.build import build_network
from lightning_nas.tasks.export import save_token_model
from lightning_nas.tasks.linear_decay import linear_decay
from lightning_nas.tasks.sparse_updates import LazyAdamW, clip_gradient_norm, parameter_groups


class WindowLogits(nn.Module):
    """A language network that reads each window as the start of a text."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, inputs: Tensor) -> Tensor:
        return self.network(inputs, None)[0]


class LanguageModel(LightningModule):
    """A language model. It logs `loss` (nats a token), `perplexity` and `bits_per_token` for `val_` and `test_`.

    The network's `forward(inputs, state)` returns `(logits, state)`. Inputs are batch by time, and logits batch by time
    by vocabulary. The state is None at the start of the text, and then any nest of tensors. A third result is an
    auxiliary loss, which is added in training and never to the metrics; a `forward` that needs them for it may also
    name `targets`, with a default of None. Targets with several features a position have the token first.
    Gradients may be sparse. The network's constructor gets whichever entries of `data_info` it names.

    Args:
        network: A built-in network's name, or an import path.
        network_args: The network's arguments.
        optimizer: AdamW, Adagrad or plain SGD, on the mean loss a token.
        lr: The highest learning rate.
        weight_decay: The optimizer's weight decay. Parameters with sparse gradients get none.
        schedule: `linear` falls to zero over the second half of the run; `plateau` divides the rate by
            `plateau_divisor` after each epoch that improves `val_loss` by less than 0.1%.
        plateau_divisor: See `schedule`.
        max_gradient_norm: The limit on the norm of the gradient. The Trainer's `gradient_clip_val` overrides it.
        data_info: The data module's `data_info()`. The command line and `Search` fill it in.
    """

    search_defaults: ClassVar[dict[str, str]] = {"monitor": "val_perplexity", "mode": "min"}

    def __init__(
        self,
        network: str = "LSTMLanguageNetwork",
        network_args: dict[str, Any] | None = None,
        optimizer: Literal["adam", "adagrad", "sgd"] = "adam",
        lr: float = 4e-3,
        weight_decay: float = 0.0,
        schedule: Literal["linear", "plateau", "constant"] = "linear",
        plateau_divisor: float = 2.0,
        max_gradient_norm: float | None = 1.0,
        data_info: dict | None = None,
    ) -> None:
        super().__init__()
        if "vocab_size" not in {**(data_info or {}), **(network_args or {})}:
            raise SetupError("LanguageModel needs text: use TextCorpus, and in Python pass data_info=data.data_info().")
        if optimizer not in ("adam", "adagrad", "sgd") or schedule not in ("linear", "plateau", "constant"):
            raise SetupError(
                f"optimizer is adam, adagrad or sgd, and schedule is linear, plateau or constant; "
                f"got {optimizer!r} and {schedule!r}."
            )
        self.save_hyperparameters()
        self.network = build_network(network, network_args, **(data_info or {}))
        self._wants_targets = accepts(self.network.forward, "targets")
        self._window_shape = [(data_info or {}).get("window", 1)]
        self._states: dict[str, Any] = {}
        self._totals: dict[str, list[Tensor]] = {}

    def forward(self, inputs: Tensor, state: Any = None) -> tuple[Tensor, Any]:
        """The logits of each next token, and the state to go on from."""
        return self.network(inputs, state)[:2]

    def training_step(self, batch: tuple[Tensor, Tensor], batch_idx: int) -> Tensor:
        return self._step("train", batch, batch_idx)

    def validation_step(self, batch: tuple[Tensor, Tensor], batch_idx: int) -> None:
        self._step("val", batch, batch_idx)

    def test_step(self, batch: tuple[Tensor, Tensor], batch_idx: int) -> None:
        self._step("test", batch, batch_idx)

    def on_train_epoch_end(self) -> None:
        self._log_totals("train")

    def on_validation_epoch_end(self) -> None:
        self._log_totals("val")

    def on_test_epoch_end(self) -> None:
        self._log_totals("test")

    def configure_optimizers(self) -> Any:
        settings = self.hparams
        groups = parameter_groups(self, settings["lr"])
        kinds: dict[str, Any] = {"adam": LazyAdamW, "adagrad": torch.optim.Adagrad, "sgd": torch.optim.SGD}
        # The fused kernel would take over unscaling from a gradient scaler, after clipping and the sparse rows.
        fused = {"fused": True} if settings["optimizer"] == "adam" and self.trainer.precision != "16-mixed" else {}
        optimizer = kinds[settings["optimizer"]](groups, settings["lr"], weight_decay=settings["weight_decay"], **fused)

        if settings["schedule"] == "plateau":
            plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(
                optimizer, factor=1 / settings["plateau_divisor"], patience=0, threshold=1e-3
            )
            return [optimizer], [{"scheduler": plateau, "monitor": "val_loss", "strict": False}]
        if settings["schedule"] == "linear":
            return linear_decay(optimizer, self.trainer.estimated_stepping_batches)
        return optimizer

    def configure_gradient_clipping(
        self, optimizer: Any, gradient_clip_val: float | None = None, gradient_clip_algorithm: str | None = None
    ) -> None:
        if gradient_clip_algorithm == "value":
            self.clip_gradients(optimizer, gradient_clip_val, gradient_clip_algorithm)
        elif limit := self.hparams["max_gradient_norm"] if gradient_clip_val is None else gradient_clip_val:
            clip_gradient_norm(self.parameters(), limit)

    def save_deployable(self, directory: Path) -> None:
        """Write `model.pt2`, which maps any number of windows of token numbers to the logits at each position."""
        save_token_model(WindowLogits(self.network), [self._window_shape], directory)

    def _step(self, split: str, batch: tuple[Tensor, Tensor], batch_idx: int) -> Tensor:
        inputs, targets = batch
        if batch_idx == 0:
            self._window_shape[1:] = inputs.shape[2:]
            self._states.pop(split, None)
            self._totals.pop(split, None)
        extra = {"targets": targets} if self._wants_targets else {}
        logits, state, *auxiliary = self.network(inputs, self._states.get(split), **extra)
        self._states[split] = apply_to_collection(state, Tensor, Tensor.detach)

        tokens = (targets if targets.ndim == 2 else targets[..., 0]).flatten()
        total = F.cross_entropy(logits.flatten(0, 1), tokens, ignore_index=NO_TARGET, reduction="sum")
        count = (tokens != NO_TARGET).sum()
        self._totals.setdefault(split, []).append(torch.stack([total.detach().float(), count.float()]))
        return sum(auxiliary, total / count.clamp(min=1))

    def _log_totals(self, split: str) -> None:
        self._states.pop(split, None)
        if totals := self._totals.pop(split, None):
            total, count = sum_over_ranks(self.trainer, torch.stack(totals).sum(0))
            loss = total / count
            metrics = {"loss": loss, "perplexity": loss.exp(), "bits_per_token": loss / math.log(2)}
            for name, value in metrics.items():
                # Every process holds the same value; without `sync_dist` Lightning would warn.
                self.log(f"{split}_{name}", value, prog_bar=name == "perplexity", sync_dist=True)
