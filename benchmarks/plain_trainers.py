"""For benchmarks that time a Trainer of their own: its switches, and a clock."""

import time
from collections import defaultdict

import lightning.pytorch as pl

QUIET = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False, "enable_model_summary": False}


class Clock(pl.Callback):
    """Notes the times of some hooks. As the first callback, its intervals hold every other callback's work."""

    def __init__(self, now=time.perf_counter):
        self.now, self.times = now, defaultdict(list)

    def note(self, event):
        self.times[event].append(self.now())

    def on_train_batch_start(self, *args):
        self.note("step start")

    def on_train_batch_end(self, *args):
        self.note("step end")

    def on_validation_start(self, *args):
        self.note("validation start")

    def on_validation_end(self, *args):
        self.note("validation end")

    def between(self, first, second):
        return [end - start for start, end in zip(self.times[first], self.times[second], strict=True)]
