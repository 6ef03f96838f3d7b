"""Every command in every world, on a small and a large input, through the command line and through Python.

Budgets are tiny, so the processor seconds are what a command costs however little it learns or samples: start-up,
reading the map, planning and writing. The other benchmarks time the work that grows with a budget.
"""

import json
import subprocess
import sys
from pathlib import Path

import tomli_w

import roomwise
from benchmarks import Clock, Rows, _grid, _robot_sites, floorplans

ROOT = Path(__file__).parents[1]
_SLOW = {"training": {"steps": 300, "slots": 2, "batch": 32}, "verify": {"crossings": 8, "per_leg": 2}}
_SLOW |= {"planner": {"rounds": 0, "predict_episodes": 2}, "certificate": {"episodes": 2}}
_QUESTION = 'P=? [F<=40 "goal"]'
COMMANDS = (
    "map",
    "train",
    "run",
    "verify",
    "synthesize",
    "certify",
    "show",
    "report",
    "query",
    "prism",
    "onnx",
    "play",
)


def _text(folder, side):
    (path := folder / f"{side}.txt").write_text(roomwise.generate(side, side, crowding=0.002).text())
    return {"map": str(path)}


def _site(folder, width, height):
    racks = [(x, y, x + 8, y + 1) for x in range(3, width - 9, 11) for y in range(3, height - 3, 4)]
    corners = {"west": {"xy": [1.5, 1.5]}, "east": {"xy": [width - 1.5, height - 1.5]}}
    site = _robot_sites.draw(folder / f"site-{width}.yaml", (width, height), racks)
    return _grid.settings(False, _SLOW, {"world": {"places": corners, "people": {"count": 5}}}) | {"map": str(site)}


def _lakes(folder, count):
    doors = [{"from": f"r{n}", "exit": "goal", "to": f"r{n + 1}", "one_way": True} for n in range(count - 1)]
    doors.append({"from": f"r{count - 1}", "exit": "goal", "name": "out"})
    graph = {"env": "FrozenLake-v1", "outcome": "reward", "arguments": {"is_slippery": False}, "sharing": "all"}
    graph |= {"rooms": [f"r{n}" for n in range(count)], "doors": doors, "start": "r0", "goal": "out"}
    (path := folder / f"lakes-{count}.json").write_text(json.dumps(graph))
    return {"map": str(path)}


INPUTS = {
    "grid, 9 rooms": lambda folder: _text(folder, 3),
    "grid, 900 rooms": lambda folder: _text(folder, 30),
    "floorplan, 81 × 49": lambda folder: {"map": str(ROOT / "configs/shipped/rooms.map")},
    "floorplan, 475 × 205": lambda folder: {"map": str(floorplans.write_plan(folder, 475, 205, ".map"))},
    "robot, 25 × 15 m": lambda folder: _site(folder, 25, 15),
    "robot, 80 × 50 m": lambda folder: _site(folder, 80, 50),
    "gym, 2 rooms": lambda folder: _lakes(folder, 2),
    "gym, 50 rooms": lambda folder: _lakes(folder, 50),
    "labyrinth": lambda folder: {"world": {"name": "labyrinth"}},
    "continuous, 9 rooms": lambda folder: {"world": {"name": "continuous", "layout": "9"}},
    "continuous, 16 rooms": lambda folder: {"world": {"name": "continuous", "layout": "16"}},
    "doom, 8 monsters": lambda folder: _SLOW | {"world": {"name": "doom", "monsters": 8}},
    "doom, 20 monsters": lambda folder: _SLOW | {"world": {"name": "doom", "monsters": 20}},
}


def arguments(parser):
    parser.add_argument("--inputs", nargs="+", default=[""], help="only the inputs whose names begin so")
    parser.add_argument("--ways", nargs="+", choices=("python", "shell"), default=["python", "shell"])
    parser.add_argument("--rows", type=Path, default=Path("runs/benchmarks/commands"), help="rows and run folders")


def calls(config, folder):
    """Each command as a verb, its positional arguments and its keywords."""
    run, alone = folder / "run", {"workers": 1}
    fresh = {"config": config, "force": True, **alone}
    return {
        "map": ("map", [], {"config": config}),
        "train": ("train", [None], {"out": folder / "other", **fresh}),
        "run": ("run", [], {"out": run, **fresh}),
        "verify": ("verify", [run], alone),
        "synthesize": ("synthesize", [], {"policies": run, "out": folder / "other", **fresh}),
        "certify": ("certify", [run], alone),
        "show": ("show", [run], {}),
        "report": ("report", [run], {}),
        "query": ("query", [run, _QUESTION], {"episodes": 2, **alone}),
        "prism": ("export", [run], {"format": "prism", "out": folder / "model.prism", "force": True}),
        "onnx": ("export", [run], {"format": "onnx", "out": folder / "model.onnx", "force": True}),
        "play": ("play", [run], {"force": True}),
    }


def in_python(verb, given, keywords):
    if verb == "show":
        return str(roomwise.Run(*given).outcome)
    return getattr(roomwise, verb)(*given, **keywords, **({"progress": False} if "workers" in keywords else {}))


def in_shell(verb, given, keywords):
    options = [f"--{key}" if value is True else f"--{key}={value}" for key, value in keywords.items()]
    line = [sys.executable, "-m", "roomwise", verb, *map(str, filter(None, given)), *options]
    if (ended := subprocess.run(line, capture_output=True, text=True)).returncode:
        raise roomwise.InputError(ended.stderr)


def row(name, way, folder, commands):
    """A command that the world does not offer, such as `play` with nothing to draw, gets None."""
    folder.mkdir(parents=True, exist_ok=True)
    tables = INPUTS[name](folder)
    map = {"map": tables.pop("map")} if "map" in tables else {}
    tiny = _grid.settings(False, _grid.QUICK, {"training": {"early_stop": False}}, tables)
    (config := folder / "config.toml").write_text(tomli_w.dumps(map | tiny))
    seconds = {}
    for command, call in calls(config, folder).items():
        if command in commands:
            try:
                with Clock() as clock:
                    (in_python if way == "python" else in_shell)(*call)
                seconds[command] = round(clock.cpu, 1)
            except roomwise.InputError as error:
                print(f"{name}, {command}: {error}")
                seconds[command] = None
    return seconds


def measure(options):
    folder = options.rows.resolve()
    rows = Rows(None if options.quick else folder / "rows.json")
    names = [name for name in INPUTS if name.startswith(tuple(options.inputs))][: 1 if options.quick else None]
    row(names[0], "python", folder / "warming", ("run",))
    for way in options.ways:
        for name in names:
            commands = ("map",) if options.quick else COMMANDS
            rows.get({"input": name, "way": way}, row, name, way, folder / str(list(INPUTS).index(name)), commands)
    return {"rows": list(rows)}


def show(figures):
    return roomwise.table(figures["rows"], "Processor seconds")
