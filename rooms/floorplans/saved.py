"""`.cut` files: a plan with its doors drawn in, which users edit. The header keeps the map's coordinates."""

import string
from pathlib import Path

import numpy as np

from rooms.errors import InputError
from rooms.floorplans.frame import Frame
from rooms.floorplans.plan import FloorPlan, is_turned
from rooms.floorplans.sheet import Sheet
from rooms.grid.layout import FLOOR

ENDING = ".cut"
SYMBOLS = "#.XIGL345" + string.ascii_lowercase

SCALE = {"cell_size": 1, "origin": 3, "robot_radius": 1}
"""The header of a map in metres, and how many numbers each key takes."""


def cut_text(plan: FloorPlan) -> str:
    height, width = plan.cells.shape
    header = [f"height {height}", f"width {width}"]
    if plan.frame:
        header += [f"cell_size {plan.frame.cell_size}", "origin {} {} {}".format(*plan.frame.origin)]
        header += [f"robot_radius {plan.robot_radius}"]
        header += ["apply_yaw 1"] * (is_turned(plan.frame.origin[2]) and not plan.open_yaw)
    return "\n".join([*header, "map", *(row.tobytes().decode().replace(" ", ".") for row in plan.cells), ""])


def read_cut(path: Path, apply_yaw: bool | None = None) -> FloorPlan:
    """`apply_yaw` decides on the origin's yaw where the header does not."""
    sheet = Sheet.read(path, ("height", "width", "apply_yaw", *SCALE))
    cells = np.array(sheet.symbols(SYMBOLS))
    cells[cells == ord(".")] = FLOOR
    if not (cells == FLOOR).any():
        raise InputError("the map has no free cell", path)
    if not sheet.header.keys() & SCALE:
        return FloorPlan(cells, str(path), is_cut=True)
    (size,), (x, y, yaw), (radius,) = (sheet.numbers(key, count) for key, count in SCALE.items())
    if size <= 0 or radius < 0:
        raise InputError("cell_size must be above 0, and robot_radius at least 0", path, sheet.header["cell_size"][0])
    if "apply_yaw" in sheet.header:
        applied = bool(sheet.numbers("apply_yaw", 1)[0])
        if apply_yaw not in (None, applied):
            raise InputError("this cut was made with another apply_yaw; cut its map again", path)
        apply_yaw = applied
    frame = Frame(size, (x, y, 0.0 if apply_yaw is False else yaw), len(cells))
    return FloorPlan(cells, str(path), frame, radius, open_yaw=apply_yaw is None and is_turned(yaw), is_cut=True)
