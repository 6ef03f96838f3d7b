"""The policy's observations, compiled for a batch."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces
from numba.extending import overload

from rooms.robot import driver, features, lanes, lookahead
from rooms.robot.compiling import LEAN, kernel, share
from rooms.robot.driver import RobotTables
from rooms.robot.features import LIMIT, SIZE, VIEW, write_features
from rooms.robot.physics import TripState

share(*driver.MODULES, lookahead, features)


@overload(lanes.lanes, jit_options=LEAN, inline="always")
@overload(lanes.rows, jit_options=LEAN, inline="always")
def _range(count: Any) -> Callable:
    def scalar(count: Any) -> Any:
        return range(count)

    return scalar


@overload(lanes.whole, jit_options=LEAN)
def _whole(value: Any) -> Callable:
    def scalar(value: Any) -> Any:
        return np.uintp(np.intp(value))

    return scalar


@overload(lanes.choose, jit_options=LEAN)
def _choose(condition: Any, one: Any, other: Any) -> Callable:
    def scalar(condition: Any, one: Any, other: Any) -> Any:
        return one if condition else other

    return scalar


@overload(lanes.lower, jit_options=LEAN)
def _lower(array: Any, lane: Any, value: Any) -> Callable:
    def scalar(array: Any, lane: Any, value: Any) -> None:
        array[lane] = min(array[lane], value)

    return scalar


@overload(lanes.add, jit_options=LEAN)
def _add(array: Any, lane: Any, value: Any) -> Callable:
    def scalar(array: Any, lane: Any, value: Any) -> None:
        array[lane] += value

    return scalar


def observation_space() -> spaces.Dict:
    """What a policy sees in one slot. Observations also hold the mask `ALLOWED`."""
    return spaces.Dict({VIEW: spaces.Box(-LIMIT, LIMIT, (SIZE,), np.float32)})


@kernel
def observe(
    tables: RobotTables,
    memory: Any,
    state: TripState,
    slots: np.ndarray,
    work: np.ndarray,
    views: np.ndarray,
    allowed: np.ndarray,
) -> None:
    """Fill the rows `slots` of `views` [slot, SIZE] and `allowed` [slot, action]. `work` holds one `WORK` record."""
    floor, chart, rules = tables.floor, tables.chart, tables.rules[0]
    for slot in slots:
        ego, seen, count = state.egos[slot], state.seen[slot], state.counts[slot]
        write_features(
            floor, tables.passages, chart, memory, slot, rules, ego, seen, count, work[0], views[slot], allowed[slot]
        )
