"""The LightningModule that trains several candidates at once."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import psutil
import torch
from lightning.pytorch import LightningModule

from lightning_nas.errors import SetupError
from lightning_nas.seeds import derive_seed
from lightning_nas.training.heartbeat import Heartbeat
from lightning_nas.training.messages import (
    Assignment,
    Ended,
    Progressed,
    Result,
    Send,
    Validated,
    disk_is_full,
    failure,
)
from lightning_nas.training.packs.member import Member
from lightning_nas.training.packs.settings import Packing, advised_size
from lightning_nas.training.packs.steps import Batch, CapturedStep, Step, measure_gain, wait_for_device
from lightning_nas.training.resuming import next_save
from lightning_nas.training.scoring import Diverged


class Pack(LightningModule):
    """Takes over the list `members`, and reports each one's result as it leaves.

    Attributes:
        postponed: The trials for which there was no memory, and that are left for another pack.
        unpacked: The trials that need a Trainer of their own, each with the reason.
    """

    def __init__(self, members: list[Member], packing: Packing, send: Send) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.members, self._packing, self._send = members, packing, send
        self.postponed: list[Assignment] = []
        self.unpacked: list[tuple[Assignment, str]] = []
        self._data, given = members[0].parts.data, members[0].parts.trainer
        self._epochs, self._autocast = given["max_epochs"], given.get("precision") == "bf16-mixed"
        self._first_epoch = min(member.epochs_done for member in members)
        self._advice: int | None = None
        self._clock, self._heartbeat = time.perf_counter(), Heartbeat()
        self._next_save = next_save()

    @property
    def epochs_left(self) -> int:
        return self._epochs - self._first_epoch

    @property
    def epoch(self) -> int:
        return self._first_epoch + self.current_epoch

    @property
    def training_now(self) -> list[Member]:
        """A resumed member that is ahead waits for the others to catch up."""
        return [member for member in self.members if member.epochs_done == self.epoch]

    def configure_optimizers(self) -> None:
        return None  # each member's step holds its own

    def train_dataloader(self) -> "_SharedBatches":
        self._data.trainer = self.trainer
        self._loader, self._validation = self._data.train_dataloader(), self._data.val_dataloader()
        return _SharedBatches(self._batches, len(self._loader))

    def on_train_start(self) -> None:
        batch = next(self._loader.epoch(0))
        kind = CapturedStep if self._packing.cuda_graphs and self.device.type == "cuda" else Step
        free = _free_memory(self.device)
        for member in list(self.members):
            with self._on_behalf_of(member, rehearsing=True):
                if excess := member.excess(batch):
                    self._leave(member, Result(member.number, "rejected", metrics=member.card.costs, error=excess))
                else:
                    member.warm_up(kind, batch, self._autocast, self._epochs * len(self._loader))
            self._beat(0.0)
        if self._packing.size == "auto" and self.members:
            gain, left = measure_gain([member.step for member in self.members], batch), _free_memory(self.device)
            self._advice = advised_size(len(self.members), gain, free - left, 0 if self.postponed else left)
        for member in self.members:
            member.go_to_start()
        self._share_time()

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> int | None:
        return None if self.training_now else -1

    def training_step(self, batches: dict[int, Batch], batch_idx: int) -> None:
        for member in self.training_now:
            with self._on_behalf_of(member):
                member.step(batches[member.batch_seed])
        self._beat((batch_idx + 1) / len(self._loader))

    def on_train_epoch_end(self) -> None:
        wait_for_device(self.device)
        self._share_time()
        for member in self.training_now:
            with self._on_behalf_of(member):
                member.validate(self._validation, len(self._loader), self._epochs)
                self._share_time([member])
                stop = self._send(Validated(member.number, member.card.points))
                if stop or member.epochs_done == self._epochs:
                    self._leave(member, member.conclude(stopped=bool(stop)))
        if (start := time.perf_counter()) > self._next_save:
            for member in self.members:
                member.save_for_resuming()
            self._next_save = next_save(time.perf_counter() - start)
        self.trainer.should_stop = not self.members

    def _batches(self) -> Iterator[dict[int, Batch]]:
        seeds = {member.batch_seed for member in self.training_now} or {0}
        epochs = [self._loader.epoch(derive_seed(seed, "epoch", self.epoch)) for seed in seeds]
        return (dict(zip(seeds, batches, strict=True)) for batches in zip(*epochs, strict=True))

    @contextmanager
    def _on_behalf_of(self, member: Member, rehearsing: bool = False) -> Iterator[None]:
        """An error in the block makes the member leave, and no other."""
        try:
            yield
        except Exception as error:
            if isinstance(error, SetupError) or disk_is_full(error):
                raise
            if _is_out_of_memory(error) and len(self.members) > 1:
                self.postponed.append(member.assignment)
                self._leave(member)
            elif rehearsing:  # alone it either trains, or fails in the ordinary way
                self.unpacked.append((member.assignment, f"a network cannot be captured ({error})"))
                self._leave(member)
            else:
                result = failure(member.number, error, member.card.earlier_seconds)
                result.curve = member.card.points if isinstance(error, Diverged) else ()
                self._leave(member, result)

    def _leave(self, member: Member, result: Result | None = None) -> None:
        wait_for_device(self.device)  # its graph may still be using its memory
        self.members.remove(member)
        member.close()
        if result:
            result.advised_pack = self._advice
            self._send(Ended([result]))

    def _share_time(self, members: Sequence[Member] = ()) -> None:
        """Charge the time since the last call to these members, or evenly to those that are training."""
        start, self._clock = self._clock, time.perf_counter()
        members = members or self.training_now
        for member in members:
            member.card.earlier_seconds += (self._clock - start) / len(members)

    def _beat(self, share_of_epoch: float) -> None:
        if self._heartbeat.is_due():
            for member in self.training_now:
                self._send(Progressed(member.number, (self.epoch + share_of_epoch) / self._epochs))


class _SharedBatches:
    """For each step, one batch for each of the members' batch seeds. A search has only one."""

    def __init__(self, batches: Callable[[], Iterator[Any]], length: int) -> None:
        self._batches, self._length = batches, length

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Any]:
        yield from self._batches()


def _free_memory(device: torch.device) -> int:
    if device.type != "cuda":
        return psutil.virtual_memory().available
    torch.cuda.empty_cache()
    return torch.cuda.mem_get_info(device)[0]


def _is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or "can't allocate memory" in str(error)
