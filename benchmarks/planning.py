"""The planner: what reading the latent class gains, planning with no simulation, its growth, and three hard maps.

Each seed trains once, on crowded-9, and those policies serve every map. With `--release`, the crowded maps get
policies that the release trains, so that its planner can use them too.
"""

import json
import os
import pickle
import subprocess
import sys
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import networkx as nx
import numpy as np

import roomwise
from benchmarks import Clock, _grid
from benchmarks._grid import ALONE
from benchmarks.quality import world_of
from roomwise import shipped

CROWDED = ("crowded-9", "unseen-9", "crowded-16", "unseen-16", "crowded-36", "unseen-36")
GENERATED = {"25": (5, 0.033), "100": (10, 0.028), "400": (20, 0.02)}
"""By their rooms, the rooms a side and the adversaries per cell of the maps that are planned with no simulation."""
SIZES = {"250": (10, 25), "2500": (50, 50)}
HARD = ("wide-door", "blocked", "places")
PARTS = {"release": CROWDED, "classes": CROWDED, "unsampled": tuple(GENERATED), "growth": tuple(SIZES), "hard": HARD}
PLACES = "abcdefgh"
IN_RELEASE = """
import json, sys, roomwise
verb, keywords = sys.argv[1], json.loads(sys.argv[2])
result = getattr(roomwise, verb)(**keywords, workers=1, progress=False)
print(result.measured.probability if verb == "synthesize" else 0)
"""


def arguments(parser):
    _grid.arguments(parser)
    parser.add_argument(
        "--policies", type=Path, help='a run folder of grid policies, or "shipped", in place of training'
    )
    parser.add_argument("--release", type=Path, help="a checkout of release 0.1.0, to compare with its planner")
    parser.add_argument("--release-policies", type=Path, help="a run folder of that release, in place of training")
    parser.add_argument("--only", nargs="+", default=[], metavar="NAME", help="parts or maps; by default all")
    parser.add_argument("--episodes", type=int, default=10_000, help="to measure each plan")
    parser.add_argument("--budget", type=float, default=1, help="a factor on the samples that verify and plan take")
    parser.add_argument("--hard", type=Path, help="a folder with a wide-door.cut and a places.txt, in place of ours")


def tables_of(options, **planner):
    budgets = {
        "verify": {"crossings": round(40_000 * options.budget)},
        "planner": {"episodes": round(2000 * options.budget), "steps": round(2e6 * options.budget), **planner},
        "certificate": {"episodes": options.episodes},
    }
    return _grid.settings(options.quick, budgets, {"planner": {"predict_episodes": 1}})


def planned(world, policies, seed, options, spec="F goal", **planner):
    return roomwise.synthesize(world, policies, seed=seed, spec=spec, **ALONE, **tables_of(options, **planner))


def in_release(options, verb, **keywords):
    """Call a function of the release's API in its checkout, and return the success that it measured."""
    checkout = options.release.resolve()
    command = [sys.executable, "-c", IN_RELEASE, verb, json.dumps(keywords, default=lambda path: str(path.resolve()))]
    return float(subprocess.check_output(command, cwd=checkout, env=os.environ | {"PYTHONPATH": str(checkout)}))


def release(name, policies, seed, options):
    (map := options.trained / f"{name}-{seed}.txt").write_text(world_of(name, 1, 200, options).layout.text())
    given = {"map": map, "policies": run_of(True, seed, options), "seed": seed, **tables_of(options)}
    return {"measured": in_release(options, "synthesize", **given)}


def classes(name, policies, seed, options):
    world = world_of(name, 1, 200, options)
    read, hidden = (planned(world, policies, seed, options, classes=reads) for reads in (True, False))
    figures = {"class_hidden": hidden.measured.probability, "class_read": read.measured.probability}
    return figures | {"predicted": read.predicted.probability, "its_steps": read.predicted.steps}


def unsampled(name, policies, seed, options):
    side, crowding = GENERATED[name]
    world = roomwise.GridWorld(roomwise.generate(side, side, seed=7000 + seed, room_size=(9, 17), crowding=crowding))
    alone, sampled = (planned(world, policies, seed, options, sample=sample) for sample in (False, True))
    figures = {"predicted": alone.predicted.probability, "measured": alone.measured.probability}
    return figures | {"sampled_plan": sampled.measured.probability, "its_steps": sampled.predicted.steps}


def growth(name, policies, seed, options):
    """From a map's cells to a result of one episode, after a small map has paid for imports and compiling."""
    for shape in ((2, 2), (3, 4) if options.quick else SIZES[name]):
        layout = roomwise.generate(*shape, seed=7000 + seed, room_size=(9, 17), crowding=0.01)
        with Clock() as clock:
            world = roomwise.GridWorld(layout)
            result = roomwise.synthesize(world, policies, seed=seed, episodes=1, planner={"sample": False}, **ALONE)
    return {"cpu_seconds": clock.cpu, "crossings": len(result.predicted.route)}


def hard(name, policies, seed, options):
    spec, given = "F goal", options.hard
    if name == "wide-door":
        world = roomwise.world(given / "wide-door.cut") if given else _world(_wide_door())
    elif name == "blocked":
        world = _world(_blocked(4 if options.quick else 50), room_steps=20, adversary_speed=0)
    else:
        world = roomwise.world(given / "places.txt") if given else _world(_places())
        spec = " & ".join(f"F {place}" for place in PLACES)
    result = planned(world, policies, seed, options, spec)
    figures = {"predicted": result.predicted.probability, "measured": result.measured.probability}
    return figures | {"crossings": len(result.predicted.route)}


def _world(cells, **rules):
    return roomwise.GridWorld(roomwise.parse_layout("\n".join(map("".join, cells))), roomwise.GridRules(**rules))


def _wide_door():
    """An empty hall, which three crossings pass, along a door as wide as itself."""
    cells = np.full((12, 40), ".")
    cells[[0, 4, -1]] = cells[:, [0, -1]] = cells[4:, [6, 33]] = "#"
    cells[4, 7:33] = cells[6, [6, 33]] = "X"
    cells[6, 2], cells[6, 37] = "I", "G"
    return cells


def _blocked(side, share=0.15):
    """A lattice of tiny crossroads, of which something parked blocks a share. Some route has no risk at all."""
    for seed in range(100):
        parked = np.random.default_rng(seed).random((side, side)) < share
        parked[0, 0] = parked[-1, -1] = False
        lattice = nx.grid_2d_graph(side, side).subgraph(map(tuple, np.argwhere(~parked).tolist()))
        if nx.has_path(lattice, (0, 0), (side - 1, side - 1)):
            break
    cells = np.full((4 * side + 1,) * 2, "#")
    cells[2::4, 1:-1] = cells[1:-1, 2::4] = "."
    cells[2::4, 4:-1:4] = cells[4:-1:4, 2::4] = "X"
    cells[2::4, 2::4][parked] = "5"
    cells[2, 2], cells[-3, -3] = "I", "G"
    return cells


def _places():
    """Twelve quiet rooms, with eight places to visit in any order."""
    layout = roomwise.generate(3, 4, seed=7000, crowding=0.002)
    cells = np.array([list(row) for row in layout.text().replace(" ", ".").split()])
    cells.flat[np.random.default_rng(0).choice(np.flatnonzero(cells == "."), len(PLACES), replace=False)] = [*PLACES]
    return cells


def is_released(part, options):
    """Whether this part uses the release's policies."""
    return bool(options.release) and part in ("release", "classes")


def run_of(released, seed, options):
    given = options.release_policies if released else options.policies
    return given or options.trained / f"{'released' if released else 'policies'}-{seed}"


def fitted_path(released, seed, options):
    return options.trained / f"{'released' if released else 'policies'}-{seed}.pickle"


def prepare(released, seed, options):
    """Train unless policies are given, and fit their model as training does if they have none."""
    if (path := fitted_path(released, seed, options)).exists():
        return
    folder = run_of(released, seed, options)
    given = {"map": "crowded-9", "out": folder, "seed": seed, "resume": folder.exists()} | _grid.settings(options.quick)
    if released and not options.release_policies:
        in_release(options, "train", **given)
    elif not (released or options.policies):
        roomwise.train(**given, **ALONE)
    policies = shipped.load("grid").policies if str(folder) == shipped.NAME else roomwise.load_policies(folder)
    path.write_bytes(pickle.dumps(policies if policies.model else roomwise.fit_model(folder, seed=seed, **ALONE)))


def job(part, name, seed, options):
    policies = pickle.loads(fitted_path(is_released(part, options), seed, options).read_bytes())
    measured = {"release": release, "classes": classes, "unsampled": unsampled, "growth": growth, "hard": hard}[part]
    sizes = {} if part == "growth" else {"budget": options.budget, "episodes": options.episodes}
    return {"part": part, "map": name, "seed": seed, **sizes, **measured(name, policies, seed, options)}


def measure(options):
    seeds = range(1 if options.quick else options.seeds)
    jobs = [
        (part, name, seed)
        for seed in seeds
        for part, names in PARTS.items()
        for name in names[: 1 if options.quick else None]
        if (not options.only or {part, name} & set(options.only)) and (options.release or part != "release")
    ]
    with TemporaryDirectory() as scratch:
        options.trained = options.keep or Path(scratch)
        options.trained.mkdir(parents=True, exist_ok=True)
        for released, seed in sorted({(is_released(part, options), seed) for part, _, seed in jobs}):
            prepare(released, seed, options)
        rows = _grid.run_jobs(job, jobs, options)
    figures = {part: [row for row in rows if row["part"] == part] for part in PARTS}
    if found := figures["classes"]:
        # Each row is held against whichever did better on it.
        old = {(row["map"], row["seed"]): row["measured"] for row in figures["release"]}
        rival = fmean(1 - max(row["class_hidden"], old.get((row["map"], row["seed"]), 0)) for row in found)
        figures["failure_ratio"] = fmean(1 - row["class_read"] for row in found) / rival if rival else None
    return figures


def show(figures):
    titles = {
        "release": "Success under the planner of release 0.1.0",
        "classes": "Success with the latent class hidden and read",
        "unsampled": "Generated maps of so many rooms, planned from the model alone",
        "growth": "Planning from the model alone",
        "hard": "Hard maps",
    }
    tables = [
        roomwise.table([{key: row[key] for key in row if key != "part"} for row in figures[part]], title)
        for part, title in titles.items()
        if figures[part]
    ]
    ratio = figures.get("failure_ratio")
    return "\n\n".join(
        [*tables, *([f"Reading the class fails {ratio:.2f} times as often as the best rival."] if ratio else [])]
    )
