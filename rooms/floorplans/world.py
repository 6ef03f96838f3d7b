"""The world type `floorplan`: a grid world built from a floor plan, which reports in the plan's coordinates."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from rooms.errors import InputError
from rooms.floorplans.cut import find_cut
from rooms.floorplans.formats import CUT_ENDING, cut_text
from rooms.floorplans.placement import Locator, given_points, populate
from rooms.floorplans.plan import OPEN_YAW, FloorPlan
from rooms.floorplans.reading import read_plan
from rooms.floorplans.routes import read_route_graph
from rooms.floorplans.settings import FloorPlanSettings
from rooms.floorplans.vehicles import build_vehicles
from rooms.grid import world as grid
from rooms.grid.layout import CHASER, DOOR, PATROLLER, START, WALL, WANDERER, Cell, Layout
from rooms.grid.rules import GridRules, Traffic, Vehicle
from rooms.grid.segmentation import STEPS
from rooms.grid.world import GridWorld
from rooms.protocol import World
from rooms.registry import Source, WorldType

REVISION = f"floorplan 2 on {GridWorld.revision}"
"""It changes with the grid's, and with the code that populates a floor or applies its `Traffic`."""

DOOR_CELLS, ROOM_CELLS = 2, 3
DOOR_METRES, ROOM_METRES = 1.0, 2.0
"""The widest doorway for the robot's centre, and the side of the smallest room, without and with a scale."""


class FloorWorld(GridWorld):
    revision = REVISION

    def __init__(
        self, plan: FloorPlan, layout: Layout, rules: GridRules, vehicles: Sequence[Vehicle], traffic: Traffic
    ) -> None:
        super().__init__(layout, rules, vehicles, traffic=traffic)
        self.plan = plan

    def practice(self, seed: int) -> Sequence[World]:
        if self.layout.find(PATROLLER) or self.layout.find(CHASER):
            return super().practice(seed)
        from rooms.floorplans.practice import practice_worlds

        speed = max((vehicle.speed for vehicle in self.vehicles), default=0.5)
        busier = GridWorld(self.layout, self.rules, self.vehicles * 2, traffic=self.traffic, scatter=True)
        return [busier, *practice_worlds(self.rules, self.traffic, speed, seed)]

    def cut_text(self) -> str:
        """The walls and doors as a `.cut` map that can be edited."""
        return cut_text(self.plan)

    def locate(self, cell: Cell) -> dict[str, Any]:
        """A cell, with its centre in metres if the map has a scale."""
        found: dict[str, Any] = {"row": int(cell[0]), "column": int(cell[1])}
        if self.plan.frame and not self.plan.open_yaw:
            found["x"], found["y"] = self.plan.frame.to_metres(cell).round(6).tolist()
        return found

    def waypoints(self, exits: Sequence[int]) -> list[dict[str, Any]]:
        """The corners of a shortest walk from a start through `exits`, and where it passes each of them."""
        walk = [self.segmentation.passages[exits[0]][0].landing]
        passed = {0: exits[0]}
        for exit in exits[1:]:
            self._walk_to(exit, walk)
            passed[len(walk) - 1] = exit
            landing = next(way.landing for way in self.segmentation.passages[exit] if way.cell == walk[-1])
            walk += [landing] * (landing != walk[-1])
        turns = np.flatnonzero(np.diff(walk, 2, axis=0).any(1)) + 1
        names = {step: {"exit": self.graph.exits[exit].name} for step, exit in passed.items()}
        return [self.locate(walk[step]) | names.get(step, {}) for step in sorted({*passed, *turns, len(walk) - 1})]

    def _walk_to(self, exit: int, walk: list[Cell]) -> None:
        """Extend `walk` down the exit's distance field, going straight where that is as short."""
        from rooms.grid.tables import distance_field

        field, top, left = distance_field(self.tables, exit)
        while field[walk[-1][0] - top, walk[-1][1] - left] > 0:
            (row, column), before = walk[-1], walk[max(len(walk) - 2, 0)]
            ahead = (2 * row - before[0], 2 * column - before[1])
            options = [(row + dr, column + dc) for dr, dc in STEPS]
            walk.append(min(options, key=lambda cell: (field[cell[0] - top, cell[1] - left], cell != ahead)))

    def deployment(self, targets: Collection[int]) -> tuple[dict[str, np.ndarray], list[Path]]:
        if self.plan.open_yaw:
            raise InputError(f"an export takes positions in metres, but {OPEN_YAW}", self.plan.source)
        arrays, modules = super().deployment(targets)
        if self.plan.frame:
            arrays["frame"] = self.plan.frame.matrix
            arrays["robot_radius"] = np.array(self.plan.robot_radius / self.plan.frame.cell_size)
        return arrays, modules


def build(source: Source, settings: FloorPlanSettings) -> FloorWorld:
    plan = read_plan(source, settings)
    graph = None if settings.route_graph is None else read_route_graph(source.file(settings.route_graph))
    locator = Locator(plan, settings.places, graph)
    ends, places = given_points(locator, settings)
    if not plan.is_cut:
        plan = _with_doors(plan, settings, [*ends.values(), *places.values()])
    layout, traffic, notes = populate(plan, ends, places, settings)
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
        cells = "the map has no scale; the robot fills one cell and moves one cell a step"
        return {"cells": cells} | grid.conditions(world)
    cells = f"{frame.cell_size:g} m; the robot has a radius of {world.plan.robot_radius:g} m and moves one cell a step"
    return {"cells": cells} | grid.conditions(world, frame.cell_size)


_OF_ONE_MAP = (
    "start goal start_xy goal_xy places room_rewards adversaries route_graph vehicles "
    "enter_unexplored apply_yaw keep_pockets fit_cells"
)

WORLD = WorldType(
    build,
    FloorPlanSettings,
    defaults={"training": {"through_wrong_doors": False}, "planner": {"collision_cost": 1.0}},
    # A floor plan has no cherries, whatever the map that the policies come from had.
    local=frozenset({*_OF_ONE_MAP.split(), "cherry_chance"}),
    fixed_by_map=lambda map: frozenset({"cell_size", "robot_radius"} if map.suffix.lower() == CUT_ENDING else ()),
    describe=describe,
    revision=REVISION,
    conditions=conditions,
)
