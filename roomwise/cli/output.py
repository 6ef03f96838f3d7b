"""What a command prints: a JSON object or text on stdout, and all else on stderr."""

import json
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from roomwise.result import Result


@contextmanager
def quiet_stdout() -> Iterator[None]:
    """Send to stderr whatever Storm, a game engine, a worker or the user's code prints meanwhile."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)


def show(data: Mapping[str, Any], text: object, as_json: bool) -> None:
    print(json.dumps(data, indent=2, allow_nan=False) if as_json else text)


def show_result(result: "Result", as_json: bool) -> None:
    """Print a result, and exit with status 1 if its target is not certified."""
    show(result.to_dict(), f"{result}\nThe run is in {result.path}; open report.html there.", as_json)
    if not result.met:
        weakest = result.weakest
        room = f"; the weakest room is {weakest!r}" if weakest else ""
        print(f"The target {result.goal.target} is not certified{room}.", file=sys.stderr)
        sys.exit(1)
