"""The onboard driver: from what is sensed and the policy's action to a shielded command, once a period.

The simulator compiles this file, and an export ships it with those that it imports, so they need numpy alone. Each
function acts on one `slot` of a `Memory`. `ego` is the `MOTION` that the robot believes it has, and `bodies[:count]`
are the `BODY` records that it sees.
"""

import math
import sys
from typing import NamedTuple

import numpy as np

from . import chart, escape, floor, hiding, kinematics, manoeuvres, navigation, shield, tracking, zone
from .chart import Chart
from .escape import ESCAPE
from .floor import Floor
from .hiding import PHANTOM
from .kinematics import Record
from .manoeuvres import OFFSETS, steer
from .navigation import BLOCKED, Navigators, navigate, navigators, restart, think, widen_berth
from .shield import PHANTOMS, Shield, safe_command
from .tracking import MAX_TRACKS, TRACK, follow_bodies

MODULES = (
    chart,
    escape,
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

DRIVER = np.dtype(
    [(name, np.int64) for name in ("status", "target", "destination", "periods", "tracked", "remembered")]
    + [("bearing", np.float64)]
)
"""What navigation last said, what it was then asked for, and the periods since; how many tracks are of bodies in sight,
and how many there are in all; and the bearing that the policy last chose."""

_UNASKED = -2


class RobotTables(NamedTuple):
    """All that the robot knows of itself and its site."""

    rules: np.ndarray
    """One `RULES` record."""
    floor: Floor
    passages: Floor
    """The floor as navigation takes it: with the pockets beside corners, and the speed that hidden floor allows."""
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
    escapes: np.ndarray
    """`ESCAPE` [slot]."""
    phantoms: np.ndarray
    """Scratch space, which all slots share."""
    at_rest: np.ndarray
    """[latency, 2]: no commands under way."""


def new_memory(tables: RobotTables, slots: int) -> Memory:
    """For `slots` robots, each of which must `begin`. Kernels cannot call this."""
    pending = np.zeros((slots, tables.shield.rules[0]["latency"], 2))
    nav, tracks = navigators(tables.chart, slots), np.zeros((slots, 2, MAX_TRACKS), TRACK)
    escapes, phantoms = np.zeros(slots, ESCAPE), np.zeros(PHANTOMS, PHANTOM)
    return Memory(np.zeros(slots, DRIVER), pending, nav, tracks, escapes, phantoms, np.zeros(pending.shape[1:]))


def begin(tables: RobotTables, memory: Memory, slot: int) -> None:
    """Start afresh, at rest."""
    for age in range(memory.pending.shape[1]):
        memory.pending[slot, age, 0] = memory.pending[slot, age, 1] = 0.0
    forget_route(memory, slot)


def forget_route(memory: Memory, slot: int) -> None:
    """Start navigation afresh. The commands under way stay, since the shield's proof needs them."""
    restart(memory.nav, slot)
    escape.forget(memory.escapes[slot])
    state = memory.state[slot]
    state["target"], state["periods"], state["tracked"], state["remembered"] = _UNASKED, 0, 0, 0
    state["bearing"] = math.nan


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
            state["tracked"], state["remembered"] = follow_bodies(
                tables.rules[0], tracks, state["remembered"], bodies, count, elapsed
            )
        state["status"] = navigate(
            tables.passages, tables.chart, memory.nav, slot, x, y, target, destination, bodies, count, elapsed
        )
        rules, way_out, route = tables.chart.rules[0], memory.escapes[slot], memory.nav.state[slot]
        if escape.steer_out(tables.floor, tables.passages, rules, way_out, route, bodies, count):
            widen_berth(rules, route, memory.nav.things[slot], way_out["repeats"])
        state["target"], state["destination"], state["periods"] = target, destination, 0


def _has_time(tables: RobotTables, memory: Memory, slot: int) -> bool:
    """The period of a decision is left to the policy, where there are others."""
    return memory.state[slot]["periods"] > 0 or tables.rules[0]["hold"] == 1


def search(tables: RobotTables, memory: Memory, slot: int) -> None:
    """Go on looking for a detour."""
    if _has_time(tables, memory, slot):
        think(tables.passages, tables.chart, memory.nav, slot)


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
    memory.state[slot]["bearing"] = math.atan2(route["aim_y"] - ego["y"], route["aim_x"] - ego["x"]) + OFFSETS[action]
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
    pending, way_out = memory.pending[slot], memory.escapes[slot]
    if way_out["probes"] >= 0 and _has_time(tables, memory, slot):
        escape.probe(tables.shield, tables.floor, way_out, ego, memory.at_rest, bodies, count, memory.phantoms)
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
