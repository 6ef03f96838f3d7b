"""A generated level to train in, so that a policy learns rooms in general and not one map."""

import numpy as np

from rooms.grid.generator import generate
from rooms.grid.layout import FLOOR, START, WALL, Layout

_ROOM_SIZE = (4, 9)
_LONGEST_CORRIDOR = 5
_PARTS = 3
_PART_SIDE = 3 * _ROOM_SIZE[1] + 2 * _LONGEST_CORRIDOR + 2
_STARTS = 12


def practice_layout(seed: int) -> Layout:
    """Three by three unconnected parts. Being one level, they share one simulator, whose engines all run at once."""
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
