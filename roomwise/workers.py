"""One `Executor` for local processes and for a Dask cluster.

A task is a function and its arguments, sent by value. Its seeds are among them, so a lost worker's task is simply
sent again, and its future gets exactly one result.
"""

import multiprocessing
import os
import signal
import sys
import sysconfig
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import BrokenExecutor, Executor, Future, InvalidStateError, ProcessPoolExecutor
from contextlib import contextmanager, suppress
from multiprocessing import forkserver
from multiprocessing.connection import Connection
from multiprocessing.context import ForkServerContext, ForkServerProcess
from types import ModuleType
from typing import Any, NamedTuple

import cloudpickle

import roomwise
from rooms.errors import InputError, refusing_exit
from rooms.plugins import watch_for_hangs
from roomwise.progress import Bars
from roomwise.siblings import ROOT

TRIES = 4
CONNECT_SECONDS = 10
_EXPECTED_WORKERS = 32
"""A cluster is given tasks for at least so many, since its workers may join later."""

_DEATH_CAUSES = "they ran out of memory, or the simulator crashed or ended their process"


def cores() -> int:
    """How many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _run_task(version: str, task: bytes) -> bytes:
    if version != roomwise.__version__:
        raise InputError(f"a worker has roomwise {roomwise.__version__}, and this machine has {version}")
    watch_for_hangs()
    with refusing_exit():
        function, arguments, keywords = cloudpickle.loads(task)
        return cloudpickle.dumps(function(*arguments, **keywords))


class _Process(ForkServerProcess):
    def start(self) -> None:
        # multiprocessing would run the user's script again in the worker. Tasks carry what they need of it.
        script, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
        try:
            super().start()
        finally:
            sys.modules["__main__"] = script


class _Context(ForkServerContext):
    Process = _Process


def _set_variables(variables: Mapping[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def _start_server() -> dict[str, str | None]:
    """Start the process that workers are forked from, and return the variables that they must set back.

    It is a `python -c`, which would import a file in the working folder in place of any module of that name.
    """
    usual = {name: os.environ.get(name) for name in ("PYTHONSAFEPATH", "PYTHONPATH")}
    path = filter(None, [sysconfig.get_path("stdlib"), str(ROOT), usual["PYTHONPATH"]])
    _set_variables({"PYTHONSAFEPATH": "1", "PYTHONPATH": os.pathsep.join(path)})
    try:
        forkserver.set_forkserver_preload(["roomwise.preload"])
        forkserver.ensure_running()
    finally:
        _set_variables(usual)
    return usual


def _init_worker(lifeline: Connection, variables: Mapping[str, str | None]) -> None:
    """Make this worker exit when the parent's end of the pipe `lifeline` closes, however the parent ends."""

    def wait() -> None:
        lifeline.poll(None)
        os._exit(0)

    _set_variables(variables)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait, daemon=True).start()


class _Local(ProcessPoolExecutor):
    def __init__(self, workers: int) -> None:
        variables = _start_server()
        lifeline, self._lifeline = multiprocessing.Pipe(duplex=False)
        super().__init__(workers, _Context(), _init_worker, (lifeline, variables))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._lifeline.close()
        super().shutdown(wait, cancel_futures=cancel_futures)


class Pool(Executor):
    """Sends tasks to the executor that `start` gives, and starts another if that one breaks.

    `fatal` are the errors by which an executor that sends tasks again itself gives one up.
    """

    def __init__(self, start: Callable[[], Executor], workers: int, fatal: tuple[type[Exception], ...] = ()) -> None:
        self._start, self.workers, self._fatal = start, workers, fatal
        self._lock = threading.RLock()
        self._executor = start()
        self._closed = False

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Future[Any]:
        future: Future[Any] = Future()
        self._send(cloudpickle.dumps((function, arguments, keywords)), future, TRIES)
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Stop the workers, whatever they are doing."""
        with self._lock:
            self._closed = True
        self._executor.shutdown(wait)

    def _send(self, task: bytes, future: Future[Any], tries: int) -> None:
        with self._lock:
            try:
                sent = self._executor.submit(_run_task, roomwise.__version__, task)
            except BrokenExecutor:
                self._executor = self._start()
                sent = self._executor.submit(_run_task, roomwise.__version__, task)
        sent.add_done_callback(lambda _: self._on_done(sent, task, future, tries))

    def _on_done(self, sent: Future[bytes], task: bytes, future: Future[Any], tries: int) -> None:
        with suppress(InvalidStateError):  # the caller has cancelled it
            try:
                future.set_result(cloudpickle.loads(sent.result()))
            except BrokenExecutor:
                if tries == 1 or self._closed:
                    future.set_exception(
                        InputError(f"workers died {TRIES} times over: {_DEATH_CAUSES}; try fewer with --workers")
                    )
                else:
                    # This callback may hold the broken executor's lock, which sending takes too.
                    threading.Thread(target=self._resend, args=(task, future, tries - 1), daemon=True).start()
            except self._fatal:
                future.set_exception(
                    InputError(f"the cluster's workers died on one task: {_DEATH_CAUSES}; see their logs")
                )
            except BaseException as error:
                future.set_exception(error)

    def _resend(self, task: bytes, future: Future[Any], tries: int) -> None:
        try:
            self._send(task, future, tries)
        except Exception as error:
            future.set_exception(error)


@contextmanager
def _cluster(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise InputError('--scheduler needs Dask: in the checkout, run pip install ".[cluster]"') from None
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address}: {error}") from None
    with client:
        workers = max(sum(client.nthreads().values()), _EXPECTED_WORKERS)
        executor = Pool(lambda: client.get_executor(pure=False), workers, (KilledWorker,))
        try:
            yield executor
        finally:
            executor.shutdown(wait=False)


@contextmanager
def pool(workers: int | Executor | None = None, scheduler: str | None = None) -> Iterator[Executor | None]:
    """Local processes, by default one per core, or the Dask cluster at `scheduler`.

    For one worker it gives None, which every step takes to mean this process. An executor is given back as it is.
    """
    if workers is not None and scheduler is not None:
        raise InputError("give --workers or --scheduler, not both: a cluster has its own workers")
    if isinstance(workers, Executor):
        yield workers
        return
    if workers is not None and not 1 <= workers <= 1024:
        raise InputError(f"--workers must be from 1 to 1024, not {workers}")
    count = workers or cores()
    if scheduler is not None:
        with _cluster(scheduler) as executor:
            yield executor
    elif count == 1:
        yield None
    else:
        with Pool(lambda: _Local(count), count) as executor:
            yield executor


class Resources(NamedTuple):
    """Where a command's work is done, and where its progress is shown."""

    executor: Executor | None
    bars: Bars

    def stage(self, name: str) -> dict[str, Any]:
        """Start the bar of a stage that samples, and return the stage's `executor` and `watch` keywords."""
        self.bars.update(name, 0, 1)
        return {"executor": self.executor, "watch": self.bars.watcher(name)}

    def note(self, notes: Iterable[str]) -> None:
        for note in notes:
            self.bars.say(f"note: {note}")


@contextmanager
def acquire(workers: int | Executor | None, scheduler: str | None, progress: bool) -> Iterator[Resources]:
    """A `pool` and progress bars. Within the block, user code that calls `sys.exit` is refused."""
    with pool(workers, scheduler) as executor, Bars(progress) as bars, refusing_exit():
        yield Resources(executor, bars)
