"""How much faster two workers certify than one, and whether the certificate is the same."""

import argparse
import itertools
import json
import shutil
import statistics
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import roomwise
from benchmarks import Clock


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="a finished run, which is left as it is")
    parser.add_argument("--episodes", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--ways", nargs="+", choices=("command", "call"), default=("command", "call"))


def _command(run: Path, episodes: int, workers: int) -> tuple[float, Any]:
    """The whole command, start-up and report included."""
    words = ["certify", str(run), "--episodes", str(episodes), "--workers", str(workers), "--json"]
    with Clock() as clock:
        printed = subprocess.check_output([sys.executable, "-m", "roomwise", *words])
    return clock.wall, json.loads(printed)


def _call(run: Path, episodes: int, workers: int) -> tuple[float, Any]:
    """The call in Python, with workers that have run before."""
    with roomwise.pool(workers) as pool:
        shared = {"workers": pool or 1, "progress": False}
        roomwise.certify(shutil.copytree(run, run.with_name("warm")), episodes=min(episodes, 2000), **shared)
        with Clock() as clock:
            result = roomwise.certify(run, episodes=episodes, **shared)
    return clock.wall, result.to_dict()


def measure(options: argparse.Namespace) -> dict[str, Any]:
    episodes, repeats = (200, 1) if options.quick else (options.episodes, options.repeats)
    seconds, results = defaultdict(list), []
    ways = {"command": _command, "call": _call}
    for _, way, workers in itertools.product(range(repeats), options.ways, (1, 2)):
        with TemporaryDirectory() as scratch:
            wall, result = ways[way](shutil.copytree(options.folder, Path(scratch, "run")), episodes, workers)
        seconds[way, workers].append(wall)
        results.append(result)
    rows = []
    for way in options.ways:
        one, two = (statistics.median(seconds[way, workers]) for workers in (1, 2))
        rows.append({"way": way, "one worker": one, "two workers": two, "speed-up": one / two})
    return {"episodes": episodes, "identical": all(result == results[0] for result in results), "rows": rows}


def show(figures: dict[str, Any]) -> str:
    same = "identical" if figures["identical"] else "DIFFERENT"
    return roomwise.table(figures["rows"], f"Seconds to certify {figures['episodes']:,} episodes; results {same}:")
