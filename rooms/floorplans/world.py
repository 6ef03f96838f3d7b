"""A floor plan as a grid world, which can answer in the plan's own coordinates."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rooms.errors import InputError
from rooms.floorplans.plan import OPEN_YAW, FloorPlan
from rooms.floorplans.saved import cut_text
from rooms.grid.layout import CHASER, PATROLLER, Cell, Layout
from rooms.grid.rules import GridRules, Traffic, Vehicle
from rooms.grid.survey import STEPS
from rooms.grid.world import GridWorld
from rooms.protocol import World

REVISION = f"floorplan 2 on {GridWorld.revision}"
"""It changes with the grid's, and with the code that furnishes a floor or applies its `Traffic`."""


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
        walk = [self.survey.passages[exits[0]][0].landing]
        passed = {0: exits[0]}
        for exit in exits[1:]:
            self._walk_to(exit, walk)
            passed[len(walk) - 1] = exit
            landing = next(way.landing for way in self.survey.passages[exit] if way.cell == walk[-1])
            walk += [landing] * (landing != walk[-1])
        turns = np.flatnonzero(np.diff(walk, 2, axis=0).any(1)) + 1
        names = {step: {"exit": self.graph.exits[exit].name} for step, exit in passed.items()}
        return [self.locate(walk[step]) | names.get(step, {}) for step in sorted({*passed, *turns, len(walk) - 1})]

    def _walk_to(self, exit: int, walk: list[Cell]) -> None:
        """Extend `walk` down the exit's distance field, going straight where that is as short."""
        from rooms.grid.kit import distance_field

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
