"""Seeded random maps of rectangular rooms."""

import networkx as nx
import numpy as np
from scipy import ndimage

from rooms.errors import InputError
from rooms.grid.layout import CHASER, CHERRY, DOOR, FLOOR, GOAL, MAX_CELLS, PATROLLER, START, WALL, WANDERER, Layout

_MIX = {WANDERER: 0.55, PATROLLER: 0.28, CHASER: 0.17}
_SEGMENT = (2, 5)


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
