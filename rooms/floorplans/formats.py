"""MovingAI `.map` files and editable `.cut` files. Both have `key value` lines, a line `map`, and rows of symbols."""

import math
import string
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rooms.errors import InputError
from rooms.files import read_text
from rooms.floorplans.plan import LIMIT, FloorPlan, MapFrame, fits, is_turned
from rooms.grid.layout import FLOOR, MAX_SIDE

MAX_LINES = 4 * MAX_SIDE

PASSABLE = ".GSgs"
"""In MovingAI maps, G and S are ground and swamp, not goal and start."""
BLOCKED = "@OTWotw"
CUT_ENDING = ".cut"
CUT_SYMBOLS = "#.XIGL345" + string.ascii_lowercase
SCALE = {"cell_size": 1, "origin": 3, "robot_radius": 1}
"""The header of a map in metres, and how many numbers each key takes."""


@dataclass(frozen=True)
class _MapText:
    path: Path
    header: dict[str, tuple[int, list[str]]]
    """For each key, its line and its words."""
    rows: dict[int, str]
    """By line number."""

    @classmethod
    def read(cls, path: Path, keys: Collection[str]) -> "_MapText":
        text = read_text(path).rstrip()
        if text.count("\n") > MAX_LINES:
            raise InputError(f"the file has more than {MAX_LINES:,} lines, and the limit is {MAX_SIDE:,} rows", path)
        lines = ((number, line.strip()) for number, line in enumerate(text.split("\n"), 1) if line.strip())
        header: dict[str, tuple[int, list[str]]] = {}
        for number, line in lines:
            key, *words = line.lower().split(maxsplit=4)
            if key == "map":
                return cls(path, header, dict(lines))
            if key not in keys:
                raise InputError(f"expected {', '.join(keys)} or map in the header, not {line[:20]!r}", path, number)
            if key in header:
                raise InputError(f"the header gives {key} twice", path, number)
            header[key] = number, words
        raise InputError("no line says 'map', which ends the header" if header else "the file is empty", path)

    def numbers(self, key: str, count: int) -> list[float]:
        if key not in self.header:
            raise InputError(f"the header has no {key}", self.path)
        line, words = self.header[key]
        try:
            numbers = [float(word) for word in words]
        except ValueError:
            numbers = []
        if len(numbers) != count or not all(map(math.isfinite, numbers)):
            wanted = "a number" if count == 1 else f"{count} numbers"
            raise InputError(f"{key} needs {wanted}, not {' '.join(words)[:40]!r}", self.path, line)
        return numbers

    def symbols(self, known: str) -> np.ndarray:
        """The rows as uint8, checked against the header's `width` and `height` and the `known` symbols."""
        width, height = self._side("width"), self._side("height")
        if not fits(height, width):
            raise InputError(f"the map is {width:,} x {height:,}, and {LIMIT}", self.path)
        if len(self.rows) != height:
            cause = f"the header says height {height}, but {len(self.rows)} rows follow"
            raise InputError(cause, self.path, self.header["height"][0])
        for line, row in self.rows.items():
            if unknown := row.lstrip(known):
                raise InputError(f"unknown symbol {unknown[0]!r}", self.path, line, len(row) - len(unknown) + 1)
            if len(row) != width:
                raise InputError(f"the header says width {width}, but this row has {len(row)} cells", self.path, line)
        return np.frombuffer("".join(self.rows.values()).encode(), np.uint8).reshape(height, width)

    def _side(self, key: str) -> int:
        (side,) = self.numbers(key, 1)
        if side < 1 or not side.is_integer():
            raise InputError(f"{key} must be a whole number above 0", self.path, self.header[key][0])
        return int(side)


def read_movingai(path: Path) -> FloorPlan:
    symbols = _MapText.read(path, ("type", "height", "width")).symbols(PASSABLE + BLOCKED)
    passable = np.zeros(256, bool)
    passable[list(PASSABLE.encode())] = True
    return FloorPlan.of_floor(passable[symbols], path)


def cut_text(plan: FloorPlan) -> str:
    """The plan as the text of a `.cut` file, which `read_cut` reads back."""
    height, width = plan.cells.shape
    header = [f"height {height}", f"width {width}"]
    if plan.frame:
        header += [f"cell_size {plan.frame.cell_size}", "origin {} {} {}".format(*plan.frame.origin)]
        header += [f"robot_radius {plan.robot_radius}"]
        header += ["apply_yaw 1"] * (is_turned(plan.frame.origin[2]) and not plan.open_yaw)
    return "\n".join([*header, "map", *(row.tobytes().decode().replace(" ", ".") for row in plan.cells), ""])


def read_cut(path: Path, apply_yaw: bool | None = None) -> FloorPlan:
    """The plan in a `.cut` file. `apply_yaw` decides on the origin's yaw where the header does not."""
    text = _MapText.read(path, ("height", "width", "apply_yaw", *SCALE))
    cells = np.array(text.symbols(CUT_SYMBOLS))
    cells[cells == ord(".")] = FLOOR
    if not (cells == FLOOR).any():
        raise InputError("the map has no free cell", path)
    if not text.header.keys() & SCALE:
        return FloorPlan(cells, str(path), is_cut=True)
    (size,), (x, y, yaw), (radius,) = (text.numbers(key, count) for key, count in SCALE.items())
    if size <= 0 or radius < 0:
        raise InputError("cell_size must be above 0, and robot_radius at least 0", path, text.header["cell_size"][0])
    if "apply_yaw" in text.header:
        applied = bool(text.numbers("apply_yaw", 1)[0])
        if apply_yaw not in (None, applied):
            raise InputError("this cut was made with another apply_yaw; cut its map again", path)
        apply_yaw = applied
    frame = MapFrame(size, (x, y, 0.0 if apply_yaw is False else yaw), len(cells))
    return FloorPlan(cells, str(path), frame, radius, open_yaw=apply_yaw is None and is_turned(yaw), is_cut=True)
