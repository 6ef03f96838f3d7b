"""Generated floors to train on: typical indoor layouts, with more obstacles than most buildings have."""

import math

import numpy as np

from rooms.floorplans.cut import find_cut
from rooms.floorplans.vehicles import drive
from rooms.grid.layout import DOOR, FLOOR, START, WALL, WANDERER, Layout
from rooms.grid.rules import GridRules, Traffic, Vehicle
from rooms.grid.tracker import body, footprint
from rooms.grid.world import GridWorld

SIDE = 72
VEHICLES = ((8, 4), (8, 4), (8, 4), (8, 4), (5, 3), (5, 3), (2, 2), (2, 2))
"""Lengths and widths in cells."""


def practice_worlds(rules: GridRules, traffic: Traffic, speed: float, seed: int) -> list[GridWorld]:
    """Three worlds: aisles, offices, and a hall in which vehicles drive at `speed` cells a step."""
    random = np.random.default_rng(seed)
    rules = rules.model_copy(update={"room_rewards": {}})
    aisles, offices, hall, fleet = _aisles(random), _offices(random), _hall(random), _fleet(speed, random)
    # Fewer wanderers where each is wider, so that a straight way meets as many.
    width, traffic = math.sqrt(len(body(0, 0, traffic.reach))), Traffic(traffic.reach, traffic.stops)
    return [
        GridWorld(_busy(free, crowd / width, random), rules, vehicles, traffic=traffic, scatter=True)
        for free, crowd, vehicles in ((aisles, 0.025, []), (offices, 0.04, []), (hall, 0.02, fleet))
    ]


def _lines(random: np.random.Generator, gaps: tuple[int, int], widths: list[int]) -> np.ndarray:
    """Which rows belong to a line, for lines of the given widths with gaps between them."""
    lengths = np.column_stack([random.choice(widths, SIDE), random.integers(*gaps, SIDE, endpoint=True)])
    return np.tile([True, False], SIDE).repeat(lengths.ravel())[:SIDE]


def _aisles(random: np.random.Generator) -> np.ndarray:
    free = _lines(random, (1, 3), [1, 1, 1, 1, 2])[:, None] | _lines(random, (5, 14), [1, 1, 1, 2])
    free[:, -8:] = True
    return free


def _offices(random: np.random.Generator) -> np.ndarray:
    """Small rooms with doors, and corridors where a wall is missing."""
    rows, columns = (np.flatnonzero(_lines(random, (3, 7), [1])) for _ in range(2))
    free = np.ones((rows[-1] + 1, columns[-1] + 1), bool)
    free[rows] = free[:, columns] = False
    for view, walls, crossings in ((free, rows, columns), (free.T, columns, rows)):
        for wall in walls[1:-1]:
            for first, end in zip(crossings[:-1] + 1, crossings[1:], strict=True):
                if (kind := random.random()) < 0.15:
                    view[wall, first:end] = True
                elif kind < 0.8:
                    view[wall, random.integers(first, end)] = True
    return free


def _hall(random: np.random.Generator) -> np.ndarray:
    free = np.ones((SIDE, SIDE), bool)
    corners, sizes = random.integers(SIDE, size=(40, 2)), random.integers(1, 7, (40, 2))
    for (top, left), (height, width) in zip(corners, sizes, strict=True):
        free[top : top + height, left : left + width] = False
    return free


def _fleet(speed: float, random: np.random.Generator) -> list[Vehicle]:
    """Each drives a loop of straight lanes and one slanting lane."""
    fleet = []
    for length, width in VEHICLES:
        (top, left), (bottom, right) = random.uniform(2, SIDE / 2, 2), random.uniform(SIDE / 2, SIDE - 3, 2)
        stops = np.array([(top, left), (top, right), (bottom, right), (bottom, (left + right) / 2)])
        poses = drive(stops, math.hypot(length, width) / 2 + 1)
        fleet.append(Vehicle([footprint(*pose, length, width, 1.2) for pose in poses], speed))
    return fleet


def _busy(free: np.ndarray, crowd: float, random: np.random.Generator) -> Layout:
    """The floor cut into rooms, with wanderers on a share `crowd` of it, and many starts and places."""
    cells = np.where(find_cut(free, 24, 2, 9), DOOR, np.where(free, FLOOR, WALL)).astype(np.uint8)
    spots = random.permutation(np.flatnonzero(cells == FLOOR))
    cells.flat[spots[: round(crowd * len(spots))]] = WANDERER
    cells.flat[spots[-50:]] = START
    places = {f"p{spot}": (divmod(spot, cells.shape[1]),) for spot in spots[-80:-50].tolist()}
    return Layout(cells, places, "a practice floor")
