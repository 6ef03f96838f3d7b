"""Floor plans in the registry: from a file and its settings to a world."""

from dataclasses import replace
from typing import Any

import numpy as np

from rooms.floorplans.cut import find_cut
from rooms.floorplans.furnish import furnish, given_points
from rooms.floorplans.plan import FloorPlan
from rooms.floorplans.reading import read_plan
from rooms.floorplans.routes import read_route_graph
from rooms.floorplans.settings import FloorPlanSettings
from rooms.floorplans.spots import Locator
from rooms.floorplans.vehicles import build_vehicles
from rooms.floorplans.world import REVISION, FloorWorld
from rooms.grid import entry as grid
from rooms.grid.conditions import conditions as grid_conditions
from rooms.grid.layout import CHASER, DOOR, PATROLLER, START, WALL, WANDERER, Cell
from rooms.registry import Source, WorldType

DOOR_CELLS, ROOM_CELLS = 2, 3
DOOR_METRES, ROOM_METRES = 1.0, 2.0
"""The widest doorway for the robot's centre, and the side of the smallest room, without and with a scale."""


def build(source: Source, settings: FloorPlanSettings) -> FloorWorld:
    plan = read_plan(source, settings)
    graph = None if settings.route_graph is None else read_route_graph(source.file(settings.route_graph))
    locator = Locator(plan, settings.places, graph)
    ends, places = given_points(locator, settings)
    if not plan.is_cut:
        plan = _with_doors(plan, settings, [*ends.values(), *places.values()])
    layout, traffic, notes = furnish(plan, ends, places, settings)
    vehicles = build_vehicles(settings.vehicles, locator, settings.obstacle_seed)
    if not (vehicles or traffic.crowd or np.isin(layout.cells, (PATROLLER, CHASER, WANDERER)).any()):
        notes += ("Nothing moves here but the robot; adversaries and vehicles add obstacles.",)
    return FloorWorld(replace(plan, notes=plan.notes + notes), layout, settings.rules(), vehicles, traffic)


def _with_doors(plan: FloorPlan, settings: FloorPlanSettings, points: list[Cell]) -> FloorPlan:
    door, room = DOOR_CELLS, ROOM_CELLS
    if plan.frame:
        door = min(round(DOOR_METRES / plan.frame.cell_size), settings.room_size // 2)
        room = min(max(round(ROOM_METRES / plan.frame.cell_size), ROOM_CELLS), settings.room_size // 2)
    door = door if settings.door_width is None else settings.door_width
    doors = find_cut(plan.cells != WALL, settings.room_size, door, room**2, points)
    return replace(plan, cells=np.where(doors, np.uint8(DOOR), plan.cells), is_cut=True)


def describe(world: FloorWorld) -> dict[str, Any]:
    plan = world.plan
    about = grid.describe(world) | dict(plan.counts)
    if plan.frame:
        about |= {"cell_size": plan.frame.cell_size, "robot_radius": plan.robot_radius, "origin": plan.frame.origin}
    places = {"start": world.layout.find(START), **world.layout.all_places()}
    return about | {"points": {name: world.locate(cells[0]) for name, cells in places.items()}, "notes": plan.notes}


def conditions(world: FloorWorld) -> dict[str, str]:
    if (frame := world.plan.frame) is None:
        return {"cells": "the map has no scale; the robot fills one cell and moves one cell a step"} | grid_conditions(
            world
        )
    cells = f"{frame.cell_size:g} m; the robot has a radius of {world.plan.robot_radius:g} m and moves one cell a step"
    return {"cells": cells} | grid_conditions(world, frame.cell_size)


_OF_ONE_MAP = (
    "start goal start_xy goal_xy places room_rewards adversaries route_graph vehicles "
    "enter_unexplored apply_yaw keep_pockets fit_cells"
)

WORLD = WorldType(
    build,
    FloorPlanSettings,
    defaults={"planner": {"collision_cost": 1.0}},
    # A floor plan has no cherries, whatever the map that the policies come from had.
    local=frozenset({*_OF_ONE_MAP.split(), "cherry_chance"}),
    describe=describe,
    revision=REVISION,
    conditions=conditions,
)
