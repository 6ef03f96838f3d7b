"""From points as users give them to positions on the grid."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from rooms.errors import InputError, suggestion
from rooms.floorplans.frame import Frame
from rooms.floorplans.plan import OPEN_YAW, FloorPlan
from rooms.floorplans.routes import RouteGraph
from rooms.floorplans.settings import Spot
from rooms.grid.layout import LAVA, WALL, Cell


@dataclass(frozen=True)
class Locator:
    """In each method, `role` says what the point is for, as a message would: "the start"."""

    plan: FloorPlan
    places: Mapping[str, Spot]
    graph: RouteGraph | None

    def spot(self, role: str, given: Spot | str) -> Spot:
        """A place's name as its spot. The letters of a `.cut` file are places too."""
        if isinstance(given, Spot):
            return given
        if given in self.places:
            return self.places[given]
        if len(given) == 1 and len(cells := np.argwhere(self.plan.cells == ord(given))):
            return Spot(cell=cells[0].tolist())
        raise self._error(f"{role} is {given!r}, which is not a place{suggestion(given, list(self.places))}")

    def routes(self, role: str) -> RouteGraph:
        if self.graph is None:
            raise self._error(f"{role} needs a route graph; set route_graph")
        return self.graph

    def position(self, role: str, spot: Spot) -> np.ndarray:
        """The fractional row and column of a point on the map."""
        xy = spot.xy if spot.node is None else self.routes(role).xy(spot.node)
        position = np.array(spot.cell, float) if xy is None else self._frame(role).to_grid(xy)
        height, width = self.plan.cells.shape
        if not (-0.5 <= position[0] < height - 0.5 and -0.5 <= position[1] < width - 0.5):
            extent = f"has {height} rows and {width} columns"
            if spot.cell is None:
                corners = [(row - 0.5, column - 0.5) for row in (0, height) for column in (0, width)]
                x, y = self._frame(role).to_metres(corners).T
                extent = f"spans x {x.min():.2f} to {x.max():.2f} and y {y.min():.2f} to {y.max():.2f}"
            raise self._error(f"{role} {self._words(spot)} is off the map, which {extent}")
        return position

    def cell(self, role: str, spot: Spot) -> Cell:
        """The cell of a point that the robot can stand on."""
        row, column = np.floor(self.position(role, spot) + 0.5).astype(int).tolist()
        if self.plan.cells[row, column] not in (WALL, LAVA):
            return row, column
        free = np.argwhere(~np.isin(self.plan.cells, (WALL, LAVA)))
        nearest = free[np.square(free - (row, column)).sum(1).argmin()].tolist()
        other = Spot(cell=nearest)
        if spot.cell is None:
            other = Spot(xy=self._frame(role).to_metres(nearest).round(3).tolist())
        where = "inside a wall"
        if self.plan.frame:
            where += f" or unknown space, or too near one for a robot of radius {self.plan.robot_radius:g} m"
        raise self._error(f"{role} {self._words(spot)} is {where}; the nearest free cell is {self._words(other)}")

    def _frame(self, role: str) -> Frame:
        if self.plan.frame is None:
            raise self._error(f"{role} is in metres, but this map has no scale; give its row and column")
        if self.plan.open_yaw:
            raise self._error(f"{role} is in metres, but {OPEN_YAW}")
        return self.plan.frame

    def _words(self, spot: Spot) -> str:
        if spot.cell is not None:
            return "{},{} (row,column from 0)".format(*spot.cell)
        return f"at node {spot.node}" if spot.xy is None else "{:g},{:g} (x,y in metres)".format(*spot.xy)

    def _error(self, cause: str) -> InputError:
        return InputError(cause, self.plan.source)
