"""Four kinds of room are certified on a 49-room map, and then new maps of up to 10,000 rooms with no simulation."""

import argparse
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import roomwise
from benchmarks import Clock, peak_megabytes

CONFIG = Path(__file__).parent.parent / "configs" / "compositional.toml"
NEW_MAPS = 5
REPEATS = 3

_QUIET: dict[str, Any] = {"workers": 1, "progress": False}
_QUICK = {
    "steps": 4000,
    "verify": {"crossings": 100},
    "planner": {"rounds": 1, "episodes": 20, "predict_episodes": 20},
    "episodes": 20,
    "compositional": {"stock": 128, "tolerance": 1},
}


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--policies", type=Path, help="a run folder of grid policies; by default they are trained")
    parser.add_argument("--kinds", type=Path, help="a finished run of configs/compositional.toml, to start from")


def _map(folder: Path, rows: int, columns: int, seed: int) -> Path:
    path = folder / f"tiled-{rows}-{columns}-{seed}.txt"
    path.write_text(roomwise.tiled(rows, columns, seed=seed).text())
    return path


def _cost(map: Path, warm_up: Path, kinds: Path) -> dict[str, Any]:
    """From the map's file to its certificate. Imports and compiling are not counted."""
    roomwise.synthesize(warm_up, kinds, **_QUIET)
    seconds = []
    for _ in range(REPEATS):
        with Clock() as clock:
            result = roomwise.synthesize(map, kinds, **_QUIET)
        seconds.append(clock.cpu)
        figures = {"rooms": len(result.plan.graph.rooms), **_figures(result)}
        del result
    return figures | {"cpu_seconds": round(min(seconds), 3), "peak_megabytes": round(peak_megabytes())}


def _cost_alone(map: Path, warm_up: Path, kinds: Path) -> dict[str, Any]:
    """In a process of its own, so that the peak memory is this map's."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        return fresh.submit(_cost, map, warm_up, kinds).result()


def _figures(result: Any) -> dict[str, Any]:
    certified = result.certified
    return {"predicted": result.predicted.probability, "certified": certified.probability, "steps": certified.steps}


def _certify_kinds(options: argparse.Namespace, out: Path) -> Path:
    settings = _QUIET | {"config": CONFIG} | (_QUICK if options.quick else {})
    if options.policies:
        roomwise.synthesize(None, options.policies, out, **settings)
    else:
        roomwise.run(None, out, **settings)
    return out


def measure(options: argparse.Namespace) -> dict[str, Any]:
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        kinds = options.kinds or _certify_kinds(options, folder / "kinds")
        first = roomwise.Run(kinds).outcome
        if first is None or first.measured is None:
            raise roomwise.InputError("this is not a finished run that simulated its rooms", kinds)
        side, new = 3 if options.quick else 20, []
        for seed in range(1, 2 if options.quick else NEW_MAPS + 1):
            result = roomwise.synthesize(_map(folder, side, side, seed), kinds, **_QUIET)
            new.append({"rooms": side**2, "seed": seed, **_figures(result), "measured": _check(result, options.quick)})
        cost, shapes = (_cost, [(1, 2), (4, 5)]) if options.quick else (_cost_alone, [(25, 40), (100, 100)])
        sizes = [cost(_map(folder, *shape, 0), _map(folder, 2, 2, 0), kinds) for shape in shapes]
    return {
        "first_map": {"rooms": 49, **_figures(first), "measured": first.measured.probability},
        "new_maps": new,
        "sizes": sizes,
        "time_ratio": round(sizes[1]["cpu_seconds"] / sizes[0]["cpu_seconds"], 1),
    }


def _check(result: roomwise.Result, quick: bool) -> float:
    """What the controller really does, run after it was certified."""
    assert result.job is not None
    episodes = 10 if quick else 2000
    controller, simulator = result.controller(), result.job.world.simulator(episodes)
    controller.reset(simulator.reset(np.arange(episodes), roomwise.episode_seeds(0, roomwise.Purpose.SHOW, episodes)))
    while controller.running.any():
        step = simulator.step(controller.act(simulator.observe(controller.targets)), controller.targets)
        controller.advance(step.exit, step.failed)
    return float(controller.succeeded.mean())


def show(figures: dict[str, Any]) -> str:
    tables = (
        roomwise.table([figures["first_map"]], "The map on which the kinds were sampled"),
        roomwise.table(figures["new_maps"], "New maps of the same kinds"),
        roomwise.table(figures["sizes"], "Planning and certifying"),
    )
    return "\n\n".join([*tables, f"Ten times the rooms took {figures['time_ratio']} times as long."])
