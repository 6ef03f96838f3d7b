"""Generated levels to train in, so that a policy learns rooms in general and not one map."""

import numpy as np

from rooms.grid.generator import generate
from rooms.grid.layout import FLOOR, START, Layout

_ROOM_SIZE = (4, 9)
_LONGEST_CORRIDOR = 5


def practice_layout(seed: int) -> Layout:
    """Three by three rooms, with their walls thickened so that doors become corridors."""
    random = np.random.default_rng(seed)
    cells = generate(3, 3, seed=seed, room_size=_ROOM_SIZE, doors=0.7, clutter=0, crowding=0, cherries=0).cells
    cells[cells == START] = FLOOR
    for _ in range(2):
        thickness = random.integers(1, _LONGEST_CORRIDOR + 1, len(cells))
        thickness[(cells == FLOOR).any(1)] = thickness[0] = thickness[-1] = 1
        cells = np.repeat(cells, thickness, 0).T
    cells = np.rot90(cells, int(random.integers(4))).copy()
    cells.flat[random.choice(np.flatnonzero(cells == FLOOR), 12, replace=False)] = START
    return Layout(cells, source=f"practice level {seed}")
