"""Finding the rooms, doors and exits of a layout."""

import string
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from skimage import measure

from rooms.errors import InputError
from rooms.graph import OUTSIDE, Exit, Position, Room, RoomGraph
from rooms.grid.layout import DOOR, GOAL, LAVA, START, WALL, Cell, Layout
from rooms.grid.tracker import DIRECTIONS

STEPS = ((0, 1), (1, 0), (0, -1), (-1, 0))
MAX_ROOMS = 250_000
MAX_MARKS = 2_000_000


class Passage(NamedTuple):
    """Standing on `cell` passes an exit, and the next crossing begins on `landing`."""

    cell: Cell
    landing: Cell


@dataclass(frozen=True, eq=False)
class Segmentation:
    graph: RoomGraph
    room_of: np.ndarray
    """int32 [height, width]: each floor cell's room, else -1."""
    door_of: np.ndarray
    """int32 [height, width]: each door cell's door, else -1."""
    passages: tuple[tuple[Passage, ...], ...]
    """For each exit of the graph."""


def segment(layout: Layout) -> Segmentation:
    """The room graph of `layout`. A room is a connected component of the floor once the doors are removed."""
    cells = layout.cells
    if np.isin(cells, (DOOR, START, GOAL, *string.ascii_lowercase.encode())).sum() > MAX_MARKS:
        raise InputError(f"doors, starts and places cover more than the limit of {MAX_MARKS:,} cells", layout.source)
    floor = ~np.isin(cells, (WALL, DOOR, LAVA))
    gaps = [cell for cell in layout.find(GOAL) if layout.in_wall(*cell)]
    for cell in gaps:
        floor[cell] = False
    room_of, room_count = ndimage.label(floor)
    if room_count > MAX_ROOMS:
        raise InputError(f"the map has {room_count:,} rooms; the limit is {MAX_ROOMS:,}", layout.source)
    room_of -= 1
    door_of = find_doors(cells == DOOR, room_of)

    labels_at: dict[Cell, frozenset[str]] = defaultdict(frozenset)
    for name, place in layout.all_places().items():
        for row, column in place:
            if layout.is_wall(row, column) or cells[row, column] in (DOOR, LAVA):
                raise InputError(f"the place {name!r} has cell {row},{column}, which is not floor", layout.source)
            labels_at[row, column] |= {name}

    finder = _Finder(layout, room_of, door_of, dict(labels_at))
    found = finder.starts() + finder.doors() + finder.places()
    graph = RoomGraph(_rooms(room_of, room_count), tuple(exit for exit, _ in found))
    return Segmentation(graph, room_of, door_of, tuple(tuple(passages) for _, passages in found))


def find_doors(marked: np.ndarray, room_of: np.ndarray) -> np.ndarray:
    """Each marked cell's door, else -1.

    A connected piece of marked cells is one door, unless it touches three rooms or more. Then its cells between
    the same two rooms form doors, and its other cells are posts, which only adversaries pass.
    """
    piece, count = ndimage.label(marked)
    rows, columns = np.nonzero(marked)
    padded, pieces = np.pad(room_of, 1, constant_values=-1), piece[rows, columns]
    near = np.stack([padded[rows + 1 + dr, columns + 1 + dc] for dr, dc in STEPS], 1).astype(np.int64)
    base = int(room_of.max()) + 1
    touched = np.unique((pieces[:, None].astype(np.int64) * base + near)[near >= 0]) // max(base, 1)
    junction = (np.bincount(touched, minlength=count + 1) > 2)[pieces]
    high = near.max(1)
    low = np.where(near < 0, high[:, None], near).min(1)
    between_two = (low != high) & ((near < 0) | (near == low[:, None]) | (near == high[:, None])).all(1)
    kinds = np.zeros(marked.shape, np.int64)
    kinds[rows, columns] = np.where(junction, between_two * (2 + low * base + high), 1)
    return measure.label(kinds, connectivity=1).astype(np.int32) - 1


def _rooms(room_of: np.ndarray, count: int) -> tuple[Room, ...]:
    rows, columns = np.nonzero(room_of >= 0)
    index = room_of[rows, columns]
    sizes = np.bincount(index, minlength=count)
    centres = zip(np.bincount(index, rows, count) / sizes, np.bincount(index, columns, count) / sizes, strict=True)
    return tuple(Room(f"r{room}", (float(row), float(column))) for room, (row, column) in enumerate(centres))


def _middle(passages: list[Passage]) -> Position:
    return passages[len(passages) // 2].cell


_Found = list[tuple[Exit, list[Passage]]]


@dataclass
class _Finder:
    layout: Layout
    room_of: np.ndarray
    door_of: np.ndarray
    labels_at: dict[Cell, frozenset[str]]

    def room(self, row: int, column: int) -> int:
        height, width = self.room_of.shape
        return int(self.room_of[row, column]) if 0 <= row < height and 0 <= column < width else -1

    def rooms_around(self, cell: Cell) -> list[int]:
        """The room in each direction, or -1."""
        return [self.room(cell[0] + dr, cell[1] + dc) for dr, dc in STEPS]

    def labels(self, cell: Cell) -> frozenset[str]:
        return self.labels_at.get(cell, frozenset())

    def starts(self) -> _Found:
        cells = self.layout.find(START)
        if not cells:
            hint = " (a lower-case i is a named place)" if self.layout.find(ord("i")) else ""
            raise InputError(f"the map has no start; mark a floor cell with I{hint}", self.layout.source)
        found: _Found = []
        for cell in cells:
            name = "start" if len(cells) == 1 else f"start@{cell[0]},{cell[1]}"
            exit = Exit(name, OUTSIDE, self.room(*cell), self.labels(cell), position=cell, chance=1 / len(cells))
            found.append((exit, [Passage(cell, cell)]))
        return found

    def doors(self) -> _Found:
        cells_of: dict[int, list[Cell]] = defaultdict(list)
        for cell in self.layout.find(DOOR):
            if self.door_of[cell] >= 0:
                cells_of[int(self.door_of[cell])].append(cell)
        found: _Found = []
        uses: dict[str, int] = defaultdict(int)
        for door, cells in cells_of.items():
            for (room, to, labels), ways in self.ways_through(cells).items():
                name = f"r{room}>" + ("outside" if to == OUTSIDE else f"r{to}")
                uses[name] += 1
                name += f"#{uses[name]}" if uses[name] > 1 else ""
                direction, passages = DIRECTIONS[ways[len(ways) // 2][0]], [passage for _, passage in ways]
                found.append((Exit(name, room, to, labels, direction, f"d{door}", _middle(passages), 1), passages))
        return found

    def ways_through(self, cells: list[Cell]) -> dict[tuple[int, int, frozenset[str]], list[tuple[int, Passage]]]:
        """A door's passages with their directions, by the room left, the room entered and the labels met there."""
        around = {cell: self.rooms_around(cell) for cell in cells}
        rooms = sorted({room for near in around.values() for room in near} - {-1})
        height, width = self.room_of.shape
        ways = defaultdict(list)
        for (row, column), beside in around.items():
            beyond = [(row + dr, column + dc) for dr, dc in STEPS]
            # The room that lies each way. A door of one room leads only off the map.
            near: list[int | None] = [room if room >= 0 else None for room in beside]
            if len(rooms) == 1:
                near = [None if 0 <= r < height and 0 <= c < width else OUTSIDE for r, c in beyond]
            for to in dict.fromkeys(near):
                if to is None:
                    continue
                for room in rooms:
                    if room != to:
                        options = [way for way in range(4) if near[way] == to]
                        way = max(options, key=lambda way: beside[(way + 2) % 4] == room)
                        landing = (row, column) if to == OUTSIDE else beyond[way]
                        ways[room, to, self.labels(landing)].append((way, Passage((row, column), landing)))
        return ways

    def places(self) -> _Found:
        groups: dict[tuple[int, frozenset[str]], list[Passage]] = defaultdict(list)
        for cell, labels in sorted(self.labels_at.items(), key=lambda item: item[0]):
            rooms = {self.room(*cell)} if self.room(*cell) >= 0 else set(self.rooms_around(cell)) - {-1}
            for room in sorted(rooms):
                groups[room, labels].append(Passage(cell, cell))
        found: _Found = []
        for (room, labels), passages in groups.items():
            cell, name = passages[0].cell, f"{'+'.join(sorted(labels))}@r{room}"
            direction = "place"
            if self.room(*cell) < 0:
                direction = DIRECTIONS[(self.rooms_around(cell).index(room) + 2) % 4]
            found.append((Exit(name, room, room, labels, direction, position=_middle(passages)), passages))
        return found
