"""From a map file of any format, and its settings, to a floor plan."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from rooms.errors import InputError
from rooms.files import refuse_image
from rooms.floorplans.formats import CUT_ENDING, read_cut, read_movingai
from rooms.floorplans.placement import Locator, given_points
from rooms.floorplans.plan import OPEN_YAW, FloorPlan
from rooms.floorplans.ros import Point, find_pockets, read_ros
from rooms.floorplans.routes import RouteGraph, read_route_graph
from rooms.floorplans.settings import FloorPlanSettings
from rooms.grid.layout import WALL, Cell
from rooms.registry import Source


def read_plan(source: Source, settings: FloorPlanSettings) -> FloorPlan:
    """The plan in `source.map`, whose ending tells its format."""
    if source.map is None:
        raise InputError("a floor plan needs a map: a MovingAI .map, a ROS .yaml or a .cut file")
    refuse_image(source.map)
    ending = source.map.suffix.lower()
    if ending in (".yaml", ".yml"):
        graph = None if settings.route_graph is None else read_route_graph(source.file(settings.route_graph))
        options = settings.cell_size, settings.robot_radius, settings.enter_unexplored, settings.apply_yaw
        plan = read_ros(source.map, source.beside_map, *options, _points_in_metres(settings, graph), settings.fit_cells)
        if not settings.keep_pockets:
            ends, places = given_points(Locator(plan, settings.places, graph), settings)
            plan = _without_pockets(plan, [*ends.values(), *places.values()])
    else:
        plan = read_cut(source.map, settings.apply_yaw) if ending == CUT_ENDING else read_movingai(source.map)
        plan = _with_own_scale(plan, settings)
    return replace(plan, notes=(*plan.notes, f"Points have no x and y, since {OPEN_YAW}.")) if plan.open_yaw else plan


def _with_own_scale(plan: FloorPlan, settings: FloorPlanSettings) -> FloorPlan:
    """A map that is made of cells already, so that the settings cannot change their size."""
    wanted = {"cell_size": settings.cell_size, "robot_radius": settings.robot_radius}
    if plan.frame is None:
        notes = [f"This map has no scale, so {key} is not used." for key, value in wanted.items() if value is not None]
        return replace(plan, notes=tuple(notes))
    for (key, value), made in zip(wanted.items(), (plan.frame.cell_size, plan.robot_radius), strict=True):
        if value not in (None, made):
            raise InputError(f"this cut was made with {key} {made:g}, not {value:g}; cut its map again", plan.source)
    return plan


def _points_in_metres(settings: FloorPlanSettings, graph: RouteGraph | None) -> list[Point]:
    """The ends and places, or none if one is a row and column, which other cells would move."""
    spots = settings.places.values()
    if any(isinstance(end, tuple) for end in (settings.start, settings.goal)) or any(spot.cell for spot in spots):
        return []
    places = [graph.xy(spot.node) if graph and spot.node is not None else spot.xy for spot in spots]
    return [point for point in (settings.start_xy, settings.goal_xy, *places) if point]


def _without_pockets(plan: FloorPlan, points: Collection[Cell]) -> FloorPlan:
    """Block the scraps of free space that a scanner saw through windows and racks, unless one holds a point."""
    assert plan.frame is not None
    regions, areas, pocket = find_pockets(plan.cells != WALL, plan.frame.cell_size)
    pocket[[regions[point] for point in points]] = False
    if not pocket.any():
        return plan
    note = (
        f"Sealed pockets of free space are left out: {pocket.sum():,}, of {areas[pocket].sum():,.1f} square metres in "
        "all. Set keep_pockets = true to keep them."
    )
    return replace(plan, cells=np.where(pocket[regions], np.uint8(WALL), plan.cells), notes=(*plan.notes, note))
