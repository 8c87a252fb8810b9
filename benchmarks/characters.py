"""Bits per character of the plain, mixed and conditional RNN on Penn Treebank. A short run, far from convergence.

Three comparisons: at 100 hidden units, the same with LSTM units, and at 150,000 parameters.

    python benchmarks/characters.py --data DATA    # reads DATA/ptb/ptb.{train,valid,test}.txt
"""

import argparse
import json
import logging
import time
import warnings
from pathlib import Path
from typing import NamedTuple

import torch
from lightning.pytorch import Trainer, seed_everything
from plain_trainers import QUIET

from lightning_nas.data import CharacterCorpus
from lightning_nas.tasks import LanguageModel
from lightning_nas.training.allocator import keep_freed_memory

PLAIN, MIXED, CONDITIONAL = "CharacterRNN", "MixedCharacterRNN", "ConditionalCharacterRNN"
WORDS = {"word_size": 100, "output_words": 1000}


class Model(NamedTuple):
    network: str
    arguments: dict
    contexts: int = 1000


MODELS = {
    "plain": Model(PLAIN, {}),
    "mixed": Model(MIXED, WORDS),
    "conditional": Model(CONDITIONAL, {}),
    "lstm_plain": Model(PLAIN, {"cell": "lstm"}),
    "lstm_mixed": Model(MIXED, {"cell": "lstm", **WORDS}),
    "lstm_conditional": Model(CONDITIONAL, {"cell": "lstm"}),
    "equal_plain": Model(PLAIN, {"hidden_size": 340}),
    "equal_mixed": Model(MIXED, {"hidden_size": 200, "word_size": 48, "input_words": 1060, "output_words": 500}),
    "equal_conditional": Model(CONDITIONAL, {}, contexts=25),
}


def measure(settings: Model, options: argparse.Namespace) -> dict[str, float]:
    seed_everything(options.seed, verbose=False)
    train, valid, test = (str(options.data / "ptb" / f"ptb.{split}.txt") for split in ("train", "valid", "test"))
    corpus = CharacterCorpus(
        train, valid=valid, test=test, keep_indentation=False, batch_size=128, window=24, max_contexts=settings.contexts
    )
    model = LanguageModel(settings.network, settings.arguments, lr=options.lr, data_info=corpus.data_info())
    trainer = Trainer(
        devices=1,
        max_epochs=options.epochs,
        **QUIET,
    )
    start = time.process_time()
    trainer.fit(model, corpus.train_dataloader())
    figures = {
        "cpu_seconds": round(time.process_time() - start),
        "parameters": sum(parameter.numel() for parameter in model.parameters()),
        "val_bpc": round(trainer.validate(model, corpus, verbose=False)[0]["val_bits_per_token"], 3),
    }
    if not options.skip_test:
        figures["bpc"] = round(trainer.test(model, corpus, verbose=False)[0]["test_bits_per_token"], 3)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--lr", type=float, default=4e-3)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--skip-test", action="store_true", help="for trying settings: validation figures only")
    options = parser.parse_args()
    logging.disable(logging.INFO)
    warnings.filterwarnings("ignore", module="lightning")
    keep_freed_memory()
    torch.set_flush_denormal(True)  # the gradients of saturated units underflow, and denormal numbers are slow

    figures = {}
    for name in options.models:
        measured = measure(MODELS[name], options)
        print(name, measured, flush=True)
        figures |= {f"{name}_{key}": value for key, value in measured.items()}
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
