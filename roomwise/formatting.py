"""Probabilities as they are shown. A bound is only ever rounded toward the safe side, so what is read is true too."""

import math
from collections.abc import Mapping, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context, Decimal

PLACES = 4
_MOST_PLACES = 10


def lower(bound: float, target: float | None = None, places: int = PLACES) -> Decimal:
    """A lower bound, rounded down. It has enough digits to reach `target` exactly when the bound itself does."""
    if target is not None:
        places = max(places, -int(exact(target).as_tuple().exponent))
    return _rounded(bound, places, ROUND_FLOOR)


def upper(bound: float, places: int = PLACES) -> Decimal:
    """An upper bound, rounded up."""
    return _rounded(bound, places, ROUND_CEILING)


def nearest(share: float, places: int = PLACES) -> Decimal:
    """An estimate or a measurement."""
    return _rounded(share, places, ROUND_HALF_EVEN)


def exact(share: float) -> Decimal:
    """A figure that the user chose, such as a target or a confidence, as they wrote it."""
    return Decimal(repr(float(share)))


def percent(share: Decimal) -> str:
    """What one of the functions above gave, as a percentage with the same digits."""
    return f"{share:.0%}" if share in (0, 1) else f"{share.scaleb(2):f}%"


def rate(bound: float) -> str:
    """An upper bound that is no probability, such as a rate per hour, rounded up to two significant digits."""
    return f"{Context(2, ROUND_CEILING).create_decimal(exact(bound)):,f}" if bound else "0"


def duration(seconds: float) -> str:
    """A long time, in minutes or hours."""
    return f"{seconds / 60:.1f} minutes" if seconds < 3600 else f"{seconds / 3600:,.1f} hours"


def _rounded(share: float, places: int, rounding: str) -> Decimal:
    """To at least `places` decimal places, and to as many as show two digits of its distance from 0 and from 1."""
    gap = min(share, 1 - share)
    if gap > 0:
        places = max(places, min(1 - math.floor(math.log10(gap)), _MOST_PLACES))
    return exact(share).quantize(Decimal(1).scaleb(-places), rounding)


def _cell(value: object) -> str:
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:,.1f}" if abs(value) >= 10 else f"{value:.4f}"
    return printable(str(value)).replace("|", "\\|")


def printable(text: str) -> str:
    """The text with its control characters escaped, so that a name cannot steer a terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def table(rows: Sequence[Mapping[str, object]], title: str = "") -> str:
    """The rows under their keys, with numbers rounded and aligned right."""
    names = list(dict.fromkeys(name for row in rows for name in row))
    columns = []
    for name in names:
        cells = [name, *(_cell(row.get(name)) for row in rows)]
        width = max(3, *map(len, cells))
        numeric = any(type(row.get(name)) in (int, float, Decimal) for row in rows)
        head, *body = (cell.rjust(width) if numeric else cell.ljust(width) for cell in cells)
        columns.append([head, "-" * (width - 1) + (":" if numeric else "-"), *body])
    lines = [f"| {' | '.join(line)} |" for line in zip(*columns, strict=True)]
    return "\n".join([title, "", *lines] if title else lines)
