"""From the positions of a robot and its obstacles to what the simulator would report: observations and exits.

An export ships this file and those that it imports as they are, so they need numpy alone. Positions are in the
map's own coordinates: (x, y) in metres on a ROS map, and otherwise (row, column).
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from . import features
from .pursuit import WORKSPACE
from .scene import COLUMN_STEP, FAR, ROW_STEP, Scene

NONE = -1
KINDS = ("patroller", "chaser", "wanderer", "vehicle", "cherry")
DIRECTIONS = ("right", "down", "left", "up")

Cell = tuple[int, int]
Obstacles = Mapping[str, ArrayLike]
"""The positions of each kind."""


class Move(NamedTuple):
    direction: str
    """On the grid: right, down, left, up, or stay."""
    position: tuple[float, float]
    """The centre of the cell to go to."""
    action: int | None
    """The simulator's action, in which staying is a move that is blocked. None in a door, where there is no choice."""


def footprint(row: float, column: float, heading: float, length: float, width: float, radius: float) -> np.ndarray:
    """The cells where a robot of `radius` would touch a rectangle. `heading` turns from right towards down."""
    reach = math.ceil(math.hypot(length, width) / 2 + radius) + 1
    cells = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1).T + (round(row), round(column))
    rows, columns = (cells - (row, column)).T
    # However small the vehicle and the robot, they are a cell across, so that no obstacle slips between cells.
    along = np.abs(rows * math.sin(heading) + columns * math.cos(heading)) - max(length, 1) / 2
    across = np.abs(rows * math.cos(heading) - columns * math.sin(heading)) - max(width, 1) / 2
    return cells[np.hypot(along.clip(0), across.clip(0)) < max(radius, 0.5) - 1e-9]


def body(row: float, column: float, reach: float) -> np.ndarray:
    """The cells where the robot would touch an adversary: its own, and those less than `reach` cells from it."""
    span, own = math.ceil(reach) + 1, (math.floor(row + 0.5), math.floor(column + 0.5))
    cells = np.mgrid[-span : span + 1, -span : span + 1].reshape(2, -1).T + own
    return cells[(np.hypot(*(cells - (row, column)).T) < reach - 1e-9) | (cells == own).all(1)]


class Tracker:
    """Follows one robot. `lost` says why it is off the plan.

    Of the last move, `late` says that the step limit cost a life, `carried` is the direction of its step out of a
    door, and `touched` the place on which it was hit. `blocked` says that the robot must wait in its door.
    """

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.arrays = dict(arrays)
        self.rules, self.exits = self.arrays["rules"][0], self.arrays["exits"]
        self.pad = int(self.arrays["pad"])
        self.frame = self.arrays.get("frame", np.eye(2, 3))
        self.passages: dict[Cell, list[Any]] = {}
        for passage in self.arrays["passages"]:
            self.passages.setdefault((int(passage["row"]), int(passage["column"])), []).append(passage)
        self.workspace = np.zeros(WORKSPACE, np.int64)
        self.lost: str | None = None
        self.late, self.blocked, self.carried, self.touched = False, False, NONE, NONE
        self.expected: Cell | None = None

    def cells(self, positions: ArrayLike) -> np.ndarray:
        """[n, 2]: the cell of each position, in the padded arrays."""
        return np.floor(self._on_grid(positions) + 0.5).astype(np.int64) + self.pad

    def _on_grid(self, positions: ArrayLike) -> np.ndarray:
        points = np.asarray(positions, float)
        if points.size and (points.shape[-1] != 2 or not np.isfinite(points).all()):
            raise ValueError("a position is two finite numbers")
        return (points.reshape(-1, 2) @ self.frame[:, :2].T + self.frame[:, 2]).clip(-1e9, 1e9)

    def positions(self, cells: ArrayLike) -> np.ndarray:
        return (np.asarray(cells) - self.pad - self.frame[:, 2]) @ np.linalg.inv(self.frame[:, :2]).T

    def covered(self, x: float, y: float, yaw: float, length: float, width: float) -> np.ndarray:
        """The positions at which the robot would touch a vehicle. `yaw` turns from the first axis to the second."""
        centre, ahead = self.frame @ (x, y, 1), self.frame[:, :2] @ (math.cos(yaw), math.sin(yaw))
        scale, radius = math.hypot(*ahead), float(self.arrays["robot_radius"])
        cells = footprint(centre[0], centre[1], math.atan2(*ahead), length * scale, width * scale, radius)
        return self.positions(cells + self.pad)

    def begin(self, position: ArrayLike) -> int:
        """Begin an episode, and return the start that the robot stands on."""
        self.here, self.lost = tuple(self.cells(position)[0].tolist()), None
        self.room, self.doorway, self.blocked = NONE, None, False
        start = self._passage(self.here, NONE)
        if start is None:
            return self._lose("the robot is not at the start that was certified")
        self._enter(start)
        return int(start["exit"])

    def follow(self, position: ArrayLike, target: int, hit: bool, obstacles: Obstacles | None = None) -> int:
        """Take in where the last move ended and what is seen from there, and return the exit passed, or `NONE`."""
        before, self.here = self.here, tuple(self.cells(position)[0].tolist())
        neighbours = [(before[0] + row, before[1] + column) for row, column in _STEPS]
        self.clock += 1
        doorway, waited = self.doorway, self.blocked
        self.doorway, self.blocked, self.late, self.carried, self.touched = None, False, False, NONE, NONE
        if hit:
            # A robot that has been put back at its entry is taken to have been hit where it was sent.
            self.touched = self._place(self.expected if self.here == self.entry and self.expected else self.here)
        passage = None
        if doorway is not None and self.here == _landing(doorway):
            passage = doorway
        elif doorway is not None and not (waited and (hit or self.here == before)):
            return self._lose("the robot did not go straight through the door")
        elif self.here == before or self.here in neighbours or (hit and self.here == self.entry):
            passage = self._passage(self.here, target)
            if passage is None and not self._is_usable(self.here, target):
                return self._lose("the robot left the floor of its room")
            if passage is not None and _landing(passage) != self.here:
                if not hit:
                    self.doorway, self.blocked = passage, self._must_avoid([_landing(passage)], obstacles or {})
                # The step goes on with the move out of the door, unless that must wait.
                return self._settle(None, target, hit) if hit or self.blocked else NONE
            stood_on = self._passage(before, target)
            if passage is not None and stood_on is not None and stood_on["exit"] == passage["exit"] != target:
                passage = None
        else:
            # A simulator takes the step onto a door and the step out of it as one.
            doors = [self._passage(cell, target) for cell in neighbours]
            passage = next((door for door in doors if door is not None and _landing(door) == self.here), None)
            if passage is None:
                return self._lose("the robot moved by more than one cell")
        return self._settle(passage, target, hit)

    def forced(self) -> Move | None:
        """The step out of the door that the robot stands in, or the wait for it. None if it is in no door."""
        if self.doorway is None:
            return None
        return self.stay(None) if self.blocked else self._move(_way_out(self.doorway), None)

    def observe(self, target: int, obstacles: Obstacles, power: int) -> dict[str, np.ndarray]:
        ground, field, width, here = self._patch(target, self.here)
        bits, moves = np.zeros(features.SIZE, np.uint8), np.zeros(4, np.int8)
        rows, columns = int(self.exits[target]["row"]) - self.here[0], int(self.exits[target]["column"]) - self.here[1]
        place = int(self.exits[target]["field"]) + here
        free = self.arrays["free"][self.arrays["rooms"][self.room]["patch"] :][: len(ground)]
        scene = Scene(ground, free, field, width, here, rows, columns, self._things(obstacles), int(power), place)
        room_steps, speed = int(self.rules["room_steps"]), float(self.rules["adversary_speed"])
        features.write_features(bits, moves, scene, self.clock, room_steps, speed, self.workspace)
        return {features.VIEW: bits, "moves": moves}

    def move(self, action: int, target: int) -> Move:
        row, column = _STEPS[action]
        if self._is_usable((self.here[0] + row, self.here[1] + column), target):
            return self._move(action, action)
        return self.stay(action)

    def must_wait(self, action: int, target: int, obstacles: Obstacles) -> bool:
        """Whether the rules hold the robot back: the move ends on an obstacle, or in a door with one behind it."""
        cell = (self.here[0] + _STEPS[action][0], self.here[1] + _STEPS[action][1])
        passage = self._passage(cell, target)
        return self._must_avoid([cell] if passage is None else [cell, _landing(passage)], obstacles)

    def stay(self, action: int | None) -> Move:
        self.expected = self.here
        return Move("stay", tuple(self.positions(self.here).tolist()), action)

    def _move(self, way: int, action: int | None) -> Move:
        self.expected = (self.here[0] + _STEPS[way][0], self.here[1] + _STEPS[way][1])
        return Move(DIRECTIONS[way], tuple(self.positions(self.expected).tolist()), action)

    def _things(self, obstacles: Obstacles) -> np.ndarray:
        """[n, 3]: the kind, rows away and columns away of each covered cell within the sensor's range."""
        things, reach, sight = [np.zeros((0, 3), np.int64)], float(self.rules["reach"]), int(self.rules["sensor_range"])
        for kind, positions in obstacles.items():
            if kind not in KINDS:
                raise ValueError(f"unknown kind of obstacle {kind!r}; the kinds are {', '.join(KINDS)}")
            cells = self.cells(positions)
            if reach and kind not in ("vehicle", "cherry"):
                near = self._on_grid(positions)[np.abs(cells - self.here).max(1) <= sight + reach + 1]
                cells = np.concatenate([cells[:0], *(body(row, column, reach) + self.pad for row, column in near)])
            cells = cells[np.abs(cells - self.here).max(1) <= sight]
            if kind == "cherry":
                cells = cells[self.arrays["room_of"][cells[:, 0], cells[:, 1]] == self.room]
            things.append(np.column_stack([np.full(len(cells), KINDS.index(kind)), cells - self.here]))
        return np.concatenate(things)

    def _must_avoid(self, cells: list[Cell], obstacles: Obstacles) -> bool:
        if not self.rules["stops"]:
            return False
        things = self._things(obstacles)
        covered = things[things[:, 0] != KINDS.index("cherry"), 1:] + self.here
        return bool((covered[:, None] == cells).all(2).any())

    def _place(self, cell: Cell) -> int:
        """The exit of the place on a cell of the robot's room, or `NONE`."""
        exits = [int(one["exit"]) for one in self.passages.get(cell, ())]
        return next((exit for exit in exits if self.exits[exit]["room"] == self.exits[exit]["to"] == self.room), NONE)

    def _patch(self, target: int, cell: Cell) -> tuple[np.ndarray, np.ndarray, int, int]:
        """The room's ground, the target's distance field, their width, and the index of `cell` in them."""
        room = self.arrays["rooms"][self.room]
        width, area = int(room["width"]), int(room["width"]) * int(room["height"])
        ground = self.arrays["patches"][room["patch"] :][:area]
        field = self.arrays["fields"][self.exits[target]["field"] :][:area]
        return ground, field, width, (cell[0] - int(room["top"])) * width + cell[1] - int(room["left"])

    def _is_usable(self, cell: Cell, target: int) -> bool:
        _, field, _, index = self._patch(target, cell)
        return bool(field[index] != FAR)

    def _passage(self, cell: Cell, target: int) -> Any:
        """The passage out of the robot's room on a cell, the target's if there are several, or None."""
        found = [one for one in self.passages.get(cell, ()) if self.exits[one["exit"]]["room"] == self.room]
        return next((one for one in found if one["exit"] == target), found[-1] if found else None)

    def _enter(self, passage: Any) -> None:
        self.room, self.entry = int(self.exits[passage["exit"]]["to"]), self.here
        self.lives, self.clock = int(self.rules["lives"]), 0

    def _settle(self, passage: Any, target: int, hit: bool) -> int:
        """Keep count of the room's steps and lives, as the certified rules do."""
        exit = NONE if passage is None else int(passage["exit"])
        if passage is not None:
            self.carried = _way_out(passage)
        if exit != NONE and (self.exits[exit]["door"] >= 0 or (self.rules["independent"] and not hit)):
            self._enter(passage)
        self.late = not hit and self.clock >= int(self.rules["room_steps"]) and exit != target
        if hit or self.late:
            self.lives, self.clock = self.lives - 1, 0
            if self.lives == 0:
                return self._lose("the robot was hit" if hit else "the room's step limit ran out")
        return exit

    def _lose(self, reason: str) -> int:
        self.lost = reason
        return NONE


_STEPS = tuple(zip(ROW_STEP, COLUMN_STEP, strict=True))


def _landing(passage: Any) -> Cell:
    return int(passage["landing_row"]), int(passage["landing_column"])


def _way_out(passage: Any) -> int:
    """The direction of the step out of a door, or `NONE` if the passage has none."""
    step = (int(passage["landing_row"] - passage["row"]), int(passage["landing_column"] - passage["column"]))
    return _STEPS.index(step) if step in _STEPS else NONE
