"""Seeded random maps: rooms of random sizes, tilings of a few kinds of room, and a stack of maps to train on."""

import networkx as nx
import numpy as np
from scipy import ndimage

from rooms.errors import InputError
from rooms.grid.layout import (
    CHASER,
    CHERRY,
    DOOR,
    FLOOR,
    GOAL,
    LAVA,
    MAX_CELLS,
    PATROLLER,
    START,
    WALL,
    WANDERER,
    Layout,
)

_MIX = {WANDERER: 0.55, PATROLLER: 0.28, CHASER: 0.17}
_SEGMENT = (2, 5)

_THREATS = ((WANDERER, PATROLLER), (WANDERER, WANDERER), (CHASER,), (WANDERER,))
"""The adversaries of each kind of room. The last kind is the goal's."""
_CLEARANCE = 4
"""The fewest steps from a door to an adversary's home, to which it returns whenever the agent comes in."""
_SUBMAPS, _VARIED_SUBMAPS = 48, 24
_PLACES = b"abcdef"


def generate(
    rows: int,
    columns: int,
    *,
    seed: int = 0,
    room_size: tuple[int, int] = (10, 18),
    doors: float = 0.4,
    clutter: float = 0.04,
    crowding: float = 0.02,
    cherries: float = 0.15,
) -> Layout:
    """A map of `rows` by `columns` rooms, with the start at the top left and the goal in the bottom right wall.

    `room_size` bounds a room's inner height and width. Every room can be reached, and `doors` is the chance of a
    door in each wall that needs none. `clutter` is the share of floor that becomes short walls, `crowding` the
    adversaries per floor cell outside the first room, and `cherries` the cherries per room.
    """
    smallest, largest = room_size
    if min(rows, columns) < 1 or not 2 <= smallest <= largest or rows * columns * (largest + 1) ** 2 > MAX_CELLS:
        raise InputError(f"a map needs at least one room, rooms of 2 cells a side, and at most {MAX_CELLS:,} cells")
    if not (0 <= doors <= 1 and 0 <= clutter <= 0.5 and 0 <= crowding <= 0.5 and 0 <= cherries <= 10):
        raise InputError("doors must be from 0 to 1, clutter and crowding from 0 to 0.5, and cherries from 0 to 10")
    random = np.random.default_rng(seed)
    row_walls, column_walls = (
        np.r_[0, np.cumsum(random.integers(smallest, largest + 1, count) + 1)] for count in (rows, columns)
    )
    cells = np.full((row_walls[-1] + 1, column_walls[-1] + 1), FLOOR, np.uint8)
    cells[row_walls], cells[:, column_walls] = WALL, WALL

    def along(walls: np.ndarray, index: int) -> int:
        return int(random.integers(walls[index] + 1, walls[index + 1]))

    grid = nx.grid_2d_graph(rows, columns)
    nx.set_edge_attributes(grid, {edge: random.random() for edge in grid.edges}, "weight")
    tree = nx.minimum_spanning_tree(grid)
    for first, second in grid.edges:
        if tree.has_edge(first, second) or random.random() < doors:
            row, column = max(first, second)
            if first[0] == second[0]:
                cells[along(row_walls, row), column_walls[column]] = DOOR
            else:
                cells[row_walls[row], along(column_walls, column)] = DOOR
    cells[-1, along(column_walls, columns - 1)] = GOAL

    for row, column in grid.nodes:
        room = cells[row_walls[row] + 1 : row_walls[row + 1], column_walls[column] + 1 : column_walls[column + 1]]
        _add_clutter(room, clutter, random)
    cells[1, 1] = START
    free = cells == FLOOR
    if rows * columns > 1:
        free[: row_walls[1], : column_walls[1]] = False
    spots = random.permutation(np.flatnonzero(free))
    things = [*random.choice(list(_MIX), round(crowding * len(spots)), p=list(_MIX.values()))]
    things = (things + [CHERRY] * round(cherries * rows * columns))[: len(spots)]
    cells.flat[spots[: len(things)]] = things
    return Layout(cells, source=f"generated map {seed}")


def _add_clutter(room: np.ndarray, share: float, random: np.random.Generator) -> None:
    """Add short walls that keep off the room's edge and never cut it in two."""
    inner = room[1:-1, 1:-1]
    for _ in range(round(share * room.size / np.mean(_SEGMENT)) if inner.size else 0):
        row, column = (random.integers(side) for side in inner.shape)
        height, width = random.permutation([1, int(random.integers(_SEGMENT[0], _SEGMENT[1] + 1))])
        piece = inner[row : row + height, column : column + width]
        before = piece.copy()
        piece[:] = WALL
        if ndimage.label(room == FLOOR)[1] > 1:
            piece[:] = before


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
    seed = int(random.integers(2**31))
    empty = generate(1, 1, seed=seed, room_size=(size, size), clutter=0.08, crowding=0, cherries=0)
    tile = np.where(empty.cells[:-1, :-1] == WALL, WALL, FLOOR).astype(np.uint8)
    middle = (size + 1) // 2
    spots = np.argwhere(tile == FLOOR)
    doors = np.array([(0, middle), (middle, 0), (size + 1, middle), (middle, size + 1)])
    spots = spots[abs(spots[:, None] - doors).sum(axis=2).min(axis=1) >= _CLEARANCE]
    tile[tuple(random.choice(spots, len(_THREATS[kind]), replace=False).T)] = _THREATS[kind]
    tile[0, middle] = tile[middle, 0] = DOOR
    return tile


def stacked_practice_maps(seed: int) -> tuple[Layout, list[int]]:
    """Many small maps, one below the other, and the first row of each. Some have lava, and some named places."""
    random = np.random.default_rng(seed)
    seeds = random.integers(2**32, size=_SUBMAPS).tolist()
    densities = random.uniform((0.01, 0.02), (0.03, 0.07), (_SUBMAPS, 2))
    submaps = [
        generate(3, 3, seed=one, room_size=(8, 19), crowding=crowding, clutter=clutter).cells
        for one, (crowding, clutter) in zip(seeds, densities, strict=True)
    ]
    for submap in submaps[::8]:
        _add_lava(submap, random)
    for submap in submaps[1::8]:
        submap.flat[random.choice(np.flatnonzero(submap == FLOOR), 2 * len(_PLACES), replace=False)] = [*_PLACES] * 2
    return _stacked(submaps)


def varied_maps(seed: int) -> tuple[Layout, list[int]]:
    """Maps of 9 to 36 rooms whose crowding, clutter and doors are drawn too, stacked as the practice maps are."""
    random, submaps = np.random.default_rng(seed), []
    for one in random.integers(2**32, size=_VARIED_SUBMAPS).tolist():
        crowding, clutter, doors = random.uniform((0.004, 0.02, 0.2), (0.032, 0.07, 0.7))
        rows, columns = random.integers(3, 7, 2).tolist()
        layout = generate(rows, columns, seed=one, room_size=(8, 20), doors=doors, clutter=clutter, crowding=crowding)
        submaps.append(layout.cells)
    return _stacked(submaps)


def _stacked(submaps: list[np.ndarray]) -> tuple[Layout, list[int]]:
    width = max(submap.shape[1] for submap in submaps)
    padded = [np.pad(submap, ((0, 0), (0, width - submap.shape[1])), constant_values=WALL) for submap in submaps]
    return Layout(np.concatenate(padded), source="practice maps"), np.cumsum([0, *map(len, submaps[:-1])]).tolist()


def _add_lava(submap: np.ndarray, random: np.random.Generator) -> None:
    """Turn about half of the free-standing walls into lava."""
    pieces, count = ndimage.label(submap == WALL)
    sizes = np.bincount(pieces.ravel())
    submap[(submap == WALL) & ((sizes < 8) & (random.random(count + 1) < 0.5))[pieces]] = LAVA
