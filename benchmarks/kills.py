"""Kill `roomwise run` at random moments, and see that each folder opens and resumes to a certificate."""

import argparse
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import roomwise

SIGNALS = (signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT)
STAGES = {
    "result.json": "reporting",
    "attempts.json": "certifying",
    "checkpoint.safetensors": "after a checkpoint",
    "policies.safetensors": "after a checkpoint",
    "run.json": "before a checkpoint",
}
"""The latest file that is there says how far a run had come."""


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--config", default=Path(__file__).parents[1] / "tests/tiny.toml", help="by default a tiny one")


def _run(out: Path, config: str, number: int | None = None, after: float | None = None) -> tuple[float, bool]:
    """How long the run's folder was worked on, and whether the signal came before the command ended."""
    words = [sys.executable, "-m", "roomwise", "run", "--config", str(config), "--out", str(out), "--workers", "1"]
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as command:
        while not out.exists() and command.poll() is None:
            time.sleep(0.005)
        began = time.monotonic()
        while not (out / "report.html").exists() and command.poll() is None:
            if number and after is not None and time.monotonic() - began >= after:
                command.send_signal(number)
                return after, True
            time.sleep(0.005)
        return time.monotonic() - began, False


def _resumes(out: Path) -> bool:
    try:
        run = roomwise.Run(out)
        _ = run.config, run.plan, run.outcome, run.has_policies() and run.trained()
        result = roomwise.run(out=out, resume=True, workers=1, progress=False)
    except roomwise.InputError as error:
        print(error)
        return False
    return run.result == result.to_dict() and not run.stale()


def measure(options: argparse.Namespace) -> dict[str, Any]:
    chance, stages, resumed = random.Random(0), Counter[str](), 0
    with TemporaryDirectory() as scratch:
        lasts, _ = _run(Path(scratch, "whole"), options.config)
        tries = 0
        while stages.total() < (1 if options.quick else options.kills):
            out, tries = Path(scratch, str(tries)), tries + 1
            seconds, killed = _run(out, options.config, SIGNALS[stages.total() % 4], chance.uniform(0, lasts))
            if not killed:
                lasts = seconds
                continue
            stages[next(stage for name, stage in STAGES.items() if (out / name).exists())] += 1
            resumed += _resumes(out)
    return {"kills": stages.total(), "resumed": resumed, "stages": dict(stages)}


def show(figures: dict[str, Any]) -> str:
    rows = [{"stopped": stage, "kills": count} for stage, count in figures["stages"].items()]
    return roomwise.table(rows, f"{figures['resumed']} of {figures['kills']} opened and resumed to a certificate.")
