"""The grid world: a layout, its rules and its vehicles."""

import copy
import hashlib
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces

from rooms.graph import RoomGraph
from rooms.grid import layout as symbols
from rooms.grid.layout import Layout
from rooms.grid.limits import check_size
from rooms.grid.rules import CHERRY_CHANCE, GridRules, Traffic, Vehicle
from rooms.grid.survey import DIRECTIONS, survey
from rooms.protocol import Kind, Script, Sharing, World

if TYPE_CHECKING:
    from rooms.grid.simulator import GridSimulator
    from rooms.grid.tables import Tables

REVISION = "grid 1"
"""Part of every hash. It changes with the rules' or the features' code, which a stored certificate is also about."""

_TRAINING_ONLY = {
    "progress_reward",
    "cherry_reward",
    "chaser_reward",
    "overdue_cost",
    "idle_cost",
    "late_cost",
    "room_rewards",
}
_PATIENT_SHARES = {"progress_reward": 1 / 6, "cherry_reward": 1 / 2, "chaser_reward": 1 / 3, "idle_cost": 0.0}
_PATIENT_OVERDUE = 0.01
_COLOURS = {
    symbols.WALL: (58, 63, 74),
    symbols.DOOR: (226, 186, 120),
    symbols.LAVA: (232, 106, 60),
    symbols.START: (170, 200, 240),
}
_FLOOR_COLOUR, _GOAL_COLOUR, _PLACE_COLOUR = (246, 246, 242), (92, 184, 120), (196, 176, 228)


class GridWorld:
    """`scatter` and `sheets` are for practice.

    With `scatter`, episodes begin with adversaries anywhere in their rooms, and some with few steps left. `sheets`
    are the first rows of separate maps stacked in `layout`, of which only the agent's own is simulated.
    """

    actions = DIRECTIONS
    sharing: Sharing = "all"
    revision = REVISION

    def __init__(
        self,
        layout: Layout,
        rules: GridRules | None = None,
        vehicles: Sequence[Vehicle] = (),
        *,
        traffic: Traffic | None = None,
        scatter: bool = False,
        sheets: Sequence[int] = (),
    ) -> None:
        self.layout, self.rules, self.vehicles = layout, rules or GridRules(), tuple(vehicles)
        if self.rules.cherry_chance is None:
            chance = CHERRY_CHANCE if (layout.cells == symbols.CHERRY).any() else 0.0
            self.rules = self.rules.model_copy(update={"cherry_chance": chance})
        self.traffic, self.scatter, self.sheets = traffic or Traffic(), scatter, tuple(sheets)
        self.survey = survey(layout)
        check_size(layout, self.survey, self.rules, self.traffic)

    def __getstate__(self) -> dict[str, Any]:
        # The tables are quicker to rebuild than to send.
        return {key: value for key, value in self.__dict__.items() if key != "tables"}

    @property
    def graph(self) -> RoomGraph:
        return self.survey.graph

    @cached_property
    def observation_space(self) -> spaces.Dict:
        from rooms.grid import features, sensing, simulator

        size = sensing.BITMAP_SIZE if self.rules.view == "bitmap" else features.SIZE
        return spaces.Dict({simulator.VIEW: spaces.MultiBinary(size)})

    @cached_property
    def tables(self) -> "Tables":
        from rooms.grid.tables import build_tables

        return build_tables(
            self.layout, self.survey, self.rules, self.vehicles, self.traffic, self.scatter, self.sheets
        )

    def simulator(self, size: int) -> "GridSimulator":
        from rooms.grid.simulator import GridSimulator

        return GridSimulator(self.tables, size, self.rules.view == "bitmap")

    def fingerprint(self) -> str:
        fleet = [(vehicle.speed, [np.asarray(pose).tolist() for pose in vehicle.poses]) for vehicle in self.vehicles]
        places = sorted((name, sorted(cells)) for name, cells in self.layout.all_places().items())
        return self._digest(self.layout.cells, places, fleet)

    def _digest(self, cells: np.ndarray, *more: object) -> str:
        traffic = self.traffic
        if traffic.reach or traffic.stops or traffic.crowd:
            area = 0 if traffic.region is None else np.count_nonzero(traffic.region)
            more += (traffic.reach, traffic.stops, traffic.crowd, int(area))
        about = (
            self.revision,
            cells.shape,
            self.rules.model_dump_json(exclude=_TRAINING_ONLY),
            self.scatter,
            self.sheets,
        )
        return hashlib.sha256(cells.tobytes() + repr((about, more)).encode()).hexdigest()

    def practice(self, seed: int) -> Sequence[World]:
        from rooms.grid.practice import practice_stack

        rules = self.rules.model_copy(update={"room_rewards": {}})
        stack, sheets = practice_stack(seed)
        traffic = Traffic(self.traffic.reach, self.traffic.stops)
        return [self, *[GridWorld(stack, rules, traffic=traffic, scatter=True, sheets=sheets)] * 3]

    def patient(self) -> World | None:
        """Waiting pays where cherries appear and their power lasts into the next room."""
        rules = self.rules
        if rules.independent or not (rules.cherry_chance and rules.cherry_power):
            return None
        shaping = {name: share * getattr(rules, name) for name, share in _PATIENT_SHARES.items()}
        world = copy.copy(self)
        world.rules = rules.model_copy(update=shaping | {"overdue_cost": max(rules.overdue_cost, _PATIENT_OVERDUE)})
        return world

    def baselines(self) -> Mapping[str, Script]:
        from rooms.grid.baselines import dodger, shortest

        return {"shortest": shortest, "dodger": dodger} if self.rules.view == "features" else {}

    def backdrop(self) -> np.ndarray:
        palette = np.full((256, 3), _FLOOR_COLOUR, np.uint8)
        palette[list(_COLOURS)] = list(_COLOURS.values())
        picture = palette[self.layout.cells]
        for name, cells in sorted(self.layout.all_places().items(), key=lambda item: item[0] == "goal"):
            for cell in cells:
                picture[cell] = _GOAL_COLOUR if name == "goal" else _PLACE_COLOUR
        return picture

    def deployment(self, targets: Collection[int]) -> tuple[dict[str, np.ndarray], list[Path]]:
        from rooms.grid.kit import pack_kit

        return pack_kit(self.tables, targets)

    def zones(self) -> np.ndarray:
        return self.survey.room_of

    def overlong(self) -> Mapping[tuple[int, int], str]:
        from rooms.grid.lengths import overlong

        return overlong(self.rules, self.survey, self.tables)

    def dependence(self) -> str | None:
        if not self.rules.independent:
            return "adversaries, cherries and power carry over between rooms (independent = true stops that)"
        if self.vehicles:
            return "vehicles drive from room to room"
        doors = np.bincount(self.survey.door_of[self.survey.door_of >= 0])
        for exit, passages in zip(self.graph.exits, self.survey.passages, strict=True):
            if len(passages) > 1 or (exit.door and doors[self.survey.door_of[passages[0].cell]] > 1):
                return f"{exit.name} is larger than one cell, so it does not fix where the next crossing begins"
        if self.rules.lives > 1 and any(exit.labels - {"goal"} for exit in self.graph.exits):
            return "with several lives, being returned to a place carries the lost life into the next crossing"
        return None

    def kind(self, room: int) -> Kind:
        tables, ways = self.tables, self.survey.passages
        from rooms.grid.tables import PAD

        box = tables.rooms[room]
        top, left = int(box["top"]), int(box["left"])

        def local(cell: tuple[int, int]) -> str:
            return f"{cell[0] + PAD - top},{cell[1] + PAD - left}"

        def stock(spots: np.ndarray, first: str, count: str) -> list[tuple[int, ...]]:
            rows = spots[box[first] :][: box[count]].tolist()
            return [(row - top, column - left, *rest) for row, column, *rest in rows]

        entering, leaving = self.graph.entrances_of[room], self.graph.exits_of[room]
        exits = {index: f"{local(ways[index][0].cell)} {self.graph.exits[index].direction}" for index in leaving}
        entrances = {index: local(ways[index][0].landing) for index in entering}
        labels = [(name, sorted(self.graph.exits[index].labels)) for index, name in exits.items()]
        patch = tables.patches[box["patch"] :][: box["height"] * box["width"]].reshape(-1, box["width"])
        contents = stock(tables.homes, "first_home", "homes"), stock(tables.cherries, "first_cherry", "cherries")
        floor, region = tables.floors[box["first_floor"]], self.traffic.region
        crowded = [] if region is None else [bool(region[floor["row"] - PAD, floor["column"] - PAD])]
        return Kind(self._digest(patch, contents, sorted(labels), *crowded), entrances, exits)
