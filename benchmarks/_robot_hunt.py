"""Traffic that hunts the robot, on a site of 14 x 10 m full of corners. Trips are short: most end in a strike."""

from collections import Counter
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import roomwise
from benchmarks._robot_sites import CORNER_PLACES, CORNERS, draw, next_exits, places

TITLE = "Hunted"
CHUNKS, CHUNK, ABLATED_TRIPS = 4, 16_700, 400
"""For each of the three drivers."""
SECONDS, STANDING_STEPS = 8, 5
"""A trip is cut short after these seconds, or once a hunter has kept the robot standing for these steps."""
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
    size, random, table = min(trips, 1024), np.random.default_rng(seed), next_exits(world.graph)
    simulator, counts = world.simulator(size), Counter(dict.fromkeys(("at_fault", "struck", "arrived", "metres"), 0))
    entrances, stood, idle = np.zeros(size, int), np.zeros(size, int), np.ones(size, bool)
    while True:
        slots = np.flatnonzero(idle)[: trips - counts["trips"]]
        entrances[slots] = simulator.reset(slots, random.integers(2**55, size=len(slots)))
        idle[slots], counts["trips"] = False, counts["trips"] + len(slots)
        if idle.all():
            return {key: round(count) for key, count in counts.items()}
        goals = world.site.place_exit[simulator.destinations]
        step = drive(simulator, np.where(idle, roomwise.NONE, table[entrances, goals]), random)
        entrances, arrived = np.where(step.exit >= 0, step.exit, entrances), step.exit == goals
        robots = simulator.state.robots
        stood = np.where(~idle & (robots["speed"] == 0) & (robots["metres"] > 0), stood + 1, 0)
        at_fault, ended = step.hit & (step.broken != 0), step.failed | arrived | (stood == STANDING_STEPS)
        counts.update(at_fault=at_fault.sum(), struck=(step.hit & ~at_fault).sum(), arrived=arrived.sum())
        counts["metres"] += robots["metres"][ended].sum()
        idle |= ended


def hunt(options, driver, ignore, trips, seed):
    drive = {"full speed": full_speed, "random": at_random}.get(driver)
    drive = drive or partial(learned, next(iter(roomwise.load_policies(options.policy).members.values())))
    with TemporaryDirectory() as folder:
        return endings(hunted(folder, ignore), drive, 10 if options.quick else trips, seed)


def rows(options):
    for number, driver in enumerate(("full speed", "random", "learned")):
        for part in PARTS:
            yield f"{driver}, without {part}", partial(hunt, options, driver, [part], ABLATED_TRIPS, number)
        for seed in range(number * CHUNKS, number * CHUNKS + (1 if options.quick else CHUNKS)):
            yield f"{driver}, whole shield, seed {seed}", partial(hunt, options, driver, [], CHUNK, seed)


def summary(rows):
    lines = []
    for shield in ("whole shield", *(f"without {part}" for part in PARTS)):
        at_fault, trips = (sum(row[key] for row in rows if shield in row["row"]) for key in ("at_fault", "trips"))
        lines.append(f"{shield}: {at_fault:,} of {trips:,} trips ended at fault")
    return "\n".join(lines)
