"""What a user's own controller is told of its site and its trip, besides the inputs of `step`."""

import numpy as np
from numpy.typing import ArrayLike

from rooms.robot import navigation
from rooms.robot.chart import NONE, Chart
from rooms.robot.compiling import kernel, share
from rooms.robot.driver import Memory
from rooms.robot.floor import Floor, leeway_at
from rooms.robot.navigation import Navigators, cost_to_go
from rooms.robot.settings import RobotSettings
from rooms.robot.site import Site

share(*navigation.MODULES)

STATUSES = ("driving", "waiting", "blocked")


class TripGuide:
    """One trip's view of the onboard navigation, which is updated every `settings.control.hold` periods.

    It holds nothing that the robot could not know. Positions are metres in the map frame.
    """

    settings: RobotSettings
    """The [world] table."""
    floor: Floor
    """The map and its masks as rasters, for compiled code."""
    random: np.random.Generator
    """Seeded for this trip. Any other randomness would make the trip unrepeatable."""

    def __init__(self, site: Site, memory: Memory, slot: int, seed: int) -> None:
        self.settings, self.floor, self.random = site.settings, site.floor, np.random.default_rng(seed % 2**64)
        self._site, self._nav, self._slot, self._state = site, memory.nav, slot, memory.nav.state[slot]
        self._driver = memory.state[slot]

    @property
    def status(self) -> str:
        """Whether navigation is "driving", "waiting" for something to move, or "blocked" with no way at all."""
        return STATUSES[self._driver["status"]]

    @property
    def place(self) -> str | None:
        """The name of the place to go to. It is None only while navigation has not yet found the robot on the map."""
        return None if self._state["goal"] == NONE else self._site.place_names[self._state["goal"]]

    @property
    def goal(self) -> np.ndarray:
        """[2]: where that place is."""
        return self._site.place_xy[self._state["goal"]].copy()

    @property
    def route(self) -> np.ndarray:
        """[n, 2]: the next 5 m or so of the route, round whatever stands on it."""
        points = self._nav.route[self._slot, : self._state["route_length"]]
        return np.column_stack([points["x"], points["y"]])

    @property
    def aim(self) -> tuple[float, float]:
        """A point on the route, up to 2.4 m ahead, to which a straight line is clear."""
        return float(self._state["aim_x"]), float(self._state["aim_y"])

    def cost_to_go(self, points: ArrayLike) -> np.ndarray:
        """[n]: the metres left from `points` [n, 2] within about 3 m of the robot; more in slow zones and by walls."""
        xy, costs = _with_results(points)
        _costs_to_go(self._site.chart, self._nav, self._slot, xy, costs)
        return costs

    def clearance(self, points: ArrayLike) -> np.ndarray:
        """[n]: the metres from `points` [n, 2] to the nearest wall or keep-out zone, up to 4."""
        xy, distances = _with_results(points)
        _clearances(self.floor, xy, distances)
        return distances


def _with_results(points: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    xy = np.array(points, float, order="C", ndmin=2)
    if xy.shape[1:] != (2,):
        raise ValueError(f"points must have the shape [n, 2], not {list(xy.shape)}")
    return xy, np.empty(len(xy))


@kernel
def _costs_to_go(chart: Chart, nav: Navigators, slot: int, xy: np.ndarray, costs: np.ndarray) -> None:
    for index in range(len(xy)):
        costs[index] = cost_to_go(chart, nav, slot, xy[index, 0], xy[index, 1])


@kernel
def _clearances(floor: Floor, xy: np.ndarray, distances: np.ndarray) -> None:
    for index in range(len(xy)):
        distances[index] = leeway_at(floor, xy[index, 0], xy[index, 1])
