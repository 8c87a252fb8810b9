"""What the RAML callback adds to a training step of the default `SequenceToSequence` on CMUdict.

Short runs with and without it take turns on the same batches. `sampling` is the callback's own work, and `overhead`
also has the model's work on batches that insertions have widened. Both are shares of a plain step.
For its effect on errors, see configs/raml_study.yaml.

    python benchmarks/raml.py --data DATA    # reads DATA/cmudict/g2p_{train,valid}.tsv
"""

import argparse
import json
import logging
import warnings
from itertools import islice
from pathlib import Path
from statistics import mean, median

from lightning.pytorch import Trainer, seed_everything
from plain_trainers import QUIET, Clock

from lightning_nas.callbacks import RAML
from lightning_nas.data import TextPairs
from lightning_nas.tasks import SequenceToSequence

SETTINGS = {
    "plain": {"temperature": 0.0},
    "edit": {},
    "edit_hot": {"temperature": 0.9},
    "hamming": {"distance": "hamming"},
}


class Timed(SequenceToSequence):
    def training_step(self, batch, batch_idx):
        self.trainer.callbacks[0].note("own step")
        return super().training_step(batch, batch_idx)


def milliseconds(settings, batches, data_info):
    """A step, and its part before the module's own `training_step`."""
    clock = Clock()
    Trainer(
        accelerator="cpu",
        max_epochs=1,
        callbacks=[clock, RAML(**settings)],
        **QUIET,
    ).fit(Timed(data_info=data_info), iter(batches))
    return [1000 * mean(clock.between("step start", end)) for end in ("step end", "own step")]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--steps", type=int, default=50)
    options = parser.parse_args()
    logging.disable(logging.INFO)
    warnings.filterwarnings("ignore", module="lightning")
    seed_everything(0, verbose=False)

    data = TextPairs(*(str(options.data / "cmudict" / f"g2p_{split}.tsv") for split in ("train", "valid")))
    batches, data_info = list(islice(data.train_dataloader(), options.steps)), data.data_info()
    rounds = [
        {name: milliseconds(settings, batches, data_info) for name, settings in SETTINGS.items()}
        for _ in range(options.rounds)
    ]
    figures = {"plain_step_ms": round(median(times["plain"][0] for times in rounds), 2)}
    for name in list(SETTINGS)[1:]:
        for part, key in enumerate(("overhead", "sampling")):
            shares = [(times[name][part] - times["plain"][part]) / times["plain"][0] for times in rounds]
            figures[f"{name}_{key}"] = round(median(shares), 3)
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
