import errno
import math
import os
import resource
import runpy
import shutil
import signal
import time
from pathlib import Path

import lightning as L
import psutil
import pytest
import torch
from support.project import Data, Net, note
from support.runs import outline, python, rows, wait_until

from lightning_nas import Search, SetupError
from lightning_nas.search.store import read_run
from lightning_nas.training import resuming

QUIET = {"strategy": "Grid", "verbose": False, "dir": "run"}


def test_each_fault_fails_its_own_trial_under_default_settings():
    reasons = {
        "raise": "this candidate is broken",
        "nan": "NaN",
        "memory": "allocate",
        "exit": "exited with status 0",
        "sys.exit": "SystemExit",
        "kill": "signal 9",
    }
    result = Search({"fault": [None, *reasons]}, **QUIET).fit(Net, Data(), trainer={"max_epochs": 2})
    assert result.best.number == 0
    for trial, reason in zip(result.trials[1:], reasons.values(), strict=True):
        assert trial.status == "failed" and reason in trial.error
    assert "misbehave" in Path("run/trials/0001/error.txt").read_text()


def test_workers_run_the_drivers_copy_of_the_package():
    shutil.copytree(Path(resuming.__file__).parents[1], "vendored/lightning_nas")
    script = """import sys; sys.path.insert(0, "vendored")
from lightning_nas import Search
where = lambda params: float("vendored" in sys.modules["lightning_nas"].__file__)
sys.exit(Search({"n": [0]}, mode="max", workers=1).optimize(where).best.score != 1)"""
    assert python("-c", script).wait() == 0


class Slow(L.Callback):
    def on_train_batch_end(self, *args):
        time.sleep(0.4)


def test_a_hung_trial_fails_and_a_slow_one_is_left_alone():
    trainer = {"max_epochs": 4, "callbacks": [Slow()]}
    result = Search({"fault": [None, "hang"]}, stall_timeout=4, workers=2, **QUIET).fit(Net, Data(), trainer=trainer)
    assert result.trials[0].seconds > 4 and result.trials[1].error.startswith("It hung")


def test_a_timeout_isolates_a_function_by_itself():
    result = Search({"n": [600, 0]}, mode="min", trial_timeout=1, **QUIET).optimize(lambda p: time.sleep(p["n"]) or 1)
    assert "trial_timeout" in result.trials[0].error and result.best.number == 1


class CutOff(L.Callback):
    """While the file `driver` names a process, sends it SIGTERM in the middle of the fourth epoch."""

    def on_train_epoch_start(self, trainer, module):
        note("epochs", str(trainer.current_epoch))
        if trainer.current_epoch == 0 and Path("driver").exists():
            save_every_epoch()

    def on_train_batch_end(self, trainer, *args):
        if Path("driver").exists() and trainer.global_step == 11 and trainer.is_global_zero:
            os.kill(int(Path("driver").read_text()), signal.SIGTERM)
            time.sleep(600)


def save_every_epoch():
    """Called in a worker. Otherwise, how often a trial saves depends on the machine's speed."""
    time.sleep(resuming.MIN_SECONDS_BETWEEN_SAVES)
    resuming.MIN_SECONDS_BETWEEN_SAVES, resuming.MAX_SAVING_SHARE = 0, math.inf


class InStep(Net):
    def validation_step(self, batch, batch_idx):
        self.log("val_loss", self.loss(batch), sync_dist=True)  # else each rank's plateau scheduler goes its own way


class OwnGenerator(Data):
    def train_dataloader(self):
        return torch.utils.data.DataLoader(self.train, 32, shuffle=True, generator=torch.Generator().manual_seed(1))


@pytest.mark.parametrize(("data", "devices"), [(Data(), 1), (OwnGenerator(), 1), (Data(batch_size=16), 2)])
def test_a_long_trial_resumes_exactly_from_its_last_epoch(data, devices):
    def run(folder):
        trainer = {"max_epochs": 7, "callbacks": [CutOff()], "devices": devices, "accelerator": "cpu"}
        return Search({"lr": [0.05]}, workers=1, **QUIET | {"dir": folder}).fit(InStep, data, trainer=trainer)

    Path("driver").write_text(str(os.getpid()))
    with pytest.raises(SystemExit, match="143"):
        run("cut")
    Path("driver").unlink()
    Path("epochs").unlink()
    resumed = run("cut")
    assert sorted(Path("epochs").read_text().split()) == sorted(["3", "4", "5", "6"] * devices)
    whole = run("whole")
    assert resumed.best.curve == whole.best.curve
    torch.testing.assert_close(resumed.model.state_dict(), whole.model.state_dict(), rtol=0, atol=0)


SCRIPT = """
import os, sys, time
from pathlib import Path
from lightning_nas import Search

def objective(params):
    if params["n"] == int(sys.argv[1]):
        os.kill(os.getpid(), 9)
    time.sleep(float(sys.argv[2]))
    return params["n"]

Search({"n": range(40)}, mode="max", strategy="Grid", dir="run").optimize(objective)
"""


def test_a_candidate_that_kills_the_driver_is_given_up_on():
    Path("script.py").write_text(SCRIPT)
    assert [python("script.py", "2", "0").wait() for _ in range(4)] == [-9, -9, -9, 0]
    assert [row["trial"] for row in rows("run") if row["status"] == "failed"] == ["2"] and len(rows("run")) == 40


def test_kills_and_interrupts_lose_and_repeat_nothing():
    Path("script.py").write_text(SCRIPT)
    for count, number in enumerate([signal.SIGKILL, signal.SIGINT, signal.SIGTERM, signal.SIGKILL], 1):
        driver = python("script.py", "-1", "0.2", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
        wait_until(lambda: Path("run/trials.csv").exists() and len(rows("run")) >= 2 * count)  # noqa: B023
        before = rows("run")
        driver.send_signal(number)
        assert driver.wait() != 0
    assert python("script.py", "-1", "0").wait() == 0
    assert rows("run")[: len(before)] == before and [row["score"] for row in rows("run")] == [
        f"{n}.0" for n in range(40)
    ]


UNGUARDED = """
import time
from pathlib import Path
from lightning_nas import Search
from support.project import Data, Net, note

class Mine(Net):
    def on_train_epoch_start(self):
        assert self.trainer.world_size == 1
        note("epochs", f"{Path(self.logger.log_dir).name}:{self.current_epoch}")
        if "0004" in self.logger.log_dir and Path("armed").exists():
            time.sleep(1.1)  # long enough to be worth saving
            if self.current_epoch == 1:
                Path("armed").unlink()
                time.sleep(600)

space = {"width": [2, 4, 8, 16], "lr": {"low": 1e-3, "high": 0.3, "log": True}}
search = Search(space, trials=12, workers=1, verbose=False, dir=globals().get("FOLDER", "run"))
result = search.fit(Mine, Data(), {"max_epochs": 4})
"""


def test_a_script_killed_under_slurm_leaves_no_orphans_and_resumes_to_the_uninterrupted_result():
    Path("script.py").write_text(UNGUARDED)
    Path("armed").touch()
    slurm = {"SLURM_NTASKS": "4", "SLURM_PROCID": "1", "SLURM_LOCALID": "1", "SLURM_JOB_NAME": "x", "SLURM_JOB_ID": "7"}
    driver = python("script.py", env=slurm)
    wait_until(lambda: driver.poll() is not None or not Path("armed").exists())
    assert driver.poll() is None, driver.stdout.read()
    family = psutil.Process(driver.pid).children(recursive=True)
    driver.kill()
    driver.wait()
    wait_until(lambda: not any(each.is_running() and each.status() != psutil.STATUS_ZOMBIE for each in family), 20)
    assert len(family) >= 2

    Path("epochs").unlink()
    resumed = runpy.run_path("script.py", run_name="__main__")["result"]
    assert Path("epochs").read_text().split()[0] == "0004:1"
    whole = runpy.run_path("script.py", {"FOLDER": "whole"}, run_name="__main__")["result"]
    assert outline(resumed) == outline(whole) and resumed.test == whole.test
    assert {trial.status for trial in whole.trials} == {"complete", "stopped"}
    torch.testing.assert_close(resumed.model.state_dict(), whole.model.state_dict(), rtol=0, atol=0)


def test_a_batch_that_kills_its_worker_fails_only_the_culprit():
    def objective(batch):
        return [os._exit(0) if params["n"] == 2 else params["n"] for params in batch]

    result = Search({"n": range(6)}, mode="max", workers=1, **QUIET).optimize(objective, batch_size=4)
    assert [trial.score for trial in result.trials] == [0, 1, None, 3, 4, 5]
    assert "exited with status 0" in result.trials[2].error


def test_a_full_disk_is_named_and_the_search_resumes():
    search = Search({"n": range(200)}, mode="max", **QUIET)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def filling(params):
        if params["n"] == 5:  # from here on, no file may grow
            resource.setrlimit(resource.RLIMIT_FSIZE, (1, limits[1]))
        return params["n"]

    try:
        with pytest.raises(SetupError, match="disk is full"):
            search.optimize(filling)
        assert len(read_run(Path("run")).trials) == 5
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [trial.score for trial in search.optimize(lambda params: params["n"]).trials] == list(range(200))


def test_a_full_disk_is_not_held_against_the_trial(monkeypatch):
    def no_space(*args, **kwargs):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    search = Search({"width": [4]}, workers=0, **QUIET)
    with monkeypatch.context() as patch, pytest.raises(SetupError, match="disk is full"):
        patch.setattr(L.Trainer, "save_checkpoint", no_space)
        search.fit(Net, Data(), trainer={"max_epochs": 1})
    assert outline(search.fit(Net, Data(), trainer={"max_epochs": 1}))[0][1] == "complete"
