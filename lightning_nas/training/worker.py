"""A worker process: takes jobs from the driver until it is killed."""

import gc
import importlib
import os
import signal
import sys
import threading
import traceback
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NoReturn

from lightning_nas.names import import_built_ins
from lightning_nas.training.messages import Ended, Job, Message, Progressed, Result, Started, Work, failure
from lightning_nas.training.snapshot import thaw


@dataclass
class Placement:
    """Where a worker runs. It is the first message that a worker gets."""

    directory: str
    import_path: Sequence[str]
    environment: Mapping[str, str]
    threads: int


def preload() -> None:
    """Import, once for all workers, what every trial would. Nothing here may start threads or touch CUDA."""
    # The first optimizer that is built imports torch._dynamo.
    for module in ("lightning_nas.cli", "torch._dynamo", "torch.utils.tensorboard"):
        importlib.import_module(module)
    import_built_ins()


def main(descriptors: Sequence[int]) -> NoReturn:
    channel, snapshot, lifeline, stdout, stderr = descriptors
    try:
        os.setpgid(0, 0)
        for source, target in ((stdout, 1), (stderr, 2)):
            os.dup2(source, target)
            os.close(source)
        # A data loader's processes must not keep the line to the driver open after this one has died.
        os.set_inheritable(channel, False)
        connection = Connection(channel)
        os.register_at_fork(after_in_child=connection.close)
        threading.Thread(target=_die_with_driver, args=[lifeline], daemon=True).start()
        _settle(connection.recv())
        _serve(connection, snapshot)
    except (EOFError, ConnectionError):
        pass
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _die_with_driver(lifeline: int) -> None:
    """The fork server does this too; this covers the case in which it was killed as well."""
    os.read(lifeline, 1)
    os.killpg(os.getpid(), signal.SIGKILL)  # it leads a group of its own, with its data loaders


def _settle(placement: Placement) -> None:
    import threadpoolctl
    import torch
    from lightning.pytorch.utilities import rank_zero_only

    from lightning_nas.training.allocator import keep_freed_memory
    from lightning_nas.training.quiet import silence_lightning

    os.chdir(placement.directory)
    sys.path[:] = placement.import_path
    sys.argv = sys.argv[:1]
    importlib.invalidate_caches()
    os.environ.clear()
    os.environ.update(placement.environment)
    rank_zero_only.rank = int(os.environ.get("LOCAL_RANK", 0))  # type: ignore[attr-defined]
    if torch.version.cuda and not torch.cuda.device_count():
        os.environ.setdefault("CUDA_VISIBLE_DEVICES", "")  # or each optimizer step looks for a GPU again
    threadpoolctl.threadpool_limits(placement.threads)
    torch.set_num_threads(placement.threads)
    # Forked workers would otherwise all draw the same numbers.
    torch.seed()
    importlib.import_module("numpy.random").seed()
    with suppress(OSError):  # when memory runs out, Linux is to kill a trial rather than the driver
        Path("/proc/self/oom_score_adj").write_text("500")
    keep_freed_memory()
    silence_lightning()


def _serve(connection: Connection, snapshot: int) -> None:
    def send(message: Message) -> Any:
        if isinstance(message, Ended):
            sys.stdout.flush()
            sys.stderr.flush()
        connection.send(message)
        return None if isinstance(message, Progressed | Ended) else connection.recv()

    work: Work | None = None
    while True:
        job: Job = connection.recv()
        send(Started([assignment.number for assignment in job.assignments]))
        try:
            work = work or thaw(snapshot)
            work.run(job, send)
        except (Exception, SystemExit, KeyboardInterrupt) as error:
            send(Ended([_ending(assignment.number, error) for assignment in job.assignments]))
        if work and work.reports_progress:
            work = None
            gc.collect()  # a Trainer and its module form a cycle, which would keep dead models in memory


def _ending(number: int, error: BaseException) -> Result:
    if type(error).__name__ == "SIGTERMException":
        return Result(number, "lost", error="Its process was sent SIGTERM.")
    return failure(number, error)
