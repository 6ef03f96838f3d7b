"""Advice for the grid world: a scenario that requests the move of the scripted dodger, and blocks nothing."""

from types import SimpleNamespace

import numpy as np

import roomwise
from roomwise.scenarios import Sensor, scenario, sync

MOVES = ("right", "down", "left", "up")
DODGER = roomwise.world().baselines()["dodger"]
NO_CHANCE = SimpleNamespace(random=np.zeros)
"""A sensor must depend on the observation alone, so the dodger's ties go to its first move."""


def dodger_goes(move):
    return lambda observations: roomwise.world_actions(observations, DODGER(observations, NO_CHANCE)) == move


SENSORS = [Sensor(f"best {name}", dodger_goes(move)) for move, name in enumerate(MOVES)]


@scenario(reward=0.01)
def dodge():
    while True:
        best = yield sync(wait=[f"best {name}" for name in MOVES])
        yield sync(request=best.removeprefix("best "), wait=MOVES)
