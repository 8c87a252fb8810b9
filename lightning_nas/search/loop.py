"""The search loop: keeps the pool busy, and stores each result before anything else sees it."""

import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lightning_nas.errors import SearchFailed, SetupError
from lightning_nas.records import Point, Trial
from lightning_nas.reports.observer import Observer
from lightning_nas.run_folder import trial_folder
from lightning_nas.search.agenda import Agenda
from lightning_nas.search.giving_up import Patience
from lightning_nas.search.halving import SuccessiveHalving
from lightning_nas.search.job_size import JobSize
from lightning_nas.search.store import Store
from lightning_nas.training.messages import Assignment, Ended, Job, Message, Progressed, Result, Started, Validated
from lightning_nas.training.pool import Pool

POLL_SECONDS = 0.2
MAX_STRIKES = 3


@dataclass(frozen=True)
class Budget:
    """When a search ends. Each counts the earlier runs in the same folder."""

    trials: int | None = None
    seconds: float | None = None
    target: float | None = None


class _OutOfTime(BaseException):
    """Not an `Exception`, so that it passes through a trial that runs in this process."""


class Loop:
    """Drives one run until its budget is spent."""

    def __init__(
        self,
        agenda: Agenda,
        store: Store,
        pool: Pool,
        budget: Budget,
        halving: SuccessiveHalving | None,
        observers: Sequence[Observer],
        folder: Path | None,
        job_size: JobSize,
        started: float,
    ) -> None:
        self._agenda, self._store, self._pool, self._budget = agenda, store, pool, budget
        self._halving, self._observers, self._folder, self._job_size = halving, observers, folder, job_size
        self._run = run = agenda.run
        self._origin = started - run.notes["seconds"]
        self._patience = Patience(run)
        self._waiting = deque(trial for trial in run.records if trial.status == "running")
        self._under_way: set[int] = set()
        self._repeating = False
        leaders = run.goal.ranked(run.records)
        self._best = run.goal.fitness(leaders[0].score or 0.0) if leaders else -math.inf
        if halving:
            halving.reset()
            for trial in run.records:
                if trial.score is not None:
                    self._should_stop(trial, trial.curve)

    def drive(self) -> None:
        try:
            self._fail_driver_killers()
            try:
                self._work(self._propose)
            except _OutOfTime:
                self._abandon()
            if self._best == -math.inf:
                raise self._patience.no_winner()
            self._repeating = True
            self._waiting = deque(trial for trial in self._waiting if trial.origin == "repeat")
            self._work(lambda: self._agenda.repeat(*self._run.notes["retrain"]))
        except (SearchFailed, SetupError):
            self._abandon(gave_up=True)
            raise
        except BaseException:
            self._abandon()
            raise
        self._note(ending=self._ending())

    def _work(self, next_trial: Callable[[], Trial | None]) -> None:
        while True:
            while self._pool.busy < self._pool.size and (trials := self._gather(next_trial)):
                self._store.save(trials)
                self._pool.submit(Job([self._assignment(trial) for trial in trials]), self._deliver)
            if not self._pool.busy:
                return
            self._pool.poll(POLL_SECONDS)
            self._tick()

    def _gather(self, next_trial: Callable[[], Trial | None]) -> list[Trial]:
        """The trials of the next job."""
        self._tick()
        # A trial that is suspected of killing the driver runs alone, so that no other shares the blame.
        if any(self._run.records[number].strikes >= MAX_STRIKES for number in self._under_way):
            return []
        if self._suspect_is_next:
            if self._pool.busy:
                return []
            self._under_way.add(self._waiting[0].number)
            self._waiting[0].strikes += 1
            return [self._waiting.popleft()]
        trials: list[Trial] = []
        size = self._job_size.next()
        while len(trials) < size and not self._suspect_is_next:
            if not (trial := self._waiting.popleft() if self._waiting else next_trial()):
                break
            trials.append(trial)
        return trials

    @property
    def _suspect_is_next(self) -> bool:
        return bool(self._waiting) and self._waiting[0].strikes >= MAX_STRIKES - 1

    def _propose(self) -> Trial | None:
        # When time is up before any trial is complete, the search waits for one.
        return (
            None
            if self._ending() not in (None, "used up") or (self._late and self._pool.busy)
            else self._agenda.propose()
        )

    def _ending(self) -> str | None:
        budget = self._budget
        if budget.target is not None and self._best >= self._run.goal.fitness(budget.target):
            return "target"
        if self._late and self._best > -math.inf:
            return "max_time"
        if budget.trials is not None and self._agenda.spent >= budget.trials:
            return "trials"
        return "limits" if self._patience.limits_exhausted else "used up" if self._agenda.used_up else None

    @property
    def _seconds(self) -> float:
        return time.monotonic() - self._origin

    @property
    def _late(self) -> bool:
        return self._budget.seconds is not None and self._seconds >= self._budget.seconds

    def _tick(self) -> None:
        for observer in self._observers:
            observer.tick()
        if self._late and self._best > -math.inf and not self._repeating:
            raise _OutOfTime

    def _assignment(self, trial: Trial) -> Assignment:
        folder = self._folder and trial_folder(self._folder, trial.number)
        return Assignment(trial.number, trial.params, trial.seed, folder, paired=trial.replicate is not None)

    def _deliver(self, message: Message) -> Any:
        records = self._run.records
        if isinstance(message, Ended):
            self._record(message.results)
        elif isinstance(message, Started):
            trials = [records[number] for number in message.numbers if number not in self._under_way]
            for trial in trials:
                trial.strikes += 1  # taken back unless this attempt ends in a death
            self._under_way.update(message.numbers)
            self._store.save(trials)
        elif isinstance(message, Progressed):
            for observer in self._observers:
                observer.progressed(records[message.number], message.progress)
            if not self._pool.busy:  # the trial runs in this process
                self._tick()
        elif isinstance(message, Validated):
            trial = records[message.number]
            if len(message.curve) > len(trial.curve):
                trial.curve, trial.strikes = message.curve, 1
                self._note(trial)
            # The first trial is the search's best bet, and its soonest result.
            return self._should_stop(trial, message.curve) and trial.origin == "proposed" and trial.number > 0
        return None

    def _should_stop(self, trial: Trial, curve: Sequence[Point]) -> bool:
        if self._halving is None or trial.origin == "repeat":
            return False
        signed = [point._replace(value=self._run.goal.fitness(point.value)) for point in curve]
        return self._halving.should_stop(trial.number, signed)

    def _record(self, results: Sequence[Result]) -> None:
        ended = []
        for result in results:
            if result.status == "refused":
                raise SetupError(result.error)
        for result in results:
            self._job_size.note(result)
            trial = self._run.records[result.number]
            trial.strikes += result.status == "lost" and trial.number not in self._under_way
            self._under_way.discard(trial.number)
            if result.status == "lost" and trial.strikes < MAX_STRIKES:
                if len(results) > 1:  # any of them may be to blame, so each goes on alone
                    trial.strikes = MAX_STRIKES - 1
                self._waiting.append(trial)
                continue
            trial.status = "failed" if result.status in ("lost", "refused") else result.status  # type: ignore[assignment]
            trial.score, trial.metrics, trial.behaviour = result.score, result.metrics, result.behaviour
            trial.curve = result.curve or trial.curve
            trial.seconds, trial.error, trial.traceback = result.seconds, result.error, result.traceback
            trial.finished_at, trial.strikes = self._seconds, 0
            if trial.status == "complete" and trial.origin != "repeat":
                self._best = max(self._best, self._run.goal.fitness(trial.score or 0.0))
            elif trial.score is None and self._halving:
                self._halving.forget(trial.number)
            self._agenda.conclude(trial)
            ended.append(trial)
        self._note(*ended)
        for observer in self._observers:
            observer.ended(ended)
        for trial in ended:
            self._patience.note(trial)

    def _fail_driver_killers(self) -> None:
        error = f"The search's own process died {MAX_STRIKES} times while this trial ran, at no later point each time."
        killers = [trial.number for trial in self._waiting if trial.strikes >= MAX_STRIKES]
        self._waiting = deque(trial for trial in self._waiting if trial.number not in killers)
        self._record([Result(number, "failed", error=error) for number in killers])

    def _abandon(self, **notes: Any) -> None:
        """Leave the running trials for the next run to resume."""
        self._pool.cancel()
        cut_off = [self._run.records[number] for number in self._under_way]
        for trial in cut_off:
            trial.strikes -= 1
        self._under_way.clear()
        self._note(*(trial for trial in cut_off if trial.status == "running"), **notes)

    def _note(self, *trials: Trial, **notes: Any) -> None:
        notes["seconds"] = self._seconds
        self._run.notes.update(notes)
        self._store.save(trials, **notes)
