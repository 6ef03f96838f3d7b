"""Gymnasium environments beside Stable-Baselines3. Each row is kept as it ends, and the same command resumes."""

import argparse
from pathlib import Path
from typing import Any

from benchmarks import _gym_continuous, _gym_rooms, _gym_stock

SECTIONS = {"stock": _gym_stock, "continuous": _gym_continuous, "rooms": _gym_rooms}
"""Each has `measure` and `show`, and may have `arguments`, as a benchmark does."""


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--sections", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument(
        "--rows", type=Path, default=Path("runs/benchmarks/gym"), help="the folder of finished rows; empty it to rerun"
    )
    for section in SECTIONS.values():
        if hasattr(section, "arguments"):
            section.arguments(parser)


def measure(options: argparse.Namespace) -> dict[str, Any]:
    return {name: SECTIONS[name].measure(options) for name in options.sections}


def show(figures: dict[str, Any]) -> str:
    return "\n\n".join(section.show(figures[name]) for name, section in SECTIONS.items() if name in figures)
