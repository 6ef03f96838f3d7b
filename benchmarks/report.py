"""The size of the report and the time to write it, on 9, 49 and 10,000 rooms."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import roomwise
from benchmarks import Clock

_QUIET: dict[str, Any] = {"workers": 1, "progress": False}
_ROLLOUTS: dict[str, Any] = {
    "world": {"independent": False},
    "episodes": 2000,
    "verify": {"crossings": 4000},
    "planner": {"rounds": 1, "episodes": 300, "predict_episodes": 1000},
}


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("kinds", type=Path, help="a finished run of configs/compositional.toml")


def _cost(result: Any) -> dict[str, Any]:
    """As at the end of a run, with the episodes replayed; imports and compiling are not counted."""
    (result.path / "footage.json").unlink()
    with Clock() as first:
        page = roomwise.report(result.path)
    with Clock() as again:
        roomwise.report(result.path)
    with Clock() as played:
        roomwise.play(result.path)
    return {
        "rooms": len(result.plan.graph.rooms),
        "method": result.certified.method,
        "page_kilobytes": page.stat().st_size // 1000,
        "first_cpu_seconds": round(first.cpu, 2),
        "again_cpu_seconds": round(again.cpu, 2),
        "play_cpu_seconds": round(played.cpu, 2),
    }


def measure(options: argparse.Namespace) -> dict[str, Any]:
    with TemporaryDirectory() as scratch:
        tiled, side = Path(scratch, "tiled.txt"), 1 if options.quick else 100
        tiled.write_text(roomwise.tiled(side, side).text())
        jobs = [] if options.quick else [("rooms-9", _ROLLOUTS), ("rooms-49", _ROLLOUTS)]
        rows = [
            _cost(roomwise.synthesize(map, options.kinds, Path(scratch, "run"), force=True, **settings, **_QUIET))
            for map, settings in [*jobs, (tiled, {})]
        ]
    return {"maps": rows}


def show(figures: dict[str, Any]) -> str:
    return roomwise.table(figures["maps"])
