"""The labyrinth: the training steps that certify 0.99 within 200 steps, and each bound beside the exact probability."""

import argparse
from collections import defaultdict
from statistics import median
from typing import Any

import numpy as np

import roomwise
from benchmarks import Clock

TARGET = 0.99
PEER = {"training_steps": 1_325_000, "predicted": 0.959, "measured": 0.978}
"""Neary et al.'s recorded runs, over ten seeds: the median steps, and the mean of two estimates with no confidence."""

_AHEAD = {"east": (0, 1), "south": (1, 0), "west": (0, -1), "north": (-1, 0)}
_QUICK = {"verify": {"per_leg": 8}, "planner": {"rounds": 1, "episodes": 40, "predict_episodes": 40}, "episodes": 100}


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--steps", type=int, help="training steps before the first attempt to certify")
    parser.add_argument("--shaping", type=float, help="the training reward for a step towards the target")


def exact_probability(world: Any, result: roomwise.Result) -> float:
    """The controller's chance of success, from the task's rules and not from the simulator.

    The chance of each pose is pushed forward step by step, apart for each leg that the controller may be on.
    """
    cells, exits, plan, slip = world.text.splitlines(), world.graph.exits, result.plan, world.settings.slip
    zones, ahead = world.zones(), list(_AHEAD.values())
    doors = {(exit.position, exit.direction): index for index, exit in enumerate(exits)}
    poses = np.indices((*zones.shape, len(ahead))).reshape(3, -1)
    tables: dict[tuple[int, int], np.ndarray] = {}

    def leg_after(entrance: int, elapsed: int) -> tuple[int, int]:
        targets, members = plan.choose(np.array([entrance]), np.array([plan.goal.initial]), np.array([elapsed]))
        leg = int(targets[0]), int(members[0])
        if leg not in tables and leg[0] != roomwise.NONE:
            seen = world.observation(*poses, np.full(poses.shape[1], leg[0]))
            tables[leg] = result.policies.members[plan.policies[leg[1]]].decide(seen).actions.reshape(*zones.shape, -1)
        return leg

    chances, won = {(leg_after(world.graph.starts[0], 0), 1, 1, 0): 1.0}, 0.0
    for elapsed in range(1, (plan.goal.deadline or 0) + 1):
        before, chances = chances, defaultdict(float)
        for (leg, row, column, heading), chance in before.items():
            if leg[0] == roomwise.NONE:
                continue
            left, right, forward = chance * (
                slip / 3 + (1 - slip) * (np.arange(3) == tables[leg][row, column, heading])
            )
            chances[leg, row, column, (heading - 1) % 4] += left
            chances[leg, row, column, (heading + 1) % 4] += right
            there = row + ahead[heading][0], column + ahead[heading][1]
            symbol = cells[there[0]][there[1]]
            if symbol == "G":
                won += forward
            elif symbol == "#":
                chances[leg, row, column, heading] += forward
            elif symbol != "L":
                if cells[row][column] == "D" and zones[there] != exits[leg[0]].room:
                    leg = leg_after(doors[(row, column), list(_AHEAD)[heading]], elapsed)
                chances[leg, *there, heading] += forward
    return float(won)


def measure(options: argparse.Namespace) -> dict[str, Any]:
    settings: dict[str, Any] = {"world": {"name": "labyrinth"}, "steps": options.steps, "target": TARGET}
    if options.shaping is not None:
        settings["world"]["shaping"] = options.shaping
    if options.quick:
        settings |= _QUICK | {"steps": 4000, "target": None, "compositional": {"steps": 20_000}}
    world, runs = roomwise.world(**settings), []
    for seed in range(1 if options.quick else options.seeds):
        with Clock() as clock:
            result = roomwise.run(seed=seed, workers=1, progress=False, **settings)
        assert result.measured is not None
        runs.append(
            {
                "seed": seed,
                "training_steps": result.training.steps,
                "certification_steps": result.certified.steps,
                "attempt": result.certified.attempt,
                "certified": result.certified.probability,
                "exact": exact_probability(world, result),
                "predicted": result.predicted.probability,
                "measured": result.measured.probability,
                "cpu_seconds": round(clock.cpu, 1),
            }
        )
    middle = {key: median(run[key] for run in runs) for key in runs[0]} | {"seed": "median"}
    sound = all(run["certified"] <= run["exact"] for run in runs)
    return {"runs": runs, "median": middle, "never_above_exact": sound, "peer": PEER}


def show(figures: dict[str, Any]) -> str:
    table = roomwise.table([*figures["runs"], figures["median"]], "Labyrinth, within 200 steps")
    return f"{table}\n\nNeary et al. trained for a median of {figures['peer']['training_steps']:,} steps."
