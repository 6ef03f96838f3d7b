"""The danger zone of a manoeuvre: all that could reach the robot's leading half before it is at rest.

It is the leading half at rest, grown by how far anything can move until then (step 2 of docs/shield.md). An export
ships this file, so it needs numpy alone.
"""

import math
from typing import NamedTuple

import numpy as np

from .kinematics import Record, distance_to, nearest_point, norm

ROUNDING = 1e-3
"""Allowed for arithmetic: this many metres, and this many radians."""


class Zone(NamedTuple):
    """As it would be if the robot's pose had no error."""

    x: float
    y: float
    cos: float
    sin: float
    """The pose at rest."""
    radius: float
    """The robot's."""
    travel: float
    """The length of the path to rest."""
    growth: float
    """How far anything can move until then, a point of the robot included."""
    outer_growth: float
    """The same, with the robot grown by a person's radius."""
    twist: float
    """The true zone may be turned about the robot's present centre by this many radians."""


def reach_of(zone: Zone) -> float:
    """The radius about the robot that holds the whole zone."""
    return zone.travel + zone.radius + zone.growth + ROUNDING * (1 + zone.travel)


def spread_of(zone: Zone, yaw: float) -> float:
    """From how far off the leading rim of the robot, which now has this `yaw`, anything could reach that rim."""
    turned = norm(zone.cos - math.cos(yaw), zone.sin - math.sin(yaw)) + ROUNDING
    return zone.travel + zone.radius * turned + zone.growth + ROUNDING * (1 + zone.travel)


def holds(outer: Zone, inner: Zone) -> bool:
    """True only if the zone `inner`, of another manoeuvre from the same state, lies within `outer`."""
    apart = norm(outer.x - inner.x, outer.y - inner.y)
    apart += outer.radius * norm(outer.cos - inner.cos, outer.sin - inner.sin)
    return inner.travel <= outer.travel and inner.growth + apart <= outer.growth


def meets(zone: Zone, shape: Record, error: float, twist: float) -> bool:
    """False only if a shape, with the fields of a `BODY`, is outside the true zone.

    It may be off by `error` metres relative to the robot, and turned about it by a further `twist` radians.
    """
    x, y, cos, sin, radius, twist = zone.x, zone.y, zone.cos, zone.sin, zone.radius, zone.twist + twist
    margin = zone.growth + shape["radius"] + error + ROUNDING + twist * zone.travel
    near_x, near_y = nearest_point(shape, x, y)
    dx, dy = near_x - x, near_y - y
    if dx * dx + dy * dy > (margin + radius) ** 2:
        return False
    if dx * cos + dy * sin >= 0:
        return True
    # It lies behind. The gap along any one direction is a lower bound; take that from the half disc's straight side.
    aside = min(max(dy * cos - dx * sin, -radius), radius)
    x, y = x - aside * sin, y + aside * cos
    near_x, near_y = nearest_point(shape, x, y)
    dx, dy = near_x - x, near_y - y
    distance = math.sqrt(dx * dx + dy * dy) + 1e-12
    ahead, across = (dx * cos + dy * sin) / distance, (dy * cos - dx * sin) / distance
    gap = distance + aside * across - radius * (1.0 if ahead >= 0 else abs(across))
    return gap - radius * twist <= margin


def misses_rim(zone: Zone, body: Record, error: float) -> bool:
    """True only if a disc behind the robot, off by up to `error` metres, cannot reach the rim of its leading half.

    The nearest points of that rim are its two ends, which are further than the half disc's straight side.
    """
    if body["half_length"] > 0 or body["half_width"] > 0 or zone.growth < zone.radius + zone.travel + ROUNDING:
        return False
    dx, dy = body["x"] - zone.x, body["y"] - zone.y
    ahead, aside = dx * zone.cos + dy * zone.sin, abs(dy * zone.cos - dx * zone.sin)
    margin = zone.growth + body["radius"] + error + ROUNDING + zone.twist * (zone.travel + zone.radius)
    return ahead < 0 and norm(ahead, aside - zone.radius) > margin


def outruns(zone: Zone, ego: Record, bodies: np.ndarray, count: int, index: int, error: float, smallest: float) -> bool:
    """True only if neither the person `bodies[index]` behind the robot, nor a body behind them, can touch it at fault.

    Outlines are off by up to `error` metres, and a hidden body holds a disc of radius `smallest` (step 2b). A body that
    a wall hides in part is left to the phantoms.
    """
    body, cos, sin = bodies[index], zone.cos, zone.sin
    girth, dx, dy = body["radius"], body["x"] - zone.x, body["y"] - zone.y
    ahead, aside = dx * cos + dy * sin, abs(dy * cos - dx * sin)
    slack = error + ROUNDING + zone.twist * (zone.travel + zone.radius + girth)
    if ahead >= 0 or norm(ahead, aside - zone.radius - girth) <= zone.outer_growth + slack:
        return False
    dx, dy = body["x"] - ego["x"], body["y"] - ego["y"]
    distance = norm(dx, dy)
    if distance <= 1.25 * (girth + error):
        return False
    dx, dy = dx / distance, dy / distance
    cone = math.asin(girth / (distance - error)) + math.asin(error / distance)
    rim = (zone.x - ego["x"]) * dx + (zone.y - ego["y"]) * dy
    rim += zone.radius * (1.0 if dx * cos + dy * sin >= 0 else abs(dy * cos - dx * sin))
    # Along the line to the person: how much nearer than their centre a hidden point may be, and still be too far.
    spare = distance - rim - zone.growth - slack
    if cone < 1.3 and spare > girth * math.sin(cone):
        return True
    widest = cone + math.asin(max(girth - smallest, 0.0) / (girth + smallest))
    if widest > 1.3 or spare <= math.sqrt(2.0) * smallest - (girth + smallest) * math.cos(widest):
        return False
    # This disc covers the person's shadow as far as it matters. No other body may help to hide something there.
    cover = (reach_of(zone) + (1 + math.sqrt(2.0)) * smallest) / (2 * math.cos(cone))
    x, y, other = ego["x"] + cover * dx, ego["y"] + cover * dy, 0
    while other < count and (other == index or distance_to(bodies[other], x, y) > cover + error):
        other += 1
    return other == count
