"""Errors that the user can fix: bad input, and faults in the user's own code, traced to its line."""

import difflib
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType

_OURS = ("rooms", "latent", "synthesis", "roomwise")
_LIBRARIES = (*(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")), "<")


class InputError(Exception):
    """Bad input or usage. The command line prints it as one message and exits with status 2."""

    def __init__(
        self, cause: str, file: str | Path | None = None, line: int | None = None, column: int | None = None
    ) -> None:
        place = [str(file)] if file else []
        place += [f"{word} {number}" for word, number in (("line", line), ("column", column)) if number is not None]
        super().__init__(f"{', '.join(place)}: {cause}" if place else cause)


class Breach(InputError):
    """A violation of the world or environment contract: the `problem`, and how to fix it (`mend`)."""

    def __init__(self, problem: str, mend: str = "") -> None:
        super().__init__(f"{problem}. {mend}." if mend else problem)
        self.problem, self.mend = problem, mend

    def of(self, subject: str) -> "Breach":
        """The same breach, with `subject` in front of its message."""
        breach = Breach(f"{subject}: {self.problem}", self.mend)
        breach.__cause__ = self.__cause__
        return breach


class NothingLearned(Exception):  # noqa: N818
    """No crossing succeeded in training. The command line prints the advice and exits with status 1."""


def suggestion(word: str, choices: list[str]) -> str:
    """The end of a message about an unknown word: the closest choice, or else all of them."""
    close = difflib.get_close_matches(word.lower(), choices, 1)
    if close:
        return f"; did you mean {close[0]!r}?"
    return f"; the choices are {', '.join(choices)}" if choices else ""


@contextmanager
def attributed_to(subject: str) -> Iterator[None]:
    """Put `subject` in front of the message of any `Breach` from within."""
    try:
        yield
    except Breach as breach:
        raise breach.of(subject) from breach.__cause__


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _file(frame: FrameType) -> str:
    # Code that was sent to a worker has lost its file name, but its globals have not.
    return frame.f_globals.get("__file__") or frame.f_code.co_filename


def is_ours(frame: FrameType) -> bool:
    return _package(frame) in _OURS


def is_users(frame: FrameType) -> bool:
    """Whether the frame runs a file of the user's, and neither roomwise nor an installed library."""
    file = _file(frame)
    return not (is_ours(frame) or file.startswith(_LIBRARIES) or "/site-packages/" in file)


def place_of(frame: FrameType, line: int) -> str:
    return f"{_file(frame)}, line {line}"


def breach_from(error: BaseException, call: str, mend: str = "Mend the code at that line") -> Breach:
    """The breach for an exception inside the user's code, with the last line of theirs that it passed through."""
    frames = list(traceback.walk_tb(error.__traceback__))
    frames = [(frame, line) for frame, line in frames if is_users(frame)] or frames
    place = f" ({place_of(*frames[-1])})" if frames else ""
    if isinstance(error, SystemExit):
        deed = f"called sys.exit({'' if error.code is None else repr(error.code)})"
    else:
        deed = f"raised {type(error).__name__}: {str(error).strip().rstrip('.')}"
    breach = Breach(f"{call} {deed}{place}", mend)
    breach.__cause__ = error
    return breach


@contextmanager
def refusing_exit(call: str = "your code") -> Iterator[None]:
    """Turn the user's `sys.exit` into a breach: its status would pass for the command's verdict.

    The command line's own exits go through, as on a signal or a missing option.
    """
    try:
        yield
    except SystemExit as ended:
        frames = [frame for frame, _ in traceback.walk_tb(ended.__traceback__)]
        if is_ours(frames[-1]) or (_package(frames[-1]) in ("typer", "click") and not any(map(is_users, frames))):
            raise
        raise breach_from(ended, call, "Return to the caller there, or raise an exception") from ended


def require_portable(thing: object, name: str) -> None:
    """Raise a `Breach` unless `thing` can be pickled for a worker. Unpickling here would rebind its classes."""
    import cloudpickle

    try:
        cloudpickle.dumps(thing)
    except Exception as error:
        mend = "Open files, locks, connections and engines when they are needed, and keep them out of globals"
        raise breach_from(error, f"sending {name} to a worker", mend) from error
