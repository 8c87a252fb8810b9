"""Does a searched recurrent cell model Penn Treebank as well as an LSTM? A short run, far from convergence.

Cells are searched on a cheap stand-in: a small state, the most frequent words, and the first batches of one epoch.
The winner and an LSTM are then trained alike with the whole vocabulary, and each is tested once.

    python benchmarks/recurrent_cells.py --data DATA
"""

import argparse
import json
import tempfile
from pathlib import Path

from lightning.pytorch import Trainer, seed_everything
from plain_trainers import QUIET

from lightning_nas import Search
from lightning_nas.data import TextCorpus
from lightning_nas.spaces import RecurrentCells
from lightning_nas.tasks import LanguageModel
from lightning_nas.tasks.precision import cpu_is_fast_at_bf16
from lightning_nas.training.allocator import keep_freed_memory


def search_cell(files, trials, seed):
    corpus = TextCorpus(*files[:2], max_vocab_size=1_000, window=20)
    with tempfile.TemporaryDirectory() as folder:
        space = RecurrentCells(hidden_size=48)
        search = Search(space, trials=trials, seed=seed, dir=folder, workers=0, verbose=False)
        limits = {"max_epochs": 1, "limit_train_batches": 100, "limit_val_batches": 20}
        result = search.fit(LanguageModel, corpus, trainer=limits)
    print("stand-in perplexities:", [trial.score and round(trial.score, 1) for trial in result.trials], flush=True)
    return result.best.params


def train(params, corpus, hidden_size, steps, seed):
    seed_everything(seed, verbose=False)
    arguments = {**params.get("network_args", {}), "hidden_size": hidden_size}
    model = LanguageModel(params["network"], arguments, data_info=corpus.data_info())
    precision = "bf16-mixed" if cpu_is_fast_at_bf16() else "32-true"
    trainer = Trainer(max_steps=steps, precision=precision, devices=1, **QUIET)
    trainer.fit(model, corpus.train_dataloader())
    return {
        "parameters": sum(parameter.numel() for parameter in model.parameters()),
        "val_perplexity": round(trainer.validate(model, corpus, verbose=False)[0]["val_perplexity"], 1),
        "test_perplexity": round(trainer.test(model, corpus, verbose=False)[0]["test_perplexity"], 1),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="a folder with ptb/ptb.{train,valid,test}.txt")
    parser.add_argument("--trials", type=int, default=16)
    parser.add_argument("--steps", type=int, default=830, help="830 batches are one epoch")
    parser.add_argument("--hidden-size", type=int, default=128)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    keep_freed_memory()

    files = [str(options.data / "ptb" / f"ptb.{split}.txt") for split in ("train", "valid", "test")]
    networks = {"cell": search_cell(files, options.trials, options.seed), "lstm": {"network": "LSTMLanguageNetwork"}}
    corpus, figures = TextCorpus(*files), {}
    for name, params in networks.items():
        measured = train(params, corpus, options.hidden_size, options.steps, options.seed)
        print(name, params, measured, flush=True)
        figures |= {f"{name}_{key}": value for key, value in measured.items()}
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
