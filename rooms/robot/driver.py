"""The onboard driver: from what is sensed and the policy's action to a shielded command, once a period.

The simulator compiles this file, and an export ships it with those that it imports, so they need numpy alone. Each
function acts on one `slot` of a `Memory`. `ego` is the `MOTION` that the robot believes it has, and `bodies[:count]`
are the `BODY` records that it sees.
"""

import sys
from typing import NamedTuple

import numpy as np

from . import chart, floor, hiding, kinematics, manoeuvres, navigation, shield, tracking, zone
from .chart import Chart
from .floor import Floor
from .hiding import PHANTOM
from .kinematics import Record
from .manoeuvres import steer
from .navigation import BLOCKED, Navigators, navigate, navigators, restart, think
from .shield import PHANTOMS, Shield, safe_command
from .tracking import MAX_TRACKS, TRACK, follow_bodies

MODULES = (
    chart,
    floor,
    hiding,
    kinematics,
    manoeuvres,
    shield,
    tracking,
    zone,
    *navigation.MODULES,
    sys.modules[__name__],
)
"""All the code that the driver runs."""

DRIVER = np.dtype([(name, np.int64) for name in ("status", "target", "destination", "periods", "tracked")])
"""What navigation last said, what it was then asked for, the periods since, and how many bodies were tracked."""

_UNASKED = -2


class RobotTables(NamedTuple):
    """All that the robot knows of itself and its site."""

    rules: np.ndarray
    """One `RULES` record."""
    floor: Floor
    chart: Chart
    shield: Shield


class Memory(NamedTuple):
    state: np.ndarray
    """`DRIVER` [slot]."""
    pending: np.ndarray
    """[slot, latency, 2]: the commands that have yet to take effect, oldest first."""
    nav: Navigators
    tracks: np.ndarray
    """`TRACK` [slot, 2, MAX_TRACKS]."""
    phantoms: np.ndarray
    """Scratch space, which all slots share."""


def new_memory(tables: RobotTables, slots: int) -> Memory:
    """For `slots` robots, each of which must `begin`. Kernels cannot call this."""
    pending = np.zeros((slots, tables.shield.rules[0]["latency"], 2))
    nav, tracks = navigators(tables.chart, slots), np.zeros((slots, 2, MAX_TRACKS), TRACK)
    return Memory(np.zeros(slots, DRIVER), pending, nav, tracks, np.zeros(PHANTOMS, PHANTOM))


def begin(tables: RobotTables, memory: Memory, slot: int) -> None:
    """Start afresh, at rest."""
    for age in range(memory.pending.shape[1]):
        memory.pending[slot, age, 0] = memory.pending[slot, age, 1] = 0.0
    forget_route(memory, slot)


def forget_route(memory: Memory, slot: int) -> None:
    """Start navigation afresh. The commands under way stay, since the shield's proof needs them."""
    restart(memory.nav, slot)
    state = memory.state[slot]
    state["target"], state["periods"], state["tracked"] = _UNASKED, 0, 0


def look(
    tables: RobotTables,
    memory: Memory,
    slot: int,
    target: int,
    destination: int,
    ego: Record,
    bodies: np.ndarray,
    count: int,
) -> None:
    """Bring navigation up to date for a decision, aiming for the exit `target` on the way to the place `destination`.

    Asking again for the same within a period changes nothing.
    """
    state = memory.state[slot]
    if state["periods"] or state["target"] != target or state["destination"] != destination:
        x, y, elapsed = ego["x"], ego["y"], state["periods"] * tables.rules[0]["period"]
        if elapsed > 0 or state["target"] == _UNASKED:
            tracks = memory.tracks[slot]
            state["tracked"] = follow_bodies(tables.rules[0], tracks, state["tracked"], bodies, count, elapsed)
        state["status"] = navigate(
            tables.floor, tables.chart, memory.nav, slot, x, y, target, destination, bodies, count, elapsed
        )
        state["target"], state["destination"], state["periods"] = target, destination, 0


def search(tables: RobotTables, memory: Memory, slot: int) -> None:
    """Go on looking for a detour. That leaves the period of a decision to the policy, where there are others."""
    if memory.state[slot]["periods"] or tables.rules[0]["hold"] == 1:
        think(tables.floor, tables.chart, memory.nav, slot)


def drive(
    tables: RobotTables,
    memory: Memory,
    slot: int,
    target: int,
    ego: Record,
    bodies: np.ndarray,
    count: int,
    action: int,
) -> tuple[float, float]:
    """This period's speed (m/s) and turn rate (rad/s) for the policy's `action`, on the route of the last `look`."""
    search(tables, memory, slot)
    if memory.state[slot]["status"] == BLOCKED:
        issue(memory, slot, 0.0, 0.0)
        return 0.0, 0.0
    route = memory.nav.state[slot]
    speed, turn = steer(tables.rules[0], ego, route["aim_x"], route["aim_y"], action)
    return guard(tables, memory, slot, ego, bodies, count, speed, turn)


def guard(
    tables: RobotTables,
    memory: Memory,
    slot: int,
    ego: Record,
    bodies: np.ndarray,
    count: int,
    speed: float,
    turn: float,
) -> tuple[float, float]:
    """What the shield lets through of any controller's `speed` and `turn` rate. The robot must then be given that."""
    pending = memory.pending[slot]
    speed, turn = safe_command(tables.shield, tables.floor, ego, pending, bodies, count, memory.phantoms, speed, turn)
    issue(memory, slot, speed, turn)
    return speed, turn


def issue(memory: Memory, slot: int, speed: float, turn: float) -> None:
    """Note this period's command. (0, 0) is always safe, and any other must come from `guard`."""
    pending, last = memory.pending, memory.pending.shape[1] - 1
    for age in range(last):
        pending[slot, age, 0], pending[slot, age, 1] = pending[slot, age + 1, 0], pending[slot, age + 1, 1]
    if last >= 0:
        pending[slot, last, 0], pending[slot, last, 1] = speed, turn
    memory.state[slot]["periods"] += 1
