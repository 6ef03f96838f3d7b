"""Continuous actions: the wind task with a learned policy, and with a scripted one that is certified as it is."""

import argparse
import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import roomwise
from benchmarks import Clock, Rows
from benchmarks.stock import environments

QUICK = {"steps": 1000, "verify": {"per_leg": 4}, "planner": {"episodes": 10, "predict_episodes": 10}, "episodes": 20}


def around_the_pit(observation: np.ndarray) -> np.ndarray:
    """A proportional-derivative controller that follows an arc north of the pit, and cancels the gust."""
    x, y, vx, vy, gust = observation
    height = 0.68 if x < 0.2 else 0.0
    return np.array([(1.0 if x > -0.5 or y > 0.4 else 0.0) - 1.5 * vx, 5 * (height - y) - 4 * vy - gust])


def figures(map: Path, seed: int, settings: dict[str, Any]) -> dict[str, Any]:
    """One whole run in this process, from reading the map to the certificate."""
    with Clock() as clock:
        result = roomwise.run(map, seed=seed, workers=1, progress=False, **settings)
    assert result.measured is not None
    return {
        "measured": result.measured.probability,
        "certified": result.certified.probability,
        "episodes": result.measured.episodes,
        "steps": result.training.steps,
        "cpu_seconds": round(clock.cpu, 1),
    }


def measure(options: argparse.Namespace) -> dict[str, Any]:
    rows = Rows(None if options.quick else options.rows / "continuous.json")
    settings = QUICK if options.quick else {"episodes": options.episodes}
    door = {"from": "room", "exit": "goal", "name": "out"}
    tables = {
        "env": f"{environments.__file__}:WindBox",
        "rooms": ["room"],
        "doors": [door],
        "start": "room",
        "goal": "out",
    }
    with TemporaryDirectory() as folder:
        (map := Path(folder, "map.json")).write_text(json.dumps(tables))
        own = settings | {"policies": {"scripted": around_the_pit}}
        rows.get({"policy": "scripted", "seed": 0}, figures, map, 0, own)
        for seed in () if options.quick else options.seeds:
            rows.get({"policy": "learned", "seed": seed}, figures, map, seed, settings)
    return {"rows": list(rows)}


def show(figures: dict[str, Any]) -> str:
    return roomwise.table(figures["rows"], "Wind with continuous thrust")
