"""How much faster two workers certify than one, and whether the certificate is the same."""

import argparse
import shutil
import statistics
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import roomwise
from benchmarks import Clock


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="a finished run, which is left as it is")
    parser.add_argument("--episodes", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=3)


def _certify(folder: Path, episodes: int, workers: int) -> tuple[float, str]:
    """The wall time of the whole command, start-up and report included, and what it printed."""
    with TemporaryDirectory() as scratch:
        copy = shutil.copytree(folder, Path(scratch, "run"))
        words = ["certify", str(copy), "--episodes", str(episodes), "--workers", str(workers), "--json"]
        with Clock() as clock:
            ended = subprocess.run([sys.executable, "-m", "roomwise", *words], stdout=subprocess.PIPE, check=True)
    return clock.wall, ended.stdout.decode()


def measure(options: argparse.Namespace) -> dict[str, Any]:
    episodes, repeats = (200, 1) if options.quick else (options.episodes, options.repeats)
    runs = [[_certify(options.folder, episodes, workers) for workers in (1, 2)] for _ in range(repeats)]
    one, two = (statistics.median(pair[index][0] for pair in runs) for index in (0, 1))
    identical = len({printed for pair in runs for _, printed in pair}) == 1
    return {"episodes": episodes, "one_worker": one, "two_workers": two, "speed_up": one / two, "identical": identical}


def show(figures: dict[str, Any]) -> str:
    names = ("episodes", "one_worker", "two_workers", "speed_up", "identical")
    return roomwise.table(
        [{name.replace("_", " "): figures[name] for name in names}], "Seconds for `roomwise certify`:"
    )
