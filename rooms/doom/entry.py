"""The Doom world as the registry knows it."""

from rooms.doom.engine import load_vizdoom
from rooms.doom.rules import FULL_AMMUNITION, FULL_HEALTH, TICS, DoomRules
from rooms.doom.world import DoomWorld
from rooms.grid.layout import SHIPPED, WALL, read_layout
from rooms.registry import Source, WorldType


def build(source: Source, rules: DoomRules) -> DoomWorld:
    load_vizdoom()
    assert source.map is not None
    return DoomWorld(read_layout(source.map, stored=source.stored), rules)


def describe(world: DoomWorld) -> dict[str, int]:
    cells = world.level.layout.cells
    return {"width": cells.shape[1], "height": cells.shape[0], "free_cells": int((cells != WALL).sum())}


def conditions(world: DoomWorld) -> dict[str, str]:
    rules = world.rules
    return {
        "step": f"{TICS} tics, at 35 tics a second",
        "lives": f"1, with {FULL_HEALTH} health and {FULL_AMMUNITION} bullets at the start; a death is a collision",
        "time limit": f"{rules.room_steps:,} steps in each room",
        "monsters": f"{len(world.level.monsters)} where the map shows them, and up to {rules.monsters} on random cells",
        "new monsters": f"one every {rules.spawn_tics:,} tics on average" if rules.spawn_tics else "none",
    }


WORLD = WorldType(
    build,
    DoomRules,
    maps={name: SHIPPED / f"{name}.txt" for name in ("doom-8", "doom-8b")},
    defaults={
        "training": {"steps": 2_800_000, "batch": 256, "reuse": 5.0, "buffer": 400_000, "crossings": 6, "advice": 6.0},
        "rainbow": {
            "width": 256,
            "layers": 3,
            "rate": 2e-3,
            "n_step": 3,
            "gap": 0.0,
            "epsilon": 0.01,
            "trust": 0.15,
            "prioritised": False,
        },
        "latent": {"every": 32},
        "sampling": {"slots": 8, "chunk": 200},
        "verify": {"per_leg": 8},
        "planner": {"rounds": 2, "episodes": 30, "predict_episodes": 250},
        "certificate": {"episodes": 400},
    },
    describe=describe,
    revision="doom 1",
    conditions=conditions,
)
