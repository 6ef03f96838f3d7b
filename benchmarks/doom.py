"""Doom from pixels: one set of policies with 8, 14 and 20 monsters and on an unseen layout, beside scripted agents."""

import argparse
import json
import tempfile
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import psutil

import roomwise
from benchmarks import Clock

CASES = (("doom-8", 8), ("doom-8", 14), ("doom-8", 20), ("doom-8b", 8), ("doom-8b", 20))
"""Layouts and monsters. Training sees the first layout and generated ones."""

_SLOTS = 8
_QUICK = {
    "training": {"steps": 300, "slots": 2, "batch": 32},
    "sampling": {"slots": 2},
    "verify": {"per_leg": 2, "crossings": 4},
    "planner": {"rounds": 0, "predict_episodes": 2},
    "episodes": 2,
    "room_steps": 20,
}


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the policies here, or reuse those kept here")
    parser.add_argument("--steps", type=int, help="training steps")
    parser.add_argument("--seconds", type=float, help="a cap on training time")
    parser.add_argument("--scripted", type=int, default=100, metavar="N", help="episodes for each scripted agent")


@contextmanager
def _memory_watched() -> Iterator[list[int]]:
    """Collects the resident bytes of this process and its engines together, every few seconds."""
    samples: list[int] = []
    over = threading.Event()

    def watch() -> None:
        while True:
            with suppress(psutil.NoSuchProcess):
                family = [psutil.Process(), *psutil.Process().children(recursive=True)]
                samples.append(sum(process.memory_info().rss for process in family))
            if over.wait(10):
                return

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield samples
    finally:
        over.set()


def _train(folder: Path, settings: dict[str, Any]) -> dict[str, Any]:
    record = folder / "training.json"
    if not record.exists():
        with Clock() as clock, _memory_watched() as memory:
            run = roomwise.train(CASES[0][0], folder / "policies", world={"name": "doom"}, workers=1, **settings)
        cost = {"steps": run.trained().steps, "minutes": clock.wall / 60, "cpu_minutes": clock.cpu / 60}
        cost |= {"cores": len(psutil.Process().cpu_affinity()), "gigabytes": max(memory) / 2**30}
        record.write_text(json.dumps(cost))
    return json.loads(record.read_text())


def scripted_success(world: Any, result: roomwise.Result, script: str, episodes: int) -> float:
    """How often one of the simulator's scripted agents, "rush" or "advise", finishes the controller's plan."""
    seeds, won = roomwise.episode_seeds(0, roomwise.Purpose.SHOW, episodes), 0
    controller = result.controller()
    with closing(world.simulator(min(episodes, _SLOTS))) as simulator:
        for batch in np.split(seeds, range(_SLOTS, episodes, _SLOTS)):
            controller.reset(simulator.reset(np.arange(len(batch)), batch))
            while controller.running.any():
                step = simulator.step(getattr(simulator, script)(controller.targets), controller.targets)
                controller.advance(step.exit, step.failed)
            won += int(controller.succeeded.sum())
    return won / episodes


def _case(policies: Path, layout: str, monsters: int, scripted: int) -> dict[str, Any]:
    table = {"name": "doom", "monsters": monsters}
    with Clock() as clock:
        result = roomwise.synthesize(layout, policies, world=table, workers=1)
    assert result.measured is not None
    world = roomwise.world(layout, world=table)
    return {
        "layout": layout,
        "monsters": monsters,
        "runner": scripted_success(world, result, "rush", scripted),
        "teacher": scripted_success(world, result, "advise", scripted),
        "predicted": result.predicted.probability,
        "measured": result.measured.probability,
        "certified": result.certified.probability,
        "episodes": result.measured.episodes,
        "timeouts": result.measured.timeouts,
        "cpu_seconds": round(clock.cpu),
    }


def measure(options: argparse.Namespace) -> dict[str, Any]:
    settings, cases, scripted = (_QUICK, CASES[:1], 1) if options.quick else ({}, CASES, options.scripted)
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        training = _train(folder, settings | {"steps": options.steps, "seconds": options.seconds})
        rows = [_case(folder / "policies", layout, monsters, scripted) for layout, monsters in cases]
    return {"training": training, "scripted_episodes": scripted, "cases": rows}


def show(figures: dict[str, Any]) -> str:
    cost = "Training took {steps:,} steps, {minutes:.1f} minutes on {cores} core(s), and {gigabytes:.1f} GB."
    return f"{roomwise.table(figures['cases'], 'Doom')}\n\n{cost.format(**figures['training'])}"
