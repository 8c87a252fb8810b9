"""The time that each feature takes on a small input and on one ten times its size, to show what does not scale.

The inputs are made up here. Commands are timed as whole processes; the rest inside this one, on one thread.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from random import Random

import numpy as np
import torch
from lightning import Trainer
from PIL import Image

from lightning_nas import Search, callbacks, data, spaces, strategies, tasks
from lightning_nas.spaces.choices import ChoiceSpace

SCALES = (1, 10)
RNG = np.random.default_rng(0)
CALLBACKS = {
    ("Classifier", "NPZ"): {
        "DropoutStudy": {"rate": 0.2, "where": "network.3"},
        "SGLDDistillation": {},
        "AdversarialTraining": {},
        "RobustAccuracy": {},
        "FineTuning": {"backbone": "network.0"},
        "LearningProgressCurriculum": {},
        "SaliencyMaps": {},
    },
    ("SequenceToSequence", "TextPairs"): {"RAML": {}},
    ("WorldModel", "GymEpisodes"): {"LatentOvershooting": {}},
}
"""By task and data module."""
SPACES = {
    **dict.fromkeys(["Chains", "VariableChains", "WideResNets", "NASBench201Cells", "NASNetCells"], "NPZ"),
    **dict.fromkeys(["SkipLayers", "HyperNEAT"], "NPZ"),
    **dict.fromkeys(["RecurrentCells", "MemoryLanguageNetworks"], "TextCorpus"),
    "CharacterRNNs": "CharacterCorpus",
    "EncoderDecoders": "TextPairs",
    "MemoryNetworks": "Stories",
}
"""Each with its data module."""


def command(*arguments):
    return lambda: subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def nas(*arguments):
    return command("-m", "lightning_nas", *arguments)


def start_up(scale):
    if scale == 1:
        yield "import lightning, for comparison", command("-c", "import lightning")
        yield "from lightning_nas import Search", command("-c", "from lightning_nas import Search")
        yield "--help", nas("--help")
        yield "search --help", nas("search", "--help")


def commands(scale):
    table, run = f"table{scale}.npz", f"run{scale}"
    inputs = RNG.normal(size=(2_000 * scale, 20)).astype("float32")
    np.savez(table, x=inputs, y=(inputs[:, 0] * inputs[:, 1] > 0).astype(int))
    search = nas(
        "search",
        "--data=NPZ",
        f"--data.root={table}",
        "--search.trials=4",
        "--trainer.max_epochs=3",
        f"--search.dir={run}",
    )
    code = f"Search(Chains, trials=4, dir='python{scale}').fit(datamodule=NPZ({table!r}), trainer=dict(max_epochs=3))"
    imports = (
        "from lightning_nas import Search; from lightning_nas.data import NPZ; from lightning_nas.spaces import Chains"
    )
    yield "search, 4 trials on 2,000 rows", search
    yield "the same from Python", command("-c", f"{imports}; {code}")
    yield "resuming it when finished", search
    yield "report", nas("report", run)
    yield "predict", nas("predict", "-c", f"{run}/best/config.yaml", "--ckpt_path", f"{run}/best/model.ckpt")


def exports(scale):
    info = {"input_shape": [3, 32, 32], "classes": list("ab")}
    tasks.Classifier(data_info=info).save_onnx("model.onnx")  # the exporters' imports are paid once
    model = tasks.Classifier(network_args={"conv": [32] * 4 * scale}, data_info=info)
    yield "model.pt2, 4 convolutions", lambda: model.save_deployable(Path())
    yield "ONNX, 4 convolutions", lambda: model.save_onnx("model.onnx")


def write_texts(count):
    words = ["".join(RNG.choice(list("abcdefghijkl"), RNG.integers(2, 9))) for _ in range(3_000)]
    lines = [[words[rank % 3_000] for rank in RNG.zipf(1.3, 10)] for _ in range(count)]
    Path("text.txt").write_text("\n".join(map(" ".join, lines)))
    Path("pairs.tsv").write_text("\n".join(f"{line[0]}{line[1]}\t{' '.join(line[:4])}" for line in lines))
    Path("stories.txt").write_text(
        "\n".join(f"1 {' '.join(line)}.\n2 Where {line[0]}?\t{line[1]}\t1" for line in lines)
    )


def small_data(scale):
    """Each data module's arguments for 300 examples, or lines, of its kind."""
    count = 300 * scale
    np.savez("small.npz", x=RNG.integers(0, 256, (count, 16, 16, 3), dtype="uint8"), y=np.arange(count) % 10)
    write_texts(count)
    return {
        "NPZ": {"root": "small.npz", "batch_size": 32},
        "TextCorpus": {"train": "text.txt"},
        "CharacterCorpus": {"train": "text.txt"},
        "TextPairs": {"train": "pairs.tsv"},
        "Stories": {"train": "stories.txt"},
        "GymEpisodes": {"batches": count // 32},
    }


def data_option(name, arguments):
    return f"--data={json.dumps({'class_path': name, 'init_args': arguments[name]})}"


def callbacks_in_a_fit(scale):
    def fit(task, kind, chosen):
        module = getattr(data, kind)(**arguments[kind])
        trainer = Trainer(max_epochs=1, callbacks=chosen, enable_progress_bar=False, enable_model_summary=False)
        trainer.fit(getattr(tasks, task)(data_info=module.data_info()), module)

    arguments = small_data(scale)
    fit("Classifier", "NPZ", [callbacks.SaliencyMaps()])  # the imports of training and drawing are paid once
    for (task, kind), cases in CALLBACKS.items():
        for name, settings in {"no callback": None, **cases}.items():
            chosen = [] if settings is None else [getattr(callbacks, name)(**settings)]
            named = json.dumps([{"class_path": name, "init_args": settings}] if chosen else [])
            options = [f"--model={task}", data_option(kind, arguments), f"--trainer.callbacks={named}"]
            yield f"{task}, {name}", partial(fit, task, kind, chosen)
            yield f"{task}, {name}, by command", nas("fit", *options, "--trainer.max_epochs=1")


def searches_of_each_space(scale):
    arguments = small_data(scale)
    for name, kind in SPACES.items():
        options = [f"--search.space={name}", data_option(kind, arguments), "--search.trials=2"]
        yield f"search of {name}", nas("search", *options, "--trainer.max_epochs=1")


def data_modules(scale):
    def first_epoch(module):
        def run():
            module.setup("fit")
            module.data_info()
            sum(1 for _ in module.train_dataloader())

        return run

    images = RNG.integers(0, 256, (5_000 * scale, 32, 32, 3), dtype="uint8")
    labels = np.arange(len(images)) % 10
    np.savez(f"images{scale}.npz", x=images, y=labels)
    for number in range(100 * scale):
        Path(f"photos{scale}/{number % 4}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(images[number]).resize((1024, 768)).save(f"photos{scale}/{number % 4}/{number}.jpg")
    write_texts(5_000 * scale)
    yield "Arrays, 5,000 images", first_epoch(data.Arrays(images, labels, shift=2, flip=True))
    yield "NPZ, 5,000 images", first_epoch(data.NPZ(f"images{scale}.npz", shift=2, flip=True))
    yield "ImageFolder, 100 photos of 1024x768", first_epoch(data.ImageFolder(f"photos{scale}"))
    yield "TextCorpus, 50,000 words", first_epoch(data.TextCorpus("text.txt"))
    yield "CharacterCorpus, 50,000 words", first_epoch(data.CharacterCorpus("text.txt"))
    yield "TextPairs, 5,000 pairs", first_epoch(data.TextPairs("pairs.tsv"))
    yield "Stories, 5,000 questions", first_epoch(data.Stories("stories.txt"))


def built_in_spaces(scale):
    for name in spaces.__all__:
        if getattr(kind := getattr(spaces, name), "task", None) and issubclass(kind, ChoiceSpace):
            space, rng = kind(), Random(1)
            draw = lambda space=space, rng=rng: space.params(space.mutate(space.sample(rng), rng))  # noqa: E731
            yield f"{name}, 100 draws and mutations", lambda draw=draw: [draw() for _ in range(100 * scale)]


def wide_space(choose):
    return {f"x{index}": choose(f"x{index}", [1, 2, 4, 8, 16, 32]) for index in range(12)}


def built_in_strategies(scale):
    def objective(params):
        return sum(np.sin(index * value) for index, value in enumerate(params.values()))

    for name in strategies.__all__:
        if name not in ("Strategy", "NEAT", "FeatureAccumulation"):  # the last two take genomes; see maze.py
            Search(wide_space, trials=12, mode="max", strategy=name).optimize(objective)  # its imports
            search = Search(wide_space, trials=30 * scale, mode="max", strategy=name)
            yield f"{name}, 30 trials", lambda search=search: search.optimize(objective)


SECTIONS = (
    start_up,
    commands,
    exports,
    data_modules,
    built_in_spaces,
    built_in_strategies,
    callbacks_in_a_fit,
    searches_of_each_space,
)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="not needed")
    parser.add_argument("--sections", nargs="+", choices=[section.__name__ for section in SECTIONS])
    wanted, figures = parser.parse_args().sections, {}
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for section in SECTIONS:
            for scale in SCALES if not wanted or section.__name__ in wanted else ():
                for name, work in section(scale):
                    start = time.perf_counter()
                    work()
                    figures.setdefault(name, []).append(round(time.perf_counter() - start, 3))
                    print(f"{name} (x{scale}): {figures[name][-1]} s", flush=True)
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
