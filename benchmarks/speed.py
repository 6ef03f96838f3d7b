"""Time to a good controller, how busy training keeps the cores, simulator steps, and time per action.

All learners have schedules that span the budget, so each trains afresh on a ladder of budgets. The time is that
of the first rung whose controller measures 0.99 on rooms-9 under our planner. Imports and compiling are not counted.
Run it on a quiet machine.
"""

import os
import time
from statistics import median

import numpy as np

import roomwise
from benchmarks import Clock, _grid
from benchmarks._grid import ALONE

AIM = 0.99
LADDER = [round(25 * 2 ** (rung / 2)) * 1000 for rung in range(15)]
JUDGE = {
    "verify": {"crossings": 2000},
    "planner": {"rounds": 3, "episodes": 400, "predict_episodes": 100},
    "certificate": {"episodes": 2000},
}
PARTS = ("learning", "training", "simulator", "acting")


def arguments(parser):
    _grid.arguments(parser, jobs=False)
    parser.add_argument("--only", choices=PARTS, action="append", help="measure just this part")


def learning(options):
    from benchmarks import _peers

    map = _grid.map_of("rooms-9", options)
    world = roomwise.world(map)

    def ours(seed, steps):
        tables = _grid.settings(options.quick, {"training": {"steps": steps}, "latent": {"walks": 0}})
        return _grid.trained_policies(map, seed=seed, **tables).policies

    def peer(name):
        threads = len(os.sched_getaffinity(0))
        return lambda seed, steps: _peers.LEARNERS[name](world, seed, steps=steps, threads=threads)[0]

    rows = []
    for name, train in (("roomwise", ours), ("SB3 DQN", peer("sb3")), ("PPO", peer("ppo"))):
        train(0, 4000)
        for seed in range(1 if options.quick else options.seeds):
            for steps in [4000] if options.quick else LADDER:
                with Clock() as clock:
                    policies = train(seed, steps)
                result = roomwise.synthesize(world, policies, **ALONE, **_grid.settings(options.quick, JUDGE))
                if result.measured.probability >= AIM:
                    break
            row = {"learner": name, "seed": seed, "steps": steps, "seconds": clock.wall, "cpu_seconds": clock.cpu}
            rows.append(row | {"measured": result.measured.probability})
    return rows


def training(options):
    """A whole default budget, with the fitting of the latent model that ends it."""
    rows = []
    for name in ("rooms-9", "crowded-36")[: 1 if options.quick else None]:
        _grid.trained_policies(name, **_grid.QUICK)
        with Clock() as clock:
            steps = _grid.trained_policies(name, **_grid.settings(options.quick)).steps
        rows.append({"map": name, "steps": steps, "seconds": clock.wall, "busy_cores": clock.cpu / clock.wall})
    return rows


def rate(function, seconds):
    """Calls per second."""
    function()
    calls, began = 0, time.perf_counter()
    while (passed := time.perf_counter() - began) < seconds:
        function()
        calls += 1
    return calls / passed


def simulator(options):
    """Random actions, with observations and resets, each through its Gymnasium environment."""
    import gymnasium

    random, seconds = np.random.default_rng(0), 0.05 if options.quick else 2
    minigrid = gymnasium.make("minigrid:MiniGrid-FourRooms-v0")
    minigrid.reset(seed=0)

    def step_minigrid():
        _, _, terminated, truncated, _ = minigrid.step(int(random.integers(3)))
        if terminated or truncated:
            minigrid.reset()

    peer = rate(step_minigrid, seconds)
    rows = [{"simulator": "Minigrid FourRooms", "steps_per_second": round(peer), "ratio": 1.0}]
    for name, size in (("rooms-9", 1024), ("rooms-9", 4096), ("rooms-49", 4096), ("crowded-36", 4096)):
        envs = gymnasium.make_vec("roomwise.envs:roomwise/Grid-v0", size, map=_grid.map_of(name, options))
        envs.reset(seed=0)
        ours = size * rate(lambda envs=envs, size=size: envs.step(random.integers(4, size=size)), seconds)
        label = f"roomwise {name}, {size:,} at once"
        rows.append({"simulator": label, "steps_per_second": round(ours), "ratio": ours / peer})
    return rows


def acting(options):
    """Along episodes on crowded-9, where a view seldom comes up twice. Only the calls that choose are timed."""
    import torch

    from benchmarks import _peers

    torch.set_num_threads(1)
    world, controller = (
        roomwise.world("crowded-9"),
        roomwise.synthesize("crowded-9", **ALONE, **_grid.QUICK).controller(),
    )
    peer, rows = _peers.sb3_model(world, 0, 1000), []
    for size, steps in ((1, 3), (1, 3000), (1024, 100)):
        simulator, seconds, asked = world.simulator(size), np.zeros(2), 0
        controller.open(size)
        for number in range(3 if options.quick else steps):
            if len(idle := np.flatnonzero(~controller.running)):
                controller.reset(simulator.reset(idle, number * size + idle), idle)
            seen, began = simulator.observe(controller.targets), time.perf_counter()
            actions, between = controller.act(seen), time.perf_counter()
            peer.predict(seen["view"], deterministic=True)
            seconds, asked = seconds + (between - began, time.perf_counter() - between), asked + size
            step = simulator.step(actions, controller.targets)
            controller.advance(step.exit, step.failed)
        rows.append({"batch": size} | dict(zip(("roomwise µs", "SB3 DQN µs"), 1e6 * seconds / asked, strict=True)))
    return rows[1:]  # the first only warms up


def measure(options):
    parts = options.only or PARTS
    chosen = [part for part in (learning, training, simulator, acting) if part.__name__ in parts]
    figures = {part.__name__: part(options) for part in chosen}
    if "learning" in figures:
        ours, *theirs = (
            median(row["seconds"] for row in figures["learning"] if row["learner"] == name)
            for name in ("roomwise", "SB3 DQN", "PPO")
        )
        figures["time_ratio"] = ours / min(theirs)
    return figures


def show(figures):
    tables = [roomwise.table(figures[part], part.capitalize()) for part in PARTS if part in figures]
    if "time_ratio" in figures:
        tables.insert(1, f"Our median time is {figures['time_ratio']:.2f} of the quicker peer's.")
    return "\n\n".join(tables)
