"""MovingAI `.map` files."""

from pathlib import Path

import numpy as np

from rooms.floorplans.plan import FloorPlan
from rooms.floorplans.sheet import Sheet

PASSABLE = ".GSgs"
"""G and S are ground and swamp, not goal and start."""

BLOCKED = "@OTWotw"


def read_movingai(path: Path) -> FloorPlan:
    symbols = Sheet.read(path, ("type", "height", "width")).symbols(PASSABLE + BLOCKED)
    passable = np.zeros(256, bool)
    passable[list(PASSABLE.encode())] = True
    return FloorPlan.of_floor(passable[symbols], path)
