"""Scripted agents that know where everything is: the teacher, and a runner that ignores monsters.

The teacher reacts only to monsters that the camera shows, and remembers nothing, so a policy can copy it from a frame.
Positions are in cells and angles in degrees.
"""

import math

import numba
import numpy as np

from rooms.doom.engine import Player
from rooms.doom.level import Level
from rooms.doom.rules import ACTIONS, FORWARD, LEFT, RIGHT, SHOOT, SHOOT_LEFT, SHOOT_RIGHT

_CLEARANCE = 0.2
"""A little more than the agent's half width."""
_MONSTER_RADIUS = 0.2
_HALF_VIEW = 42.0
_RANGE = 7.0
_DISTANCE_WEIGHTS = (0.4, 1.0, 1.0)
"""What each kind's distance is multiplied by in choosing whom to shoot. A sentry hurts from afar, and dies soonest."""
_WALKING_TOLERANCE = ACTIONS[LEFT].turn / 2 + 1
_AIMING_TOLERANCE = ACTIONS[SHOOT_LEFT].turn / 2 + 0.3
_LEAST_SPREAD = 2.0
_LOOKAHEAD = 24


def rush(level: Level, agent: Player, target: int) -> int:
    """Head straight for the exit."""
    row, column = _waypoint(level.obstacles, level.distances(target), agent.row, agent.column)
    bearing = _bearing(agent.angle, row - agent.row, column - agent.column)
    return FORWARD if abs(bearing) <= _WALKING_TOLERANCE else _turn(bearing)


def fight(level: Level, agent: Player, monsters: np.ndarray, target: int) -> int:
    """The teacher's action: shoot the most urgent of `monsters` [n, 3] in view, or else head for `target`."""
    bearing, spread = _choose_monster(level.walls, monsters, agent.row, agent.column, agent.angle)
    if spread < 0 or agent.ammunition <= 0:
        return rush(level, agent, target)
    if abs(bearing) <= _AIMING_TOLERANCE:
        return SHOOT
    if abs(bearing) <= ACTIONS[SHOOT_LEFT].turn + max(spread, _LEAST_SPREAD):
        return SHOOT_LEFT if bearing > 0 else SHOOT_RIGHT
    return _turn(bearing)


def remaining(level: Level, agent: Player, target: int) -> float:
    """The approximate walking distance from the agent to the exit `target`, in cells."""
    distances = level.distances(target)
    row, column = _next_cell(distances, *agent.cell)
    return float(distances[row, column]) + math.hypot(row - agent.row, column - agent.column)


def _turn(bearing: float) -> int:
    return LEFT if bearing > 0 else RIGHT


@numba.njit(cache=True)
def _bearing(angle: float, down: float, right: float) -> float:
    """How far to the left of `angle` an offset lies, from -180 to 180."""
    return (math.degrees(math.atan2(-down, right)) - angle + 180.0) % 360.0 - 180.0


@numba.njit(cache=True)
def _choose_monster(
    walls: np.ndarray, monsters: np.ndarray, row: float, column: float, angle: float
) -> tuple[float, float]:
    """The bearing of the monster to shoot and half the angle that it fills, which is negative if there is none."""
    best, found = math.inf, (0.0, -1.0)
    for monster_row, monster_column, kind in monsters:
        down, right = monster_row - row, monster_column - column
        distance, bearing = math.hypot(down, right), _bearing(angle, down, right)
        spread = math.degrees(math.atan2(_MONSTER_RADIUS, distance))
        # One that is already in the sights is worth finishing.
        cost = distance * (1 + abs(bearing) / _HALF_VIEW) * _DISTANCE_WEIGHTS[int(kind)]
        in_view = distance < _RANGE and abs(bearing) < _HALF_VIEW + spread
        if in_view and cost < best and _clear(walls, row, column, down, right, 0.0):
            best, found = cost, (bearing, spread)
    return found


@numba.njit(cache=True)
def _clear(blocked: np.ndarray, row: float, column: float, down: float, right: float, margin: float) -> bool:
    """Whether a square of half width `margin` can move by an offset. It may begin against a wall."""
    samples = int(math.hypot(down, right) * 10) + 1
    for sample in range(min(2, samples), samples + 1):
        at_row, at_column = row + down * sample / samples, column + right * sample / samples
        for r in (round(at_row - margin), round(at_row + margin)):
            for c in (round(at_column - margin), round(at_column + margin)):
                if not (0 <= r < blocked.shape[0] and 0 <= c < blocked.shape[1]) or blocked[r, c]:
                    return False
    return True


@numba.njit(cache=True)
def _next_cell(distances: np.ndarray, row: int, column: int) -> tuple[int, int]:
    """The neighbour nearest to the exit, or the cell itself if none is nearer."""
    best = (row, column)
    for r, c in ((row, column + 1), (row + 1, column), (row, column - 1), (row - 1, column)):
        if 0 <= r < distances.shape[0] and 0 <= c < distances.shape[1] and distances[r, c] < distances[best]:
            best = (r, c)
    return best


@numba.njit(cache=True)
def _waypoint(obstacles: np.ndarray, distances: np.ndarray, row: float, column: float) -> tuple[int, int]:
    """The farthest cell of a shortest walk that can be reached in a straight line."""
    best = cell = _next_cell(distances, round(row), round(column))
    for _ in range(_LOOKAHEAD):
        following = _next_cell(distances, cell[0], cell[1])
        if following == cell:
            break
        cell = following
        if _clear(obstacles, row, column, cell[0] - row, cell[1] - column, _CLEARANCE):
            best = cell
    return best
