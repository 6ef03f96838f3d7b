"""Loops that are written once, and are quick both interpreted and compiled.

Here each loop runs a single time, with an index that selects everything, so that numpy does the work. The simulator
compiles the same source with these functions replaced by their scalar meanings (see `rooms.robot.observing`).
"""

from collections.abc import Iterable
from typing import Any

import numpy as np


def lanes(count: int) -> Iterable[Any]:
    """As `range(count)`, for an inner loop whose rounds are independent."""
    return (slice(count),)


def rows(count: int) -> Iterable[Any]:
    """As `range(count)`, for a loop around one over `lanes`."""
    return ((slice(count), None),) if count else ()


def whole(value: Any) -> Any:
    """As `int(value)`."""
    return value.astype(np.intp)


def choose(condition: Any, one: Any, other: Any) -> Any:
    """As `one if condition else other`."""
    return np.where(condition, one, other)


def lower(array: np.ndarray, lane: Any, value: Any) -> None:
    """As `array[lane] = min(array[lane], value)`, inside a loop over `rows`."""
    array[lane] = np.minimum(array[lane], np.minimum.reduce(value))


def add(array: np.ndarray, lane: Any, value: Any) -> None:
    """As `array[lane] += value`, inside a loop over `rows`."""
    array[lane] += np.add.reduce(value)
