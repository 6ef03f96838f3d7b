"""The shortest and the quickest paths between places, which set deadlines: the roadmap's routes, pulled taut."""

import math

import numpy as np

from rooms.robot import floor as floor_module
from rooms.robot import kinematics
from rooms.robot.chart import ARRIVED, linked
from rooms.robot.compiling import helper, kernel, share
from rooms.robot.floor import Floor, leeway_at, speed_share
from rooms.robot.kinematics import norm
from rooms.robot.roadmap import Roadmap, slowness
from rooms.robot.settings import RobotSettings

share(floor_module, kinematics)

_SPACING = 0.05
"""The metres between two points of a path."""
_PASSES = 3


def least_costs(floor: Floor, roadmap: Roadmap, xy: np.ndarray, settings: RobotSettings) -> np.ndarray:
    """[places, places]: the least metres between the points `xy` [places, 2], each over its share of the top speed.

    A path may graze walls with the robot's body, but takes no gap that is too narrow for the roadmap.
    """
    paces, table = slowness(floor, roadmap.nodes), np.zeros((len(xy), len(xy)))
    ends = [roadmap.near(floor, x, y, settings.wall_margin - 0.01) for x, y in xy.tolist()]
    ends = [(near, distances * paces[near]) for near, distances in ends]
    for place, end in enumerate(ends[:-1]):
        ways = roadmap.ways(*end, paces)
        for other, (near, rest) in list(enumerate(ends))[place + 1 :]:
            route = [int(near[(ways["cost"][near] + rest).argmin()])]
            while (link := int(ways["link"][route[-1]])) != ARRIVED:
                route.append(linked(roadmap.own, roadmap.nodes, route[-1], link))
            corners = np.array([xy[other], *map(roadmap.xy, route), xy[place]])
            along = np.append(0, np.hypot(*np.diff(corners, axis=0).T).cumsum())
            at = np.linspace(0, along[-1], 2 + int(along[-1] / _SPACING))
            x, y = (np.interp(at, along, axis) for axis in corners.T)
            table[place, other] = _pull_taut(floor, x, y, settings.robot_radius)
    return table + table.T


@helper
def _cost(floor: Floor, x: float, y: float, to_x: float, to_y: float) -> float:
    return norm(to_x - x, to_y - y) / max(speed_share(floor, (x + to_x) / 2, (y + to_y) / 2), 0.01)


@helper
def _straighten(floor: Floor, x: np.ndarray, y: np.ndarray, first: int, last: int, radius: float) -> None:
    """Put the points from `first` to `last` on a straight line, if that is clear and cheaper."""
    dx, dy, saved = (x[last] - x[first]) / (last - first), (y[last] - y[first]) / (last - first), 0.0
    for index in range(first, last):
        at_x, at_y = x[first] + (index - first) * dx, y[first] + (index - first) * dy
        if leeway_at(floor, at_x, at_y) < radius:
            return
        saved += _cost(floor, x[index], y[index], x[index + 1], y[index + 1])
        saved -= _cost(floor, at_x, at_y, at_x + dx, at_y + dy)
    for index in range(first + 1, last if saved > 0 else first):
        x[index], y[index] = x[first] + (index - first) * dx, y[first] + (index - first) * dy


@kernel
def _pull_taut(floor: Floor, x: np.ndarray, y: np.ndarray, radius: float) -> float:
    """Shorten a path in place by straightening ever smaller parts of it, and return its cost."""
    for _ in range(_PASSES):
        size = len(x) - 1
        while size > 1:
            for first in range(-(size // 2), len(x) - 2, math.ceil(size / 4)):
                _straighten(floor, x, y, max(first, 0), min(first + size, len(x) - 1), radius)
            size = size * 2 // 3
    cost = 0.0
    for index in range(len(x) - 1):
        cost += _cost(floor, x[index], y[index], x[index + 1], y[index + 1])
    return cost
