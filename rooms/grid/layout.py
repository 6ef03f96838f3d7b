"""A grid map as symbols, and its text format."""

import re
import string
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from rooms.errors import InputError
from rooms.files import read_text, refuse_image

Cell = tuple[int, int]

WALL, FLOOR, DOOR, START, GOAL, PATROLLER, CHASER, WANDERER, CHERRY, LAVA = b"# XIG3458L"
ADVERSARIES = {"patroller": PATROLLER, "chaser": CHASER, "wanderer": WANDERER}
MAX_CELLS = 25_000_000
MAX_SIDE = 30_000
SHIPPED = Path(__file__).parent.parent / "maps"

_UNKNOWN = re.compile(r"[^# .XIG3458La-z]")

_WORD = re.compile(r"([a-zA-Z])(?!\1)[a-z]")
"""Two different letters in a row. A place that covers several cells repeats one letter."""
_WORD_OR_HEADING = re.compile(rf"{_WORD.pattern}|^ *#+ [^#]+$")
_OUTER_WALL = re.compile(r" *#[#GX]*")


@dataclass(frozen=True, eq=False)
class Layout:
    """A grid map: one symbol for each cell, and its named places."""

    cells: np.ndarray
    """uint8 [height, width]: the symbols' ASCII codes, with floor always a space."""
    places: Mapping[str, tuple[Cell, ...]] = field(default_factory=dict)
    """Named places besides those that the symbols mark. They may overlap."""
    source: str = ""
    """Where it came from, for messages."""

    def find(self, symbol: int) -> list[Cell]:
        """The row and column of each cell whose ASCII code is `symbol`, in reading order."""
        return [(row, column) for row, column in np.argwhere(self.cells == symbol).tolist()]

    def all_places(self) -> dict[str, list[Cell]]:
        """The cells of every named place, the goal included."""
        places = {name: list(cells) for name, cells in self.places.items()}
        for symbol in np.flatnonzero(np.bincount(self.cells.ravel())).tolist():
            if symbol == GOAL or chr(symbol) in string.ascii_lowercase:
                places.setdefault("goal" if symbol == GOAL else chr(symbol), []).extend(self.find(symbol))
        return places

    def is_wall(self, row: int, column: int) -> bool:
        height, width = self.cells.shape
        return not (0 <= row < height and 0 <= column < width) or bool(self.cells[row, column] == WALL)

    def in_wall(self, row: int, column: int) -> bool:
        """Whether a cell is a gap in a wall, and not open floor or part of a corridor."""

        def flanked(r: int, c: int, dr: int, dc: int) -> bool:
            return self.is_wall(r - dr, c - dc) and self.is_wall(r + dr, c + dc)

        for dr, dc in ((0, 1), (1, 0)):
            beyond = [(row + side * dc, column + side * dr) for side in (-1, 1)]
            if flanked(row, column, dr, dc):
                return not any(flanked(*cell, dr, dc) for cell in beyond if not self.is_wall(*cell))
        return False

    def with_ends(self, start: Cell | None = None, goal: Cell | None = None) -> "Layout":
        """The same map with another start, another goal, or both."""
        cells, places = self.cells.copy(), dict(self.places)
        if start is not None:
            self._require_floor("start", start, (FLOOR, START))
            cells[cells == START] = FLOOR
            cells[start] = START
        if goal is not None:
            self._require_floor("goal", goal, (FLOOR, START, GOAL, PATROLLER, CHASER, WANDERER, CHERRY))
            for cell in self.find(GOAL):
                if cell != tuple(goal):
                    cells[cell] = WALL if self.in_wall(*cell) else FLOOR
            places["goal"] = ((goal[0], goal[1]),)
        if start is not None and chr(self.cells[start]) in string.ascii_lowercase:
            name = chr(self.cells[start])
            places[name] = (*places.get(name, ()), start)
        return replace(self, cells=cells, places=places)

    def _require_floor(self, role: str, cell: Cell, symbols: tuple[int, ...]) -> None:
        height, width = self.cells.shape
        where = f"the {role} {cell[0]},{cell[1]} (row,column from 0)"
        if not (0 <= cell[0] < height and 0 <= cell[1] < width):
            raise InputError(f"{where} is off the map, which has {height} rows and {width} columns", self.source)
        symbol = self.cells[cell[0], cell[1]]
        if symbol not in symbols and chr(symbol) not in string.ascii_lowercase:
            thing = {WALL: "a wall", DOOR: "a door", LAVA: "lava"}.get(symbol, f"the symbol {chr(symbol)!r}")
            raise InputError(f"{where} is on {thing}; choose a free floor cell", self.source)

    def text(self) -> str:
        """The text format. Of `places` it keeps the goal alone."""
        cells = self.cells.copy()
        for cell in self.places.get("goal", ()):
            cells[cell] = GOAL
        # Trailing spaces are not part of a map, so floor at the end of a line is written as dots.
        lines = (row.tobytes().decode() for row in cells)
        return "".join(line.rstrip().ljust(len(line), ".") + "\n" for line in lines)


def parse_layout(text: str, source: str = "", *, stored: bool = False) -> Layout:
    """Read the text format. White space at the end of a line, and blank lines around the map, are not part of it.

    A map that is `stored` in a run folder is what that run's figures are about, so it is not checked for stray text.
    """
    lines = [(number, line.rstrip()) for number, line in enumerate(text.split("\n"), 1)]
    filled = [number for number, line in lines if line]
    if not filled:
        raise InputError("the map is empty", source)
    lines = lines[filled[0] - 1 : filled[-1]]
    width = max(len(line) for _, line in lines)
    if len(lines) * width > MAX_CELLS or max(len(lines), width) > MAX_SIDE:
        limit = f"{MAX_CELLS:,} cells and {MAX_SIDE:,} a side"
        raise InputError(f"the map has {len(lines):,} by {width:,} cells; the limit is {limit}", source)
    for number, line in lines:
        if not line:
            raise InputError("a blank line inside the map; remove it, or write its floor as dots", source, number)
        if found := _UNKNOWN.search(line):
            cause = f"unknown symbol {found[0]!r}; a map has # . X I G 3 4 5 8 L, a to z and spaces, and no comments"
            if found[0] == "\0":
                cause = "the file is binary or not UTF-8; save it as UTF-8 text"
            raise InputError(cause, source, number, found.start() + 1)
    if not stored:
        _refuse_stray_text(lines, source)
    flat = "".join(line.replace(".", " ").ljust(width, "#") for _, line in lines)
    return Layout(np.frombuffer(flat.encode(), np.uint8).reshape(len(lines), width).copy(), source=source)


def read_layout(path: str | Path, *, stored: bool = False) -> Layout:
    """The map in the text file at `path`. See `parse_layout` for `stored`."""
    refuse_image(Path(path))
    return parse_layout(read_text(path), str(path), stored=stored)


def _refuse_stray_text(lines: Sequence[tuple[int, str]], source: str) -> None:
    """Name the first comment or indented line among the numbered `lines`, which have no white space at their ends."""
    rows = [row for _, row in lines]
    width = Counter(map(len, rows)).most_common(1)[0][0]
    for index, (number, row) in enumerate(lines):
        if _WORD_OR_HEADING.search(row) and _is_comment(rows, index, width):
            cause = f"{row.strip()[:40]!r} looks like a comment, but in a map # is a wall and each letter is a place"
            fix = "remove the text, or if it is a row, fill it with # to the width of the others"
            raise InputError(f"{cause}; {fix}", source, number)

    indents = [len(row) - len(row.lstrip(" ")) for row in rows]
    fix = "a space is floor, so line the rows up at the left edge, or write that floor as dots"
    usual = min(Counter(indents).items(), key=lambda item: (-item[1], item[0]))[0]
    for index, (number, row) in enumerate(lines):
        beside = [other for other in (index - 1, index + 1) if 0 <= other < len(rows) and indents[other] == usual]
        moved = any(len(rows[other]) - usual == len(row) - indents[index] for other in beside)
        if row and indents[index] != usual and moved:
            raise InputError(f"this line is indented differently from the others; {fix}", source, number)
    if all(indent and row[indent] == "#" for row, indent in zip(rows, indents, strict=True)):
        raise InputError(f"this line and all after it are indented; {fix}", source, lines[0][0])


def _is_comment(rows: Sequence[str], index: int, width: int) -> bool:
    """Whether a row is text, and not floor with places on it. Most rows are `width` long."""
    row, around = rows[index], (*rows[max(index - 1, 0) : index], *rows[index + 1 : index + 2])
    sentence = len(_WORD.findall(row)) > 1
    if len(rows) > 2 and len(around) == 1 and _OUTER_WALL.fullmatch(around[0]):
        return sentence or len(row) != len(around[0])
    after_walls = bool(_WORD.search(row.rpartition("#")[2]))
    if len(row) != width:
        return after_walls or (sentence and len(row) > width)
    return after_walls and row[-1].islower() and row[0] == "#" and all(other.endswith("#") for other in around)
