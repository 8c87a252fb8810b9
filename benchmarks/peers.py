"""Training an image classifier without this library: as the tutorials do (stock), and with every switch (tuned).

The peers get the same networks, optimizer and schedule as our classifier, so only the machinery differs.
"""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

import lightning.pytorch as pl
import torch
from PIL import Image
from plain_trainers import QUIET
from torch.nn import functional as F
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms import v2

from lightning_nas.networks.build import build_network
from lightning_nas.tasks.precision import cpu_is_fast_at_bf16
from lightning_nas.tasks.recipe import lr_factor, make_optimizer

CORES = len(os.sched_getaffinity(0))
CUDA = torch.cuda.is_available()


class Images(Dataset):
    """As torchvision's own data sets do it: a uint8 array, and a transform of one PIL image at a time."""

    def __init__(self, images, labels, transform):
        self.images, self.labels, self.transform = images, labels, transform

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, index):
        return self.transform(Image.fromarray(self.images[index].squeeze())), int(self.labels[index])


class PeerClassifier(pl.LightningModule):
    """`params` are a candidate's arguments for our classifier, and `info` is the data's `data_info()`."""

    def __init__(self, params, info, tuned):
        super().__init__()
        self.params, self.tuned = params, tuned
        shape = info["input_shape"]
        facts = {"input_shape": shape, "in_channels": shape[0], "num_classes": len(info["classes"])}
        self.network = build_network(params["network"], params["network_args"], **facts)
        if tuned:
            self.network.to(memory_format=torch.channels_last)

    def forward(self, images):
        return self.network(images.contiguous(memory_format=torch.channels_last) if self.tuned else images)

    def training_step(self, batch, batch_idx):
        images, labels = batch
        loss = F.cross_entropy(self(images), labels, label_smoothing=0.1)
        if not self.tuned:
            self.log("train_loss", loss)
        return loss

    def validation_step(self, batch, batch_idx):
        images, labels = batch
        self.log("val_accuracy", (self(images).argmax(dim=1) == labels).float().mean())

    def configure_optimizers(self):
        recipe = (self.params.get("optimizer", "sgd"), self.params.get("lr"), self.params.get("weight_decay"))
        optimizer = make_optimizer(self, *recipe, fused=self.tuned)
        steps = self.trainer.estimated_stepping_batches
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: lr_factor(step, steps))
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}


def peer_loaders(data, info, workers):
    """Training and validation DataLoaders with the splits, batch size and augmentation of our data module."""
    augmentation = data.augmentation()
    plain = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(info["mean"], info["std"])]
    moves = [v2.RandomCrop(info["input_shape"][1:], padding=augmentation.shift, padding_mode="reflect")]
    moves = moves if augmentation.shift else []
    moves += [v2.RandomHorizontalFlip()] if augmentation.flip else []

    def loader(split, transforms, **arguments):
        examples = data.split(split)
        images, labels = examples.take(examples.rows)
        dataset = Images(images.numpy(), labels.numpy(), v2.Compose(transforms))
        return DataLoader(dataset, num_workers=workers, persistent_workers=workers > 0, pin_memory=CUDA, **arguments)

    batch_size = data.train_dataloader().batch_size
    return loader("train", moves + plain, batch_size=batch_size, shuffle=True), loader("val", plain, batch_size=256)


def peer_trainer(tuned, folder, **arguments):
    if not tuned:
        return pl.Trainer(devices=1, precision="16-mixed" if CUDA else "32-true", default_root_dir=folder, **arguments)
    precision = "16-mixed" if CUDA else "bf16-mixed" if cpu_is_fast_at_bf16() else "32-true"
    return pl.Trainer(devices=1, precision=precision, num_sanity_val_steps=0, **QUIET, **arguments)


def default_processes():
    return min(CORES, 4) if CUDA else CORES


def loader_workers(options, tuned):
    """The cores that training leaves over. On a CPU it leaves none: two loader workers made the stock peer slower."""
    if not tuned and options.stock_workers is not None:
        return options.stock_workers
    return min(CORES // (options.processes if tuned else 1) - 1, 8) if CUDA else 0


def process_pool(processes):
    """Parallel trials that share the cores evenly. Forking saves each process its imports, where CUDA allows it."""
    context = multiprocessing.get_context("spawn" if CUDA else "fork")
    threads = max(CORES // processes, 1)
    return ProcessPoolExecutor(processes, context, initializer=torch.set_num_threads, initargs=(threads,))
