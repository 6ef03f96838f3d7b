"""Placing the start, the goal, named places and wanderers on a floor plan's grid."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from rooms.errors import InputError, suggestion
from rooms.floorplans.plan import OPEN_YAW, FloorPlan, MapFrame
from rooms.floorplans.routes import RouteGraph
from rooms.floorplans.settings import FloorPlanSettings, Spot
from rooms.grid.layout import FLOOR, GOAL, LAVA, START, WALL, WANDERER, Cell, Layout
from rooms.grid.rules import Traffic, check_reach
from rooms.grid.tracker import body
from rooms.grid.walking import farthest, farthest_pair

CLEARANCE = 4
"""The fewest steps between a start and where a wanderer, with its body, begins."""


@dataclass(frozen=True)
class Locator:
    """Turns the user's points into cells. `role` names a point in messages, such as "the start"."""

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

    def _frame(self, role: str) -> MapFrame:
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


def given_points(locator: Locator, settings: FloorPlanSettings) -> tuple[dict[str, Cell], dict[str, Cell]]:
    """The cells of the start and goal, where the settings give them, and of the named places."""
    ends = {}
    for end, given, xy in (("start", settings.start, settings.start_xy), ("goal", settings.goal, settings.goal_xy)):
        if isinstance(given, str):
            ends[end] = locator.cell(f"the {end}", locator.spot(f"the {end}", given))
        elif given or xy:
            ends[end] = locator.cell(f"the {end}", Spot(cell=given, xy=xy))
    return ends, {name: locator.cell(f"the place {name!r}", spot) for name, spot in settings.places.items()}


def populate(
    plan: FloorPlan, ends: Mapping[str, Cell], places: Mapping[str, Cell], settings: FloorPlanSettings
) -> tuple[Layout, Traffic, tuple[str, ...]]:
    """The layout with its start, goal, places and wanderers; its traffic; and a note on each end that was chosen."""
    layout = Layout(plan.cells, {name: (cell,) for name, cell in places.items()}, plan.source)
    drawn = {end: cells[0] for end, symbol in (("start", START), ("goal", GOAL)) if (cells := layout.find(symbol))}
    known = drawn | dict(ends)
    region = _region(plan, known)
    chosen = _far_ends(region, plan.cells == FLOOR, known)
    wanted = chosen | dict(ends)
    layout = layout.with_ends(wanted.get("start"), wanted.get("goal"))
    traffic = Traffic(_reach(plan, settings), settings.stop_for_obstacles)
    if settings.adversaries:
        spots = _spots(layout, region, traffic.reach, settings.adversaries)
        if settings.redraw_adversaries:
            traffic = replace(traffic, crowd=settings.adversaries, region=region)
        else:
            layout = _with_wanderers(layout, region, spots, settings)
    note = "No {} was given, so it is at {},{} (row,column), far from the other end."
    return layout, traffic, tuple(note.format(end, *cell) for end, cell in chosen.items())


def _region(plan: FloorPlan, ends: Mapping[str, Cell]) -> np.ndarray:
    """The connected free space that holds the ends, or else the largest."""
    regions, count = ndimage.label((plan.cells != WALL) & (plan.cells != LAVA))
    holding = {int(regions[cell]) for cell in ends.values()}
    if len(holding) > 1:
        cause = "the start {},{} and the goal {},{} (row,column)".format(*ends["start"], *ends["goal"])
        cause += f" are in separate regions, of which the map has {count:,}: no way leads from one to the other"
        hint = f" for a robot of radius {plan.robot_radius:g} m" if plan.frame else ""
        raise InputError(cause + hint, plan.source)
    return regions == (holding.pop() if holding else np.bincount(regions[regions > 0]).argmax())


def _far_ends(region: np.ndarray, floor: np.ndarray, known: Mapping[str, Cell]) -> dict[str, Cell]:
    """The ends that are not known, a long walk apart, and if possible with free cells all around them."""
    if len(known) == 2:
        return {}
    among = ndimage.binary_erosion(region, np.ones((3, 3))) & floor
    if np.count_nonzero(among) * 20 < np.count_nonzero(region):
        among = region & floor
    if not known:
        return dict(zip(("start", "goal"), sorted(farthest_pair(region, among)[:2]), strict=True))
    ((end, cell),) = known.items()
    return {"goal" if end == "start" else "start": farthest(region, among, cell)[0]}


def _reach(plan: FloorPlan, settings: FloorPlanSettings) -> float:
    """The distance in cells at which the robot touches an adversary."""
    if not (plan.frame and settings.bodies):
        return 0.0
    reach = (plan.robot_radius + settings.adversary_radius) / plan.frame.cell_size
    check_reach(reach, plan.source)
    return reach


def _spots(layout: Layout, region: np.ndarray, reach: float, wanted: int) -> np.ndarray:
    """The floor that is clear of the start, which must have a cell for each wanderer."""
    span = int(np.abs(body(0, 0, reach)).sum(1).max())
    near_start = ndimage.binary_dilation(layout.cells == START, iterations=CLEARANCE + span - 1)
    spots = region & (layout.cells == FLOOR) & ~near_start
    if (count := np.count_nonzero(spots)) < wanted:
        cause = f"there is floor for {count:,} wanderers clear of the start, not for {wanted:,}"
        raise InputError(cause, layout.source)
    return spots


def _with_wanderers(layout: Layout, region: np.ndarray, spots: np.ndarray, settings: FloorPlanSettings) -> Layout:
    """The cells are taken in one seeded order, so more wanderers, or another trip, leave the others where they were."""
    order = np.random.default_rng(settings.obstacle_seed).permutation(np.flatnonzero(region))
    order = order[spots.ravel()[order]]
    cells = layout.cells.copy()
    cells.flat[order[: settings.adversaries]] = WANDERER
    return replace(layout, cells=cells)
