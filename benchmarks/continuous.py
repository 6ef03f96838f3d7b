"""The continuous rooms: DiRL's ten goals, planned and certified over one set of policies for each layout."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import roomwise
from benchmarks import Clock


def _either_way(then: str) -> str:
    return f"(!c10 U (c20 & {then})) | F(c02 & {then})"


_SMALL = (
    "F(c20 & F c00)",
    "F c02 | F c20",
    "F((c02 | c20) & F c22)",
    "!c10 U c20",
    _either_way("F c22"),
)
_LARGE = (
    _either_way("true"),
    _either_way("F c22"),
    _either_way("F(c22 & F((c21 | c32) & F c31))"),
    _either_way("F(c22 & F((c21 | c32) & F(c31 & F((c11 | c33) & (!c23 U c13)))))"),
    _either_way("F(c22 & F((c21 | c32) & F(c31 & F((c11 | c33) & (!c23 U (c13 & F((c11 | c03) & F c01)))))))"),
)
GOALS = {"9": _SMALL, "16": _LARGE, "16-blocked": _LARGE}

_QUICK = {"verify": {"per_leg": 2}, "planner": {"rounds": 1, "episodes": 40, "predict_episodes": 40}, "episodes": 100}


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--steps", type=int, help="training steps for each layout")


def measure(options: argparse.Namespace) -> dict[str, Any]:
    goals = {"9": _SMALL[3:4]} if options.quick else GOALS
    settings = _QUICK | {"steps": 4000} if options.quick else {"steps": options.steps}
    layouts, rows = [], []
    for layout, specs in goals.items():
        shared: dict[str, Any] = {"world": {"name": "continuous", "layout": layout}, "workers": 1, "progress": False}
        with TemporaryDirectory() as scratch:
            with Clock() as clock:
                run = roomwise.train(None, Path(scratch, "run"), seed=options.seed, **shared, **settings)
            layouts.append({"layout": layout, "steps": run.trained().steps, "cpu_seconds": round(clock.cpu, 1)})
            for number, spec in enumerate(specs, 1):
                with Clock() as clock:
                    result = roomwise.synthesize(None, run, spec=spec, **shared)
                assert result.measured is not None
                rows.append(
                    {
                        "layout": layout,
                        "goal": number,
                        "predicted": result.predicted.probability,
                        "measured": result.measured.probability,
                        "certified": result.certified.probability,
                        "mean_steps": round(result.measured.steps / result.measured.episodes, 1),
                        "cpu_seconds": round(clock.cpu, 1),
                    }
                )
    return {"training": layouts, "goals": rows, "lowest_certified": min(row["certified"] for row in rows)}


def show(figures: dict[str, Any]) -> str:
    return f"{roomwise.table(figures['training'], 'Training')}\n\n{roomwise.table(figures['goals'], 'Goals')}"
