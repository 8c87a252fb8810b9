"""Test error of end-to-end memory networks on the 20 bAbI tasks, with 1,000 training questions each.

Every task is trained alone, with the same settings. Its restarts run as one batched model, and one of them is chosen by
training and validation error before the test set is scored.

    python benchmarks/babi.py --data DATA    # reads DATA/babi/babi_v1-2_en_1k.tar.gz
"""

import argparse
import json
import logging
import tarfile
import time
import warnings
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

import torch
from lightning.pytorch import Trainer, seed_everything
from plain_trainers import QUIET

from lightning_nas.data.stories import Babi
from lightning_nas.tasks.question_answering import QuestionAnswering


def errors_of(folder: Path, task: int, options: argparse.Namespace) -> dict[str, float]:
    """The chosen restart's errors, in percent."""
    seed_everything(options.seed, verbose=False)
    data = Babi(str(folder), tasks=[task])
    model = QuestionAnswering({"restarts": options.restarts}, data_info=data.data_info())
    trainer = Trainer(
        devices=1,
        max_epochs=options.epochs,
        check_val_every_n_epoch=options.epochs,
        num_sanity_val_steps=0,
        **QUIET,
    )
    trainer.fit(model, data)
    metrics = dict(trainer.callback_metrics)
    if not options.skip_test:
        metrics.update(trainer.test(model, data, verbose=False)[0])
    return {name: round(100 * float(value), 1) for name, value in metrics.items() if name.endswith("_error")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--tasks", type=int, nargs="+", default=list(range(1, 21)))
    parser.add_argument("--restarts", type=int, default=10)
    parser.add_argument("--epochs", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--skip-test", action="store_true", help="for trying settings: validation errors only")
    options = parser.parse_args()
    logging.disable(logging.INFO)
    warnings.filterwarnings("ignore", module="lightning")
    torch.set_flush_denormal(True)  # sharp attention underflows, and denormal numbers are slow

    results = {}
    with TemporaryDirectory() as scratch, tarfile.open(options.data / "babi/babi_v1-2_en_1k.tar.gz") as archive:
        archive.extractall(scratch, filter="data")
        for task in options.tasks:
            results[task] = errors_of(Path(scratch, "tasks_1-20_v1-2/en"), task, options)
            print(f"task {task:2}: {results[task]}, {time.process_time():.0f} CPU seconds so far", flush=True)

    summary: dict = {"mean_val_error": round(mean(result["val_error"] for result in results.values()), 2)}
    if not options.skip_test:
        errors = {task: result["test_error"] for task, result in results.items()}
        failed = sum(error > 5 for error in errors.values())
        summary.update(mean_error=round(mean(errors.values()), 2), failed_tasks=failed, errors=errors)
    print(json.dumps(summary))


if __name__ == "__main__":
    main()
