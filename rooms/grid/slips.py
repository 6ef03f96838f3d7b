"""Slips in a text map that use only valid symbols, and so would silently make another map."""

import re
from collections import Counter
from collections.abc import Sequence

from rooms.errors import InputError

_WORD = re.compile(r"([a-zA-Z])(?!\1)[a-z]")
"""Two different letters in a row. A place that covers several cells repeats one letter."""

_WORD_OR_HEADING = re.compile(rf"{_WORD.pattern}|^ *#+ [^#]+$")

_OUTER_WALL = re.compile(r" *#[#GX]*")


def refuse_slips(lines: Sequence[tuple[int, str]], source: str) -> None:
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
