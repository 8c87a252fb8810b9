"""Run folders that released versions wrote. Each archive has a built-in search of 2 trials and a user's of 6."""

import tarfile
from pathlib import Path

import pytest
from support.project import Data, Net
from support.runs import rows, summary

from lightning_nas import Search
from lightning_nas.__main__ import main
from lightning_nas.callbacks import DropoutStudy
from lightning_nas.data import Digits
from lightning_nas.tasks import Classifier


@pytest.fixture(autouse=True, params=sorted(Path(__file__).parent.glob("*.tar.xz")), ids=lambda path: path.name)
def unpacked(request, own_environment):
    with tarfile.open(request.param) as archive:
        archive.extractall(filter="data")


def test_the_winner_loads_and_has_its_recorded_score():
    model = Classifier.load_from_checkpoint("built_in/best/model.ckpt").eval()
    examples = Digits().split("val")
    right = sum(int(model(image[None]).argmax()) == label for image, label in map(examples.__getitem__, range(270)))
    assert right / len(examples) == pytest.approx(summary("built_in")["score"])


def test_the_command_reports_and_continues():
    before = rows("built_in")
    assert main(["report", "built_in"]) == 0 and rows("built_in") == before
    assert main(["search", "-c", "config.yaml", "--search.trials=4"]) == 0
    assert rows("built_in")[:2] == before and len(rows("built_in")) == 4


def test_python_continues():
    before = rows("own")
    space = {"width": [4, 8, 16], "lr": {"low": 1e-3, "high": 1e-1, "log": True}}
    trainer = {"max_epochs": 3, "logger": False, "callbacks": [DropoutStudy(examples=0)]}
    result = Search(space, trials=8, dir="own", workers=0).fit(Net, Data(), trainer=trainer)
    assert rows("own")[:6] == before and len(result.trials) == 8
    assert result.best.score <= min(float(row["score"]) for row in before)
