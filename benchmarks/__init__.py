"""Comparisons with peers, on the public API alone. Run one with `python -m benchmarks NAME [--json]`.

A benchmark is a module here with a docstring and these functions:

- `arguments(parser)`, optional, adds its own options to an `argparse` parser;
- `measure(options)` returns its figures as a dict that JSON can hold, in a few seconds if `options.quick`;
- `show(figures)` returns them as text, usually from `roomwise.table`.
"""

import json
import os
import platform
import resource
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

RESULTS = Path(__file__).parent / "results"


def hardware() -> str:
    """The cores that this process may use, and the processor's name."""
    info = Path("/proc/cpuinfo")
    if not info.exists():
        return f"{os.cpu_count()} cores of {platform.machine()}"
    names = [line.partition(":")[2].strip() for line in info.read_text().splitlines() if line.startswith("model name")]
    return f"{len(os.sched_getaffinity(0))} cores of {names[0] if names else platform.machine()}"


def peak_megabytes() -> float:
    """The most memory that this process has held so far."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


class Rows:
    """The finished rows of a long benchmark. They are kept in the JSON file `path`, if any, so that it can resume."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self.rows: list[dict[str, Any]] = json.loads(path.read_text()) if path and path.exists() else []

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self.rows)

    def get(self, key: dict[str, Any], measure: Callable[..., dict[str, Any]], *arguments: Any) -> dict[str, Any]:
        """The row that has the items of `key`. A missing one is `key` with the figures from `measure(*arguments)`."""
        for row in self.rows:
            if key.items() <= row.items():
                return row
        self.rows.append(row := key | measure(*arguments))
        print(row, flush=True)
        if self.path:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            (partial := self.path.with_suffix(".part")).write_text(json.dumps(self.rows, indent=1))
            partial.replace(self.path)
        return row


class Clock:
    """Times a `with` block: `wall` seconds, and `cpu` seconds including child processes that have ended."""

    def __enter__(self) -> "Clock":
        self._start = self._now()
        return self

    def __exit__(self, *error: object) -> None:
        self.wall, self.cpu = (now - start for now, start in zip(self._now(), self._start, strict=True))

    @staticmethod
    def _now() -> tuple[float, float]:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.perf_counter(), time.process_time() + children.ru_utime + children.ru_stime
