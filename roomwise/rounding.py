"""Probabilities as they are shown. A bound is only ever rounded toward the safe side, so what is read is true too."""

import math
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Decimal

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


def _rounded(share: float, places: int, rounding: str) -> Decimal:
    """To at least `places` decimal places, and to as many as show two digits of its distance from 0 and from 1."""
    gap = min(share, 1 - share)
    if gap > 0:
        places = max(places, min(1 - math.floor(math.log10(gap)), _MOST_PLACES))
    return exact(share).quantize(Decimal(1).scaleb(-places), rounding)
