"""The world type `grid`: a layout with its rules and vehicles, and those rules in words for a certificate."""

import copy
import hashlib
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces

from rooms.graph import RoomGraph
from rooms.grid.layout import ADVERSARIES, CHERRY, DOOR, LAVA, SHIPPED, START, WALL, Cell, Layout, read_layout
from rooms.grid.rules import CHERRY_CHANCE, SHAPING, GridRules, Traffic, Vehicle, check_size
from rooms.grid.segmentation import segment
from rooms.grid.tracker import DIRECTIONS
from rooms.protocol import Kind, LegDescriptions, Risks, Script, Sharing, World
from rooms.registry import Source, WorldType

if TYPE_CHECKING:
    from rooms.grid.simulator import GridSimulator
    from rooms.grid.tables import Tables

REVISION = "grid 1"
"""Part of every hash. It changes with the rules' or the features' code, which a stored certificate is also about."""

_PATIENT_SHARES = {"progress_reward": 1 / 6, "cherry_reward": 1 / 2, "chaser_reward": 1 / 3, "idle_cost": 0.0}
_PATIENT_OVERDUE = 0.01
_COLOURS = {WALL: (58, 63, 74), DOOR: (226, 186, 120), LAVA: (232, 106, 60), START: (170, 200, 240)}
_FLOOR_COLOUR, _GOAL_COLOUR, _PLACE_COLOUR = (246, 246, 242), (92, 184, 120), (196, 176, 228)


class GridSettings(GridRules):
    start: Cell | None = None
    """Row and column from 0, in place of the map's `I`."""
    goal: Cell | None = None
    """Row and column from 0, in place of the map's `G`."""


class GridWorld:
    """The grid world on `layout`. `scatter` and `submaps` are for training.

    With `scatter`, episodes begin with adversaries anywhere in their rooms, and some with few steps left. `submaps` are
    the first rows of separate maps stacked in `layout`, of which only the agent's own is simulated.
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
        submaps: Sequence[int] = (),
    ) -> None:
        self.layout, self.rules, self.vehicles = layout, rules or GridRules(), tuple(vehicles)
        if self.rules.cherry_chance is None:
            chance = CHERRY_CHANCE if (layout.cells == CHERRY).any() else 0.0
            self.rules = self.rules.model_copy(update={"cherry_chance": chance})
        self.traffic, self.scatter, self.submaps = traffic or Traffic(), scatter, tuple(submaps)
        self.segmentation = segment(layout)
        check_size(layout, self.segmentation, self.rules, self.traffic)

    def __getstate__(self) -> dict[str, Any]:
        # The tables are quicker to rebuild than to send.
        return {key: value for key, value in self.__dict__.items() if key != "tables"}

    @property
    def graph(self) -> RoomGraph:
        return self.segmentation.graph

    @cached_property
    def observation_space(self) -> spaces.Dict:
        from rooms.grid import features, sensing

        size = sensing.BITMAP_SIZE if self.rules.view == "bitmap" else features.SIZE
        return spaces.Dict({features.VIEW: spaces.MultiBinary(size)})

    @cached_property
    def tables(self) -> "Tables":
        from rooms.grid.tables import build_tables

        return build_tables(
            self.layout, self.segmentation, self.rules, self.vehicles, self.traffic, self.scatter, self.submaps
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
        rules = self.rules.model_dump_json(exclude={*SHAPING, "room_rewards"})
        about = (self.revision, cells.shape, rules, self.scatter, self.submaps)
        return hashlib.sha256(cells.tobytes() + repr((about, more)).encode()).hexdigest()

    def practice(self, seed: int) -> Sequence[World]:
        from rooms.grid.generator import stacked_practice_maps

        rules = self.rules.model_copy(update={"room_rewards": {}})
        stack, submaps = stacked_practice_maps(seed)
        traffic = Traffic(self.traffic.reach, self.traffic.stops)
        return [self, *[GridWorld(stack, rules, traffic=traffic, scatter=True, submaps=submaps)] * 3]

    def variant(self, seed: int) -> World | None:
        """Generated maps have no people, vehicles or bodies, so they do not stand for a world that has."""
        from rooms.grid.generator import varied_maps

        if self.vehicles or self.traffic.crowd or self.traffic.reach or self.traffic.stops:
            return None
        stack, submaps = varied_maps(seed)
        return GridWorld(stack, self.rules.model_copy(update={"room_rewards": {}}), submaps=submaps)

    def patient(self) -> World | None:
        """Waiting pays where cherries appear and their power lasts into the next room."""
        rules = self.rules
        if rules.independent or not (rules.cherry_chance and rules.cherry_power):
            return None
        shaping = {name: share * getattr(rules, name) for name, share in _PATIENT_SHARES.items()}
        world = copy.copy(self)
        world.rules = rules.model_copy(update=shaping | {"overdue_cost": max(rules.overdue_cost, _PATIENT_OVERDUE)})
        return world

    def risks(self) -> Risks | None:
        """The search takes adversaries for points, and knows nothing of waiting, so floor plans get no veto."""
        from rooms.grid import features, hazards

        plain = self.rules.view == "features" and not (self.vehicles or self.traffic.reach or self.traffic.stops)
        rules = self.rules
        # A shortest way is good only for an agent that is told not to idle, and whose moves go where it means them to.
        brisk = rules.idle_cost > 0 and rules.slip == 0
        dawdling = brisk and rules.cherry_power > 0 and not rules.independent, brisk and rules.late_cost > 0
        return Risks(features.VIEW, *hazards.veto_tables(dawdling)) if plain else None

    def earlier_shapes(self) -> Mapping[str, tuple[int, ...]]:
        from rooms.grid import features

        return {features.VIEW: (features.EARLIER_SIZE,)} if self.rules.view == "features" else {}

    def baselines(self) -> Mapping[str, Script]:
        from rooms.grid.simulator import dodger, shortest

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
        from rooms.grid.tables import export_arrays

        return export_arrays(self.tables, targets)

    def zones(self) -> np.ndarray:
        return self.segmentation.room_of

    def overlong(self) -> Mapping[tuple[int, int], str]:
        from rooms.grid.walking import overlong

        return overlong(self.rules, self.segmentation, self.tables)

    def fewest_steps(self, entrance: int, target: int) -> int:
        from rooms.grid.walking import fewest_steps

        return fewest_steps(self.segmentation, self.tables, entrance, target)

    def lanes(self) -> np.ndarray:
        from rooms.grid.descriptions import lanes

        return lanes(self.tables)

    def describe_legs(self, entrances: np.ndarray, targets: np.ndarray, lanes: np.ndarray) -> LegDescriptions:
        from rooms.grid.descriptions import describe_legs

        return describe_legs(self.tables, entrances, targets, lanes)

    def dependence(self) -> str | None:
        if not self.rules.independent:
            return "adversaries, cherries and power carry over between rooms (independent = true stops that)"
        if self.vehicles:
            return "vehicles drive from room to room"
        doors = np.bincount(self.segmentation.door_of[self.segmentation.door_of >= 0])
        for exit, passages in zip(self.graph.exits, self.segmentation.passages, strict=True):
            if len(passages) > 1 or (exit.door and doors[self.segmentation.door_of[passages[0].cell]] > 1):
                return f"{exit.name} is larger than one cell, so it does not fix where the next crossing begins"
        if self.rules.lives > 1 and any(exit.labels - {"goal"} for exit in self.graph.exits):
            return "with several lives, being returned to a place carries the lost life into the next crossing"
        return None

    def kind(self, room: int) -> Kind:
        from rooms.grid.tables import PAD

        tables, ways = self.tables, self.segmentation.passages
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


def conditions(world: GridWorld, cell_size: float | None = None) -> dict[str, str]:
    """The rules in words, by topic. `cell_size` is in metres, for a map that has a scale."""
    rules = world.rules

    def length(cells: float) -> str:
        return f"{cells * cell_size:.3g} m" if cell_size else f"{cells:g} cells"

    lives = f"{rules.lives} in each room, so a success may include collisions and time-outs"
    found = {
        "lives": lives if rules.lives > 1 else "1, so any collision or time-out fails",
        "step limit": f"{rules.room_steps:,} steps in each room, after which a life is lost",
        "adversaries": _adversaries(world),
    }
    if found["adversaries"] != "none":
        touch = f"when centres are less than {length(world.traffic.reach)} apart"
        found["contact"] = touch if world.traffic.reach > 1 else "only on an adversary's own cell"
    if world.vehicles:
        speeds = " or ".join(f"{speed:g}" for speed in sorted({vehicle.speed for vehicle in world.vehicles}))
        loops = "on fixed loops, from a random point in each episode; they never yield"
        found["vehicles"] = f"{len(world.vehicles)}, at {speeds} cells a step {loops}"
    if world.traffic.stops:
        found["waiting"] = "the agent waits instead of moving onto an obstacle that it sees"
    slip = f"{_percent(rules.slip)} of moves go in a random direction"
    missed = f"; an obstacle is missed in {_percent(rules.miss_chance)} of steps" if rules.miss_chance else ""
    alone = "independent: adversaries stay in their room, and each crossing restarts it"
    doors = "any door can be passed" if rules.open_doors else "only the target door opens"
    return found | {
        "cherries": _cherries(world),
        "slip": slip if rules.slip else "none",
        "sensing": f"{length(rules.sensor_range)} each way, through walls{missed}",
        "rooms": f"{alone if rules.independent else 'adversaries persist from room to room'}; {doors}",
    }


def _percent(share: float) -> str:
    return f"{100 * share:g}%"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _adversaries(world: GridWorld) -> str:
    counts = {name: int(np.count_nonzero(world.layout.cells == symbol)) for name, symbol in ADVERSARIES.items()}
    groups = []
    if fixed := [_count(count, name) for name, count in counts.items() if count]:
        groups.append(f"{', '.join(fixed)}, starting on the same cells in every episode")
    if world.traffic.crowd:
        when = "crossing" if world.rules.independent else "episode"
        groups.append(f"{_count(world.traffic.crowd, 'wanderer')}, placed at random in each {when}, clear of the agent")
    if not groups:
        return "none"
    speed = world.rules.adversary_speed
    groups.append("up to one cell " + ("a step" if speed == 1 else f"in {_percent(speed)} of steps"))
    if counts["chaser"]:
        groups.append(f"a chaser d cells away chases with chance exp(-{world.rules.chase_decay:g} d)")
    return "; ".join(groups)


def _cherries(world: GridWorld) -> str:
    rules, count = world.rules, int(np.count_nonzero(world.layout.cells == CHERRY))
    if not (count or rules.cherry_chance):
        return "none"
    more = f", and one appears in {_percent(rules.cherry_chance)} of steps" if rules.cherry_chance else ""
    power = f"for {rules.cherry_power:,} steps after taking one, contact with an adversary is no collision"
    return f"{count:,} on the map{more}; {power if rules.cherry_power else 'they give no power'}"


def build(source: Source, settings: GridSettings) -> GridWorld:
    assert source.map is not None
    layout = read_layout(source.map, stored=source.stored).with_ends(settings.start, settings.goal)
    return GridWorld(layout, settings.rules())


def describe(world: GridWorld) -> dict[str, Any]:
    cells = world.layout.cells
    free = int(np.isin(cells, (WALL, LAVA), invert=True).sum())
    return {"width": cells.shape[1], "height": cells.shape[0], "free_cells": free, "adversaries": _adversaries(world)}


WORLD = WorldType(
    build,
    GridSettings,
    maps={
        name: SHIPPED / f"{name}.txt"
        for name in ("rooms-9", "rooms-25", "rooms-49", "crowded-9", "crowded-16", "crowded-36")
    },
    defaults={"training": {"route": 0.3}, "rainbow": {"distributional": False}, "sampling": {"slots": 4096}},
    local=frozenset({"start", "goal", "room_rewards"}),
    unsuited=lambda world: frozenset() if world.layout.find(CHERRY) else frozenset({"cherry_chance"}),
    describe=describe,
    revision=REVISION,
    conditions=conditions,
    trials={
        "rooms-9": ({"lives": 1, "room_steps": 200}, {"lives": 3, "room_steps": 200}),
        "rooms-25": ({"lives": 3, "room_steps": 400}, {"lives": 5, "room_steps": 400}),
        "rooms-49": ({"lives": 7, "room_steps": 1000}, {"lives": 1, "room_steps": 1000}),
    },
)
