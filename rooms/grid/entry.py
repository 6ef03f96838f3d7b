"""The grid world in the registry."""

from typing import Any

import numpy as np

from rooms.grid.conditions import conditions
from rooms.grid.layout import CHERRY, LAVA, SHIPPED, WALL, Cell, read_layout
from rooms.grid.rules import GridRules
from rooms.grid.world import REVISION, GridWorld
from rooms.registry import Source, WorldType


class GridSettings(GridRules):
    start: Cell | None = None
    """Row and column from 0, in place of the map's `I`."""
    goal: Cell | None = None
    """Row and column from 0, in place of the map's `G`."""


def build(source: Source, settings: GridSettings) -> GridWorld:
    assert source.map is not None
    layout = read_layout(source.map, stored=source.stored).with_ends(settings.start, settings.goal)
    return GridWorld(layout, GridRules(**settings.model_dump(include=set(GridRules.model_fields))))


def describe(world: GridWorld) -> dict[str, Any]:
    cells = world.layout.cells
    return {
        "width": cells.shape[1],
        "height": cells.shape[0],
        "free_cells": int(np.isin(cells, (WALL, LAVA), invert=True).sum()),
    }


WORLD = WorldType(
    build,
    GridSettings,
    maps={
        name: SHIPPED / f"{name}.txt"
        for name in ("rooms-9", "rooms-25", "rooms-49", "crowded-9", "crowded-16", "crowded-36")
    },
    defaults={"training": {"route": 0.3}},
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
