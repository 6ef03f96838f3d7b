"""Slips in a text map that use only valid symbols, and so would silently make another map."""

import re
from collections import Counter
from collections.abc import Sequence

from rooms.errors import InputError

_WORD = re.compile(r"([a-zA-Z])(?!\1)[a-z]")
"""Two different letters in a row. A place that covers several cells repeats one letter."""

_OUTER_WALL = re.compile(r" *#[#GX]*")


def refuse_slips(lines: Sequence[tuple[int, str]], source: str) -> None:
    """Name the first comment or indented line among the numbered `lines`, which have no white space at their ends."""
    rows = [row for _, row in lines]
    width = Counter(map(len, rows)).most_common(1)[0][0]
    for index, (number, row) in enumerate(lines):
        # Text after the last wall of a row that is out of line or should end in one, or beyond the outer wall.
        walled = 0 < index < len(rows) - 1 and rows[index - 1].endswith("#") and rows[index + 1].endswith("#")
        trails = (len(row) != width or walled) and _WORD.search(row.rpartition("#")[2])
        trails = trails or (len(row) > width and len(_WORD.findall(row)) > 1)
        inner = rows[1 if index == 0 else -2] if len(rows) > 2 and index in (0, len(rows) - 1) else ""
        if trails or (_OUTER_WALL.fullmatch(inner) and _is_text(row, inner)):
            cause = f"{row.strip()[:40]!r} looks like a comment, but in a map # is a wall and each letter is a place"
            raise InputError(f"{cause}; remove the text, or if it is a row, make it as long as the others and end it with a wall", source, number)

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


def _is_text(row: str, wall: str) -> bool:
    """Whether a row outside `wall` is a title, and not floor with places on it."""
    if len(row) == len(wall):
        return len(_WORD.findall(row)) > 1
    return bool(_WORD.search(row) or re.fullmatch(r" *#+ [^#]+", row))
