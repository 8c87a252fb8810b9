from functools import partial
from pathlib import Path

import lightning as L
import numpy as np
import pytest
import pytorch_lightning
import torch
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint, TQDMProgressBar
from lightning.pytorch.loggers import CSVLogger
from support.project import Data, Net, Scripted
from support.runs import events, outline, rows, summary
from torch.utils.data import DataLoader, TensorDataset

from lightning_nas import Search, SearchFailed, SetupError
from lightning_nas.search.halving import SuccessiveHalving
from lightning_nas.spaces.paths import PathSpace

WIDTHS = {"width": [4, 8, 16]}


def search(space, **settings):
    return Search(space, **{"workers": 0, "strategy": "Grid", "verbose": False, "dir": "run", **settings})


def test_a_trial_is_a_plain_fit_and_the_export_is_the_scored_model():
    result = search(WIDTHS, seed=3).fit(Net, Data(), trainer={"max_epochs": 4})
    data = Data()
    L.seed_everything(3)
    data.setup("fit")
    loaders = data.train_dataloader(), data.val_dataloader()
    L.seed_everything(result.best.seed)
    keeper = ModelCheckpoint(monitor="val_loss")
    L.Trainer(max_epochs=4, callbacks=[keeper], logger=False).fit(Net(**result.best.params), *loaders)
    assert result.best.score == keeper.best_model_score.item()
    for model in (result.model, Net.load_from_checkpoint("run/best/model.ckpt").eval()):
        assert model.loss(next(iter(loaders[1]))).item() == pytest.approx(result.best.score)
        assert model.loss(next(iter(data.test_dataloader()))).item() == pytest.approx(result.test["test_loss"])
    assert summary("run")["baseline"]["gain"] == result.baseline.score - result.best.score
    assert result.baseline is result.trials[0] and result.baseline.params == {"width": 8} and len(result.trials) == 3
    assert len({trial.seed for trial in result.trials}) == 3
    curve = [event.value for event in events("run/trials/0001").Scalars("val_loss")]
    assert curve == pytest.approx([point.value for point in result.trials[1].curve])
    assert {"report/architecture", "report/score_against_size"} <= set(events("run/report").Tags()["images"])


def test_data_is_set_up_once_split_alike_and_tested_once(tmp_path):
    for _ in range(2):
        search(WIDTHS, workers=2).fit(Net, Data(diary=str(tmp_path / "diary")), trainer={"max_epochs": 1})
    diary = Path("diary").read_text().splitlines()
    assert diary.count("setup fit") == 2  # once a run
    (val,), (test,) = ({line for line in diary if line.startswith(kind)} for kind in ("val", "test"))
    assert diary.count(test) == 1 and not set(eval(val[4:])) & set(eval(test[5:]))


def test_workers_get_the_scripts_torch_settings_and_not_those_of_an_earlier_trial(monkeypatch, request):
    class Checked(Net):
        def validation_step(self, batch, batch_idx):
            self.log("val_loss", self.loss(batch))
            assert self.net[0].weight.dtype == batch[0].dtype == torch.float64
            assert torch.get_float32_matmul_precision() == "high" and torch.backends.cudnn.benchmark

        def on_train_end(self):
            torch.backends.cudnn.benchmark = False

    request.addfinalizer(
        lambda: (torch.set_default_dtype(torch.float32), torch.set_float32_matmul_precision("highest"))
    )
    torch.set_default_dtype(torch.float64)
    torch.set_float32_matmul_precision("high")
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    result = search(WIDTHS, workers=1).fit(Checked, Data(), trainer={"max_epochs": 1})
    assert [trial.status for trial in result.trials] == ["complete"] * 3


def test_the_split_stays_the_same_when_the_space_varies_the_data(tmp_path):
    space = {"data.batch_size": [16, 48], "trainer.max_epochs": [1, 2]}
    result = search(space).fit(Net, Data(diary=str(tmp_path / "diary")))
    assert [len(trial.curve) for trial in result.trials] == [1, 2, 1, 2]
    assert len({line for line in Path("diary").read_text().splitlines() if line.startswith("val")}) == 1


def test_the_best_of_several_validations_an_epoch_is_kept_and_the_sanity_check_is_not():
    model = partial(Scripted, curve=(5, 4, 3, 1, 2, 6))
    result = search({"quality": [0.0]}).fit(model, Data(), trainer={"max_epochs": 2, "val_check_interval": 1})
    assert result.best.score == 1 and result.model.validations == 4
    assert [point.epochs for point in result.best.curve] == pytest.approx([step / 3 for step in range(1, 7)])


def test_poor_trials_stop_early_and_never_win():
    # Trial 3 would have become the best, had it not been stopped.
    space = {"curve": [[3, 3, 3], [2, 2, 2], [1, 1, 1], [9, 0, 0]]}
    trials = search(space, early_stopping=True).fit(Scripted, Data(), trainer={"max_epochs": 3}).trials
    assert [(trial.status, len(trial.curve)) for trial in trials] == [*[("complete", 3)] * 3, ("stopped", 1)]
    assert summary("run")["trial"] == 2 and not list(Path("run/trials/0003").glob("*.ckpt"))
    assert search(space, dir="full").fit(Scripted, Data(), trainer={"max_epochs": 3}).best.number == 3


def test_a_space_can_put_off_the_judgement():
    class Late(PathSpace):
        rungs = (0.6,)

    space = Late({"curve": [[3] * 5, [2] * 5, [9, 9, 1, 1, 1], [9] * 5]})
    trials = search(space, early_stopping=True).fit(Scripted, Data(), trainer={"max_epochs": 5}).trials
    assert [len(trial.curve) for trial in trials] == [5, 5, 5, 3]


def test_the_first_trial_is_never_stopped():
    class Pitiless(SuccessiveHalving):
        def should_stop(self, number, curve):
            return True

    result = search({"quality": [2.0, 1.0]}, early_stopping=Pitiless()).fit(Scripted, Data(), trainer={"max_epochs": 2})
    assert [trial.status for trial in result.trials] == ["complete", "stopped"]


def test_the_users_callbacks_and_loggers_are_fresh_in_each_trial():
    callbacks = [EarlyStopping("val_loss", patience=2), ModelCheckpoint(), TQDMProgressBar()]
    trainer = {"max_epochs": 9, "callbacks": callbacks, "logger": CSVLogger("logs"), "precision": "bf16-mixed"}
    result = search({"quality": [1.0, 2.0, 3.0]}, workers=2).fit(Scripted, Data(), trainer=trainer)
    assert [(trial.status, len(trial.curve)) for trial in result.trials] == [("complete", 3)] * 3
    assert len(list(Path("logs").glob("*/version_*/metrics.csv"))) >= 3
    assert len(list(Path("logs").glob("*/version_*/checkpoints/*.ckpt"))) == 3


def test_only_the_leaders_keep_checkpoints_and_all_load_safely():
    class Untidy(Scripted):
        def __init__(self, quality, where=Path("x"), scale=np.float64(2), act=torch.nn.ReLU):  # noqa: B008
            super().__init__(quality)
            self.save_hyperparameters()

    search({"quality": [float(n) for n in range(8, 0, -1)]}).fit(Untidy, Data(), trainer={"max_epochs": 1})
    kept = sorted(Path("run").rglob("*.ckpt"))
    assert [path.parent.name for path in kept] == ["best", "0003", "0004", "0005", "0006", "0007"]
    assert torch.load(kept[0], weights_only=True)["hyper_parameters"]["where"] == "x"


def test_a_legacy_module_with_loaders_and_no_folder():
    class Legacy(pytorch_lightning.LightningModule):
        def __init__(self, width):
            super().__init__()
            self.width = width

        def setup(self, stage):
            self.net = torch.nn.Linear(4, self.width)

        def training_step(self, batch, batch_idx):
            return self.net(batch[0]).square().mean()

        def validation_step(self, batch, batch_idx):
            self.log("val_loss", 1 / self.width)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    loader = DataLoader(TensorDataset(torch.ones(8, 4)), 4)
    result = search(WIDTHS, dir=None, workers=1).fit(
        Legacy, trainer={"max_epochs": 1}, train_dataloaders=loader, val_dataloaders=loader
    )
    assert result.model.net.out_features == 16 and not list(Path().iterdir())


def test_candidates_over_a_limit_are_not_trained_and_the_front_is_exported():
    settings = {"limits": {"flops": 200}, "objectives": {"parameters": "min", "latency_ms": "min"}, "trials": 3}
    result = search({"width": [64, 4, 32, 16, 12, 2]}, **settings).fit(Net, Data(), trainer={"max_epochs": 1})
    widths = [trial.params["width"] for trial in result.trials]
    assert widths == [4, 16, 12] and summary("run")["trials"]["rejected"] == 2
    assert [(t.metrics["flops"], t.metrics["parameters"]) for t in result.trials] == [
        (10 * w, 6 * w + 1) for w in widths
    ]
    for trial in result.front:
        assert (
            Net.load_from_checkpoint(f"run/front/{trial.number:04d}/model.ckpt").hparams.width == trial.params["width"]
        )
    with pytest.raises(SearchFailed, match=r"None of 3 candidates meets the limits.*parameters is 25"):
        search(WIDTHS, limits={"parameters": 10}, dir="none").fit(Net, Data())


class NoValidation(Data):
    def val_dataloader(self):
        return []


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({"monitor": "val_los", "mode": "min"}, {}, "Nothing logs 'val_los'.*Did you mean 'val_loss'"),
        ({"space": {"widht": [1]}}, {}, "Net has no argument 'widht'. Did you mean 'width'"),
        ({"space": {"trainer.devices": [1]}}, {}, "cannot vary trainer.devices"),
        ({"limits": {"params": 1}}, {}, "Did you mean 'parameters'"),
        ({}, {"datamodule": NoValidation()}, "no validation data"),
        ({}, {"trainer": {"limit_val_batches": 0}}, "no validation"),
        ({}, {"trainer": {"max_epochs": 1, "check_val_every_n_epoch": 2}}, "before the first validation"),
        ({}, {"model": Net()}, "Pass the class"),
    ],
)
def test_bad_input_is_refused_and_the_mended_search_runs_in_the_same_folder(settings, arguments, message):
    good = {"model": Net, "datamodule": Data(), "trainer": {"max_epochs": 1}}
    with pytest.raises(SetupError, match=message):
        search(**{"space": WIDTHS, **settings}).fit(**good | arguments)
    assert outline(search({"width": [8]}).fit(**good))[0][:2] == (0, "complete")


def test_a_misspelt_metric_does_not_wait_for_a_long_first_epoch(monkeypatch):
    monkeypatch.setattr("lightning_nas.training.scoring.METRIC_PATIENCE_SECONDS", 0)
    with pytest.raises(SetupError, match="outside the sanity check"):
        search(WIDTHS, monitor="loss").fit(Net, Data())


def test_changed_data_is_refused_even_under_the_same_arguments():
    class Given(Data):
        def setup(self, stage):
            super().setup(stage)
            self.train.dataset.tensors[1].add_(shift)

    shift = 0
    search({"width": [8]}).fit(Net, Given(), trainer={"max_epochs": 1})
    shift = 1
    with pytest.raises(SetupError, match="the data changed"):
        search({"width": [8]}).fit(Net, Given(), trainer={"max_epochs": 1})
    assert len(rows("run")) == 1
