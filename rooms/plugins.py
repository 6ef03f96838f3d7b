"""Loading the user's code, named as `file.py:factory`, only when the user names it, and warning when it hangs."""

import hashlib
import sys
import threading
import time
import traceback
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

from rooms.errors import InputError, is_ours, is_users, place_of, refusing_exit
from rooms.files import read_text

HANG_SECONDS = 15
"""A call gets a warning after this long, and again each time that its duration has doubled."""

_ENVIRONMENT_CALLS = ("make", "make_vec", "reset", "step", "render", "close")
"""An installed environment runs no file of the user's, and is known by these."""

_DIFFERS = "this is not the code that the run was made with: its hash differs"


def is_reference(name: str) -> bool:
    """Whether `name` has the form `file.py:factory`, and so is not a registered name."""
    return name.rpartition(":")[0].endswith(".py")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


@contextmanager
def user_errors(path: Path) -> Iterator[None]:
    """Turn an exception from the user's file into a message with its line."""
    watch_for_hangs()
    with refusing_exit():
        try:
            yield
        except SyntaxError as error:
            raise InputError(error.msg, error.filename, error.lineno, error.offset) from None
        except Exception as error:
            lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
            cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
            raise InputError(cause, path, lines[-1] if lines else None) from error


def import_file(path: Path) -> ModuleType:
    """Run a Python file as a module, once for each content. What it defines is sent to workers by value."""
    import cloudpickle

    text = read_text(path)
    path = path.resolve()
    name = f"roomwise_plugin_{_digest(f'{path}:{text}')[:16]}"
    if name in sys.modules:
        return sys.modules[name]
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    try:
        with user_errors(path):
            exec(compile(text, path, "exec"), vars(module))
    except BaseException:
        del sys.modules[name]
        raise
    cloudpickle.register_pickle_by_value(module)
    return module


def _user_calls() -> Iterator[list[FrameType]]:
    """For each thread that roomwise has sent into the user's code, the frames from our last one inwards."""
    for frame in sys._current_frames().values():
        stack = [each for each, _ in traceback.walk_stack(frame)][::-1]
        last = max((depth for depth, each in enumerate(stack) if is_ours(each)), default=len(stack))
        if (theirs := stack[last + 1 :]) and (
            theirs[0].f_code.co_name in _ENVIRONMENT_CALLS or any(map(is_users, theirs))
        ):
            yield stack[last:]


def _time_calls(before: dict[tuple[FrameType, ...], int]) -> dict[tuple[FrameType, ...], int]:
    """How many seconds each call has lasted. A call keeps its frames, and the next call has new ones."""
    lasted: dict[tuple[FrameType, ...], int] = {}
    for ours, *theirs in _user_calls():
        seconds = lasted[ours, theirs[0]] = before.get((ours, theirs[0]), -1) + 1
        if seconds % HANG_SECONDS == 0 and (seconds // HANG_SECONDS).bit_count() == 1:
            frame = ([each for each in theirs if is_users(each)] or theirs)[-1]
            call = f"{frame.f_code.co_qualname} ({place_of(frame, frame.f_lineno)})"
            print(f"warning: {call} has not returned for {seconds} s. If it hangs, stop with Ctrl-C.", file=sys.stderr)
    return lasted


def _watch() -> None:
    lasted: dict[tuple[FrameType, ...], int] = {}
    while True:
        time.sleep(1)
        lasted = _time_calls(lasted)


@cache
def watch_for_hangs() -> None:
    """From now on, look at this process's threads once a second, which costs the calls themselves nothing."""
    threading.Thread(target=_watch, name="hangs", daemon=True).start()


class Code:
    """Loads code for one run, and keeps a hash of each file by the name that the run knows it by.

    `stored` holds the hashes of a run folder. A file that the folder names is never looked for on disk: it must be
    among `given`, the files of `--code`, with the same content. Where a run only borrows from the folder, `foreign`
    lists the names that came from there, and all others are the user's own.
    """

    def __init__(
        self,
        stored: Mapping[str, str] | None = None,
        given: Iterable[str | Path] = (),
        foreign: Container[str] | None = None,
    ) -> None:
        self.hashes: dict[str, str] = {}
        self.paths: list[Path] = []
        self._stored, self._foreign = stored, foreign
        self._given = {_digest(read_text(path)): Path(path) for path in given}

    def module(self, file: str, base: Path = Path()) -> ModuleType:
        """The module in `file`, which is relative to `base`."""
        path = base / file if self._is_own(file) else self._trusted_path(file, "FILE")
        self.hashes[file] = _digest(read_text(path))
        self.paths.append(path.resolve())
        return import_file(path)

    def load(self, reference: str, base: Path = Path()) -> Any:
        """The object that `file.py:name` names."""
        if not is_reference(reference):
            raise InputError(f"{reference!r} is not of the form file.py:name")
        file, _, name = reference.rpartition(":")
        module = self.module(file, base)
        if not hasattr(module, name):
            raise InputError(f"the file defines no {name!r}", module.__file__)
        return getattr(module, name)

    def allow(self, file: str, path: Path) -> None:
        """Raise unless the installed module that is known as `file`, and found at `path`, may be imported."""
        digest = _digest(read_text(path))
        if not self._is_own(file) and digest != _digest(read_text(self._trusted_path(file, str(path)))):
            raise InputError(_DIFFERS, path)
        self.hashes[file] = digest

    def _is_own(self, file: str) -> bool:
        return self._stored is None or (self._foreign is not None and file not in self._foreign)

    def _trusted_path(self, file: str, example: str) -> Path:
        if (digest := (self._stored or {}).get(file)) in self._given:
            return self._given[digest]
        for path in self._given.values():
            if path.name == Path(file).name:
                raise InputError(_DIFFERS, path)
        raise InputError(f"this run needs the code in {file}; if you trust it, name it with --code {example}")
