"""What a command prints: a JSON object or text on stdout, and all else on stderr."""

import json
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from typing import Any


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
