"""Training a job's trials, each under a real Trainer."""

import os
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from lightning_nas.errors import SetupError
from lightning_nas.run_folder import CHECKPOINT, replacing
from lightning_nas.training.checkpoint_contents import CheckpointContents
from lightning_nas.training.messages import Assignment, Ended, Job, Result, Send, failure
from lightning_nas.training.objective import Objective
from lightning_nas.training.packs.settings import Packing
from lightning_nas.training.packs.training import train_packed
from lightning_nas.training.recipe import Recipe
from lightning_nas.training.resuming import Resuming, resumable
from lightning_nas.training.scoring import Diverged, OverLimit, Scoring
from lightning_nas.training.torch_settings import adopt_torch_settings, torch_settings
from lightning_nas.training.trainer_setup import make_trainer
from lightning_nas.training.winner import export_trial


@dataclass
class TrainingWork:
    """Jobs done by a Trainer."""

    recipe: Recipe
    objective: Objective
    keeps_checkpoints: bool = True
    packing: Packing = field(default_factory=Packing)
    torch_settings: dict[str, Any] = field(default_factory=torch_settings)
    reports_progress = True

    def run(self, job: Job, send: Send) -> None:
        adopt_torch_settings(self.torch_settings)
        alone: Sequence[tuple[Assignment, str | None]] = [(assignment, None) for assignment in job.assignments]
        if job.action == "train" and self.packing.is_on:
            alone = train_packed(
                job.assignments, self.recipe, self.objective, self.packing, self.keeps_checkpoints, send
            )
        for assignment, reason in alone:
            started = time.perf_counter()
            try:
                if job.action == "train":
                    result = self._train(assignment, send, started)
                else:
                    result = export_trial(self.recipe, assignment, send, test=job.action == "test")
            except Exception as error:
                result = failure(assignment.number, error, time.perf_counter() - started)
            result.unpacked = None if result.status == "failed" else reason
            send(Ended([result]))

    def _train(self, assignment: Assignment, send: Send, started: float) -> Result:
        folder = assignment.folder
        assert folder is not None
        resume_from = resumable(folder)
        if resume_from is None and os.environ.get("LOCAL_RANK", "0") == "0":
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
        parts, config = self.recipe.build(assignment.params, assignment.seed)
        scoring = Scoring(assignment, self.objective, send, folder if self.keeps_checkpoints else None)
        trainer = make_trainer(
            parts, folder, first=[Resuming(folder, scoring, started)], last=[scoring, CheckpointContents(config)]
        )
        try:
            trainer.fit(parts.module, datamodule=parts.data, ckpt_path=resume_from, weights_only=True)
        except OverLimit as excess:
            return Result(assignment.number, "rejected", metrics=scoring.card.costs, error=str(excess))
        except Diverged as error:
            result = failure(assignment.number, error, time.perf_counter() - started)
            result.curve = scoring.card.points
            return result
        if scoring.card.score is None:
            raise SetupError(
                "Training ended before the first validation, so the trial has no score. Check that the training data "
                "is not empty, and that check_val_every_n_epoch and val_check_interval fit into the training."
            )
        if trainer.is_global_zero and scoring.card.checkpoint and not scoring.stopped:
            with replacing(folder / CHECKPOINT) as partial:
                # The original stays until the driver has stored the result, since resuming would need it.
                shutil.copyfile(folder / scoring.card.checkpoint, partial)
        return scoring.card.result(assignment.number, scoring.stopped, time.perf_counter() - started)
