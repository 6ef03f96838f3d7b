"""The labyrinth's floor: its rooms, its exits, and where each action leads.

A *pose* numbers a cell and a heading. A door's cell belongs to both of its rooms, and the door is passed on the step
off it into the other room. So turning round in a doorway passes nothing, and every exit leaves the agent in one pose.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.csgraph import shortest_path

from rooms.graph import OUTSIDE, Exit, Room, RoomGraph
from rooms.protocol import NONE, Observation

TEXT = """\
####################
#>...#.............#
#....D.............#
#....#.............#
#....#.............#
###D######D###D#####
#.......#....#.....#
#.LLL...#....#.....#
#.....LL#....#.....#
#.......#....#.....#
#####D###....#.....#
#.......#....#.....#
#..LL...#....#.....#
#.......#....#.....#
#.....LL#....#.....#
###D############D###
#..................#
#..................#
#G.................#
####################
"""
CELLS = np.array([list(line) for line in TEXT.splitlines()])
ROOM_NAMES = ("north-west", "north-east", "upper lava", "dead end", "east", "lower lava", "south")
"""In reading order of each room's first cell."""

HEADINGS = {"east": (0, 1), "south": (1, 0), "west": (0, -1), "north": (-1, 0)}
"""Clockwise, each as a step in rows and columns."""
ACTIONS = ("left", "right", "forward")
POSES = (*CELLS.shape, len(HEADINGS))
"""The shape that a pose is a flat index into: row, column, heading."""


@dataclass(frozen=True)
class LabyrinthFloor:
    """The labyrinth's room graph and its deterministic transitions, as lookup tables."""

    graph: RoomGraph
    zones: np.ndarray
    """[row, column]: the cell's room, or -1 for a wall or a door."""
    following: np.ndarray
    """[pose, action]: the next pose."""
    lava: np.ndarray
    """[pose]"""
    entry: np.ndarray
    """[exit]: the pose just after passing it."""
    passing: np.ndarray
    """[room, pose]: the exit that the agent passes by coming to stand there, or `NONE`."""
    distance: np.ndarray
    """[exit, pose]: the fewest steps to the exit. Only walls count, so it gives no warning of lava."""
    dry_distance: np.ndarray
    """The same, going round lava."""


def pose_at(row: int, column: int, heading: int) -> int:
    return int(np.ravel_multi_index((row, column, heading), POSES))


def _following() -> np.ndarray:
    following = np.zeros((np.prod(POSES), len(ACTIONS)), np.int32)
    for row, column in np.argwhere(CELLS != "#"):
        for heading, (down, right) in enumerate(HEADINGS.values()):
            ahead = (row, column) if CELLS[row + down, column + right] == "#" else (row + down, column + right)
            turns = [pose_at(row, column, (heading + turn) % len(HEADINGS)) for turn in (-1, 1)]
            following[pose_at(row, column, heading)] = [*turns, pose_at(*ahead, heading)]
    return following


def _exits(zones: np.ndarray) -> list[tuple[Exit, list[int]]]:
    """Each exit, with the poses in which it leaves the agent."""
    exits = []
    for row, column in np.argwhere(CELLS == "D").tolist():
        for heading, (direction, (down, right)) in enumerate(HEADINGS.items()):
            room, to = int(zones[row - down, column - right]), int(zones[row + down, column + right])
            if to >= 0:
                door = f"door {row},{column}"
                exit = Exit(f"{door} {direction}", room, to, direction=direction, door=door, position=(row, column))
                exits.append((exit, [pose_at(row + down, column + right, heading)]))
    [(row, column)] = np.argwhere(CELLS == ">").tolist()
    start = Exit("start", OUTSIDE, int(zones[row, column]), position=(row, column), chance=1.0)
    exits.append((start, [pose_at(row, column, 0)]))
    [(row, column)] = np.argwhere(CELLS == "G").tolist()
    # The goal can be entered with two headings, so no one pose follows it: the episode ends there.
    goal = Exit("goal", int(zones[row, column]), OUTSIDE, frozenset({"goal"}), "goal", position=(row, column))
    exits.append((goal, [pose_at(row, column, heading) for heading in range(len(HEADINGS))]))
    return exits


def _distances(following: np.ndarray, ends: Sequence[list[int]], barred: np.ndarray) -> np.ndarray:
    poses = np.repeat(np.flatnonzero(~barred), len(ACTIONS))
    backwards = sparse.csr_array((np.ones(len(poses)), (following[~barred].ravel(), poses)), shape=(len(barred),) * 2)
    return np.array([shortest_path(backwards, unweighted=True, indices=end).min(axis=0) for end in ends], np.float32)


@cache
def floor() -> LabyrinthFloor:
    zones = ndimage.label(~np.isin(CELLS, ["#", "D"]))[0].astype(np.int32) - 1
    rooms = [
        Room(name, tuple(np.argwhere(zones == room).mean(axis=0).tolist())) for room, name in enumerate(ROOM_NAMES)
    ]
    exits, ends = zip(*_exits(zones), strict=True)
    following = _following()
    lava = np.repeat(CELLS.ravel() == "L", len(HEADINGS))
    passing = np.full((len(rooms), len(following)), NONE, np.int32)
    for index, exit in enumerate(exits):
        if exit.room != OUTSIDE:
            passing[exit.room, ends[index]] = index
    return LabyrinthFloor(
        RoomGraph(tuple(rooms), exits),
        zones,
        following,
        lava,
        np.array([end[0] for end in ends], np.int32),
        passing,
        _distances(following, ends, np.zeros_like(lava)),
        _distances(following, ends, lava),
    )


def observation_size() -> int:
    return math.prod(POSES) + sum(POSES) + len(floor().graph.exits)


def observe(poses: np.ndarray, targets: np.ndarray) -> Observation:
    """One-hot codes of `poses` [n], of their rows, columns and headings, and of `targets` [n]."""
    seen = np.zeros((len(poses), observation_size()), np.uint8)
    offsets = np.cumsum([0, math.prod(POSES), *POSES])
    for offset, values in zip(offsets, (poses, *np.unravel_index(poses, POSES), targets), strict=True):
        seen[np.arange(len(poses)), offset + values] = 1
    return {"pose": seen}
