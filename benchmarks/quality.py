"""Success on the grid maps: roomwise against scripted policies, Stable-Baselines3 DQN and a flat DQN.

For each seed, roomwise trains with its defaults on rooms-9 and on each crowded map. Stable-Baselines3 gets as much
processor time, in the same worlds with the same features and rewards. Every policy but the flat one is planned over.
"""

from collections import defaultdict
from pathlib import Path
from statistics import fmean

import roomwise
from benchmarks import Clock, _grid
from benchmarks._grid import ALONE

ROWS = {
    "rooms-9": [
        ("rooms-9", 1, 200),
        ("rooms-9", 3, 200),
        ("rooms-25", 3, 400),
        ("rooms-25", 5, 400),
        ("rooms-49", 7, 1000),
        ("rooms-49", 1, 1000),
    ],
    "crowded-9": [("crowded-9", 1, 200), ("unseen-9", 1, 200)],
    "crowded-16": [("crowded-16", 1, 200), ("unseen-16", 1, 200)],
    "crowded-36": [("crowded-36", 1, 200), ("unseen-36", 1, 200)],
}
"""For each map that is trained on, the maps, lives and room steps that its policies are measured on."""
UNSEEN = {"unseen-9": (3, 0.028), "unseen-16": (4, 0.015), "unseen-36": (6, 0.022)}
"""Rooms a side and adversaries per cell, as in the crowded map of that size."""
SCRIPTS = ("shortest", "dodger")
PEERS = (*SCRIPTS, "sb3", "flat")
PEER_EPISODES = 7000
PEER_SAMPLES = {"verify": {"crossings": 8000}, "planner": {"predict_episodes": 100}, "sampling": {"chunk": 7000}}
"""Peers get the same search for a plan. Their latent models are of no interest, so they are sampled less."""


def arguments(parser):
    _grid.arguments(parser)
    parser.add_argument("--picture", type=Path, help="draw the learning curves in this file")


def world_of(name, lives, room_steps, options):
    if name not in UNSEEN:
        return roomwise.world(_grid.map_of(name, options), lives=lives, room_steps=room_steps)
    side, crowding = UNSEEN[name]
    layout = roomwise.generate(side, side, seed=2027, room_size=(9, 17), crowding=crowding)
    return roomwise.GridWorld(layout, roomwise.GridRules(lives=lives, room_steps=room_steps))


def rival(world, policies, seed, options, episodes=PEER_EPISODES, **more):
    tables = _grid.settings(options.quick, PEER_SAMPLES, {"certificate": {"episodes": episodes}}, more)
    return roomwise.synthesize(world, policies, seed=seed, **ALONE, **tables).measured.probability


def planned_job(seed, home, options):
    from benchmarks import _peers

    tables, world = _grid.settings(options.quick), world_of(home, 1, 200, options)
    with Clock() as clock:
        trained = _grid.trained_policies(_grid.map_of(home, options), seed=seed, **tables)
    sb3, sb3_steps = _peers.train_sb3(world, seed, cpu_seconds=clock.cpu)

    rows = []
    for row in ROWS[home]:
        world = world_of(*row, options)
        result = roomwise.synthesize(world, trained.policies, seed=seed, **ALONE, **tables)
        measured = {leg.leg: leg.value for leg in result.measured.legs}
        figures = {
            "ours": result.measured.probability,
            "predicted": result.predicted.probability,
            "certified": result.certified.probability,
            "timeouts": result.measured.timeouts / result.measured.episodes,
            "crossing_gap": max(abs(leg.value - measured.get(leg.leg, 0)) for leg in result.predicted.route),
        }
        rows.append({"row": row, **figures, "sb3": rival(world, sb3, seed, options)})
    curve = [[point["steps"], round(point["success"], 4)] for point in trained.curves if point["policy"] == "all"]
    training = {"map": home, "seed": seed, "cpu_seconds": clock.cpu, "steps": trained.steps, "sb3_steps": sb3_steps}
    return {"training": training | {"curve": curve}, "rows": rows}


def flat_job(seed, options):
    """Our Rainbow with our budget, on a map whose doors are floor. It trains where it is dangerous."""
    from benchmarks._peers import flattened

    tables = _grid.settings(options.quick, {"training": {"practice": False, "patience": 0}, "latent": {"every": 10**9}})
    policies = _grid.trained_policies(flattened(world_of("crowded-16", 1, 200, options)), seed=seed, **tables).policies
    nothing_to_plan = {"verify": {"crossings": 20}, "planner": {"rounds": 0}}
    rows = []
    for row in (row for home in homes(options) for row in ROWS[home]):
        world = flattened(world_of(*row, options))
        rows.append({"row": row, "flat": rival(world, policies, seed, options, **nothing_to_plan)})
    return {"rows": rows}


def scripted_job(name, options):
    """A script has no training seed, so it is planned over once, and measured on all its episodes at once."""
    rows = []
    for row in (row for home in homes(options) for row in ROWS[home]):
        world = world_of(*row, options)
        rows.append({"row": row, name: rival(world, roomwise.baseline(world, name), 0, options, 3 * PEER_EPISODES)})
    return {"rows": rows}


def job(seed, home, options):
    if home in SCRIPTS:
        return scripted_job(home, options)
    return flat_job(seed, options) if home == "flat" else planned_job(seed, home, options)


def homes(options):
    return ["crowded-9"] if options.quick else list(ROWS)


def measure(options):
    seeds = range(1 if options.quick else options.seeds)
    jobs = [(seed, home) for seed in seeds for home in homes(options)]
    jobs += [(0, name) for name in SCRIPTS] + [(seed, "flat") for seed in seeds]
    results = _grid.run_jobs(job, jobs, options)
    by_row = defaultdict(list)
    for result in results:
        for row in result["rows"]:
            by_row[tuple(row["row"])].append(row)
    rows = []
    for (name, lives, room_steps), found in by_row.items():
        seeds = [one for one in found if "ours" in one]
        keys = (*PEERS, "ours", "predicted", "certified")
        means = {key: fmean(one[key] for one in found if key in one) for key in keys}
        failures = 1 - max(means["dodger"], means["sb3"])
        worst = {
            "failure_ratio": (1 - means["ours"]) / failures if failures > 0.01 else None,
            "lowest": min(seed["ours"] for seed in seeds),
            "lowest_certified": min(seed["certified"] for seed in seeds),
            "most_timeouts": max(seed["timeouts"] for seed in seeds),
            "prediction_gap": max(abs(seed["predicted"] - seed["ours"]) for seed in seeds),
            "crossing_gap": max(seed["crossing_gap"] for seed in seeds),
        }
        rows.append({"map": name, "lives": lives, "room_steps": room_steps, **means, **worst})
    training = [result["training"] for result in results if "training" in result]
    if options.picture:
        draw(training, options.picture)
    return {"rows": rows, "training": [{key: run[key] for key in run if key != "curve"} for run in training]}


def draw(training, path):
    from matplotlib.figure import Figure

    figure = Figure((7, 3.2), layout="constrained")
    axes = figure.subplots()
    for run in training:
        steps, success = zip(*run["curve"], strict=True)
        colour, label = f"C{list(ROWS).index(run['map'])}", run["map"] if run["seed"] == 0 else None
        axes.plot([step / 1e6 for step in steps], success, color=colour, label=label, linewidth=1)
    axes.set(xlabel="million steps", ylabel="training crossings that succeed", ylim=(0.5, 1))
    axes.legend(title="trained on (a line per seed)", frameon=False)
    axes.grid(alpha=0.3)
    figure.savefig(path, dpi=110)


def show(figures):
    names = ("map", "lives", "room_steps")
    means = [{key: row[key] for key in (*names, *PEERS, "ours", "failure_ratio")} for row in figures["rows"]]
    worst = ("lowest", "lowest_certified", "most_timeouts", "prediction_gap", "crossing_gap")
    return "\n\n".join(
        [
            roomwise.table(means, "Success, as means over seeds"),
            roomwise.table([{key: row[key] for key in names + worst} for row in figures["rows"]], "Our worst seed"),
            roomwise.table(figures["training"], "Training"),
        ]
    )
