"""How moving things look. Each kind has a shape as well as a colour, so that the colours are not needed."""

import math
import zlib
from typing import NamedTuple

from roomwise.report.shapes import PLAN

AGENT, CAUGHT = "agent", "agent, hit"
HARMLESS = ("power", "cherry")


class Look(NamedTuple):
    colour: str
    outline: list[tuple[float, float]]
    """Rows and columns about the thing's position."""


def _polygon(corners: int, radius: float, turn: float = 0.0) -> list[tuple[float, float]]:
    angles = [2 * math.pi * (corner + turn) / corners for corner in range(corners)]
    return [(round(-radius * math.cos(angle), 2), round(radius * math.sin(angle), 2)) for angle in angles]


def _ring(outer: float, inner: float) -> list[tuple[float, float]]:
    """One outline, which goes round the outside and back round the hole."""
    outside, hole = _polygon(20, outer), _polygon(20, inner)
    return [*outside, outside[0], hole[0], *reversed(hole)]


_LOOKS = {
    CAUGHT: Look(PLAN, _ring(1.0, 0.76)),
    AGENT: Look(PLAN, _polygon(20, 0.62)),
    "power": Look("#ffc93c", _polygon(20, 0.95)),
    "cherry": Look("#e0559b", _polygon(12, 0.3)),
    "chaser": Look("#d02b2b", _polygon(3, 0.7)),
    "patroller": Look("#7a45b8", _polygon(4, 0.62, 0.5)),
    "wanderer": Look("#dd6b0d", _polygon(4, 0.62)),
    "monster": Look("#d02b2b", _polygon(5, 0.6)),
    "vehicle": Look("#b9770e", _polygon(4, 0.72, 0.5)),
}
_SPARE_COLOURS = ("#0f8b8d", "#8c564b", "#a23b9c", "#6b7a12", "#c2410c", "#475569")


def look(kind: str) -> Look:
    number = zlib.crc32(ascii(kind).encode())
    return _LOOKS.get(kind) or Look(_SPARE_COLOURS[number % len(_SPARE_COLOURS)], _polygon(5 + number % 2, 0.55))
