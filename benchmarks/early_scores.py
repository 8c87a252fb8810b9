"""How much a trial's early scores say about its last, in the built-in image spaces.

Random candidates train in full, for 9 epochs on 2,048 CIFAR-10 images. Each figure is the rank correlation between
their best validation accuracy by an epoch and by the end. All but `Chains` are scaled down, and get half-size images.
"""

import argparse
import json

import numpy as np
from image_data import cifar10_arrays
from scipy.stats import spearmanr

from lightning_nas import Search, spaces
from lightning_nas.data import Arrays

EPOCHS, TRAIN, VAL = 9, 2048, 1000
SPACES = (
    spaces.Chains(),
    spaces.VariableChains(),
    spaces.NASBench201Cells(filters=8, cells_per_stack=1),
    spaces.SkipLayers(depths=[4], filters=[16, 24, 32]),
)


def correlations(space, images, labels, candidates):
    data = Arrays(images, labels, val_size=VAL, test_size=0, batch_size=128, shift=images.shape[1] // 16, flip=True)
    search = Search(space, strategy="Random", early_stopping=False, trials=candidates, verbose=False)
    trials = search.fit(datamodule=data, trainer={"max_epochs": EPOCHS}).trials
    best = np.maximum.accumulate([[point.value for point in trial.curve] for trial in trials], axis=1)
    return [round(float(spearmanr(then, best[:, -1]).statistic), 2) for then in best.T[:-1]]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="the folder that holds cifar10/")
    parser.add_argument("--candidates", type=int, default=32)
    options = parser.parse_args()
    images, labels = (array[-TRAIN - VAL :] for array in cifar10_arrays(options.data))
    halved = images.reshape(-1, 16, 2, 16, 2, 3).mean(axis=(2, 4)).astype("uint8")
    figures = {}
    for space in SPACES:
        name = type(space).__name__
        figures[name] = correlations(space, images if name == "Chains" else halved, labels, options.candidates)
        print(name, figures[name], flush=True)
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
