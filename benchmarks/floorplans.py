"""Floor plans: the cost of reading and cutting, certificates with and without training, and the ONNX export."""

import argparse
import importlib
import json
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import roomwise
from benchmarks import Clock

EXAMPLE = Path(__file__).parent.parent / "configs" / "warehouse.toml"
CELLS_PER_WANDERER = 100
DONOR = "warehouse-10-20-10-2-1"
SIZES = ((475, 205, ".map"), (1500, 650, ".map"), (4096, 4096, ".map"), (4096, 4096, ".yaml"))

DEPOT = {
    "cell_size": 0.25,
    "robot_radius": 0.3,
    "slip": 0.05,
    "vehicles": {"forklifts": {"count": 5, "length": 2.0, "width": 1.0}},
    # From between two lanes in the west to the east wall, so that it cannot be done without crossing lanes.
    "start_xy": (1.5, 5.5),
    "goal_xy": (29.3, 9.0),
}

_LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss)
"""
"""A child's peak memory starts at its parent's, so the command is started from a small process."""

_LIGHT = {
    "verify": {"crossings": 4000},
    "planner": {"rounds": 4, "episodes": 500, "predict_episodes": 100},
    "episodes": 2000,
}
"""For the dodger, and for policies from another map."""

_QUICK = {
    "training": {"steps": 4000, "slots": 32, "batch": 64, "practice": False},
    "verify": {"crossings": 20},
    "planner": {"rounds": 0, "predict_episodes": 4},
    "episodes": 4,
}


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--maps", type=Path, help="a folder with MovingAI .map files and Nav2's maps, at any depth")
    parser.add_argument("--steps", type=int, help="training steps for each run")
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--runs", type=Path, help="keep the runs here, and reuse those that it holds")


def write_plan(folder: Path, width: int, height: int, ending: str) -> Path:
    """Halls with shelves in them, as a MovingAI or a ROS map."""
    rows, columns = np.ogrid[:height, :width]
    scale = 5 if ending == ".yaml" else 1
    rows, columns = rows // scale, columns // scale
    blocked = (rows % 5 > 2) & (columns % 13 > 2) & (columns % 150 > 40)
    path = folder / f"plan{ending}"
    if ending == ".yaml":
        Image.fromarray(np.where(blocked, 0, 254).astype(np.uint8)).save(folder / "plan.pgm")
        keys = "resolution: 0.05\norigin: [0, 0, 0]\nnegate: 0\noccupied_thresh: 0.65\nfree_thresh: 0.196\n"
        path.write_text(f"image: plan.pgm\n{keys}")
    else:
        lines = (row.tobytes().decode() for row in np.where(blocked, *b"T.").astype(np.uint8))
        path.write_text(f"type octile\nheight {height}\nwidth {width}\nmap\n" + "\n".join(lines))
    return path


def reading(path: Path, repeats: int) -> dict[str, Any]:
    """Reading, cutting and building the room graph: as a command in a new process, and as a call in this one."""
    command = [sys.executable, "-c", _LAUNCHER, sys.executable, "-m", "roomwise", "map", str(path), "--json"]
    command += ["--world", "floorplan"]
    *printed, used = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    facts, (cpu, peak) = json.loads("".join(printed)), map(float, used.split())
    seconds = []
    for _ in range(repeats):
        with Clock() as clock:
            roomwise.world(path, world="floorplan")
        seconds.append(clock.cpu)
    return {key: facts[key] for key in ("free_cells", "rooms", "doors")} | {
        "call_cpu_seconds": min(seconds, default=None),
        "command_cpu_seconds": cpu,
        "command_megabytes": peak / (2**20 if sys.platform == "darwin" else 2**10),
    }


def export_agreement(run: roomwise.Run, folder: Path, episodes: int) -> dict[str, Any]:
    """The original controller drives the simulator, and the exported one is told only where things are."""
    model = roomwise.export(run, "onnx", folder / "robot.onnx")
    sys.path.insert(0, str(folder))
    try:
        pilot = importlib.import_module("roomwise_pilot").Pilot(model)
        job, controller = run.job(), run.controller()
        counts: dict[str, Any] = defaultdict(int, episodes=episodes)
        simulator = job.world.simulator(1)
        for seed in roomwise.episode_seeds(0, roomwise.Purpose.SHOW, episodes):
            controller.reset(simulator.reset(np.array([0]), np.array([seed])))
            pilot.reset()
            _follow(simulator, controller, pilot, job.built.plan.frame, counts)  # type: ignore[attr-defined]
            counts["other_endings"] += int((pilot.status == "arrived") != controller.succeeded[0])
    finally:
        sys.path.remove(str(folder))
        for name in [name for name in sys.modules if name.startswith("roomwise_pilot")]:
            del sys.modules[name]
    counts["cpu_microseconds_a_step"] = 1e6 * counts.pop("seconds") / counts["steps"]
    return dict(counts)


def _follow(simulator: Any, controller: Any, pilot: Any, frame: Any, counts: dict[str, Any]) -> None:
    hit = False
    while True:
        cells = defaultdict(list)
        for sprite in simulator.sprites(0):
            cells[sprite.kind].append((sprite.row, sprite.column))
        seen = {kind: frame.to_metres(where) if frame else where for kind, where in cells.items()}
        counts["seconds"] -= time.process_time()
        move = pilot.step(seen.pop("agent")[0], seen, hit=hit)
        counts["seconds"] += time.process_time()
        # The pilot stops at a deadline at once, and the controller only at its next exit.
        if not controller.running[0] or controller.elapsed[0] == controller.plan.goal.deadline:
            counts["other_actions"] += move is not None
            return
        actions = controller.act(simulator.observe(controller.targets))
        step = simulator.step(actions, controller.targets)
        controller.advance(step.exit, step.failed, simulator.touched())
        hit = bool(step.hit[0])
        counts["steps"] += 1
        counts["exits"] += int(step.exit[0] != roomwise.NONE)
        counts["other_actions"] += int(move is None or move.action not in (None, actions[0]))


def measure(options: argparse.Namespace) -> dict[str, Any]:
    budget = _QUICK if options.quick else {"steps": options.steps}
    common = {"workers": options.workers, "progress": False, **budget}
    cases = _cases(options.maps)
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        read = [
            {"map": f"{width} x {height} {ending}"}
            | reading(write_plan(scratch, width, height, ending), 5 if width < 2000 else 0)
            for width, height, ending in ([(95, 41, ".map")] if options.quick else SIZES)
        ]
        runs, rows = options.runs or scratch, []
        for name, given in cases.items():
            kept, donor = runs / f"{name}.json", runs / next(iter(cases)) if rows else None
            if not kept.exists():
                kept.write_text(json.dumps({"map": name} | _row(runs / name, donor, given, common)))
            rows.append(json.loads(kept.read_text()))
        export = export_agreement(roomwise.Run(runs / name), scratch / "robot", 2 if options.quick else 100)
    return {"reading": read, "certificates": rows, "export": {"map": name, **export}}


def _cases(maps: Path | None) -> dict[str, dict[str, Any]]:
    """The options of each run. The first lends its policies to the others, and the last is exported."""
    if maps is None:
        # The export is told every position, so the original must miss none either.
        return {"delivery example": {"map": None, "config": EXAMPLE, "world": {"miss_chance": 0.0}}}
    cases: dict[str, dict[str, Any]] = {}
    for path in sorted([*maps.rglob("*.map"), *maps.rglob("*.yaml")], key=lambda path: (path.stem != DONOR, path)):
        wanderers = round(roomwise.map(path, world="floorplan").facts["free_cells"] / CELLS_PER_WANDERER)
        cases[path.stem] = {"map": path, "world": "floorplan", "adversaries": wanderers}
    if not cases:
        raise roomwise.InputError("the folder holds no .map or .yaml file", maps)
    for graph in maps.rglob("depot_graph.geojson"):
        world = DEPOT | {"name": "floorplan", "route_graph": str(graph.absolute())}
        cases["depot, forklifts"] = {"map": graph.with_name("depot.yaml"), "world": world}
    return cases


def _row(folder: Path, donor: Path | None, given: dict[str, Any], common: dict[str, Any]) -> dict[str, Any]:
    result = roomwise.run(out=folder, resume=True, **given, **common)
    world, light = roomwise.Run(folder).world(), _LIGHT | common
    dodger = roomwise.synthesize(world, roomwise.baseline(world, "dodger"), **light)
    taken = donor and roomwise.synthesize(policies=donor, **given, **light)
    return {
        "rooms": len(world.graph.rooms),
        "wanderers": given.get("adversaries"),
        "training_steps": result.training.steps,
        "episodes": result.measured.episodes,
        "dodger": dodger.measured.probability,
        "measured": result.measured.probability,
        "certified": result.certified.probability,
        "transferred": taken and taken.certified.probability,
    }


def show(figures: dict[str, Any]) -> str:
    parts = {
        "Reading and cutting": figures["reading"],
        f"Certificates; transferred is with the policies of {figures['certificates'][0]['map']}": figures[
            "certificates"
        ],
        "The ONNX export against the original": [figures["export"]],
    }
    return "\n\n".join(roomwise.table(rows, title) for title, rows in parts.items())
