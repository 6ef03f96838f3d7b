"""A floor plan as it was read."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from rooms.errors import InputError
from rooms.floorplans.frame import Frame
from rooms.grid.layout import FLOOR, WALL

MAX_SIDE = 4096
"""Cells or pixels."""


@dataclass(frozen=True, eq=False)
class FloorPlan:
    cells: np.ndarray
    """uint8 [rows, columns]: symbols of the grid world's text maps."""
    source: str
    frame: Frame | None = None
    """None where the map has no scale."""
    robot_radius: float = 0.5
    """What the walls were grown by: in metres, or in cells where there is no frame."""
    is_cut: bool = False
    """Whether its doors are already drawn."""
    counts: Mapping[str, int] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    """What the user should know about how it was read."""

    @classmethod
    def of_floor(cls, free: np.ndarray, source: str | Path) -> "FloorPlan":
        if not free.any():
            raise InputError("the map has no free cell", source)
        return cls(np.where(free, np.uint8(FLOOR), np.uint8(WALL)), str(source))


def check_size(width: int, height: int, path: Path) -> None:
    if max(width, height) > MAX_SIDE:
        raise InputError(f"the map is {width:,} x {height:,}, and the limit is {MAX_SIDE:,} x {MAX_SIDE:,}", path)
