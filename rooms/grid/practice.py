"""Generated maps to train in, more dangerous than most real ones."""

import numpy as np
from scipy import ndimage

from rooms.grid.generator import generate
from rooms.grid.layout import FLOOR, LAVA, WALL, Layout

_SHEETS = 48
_PLACES = b"abcdef"


def practice_stack(seed: int) -> tuple[Layout, list[int]]:
    """Many small maps, one below the other, and the first row of each. Some have lava, and some named places."""
    random = np.random.default_rng(seed)
    seeds = random.integers(2**32, size=_SHEETS).tolist()
    sheets = [
        generate(3, 3, seed=one, room_size=(8, 19), crowding=crowding, clutter=clutter).cells
        for one, (crowding, clutter) in zip(
            seeds, random.uniform((0.01, 0.02), (0.03, 0.07), (_SHEETS, 2)), strict=True
        )
    ]
    for sheet in sheets[::8]:
        _add_lava(sheet, random)
    for sheet in sheets[1::8]:
        sheet.flat[random.choice(np.flatnonzero(sheet == FLOOR), 2 * len(_PLACES), replace=False)] = [*_PLACES] * 2
    width = max(sheet.shape[1] for sheet in sheets)
    padded = [np.pad(sheet, ((0, 0), (0, width - sheet.shape[1])), constant_values=WALL) for sheet in sheets]
    return Layout(np.concatenate(padded), source="practice maps"), np.cumsum([0, *map(len, sheets[:-1])]).tolist()


def _add_lava(sheet: np.ndarray, random: np.random.Generator) -> None:
    """Turn about half of the free-standing walls into lava."""
    pieces, count = ndimage.label(sheet == WALL)
    sizes = np.bincount(pieces.ravel())
    sheet[(sheet == WALL) & ((sizes < 8) & (random.random(count + 1) < 0.5))[pieces]] = LAVA
