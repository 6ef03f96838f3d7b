"""Maps of any size, tiled from a few kinds of room, so that one store of certified kinds serves them all."""

import numpy as np

from rooms.errors import InputError
from rooms.grid.generator import generate
from rooms.grid.layout import CHASER, DOOR, FLOOR, GOAL, MAX_CELLS, PATROLLER, START, WALL, WANDERER, Layout

_THREATS = ((WANDERER, PATROLLER), (WANDERER, WANDERER), (CHASER,), (WANDERER,))
"""The adversaries of each kind of room. The last kind is the goal's."""
_CLEARANCE = 4
"""The fewest steps from a door to an adversary's home, to which it returns whenever the agent comes in."""


def tiled(rows: int, columns: int, *, seed: int = 0, kinds: int = 4, design: int = 0, room_size: int = 11) -> Layout:
    """A map of `rows` by `columns` square rooms, from the start at the top left to the goal at the bottom right.

    `design` and `room_size` fix what the kinds look like, and `seed` which kind stands where. The goal's room counts
    among the `kinds`. Every room has a door in the middle of each wall, those on the map's edge included, so a room
    is of the same kind wherever it stands. The start is just inside a door, and the goal takes the place of one.
    """
    pitch = room_size + 1
    if not 2 <= kinds <= len(_THREATS):
        raise InputError(f"a tiled map has 2 to {len(_THREATS)} kinds of room, the goal's included")
    if min(rows, columns) < 1 or room_size < 7 or (rows * pitch + 1) * (columns * pitch + 1) > MAX_CELLS:
        raise InputError(
            f"a tiled map needs at least one room, rooms of 7 cells a side, and at most {MAX_CELLS:,} cells"
        )
    tiles = np.array([_tile(kind, design, room_size) for kind in range(len(_THREATS))])
    placed = np.random.default_rng(seed).integers(kinds - 1, size=(rows, columns))
    placed[-1, -1] = len(tiles) - 1
    cells = np.pad(tiles[placed].swapaxes(1, 2).reshape(rows * pitch, columns * pitch), (0, 1), "wrap")
    middle = pitch // 2
    cells[middle, 1], cells[-1, middle - pitch - 1] = START, GOAL
    return Layout(cells, source=f"tiled map {seed}")


def _tile(kind: int, design: int, size: int) -> np.ndarray:
    """One room with its top and left walls."""
    random = np.random.default_rng([design, kind])
    empty = generate(
        1, 1, seed=int(random.integers(2**31)), room_size=(size, size), clutter=0.08, crowding=0, cherries=0
    )
    tile = np.where(empty.cells[:-1, :-1] == WALL, WALL, FLOOR).astype(np.uint8)
    middle = (size + 1) // 2
    spots = np.argwhere(tile == FLOOR)
    doors = np.array([(0, middle), (middle, 0), (size + 1, middle), (middle, size + 1)])
    spots = spots[abs(spots[:, None] - doors).sum(axis=2).min(axis=1) >= _CLEARANCE]
    tile[tuple(random.choice(spots, len(_THREATS[kind]), replace=False).T)] = _THREATS[kind]
    tile[0, middle] = tile[middle, 0] = DOOR
    return tile
