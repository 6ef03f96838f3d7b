"""Traffic that hunts the robot, on a site of 14 x 10 m that is full of corners. A trip ends at its first contact."""

from collections import Counter
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import roomwise
from benchmarks._robot_sites import CORNER_PLACES, CORNERS, draw, next_exits, places

TITLE = "Hunted"
TRIPS, ABLATED_TRIPS, CHUNK = 200_000, 3_000, 20_000
SECONDS = 8
"""A trip that nobody has ended by then is cut short."""
PARTS = ("latency", "sensing_error", "hidden_floor")


def hunted(folder, ignore=(), **changes):
    """The world, with three people and a vehicle that hunt at 1.6 m/s."""
    cart = {"length": 1.2, "width": 1.0, "route": [{"xy": [1.2, 8.8]}, {"xy": [2.6, 8.8]}]}
    settings = {
        "hunt": True,
        "places": places(CORNER_PLACES),
        "people": {"count": 3},
        "vehicles": {"cart": cart},
        "shield": {"ignore": list(ignore)},
        "deadline": {"limit": SECONDS},
    }
    path = draw(Path(folder, "corners.yaml"), **CORNERS, ragged=0.05)
    return roomwise.world(path, world=settings | changes)


def full_speed(simulator, targets, random):
    """Follow the route at top speed, whatever is on it."""
    return simulator.step(np.zeros(len(targets), int), targets)


def at_random(simulator, targets, random):
    """Any speed and turn rate, new at each step and mostly fast, straight to the shield."""
    commands = np.column_stack([random.uniform(-0.2, 3, len(targets)), random.normal(0, 0.8, len(targets))])
    return simulator.step_with(lambda slots: commands[slots], targets)


def learned(policy, simulator, targets, random):
    return simulator.step(policy.decide(simulator.observe(targets)).actions, targets)


def endings(world, drive, trips, seed):
    """How many of `trips` ended in each way, and the metres that they drove."""
    size, random, table = min(trips, 512), np.random.default_rng(seed), next_exits(world.graph)
    simulator, counts = world.simulator(size), Counter(dict.fromkeys(("at_fault", "struck", "arrived", "metres"), 0))
    entrances, idle = np.zeros(size, int), np.ones(size, bool)
    while True:
        slots = np.flatnonzero(idle)[: trips - counts["trips"]]
        entrances[slots] = simulator.reset(slots, random.integers(2**55, size=len(slots)))
        idle[slots], counts["trips"] = False, counts["trips"] + len(slots)
        if idle.all():
            return {key: round(count) for key, count in counts.items()}
        goals = world.site.place_exit[simulator.destinations]
        step = drive(simulator, np.where(idle, roomwise.NONE, table[entrances, goals]), random)
        entrances, arrived = np.where(step.exit >= 0, step.exit, entrances), step.exit == goals
        at_fault, ended = step.hit & (step.broken != 0), step.failed | arrived
        counts.update(at_fault=at_fault.sum(), struck=(step.hit & ~at_fault).sum(), arrived=arrived.sum())
        counts["metres"] += simulator.state.robots["metres"][ended].sum()
        idle |= ended


def mixed(options, ignore, trips, seed):
    """A third of the trips for each of the learned policy, full speed ahead and random commands."""
    policy = next(iter(roomwise.load_policies(options.policy).members.values()))
    with TemporaryDirectory() as folder:
        world, total = hunted(folder, ignore), Counter()
    for number, drive in enumerate((partial(learned, policy), full_speed, at_random)):
        total.update(endings(world, drive, (trips + number) // 3, 3 * seed + number))
    return dict(total)


def rows(options):
    for part in PARTS:
        yield f"without {part}", partial(mixed, options, [part], 30 if options.quick else ABLATED_TRIPS, 0)
    for chunk in range(1 if options.quick else TRIPS // CHUNK):
        yield f"whole shield, seed {chunk}", partial(mixed, options, [], 30 if options.quick else CHUNK, chunk)
