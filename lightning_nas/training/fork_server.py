"""A process that has imported Lightning and done nothing else, from which workers are forked in milliseconds.

Unlike multiprocessing's own, it never imports the user's `__main__`, so scripts need no guard and notebooks work.
It kills every worker when the driver goes away, however that happens.
"""

import gc
import os
import signal
import socket
import struct
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

_NUMBER = struct.Struct("<q")
_FORK = 0
_WATCH_SECONDS = 0.1
_LAUNCHER_PREFIXES = ("SLURM_", "TORCHELASTIC_", "LSB_", "JSM_", "OMPI_", "PMI_", "PMIX_")
_RANK_VARIABLES = ("RANK", "LOCAL_RANK", "NODE_RANK", "GROUP_RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT")
_HARMLESS = ("SLURM_TMPDIR", "SLURM_SUBMIT_DIR", "SLURM_CPUS_PER_TASK")


def worker_environment() -> Mapping[str, str]:
    """This process's variables, less those from which Lightning would conclude that it is a rank of a cluster job."""
    return {
        name: value
        for name, value in os.environ.items()
        if name in _HARMLESS or not (name in _RANK_VARIABLES or name.startswith(_LAUNCHER_PREFIXES))
    }


class ForkServer:
    """The driver's handle on the server, which starts importing at once."""

    def __init__(self) -> None:
        self._socket, theirs = socket.socketpair()
        self._lock = threading.Lock()
        self.owner = os.getpid()
        root = str(Path(__file__).parents[2])
        # -P keeps a user's `random.py` or `data.py` from shadowing a library while that is being imported.
        call = f"serve({theirs.fileno()}, {self.owner})"
        # This very copy of the package, even if another is installed.
        own_copy = f"sys.path.insert(0, {root!r}); import lightning_nas; sys.path.append(sys.path.pop(0))"
        code = f"import sys; {own_copy}; from {__name__} import serve; {call}"
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-c", code],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=worker_environment(),
                process_group=0,  # Ctrl-C is for the driver alone
            )

    def fork(self, descriptors: Sequence[int]) -> int:
        """Start a worker that gets these file descriptors, and return its process id."""
        return self._request(_FORK, descriptors)

    def kill(self, pid: int) -> int | None:
        """Kill a worker with all its children, and return its exit code if that is known."""
        try:
            return self._request(pid)
        except (OSError, EOFError):
            _kill_group(pid)
            return None

    def _request(self, number: int, descriptors: Sequence[int] = ()) -> int:
        with self._lock:
            try:
                socket.send_fds(self._socket, [_NUMBER.pack(number)], descriptors)
                answer = self._socket.recv(_NUMBER.size, socket.MSG_WAITALL)
                if not answer:
                    raise EOFError("the process that starts workers has died")
            except BaseException:
                # An interrupted exchange would leave later answers one behind.
                self.owner = 0
                self._socket.close()
                raise
        return _NUMBER.unpack(answer)[0]


_server: ForkServer | None = None


def fork_server() -> ForkServer:
    """This process's server, started if need be. It serves every later search too."""
    global _server
    if _server is None or _server.owner != os.getpid() or _server.process.poll() is not None:
        _server = ForkServer()
    return _server


def serve(descriptor: int, driver: int) -> None:
    """The server's whole life."""
    control = socket.socket(fileno=descriptor)
    control.set_inheritable(False)
    gc.disable()  # imports make no garbage, and run faster
    with _exiting_without(driver):
        from lightning_nas.training import worker

        worker.preload()
    gc.freeze()  # workers neither scan nor copy what was imported
    gc.enable()
    children = set()
    with suppress(OSError):
        while True:
            request, descriptors, _, _ = socket.recv_fds(control, _NUMBER.size, 8)
            if not request:
                break
            (pid,) = _NUMBER.unpack(request)
            if pid != _FORK:
                _kill_group(pid)
                children.discard(pid)
                answer = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
            elif answer := os.fork():
                with suppress(OSError):
                    os.setpgid(answer, answer)
                children.add(answer)
                for passed in descriptors:
                    os.close(passed)
            else:
                control.close()
                worker.main(descriptors)
            control.sendall(_NUMBER.pack(answer))
    for pid in children:
        _kill_group(pid)
    os._exit(0)


@contextmanager
def _exiting_without(driver: int) -> Iterator[None]:
    """Watch the driver during the seconds of importing. A thread would make forking unsafe."""
    signal.signal(signal.SIGALRM, lambda *_: os.getppid() == driver or os._exit(0))
    signal.siginterrupt(signal.SIGALRM, False)
    signal.setitimer(signal.ITIMER_REAL, _WATCH_SECONDS, _WATCH_SECONDS)
    yield
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)


def _kill_group(pid: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)
