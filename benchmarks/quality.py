"""Success on the grid maps: roomwise against scripted policies, PPO, Stable-Baselines3's DQN and a flat DQN.

For each seed, roomwise trains with its defaults on rooms-9 and on each crowded map. PPO and DQN each get as much
processor time, in the same worlds with the same features and rewards. All but the flat policy are planned over.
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
LEARNERS = ("sb3", "ppo")
PEERS = (*SCRIPTS, *LEARNERS, "flat")
PEER_EPISODES = 7000
PEER_SAMPLES = {"verify": {"crossings": 8000}, "planner": {"predict_episodes": 100}, "sampling": {"chunk": 7000}}
"""Peers get the same search for a plan. Their latent models are of no interest, so they are sampled less."""


def arguments(parser):
    _grid.arguments(parser)
    parser.add_argument("--maps", nargs="+", choices=ROWS, default=list(ROWS), help="the maps to train on")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--peer-seeds", type=int, help="on how many of the seeds the peers train; by default all")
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


def our_job(seed, home, options):
    tables = _grid.settings(options.quick)
    with Clock() as clock:
        trained = _grid.trained_policies(_grid.map_of(home, options), seed=seed, **tables)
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
        rows.append({"row": row, **figures})
    curve = [[point["steps"], round(point["success"], 4)] for point in trained.curves if point["policy"] == "all"]
    training = {
        "learner": "ours",
        "map": home,
        "seed": seed,
        "cpu_seconds": round(clock.cpu, 1),
        "steps": trained.steps,
    }
    return {"training": training | {"curve": curve}, "rows": rows}


def learner_job(name, seed, home, cpu_seconds, options):
    from benchmarks import _peers

    policies, steps = _peers.LEARNERS[name](world_of(home, 1, 200, options), seed, cpu_seconds=cpu_seconds)
    rows = [{"row": row, name: rival(world_of(*row, options), policies, seed, options)} for row in ROWS[home]]
    training = {"learner": name, "map": home, "seed": seed, "cpu_seconds": cpu_seconds, "steps": steps}
    return {"training": training, "rows": rows}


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


def scripted_job(name, home, options):
    """A script has no training seed, so it is planned over once."""
    rows = []
    for row in ROWS[home]:
        world = world_of(*row, options)
        rows.append({"row": row, name: rival(world, roomwise.baseline(world, name), 0, options)})
    return {"rows": rows}


def homes(options):
    return ["crowded-9"] if options.quick else options.maps


def measure(options):
    seeds = range(1 if options.quick else options.seeds)
    results = _grid.run_jobs(our_job, [(seed, home) for seed in seeds for home in homes(options)], options)
    seeds = seeds[: options.peer_seeds]
    budgets = [(one["seed"], one["map"], one["cpu_seconds"]) for one in (result["training"] for result in results)]
    jobs = {
        learner_job: [
            (name, *one) for one in budgets for name in LEARNERS if name in options.peers and one[0] in seeds
        ],
        scripted_job: [(name, home) for name in SCRIPTS for home in homes(options) if name in options.peers],
        flat_job: [(seed,) for seed in seeds if "flat" in options.peers],
    }
    results += [result for function, some in jobs.items() for result in _grid.run_jobs(function, some, options)]
    by_row = defaultdict(list)
    for result in results:
        for row in result["rows"]:
            by_row[tuple(row["row"])].append(row)
    rows = []
    for (name, lives, room_steps), found in by_row.items():
        seeds = [one for one in found if "ours" in one]
        keys = (*PEERS, "ours", "predicted", "certified")
        means = {key: fmean(some) if (some := [one[key] for one in found if key in one]) else None for key in keys}
        failures = 1 - max(means[key] or 0 for key in ("dodger", *LEARNERS))
        worst = {
            "failure_ratio": (1 - means["ours"]) / failures if 0.002 < failures < 1 else None,
            "lowest": min(seed["ours"] for seed in seeds),
            "lowest_certified": min(seed["certified"] for seed in seeds),
            "most_timeouts": max(seed["timeouts"] for seed in seeds),
            "prediction_gap": max(abs(seed["predicted"] - seed["ours"]) for seed in seeds),
            "crossing_gap": max(seed["crossing_gap"] for seed in seeds),
        }
        rows.append({"map": name, "lives": lives, "room_steps": room_steps, **means, **worst})
    training = [result["training"] for result in results if "training" in result]
    if options.picture:
        draw([run for run in training if "curve" in run], options.picture)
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
