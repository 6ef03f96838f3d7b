"""A text map as a Doom level (its rooms, exits and spawn cells), and a random level to train on."""

from collections import Counter
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import ndimage
from skimage.graph import MCP

from rooms.doom.wad import build_wad
from rooms.errors import InputError
from rooms.graph import OUTSIDE
from rooms.grid.generator import generate
from rooms.grid.layout import ADVERSARIES, FLOOR, GOAL, LAVA, START, WALL, Cell, Layout
from rooms.grid.segmentation import segment
from rooms.protocol import NONE

MAX_SIDE = 250
"""The engine's console passes a row or a column as one byte."""

HEADINGS = {"right": 0.0, "up": 90.0, "left": 180.0, "down": 270.0}
"""Each direction as the engine's angle, in degrees anticlockwise."""

_LAVA_COST = 20.0

# The practice level; lengths are in cells.
_ROOM_SIZE = (4, 9)
_LONGEST_CORRIDOR = 5
_PARTS = 3
_PART_SIDE = 3 * _ROOM_SIZE[1] + 2 * _LONGEST_CORRIDOR + 2
_STARTS = 12


class Level:
    """A validated `layout` with its room graph, walking distances and WAD file."""

    def __init__(self, layout: Layout) -> None:
        _check_symbols(layout)
        self.layout, cells = layout, layout.cells
        # Lava hurts but can be crossed, so here it separates no rooms.
        self.segmentation = segment(replace(layout, cells=np.where(cells == LAVA, FLOOR, cells).astype(np.uint8)))
        self.graph = self.segmentation.graph
        self._check_exits()
        self.walls = cells == WALL
        self.obstacles = self.walls | (cells == LAVA)
        self._part_of = ndimage.label(~self.walls)[0]
        self._spots = np.argwhere((self.segmentation.room_of >= 0) & (cells != LAVA))
        kinds = enumerate(ADVERSARIES.values())
        self.monsters = [(cell, kind) for kind, symbol in kinds for cell in layout.find(symbol)]
        """Those that the map shows, with their kinds."""
        self._distances: dict[int, np.ndarray] = {}

    @cached_property
    def wad(self) -> bytes:
        return build_wad(self.layout.cells)

    def spots(self, agent: Cell) -> np.ndarray:
        """The cells where a monster may appear: the floor of the rooms that the agent could walk to."""
        return self._spots[self._part_of[tuple(self._spots.T)] == self._part_of[agent]]

    def landings(self, exit: int) -> list[Cell]:
        """The cells on which a crossing begins after `exit`."""
        return [passage.landing for passage in self.segmentation.passages[exit]]

    def passed(self, entrance: int, before: Cell, cell: Cell) -> int:
        """The exit passed by a move between two cells, or `NONE`. A corridor belongs to the room that was left."""
        room, entered = self.graph.exits[entrance].to, int(self.segmentation.room_of[cell])
        if self.layout.cells[cell] == GOAL and self.layout.cells[before] != GOAL:
            entered = room
        elif entered in (room, -1):
            return NONE
        ways = [index for index, exit in enumerate(self.graph.exits) if (exit.room, exit.to) == (room, entered)]
        return min(ways, key=lambda way: np.abs(np.subtract(self.landings(way), cell)).sum(1).min(), default=NONE)

    def distances(self, target: int) -> np.ndarray:
        """The walk from each cell to the far side of `target`, in cells, without entering another room."""
        if target not in self._distances:
            room_of, ends = self.segmentation.room_of, self.landings(target)
            costs = np.where(self.obstacles, _LAVA_COST, 1.0)
            costs[self.walls | ((room_of >= 0) & (room_of != self.graph.exits[target].room))] = np.inf
            costs[tuple(np.transpose(ends))] = 1.0
            self._distances[target] = np.ascontiguousarray(MCP(costs, fully_connected=False).find_costs(ends)[0] - 1)
        return self._distances[target]

    def _check_exits(self) -> None:
        exits = [exit for exit in self.graph.exits if exit.room != OUTSIDE]
        sides = Counter((exit.room, exit.direction) for exit in exits)
        goals = Counter(exit.position for exit in exits if not exit.door)
        for exit in exits:
            if exit.to == OUTSIDE:
                cause = "leads off the map; in Doom a door joins two rooms"
            elif exit.direction not in HEADINGS or goals[exit.position] > 1:
                cause = "must be a gap of one cell in the wall of one room, since a policy is told only a direction"
            elif sides[exit.room, exit.direction] > 1:
                cause = f"is one of several that lead {exit.direction} from a room, and a policy is told only that"
            else:
                continue
            row, column = exit.position or (0, 0)
            thing = "door" if exit.door else "goal"
            raise InputError(f"the {thing} at {row},{column} (row,column from 0) {cause}", self.layout.source)


def _check_symbols(layout: Layout) -> None:
    height, width = layout.cells.shape
    if max(height, width) > MAX_SIDE:
        raise InputError(f"the map has {height} by {width} cells; Doom's limit is {MAX_SIDE} a side", layout.source)
    for name, ((row, column), *_) in layout.all_places().items():
        if name != "goal":
            where = f"{name!r} at {row},{column} (row,column from 0)"
            raise InputError(f"Doom has no named places, such as {where}; symbols are upper case", layout.source)


def practice_layout(seed: int) -> Layout:
    """A random level of three by three unconnected parts, which can thus share one simulator's engines."""
    random = np.random.default_rng(seed)
    cells = np.block([[_part(random) for _ in range(_PARTS)] for _ in range(_PARTS)])
    return Layout(cells, source=f"practice level {seed}")


def _part(random: np.random.Generator) -> np.ndarray:
    """Three by three rooms, with their walls thickened so that doors become corridors."""
    seed = int(random.integers(2**32))
    cells = generate(3, 3, seed=seed, room_size=_ROOM_SIZE, doors=0.7, clutter=0, crowding=0, cherries=0).cells
    cells[cells == START] = FLOOR
    for _ in range(2):
        thickness = random.integers(1, _LONGEST_CORRIDOR + 1, len(cells))
        thickness[(cells == FLOOR).any(1)] = thickness[0] = thickness[-1] = 1
        cells = np.repeat(cells, thickness, 0).T
    cells = np.rot90(cells, int(random.integers(4))).copy()
    cells.flat[random.choice(np.flatnonzero(cells == FLOOR), _STARTS, replace=False)] = START
    return np.pad(cells, [(0, _PART_SIDE - side) for side in cells.shape], constant_values=WALL)
