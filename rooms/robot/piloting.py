"""The onboard driver, compiled for a batch. Each kernel acts on `slots`, and its other arrays have a row per slot."""

from typing import Any

import numpy as np

from rooms.robot import driver
from rooms.robot.compiling import kernel, share
from rooms.robot.driver import RobotTables
from rooms.robot.physics import TripState

share(*driver.MODULES)


@kernel
def begin(tables: RobotTables, memory: Any, slots: np.ndarray) -> None:
    """Forget the last trip."""
    for slot in slots:
        driver.begin(tables, memory, slot)


@kernel
def look(
    tables: RobotTables, memory: Any, state: TripState, slots: np.ndarray, targets: np.ndarray, destinations: np.ndarray
) -> None:
    """Bring navigation up to date before a decision. Doing so twice in one period changes nothing."""
    for slot in slots:
        ego, seen, count = state.egos[slot], state.seen[slot], state.counts[slot]
        driver.look(tables, memory, slot, targets[slot], destinations[slot], ego, seen, count)


@kernel
def drive(
    tables: RobotTables,
    memory: Any,
    state: TripState,
    slots: np.ndarray,
    targets: np.ndarray,
    actions: np.ndarray,
    commands: np.ndarray,
) -> None:
    """Fill `commands` [slot, 2] with the shielded speed and turn rate that carry out the policy's `actions`."""
    for slot in slots:
        ego, seen, count = state.egos[slot], state.seen[slot], state.counts[slot]
        speed, turn = driver.drive(tables, memory, slot, targets[slot], ego, seen, count, actions[slot])
        commands[slot, 0], commands[slot, 1] = speed, turn


@kernel
def guard(tables: RobotTables, memory: Any, state: TripState, slots: np.ndarray, commands: np.ndarray) -> None:
    """Replace another controller's `commands` [slot, 2] with what the shield lets through."""
    for slot in slots:
        ego, seen, count = state.egos[slot], state.seen[slot], state.counts[slot]
        speed, turn = driver.guard(tables, memory, slot, ego, seen, count, commands[slot, 0], commands[slot, 1])
        commands[slot, 0], commands[slot, 1] = speed, turn
