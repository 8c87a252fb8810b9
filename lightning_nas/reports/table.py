"""`trials.csv`, and each failed trial's traceback."""

import csv
import json
from collections.abc import Iterable
from pathlib import Path
from typing import IO

from lightning_nas.records import Run, Trial
from lightning_nas.reports.observer import Observer
from lightning_nas.run_folder import replacing, trial_folder
from lightning_nas.spreadsheets import as_text

FILE = "trials.csv"
COLUMNS = ("trial", "status", "score", "params", "seconds", "epochs", "parameters", "origin", "seed", "error")


def write_table(run: Run, folder: Path) -> None:
    with replacing(folder / FILE) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerow([*COLUMNS, *map(as_text, _further(run))])
        _write_rows(file, run, run.trials)


class LiveTable(Observer):
    """Adds a row whenever a trial ends."""

    def __init__(self, run: Run, folder: Path) -> None:
        self._run, self._folder = run, folder
        write_table(run, folder)

    def ended(self, trials: list[Trial]) -> None:
        with (self._folder / FILE).open("a", encoding="utf-8", newline="") as file:
            _write_rows(file, self._run, [trial for trial in trials if trial.status != "rejected"])
        for trial in trials:
            if trial.status == "failed":
                with replacing(trial_folder(self._folder, trial.number) / "error.txt") as partial:
                    partial.write_text(trial.traceback or f"{trial.error}\n", encoding="utf-8", errors="replace")


def _further(run: Run) -> list[str]:
    names = [*run.goal.objectives, *run.notes.get("study", {}).get("metrics", ())]
    return [name for name in names if name not in COLUMNS]


def _write_rows(file: IO[str], run: Run, trials: Iterable[Trial]) -> None:
    further = _further(run)
    csv.writer(file).writerows(
        [
            trial.number,
            trial.status,
            trial.score,
            json.dumps(trial.params, ensure_ascii=False),
            round(trial.seconds, 4),
            f"{trial.curve[-1].epochs:g}" if trial.curve else None,
            trial.metrics.get("parameters"),
            trial.origin,
            trial.seed,
            as_text(trial.error or ""),
            *(trial.metrics.get(name) for name in further),
        ]
        for trial in trials
    )
