"""The Doom world: a level drawn as a text map, and its rules."""

import hashlib
from collections.abc import Sequence

import numpy as np
from gymnasium import spaces

from rooms.doom.engine import load_vizdoom
from rooms.doom.level import Level, practice_layout
from rooms.doom.rules import ACTIONS, FULL_AMMUNITION, FULL_HEALTH, TICS, DoomRules
from rooms.doom.simulator import FRAME_SHAPE, VARIABLES, DoomSimulator
from rooms.graph import RoomGraph
from rooms.grid.layout import SHIPPED, WALL, Layout, read_layout
from rooms.grid.world import GridWorld
from rooms.protocol import Sharing, World
from rooms.registry import Source, WorldType

_PRACTICE_EXTRA = 20
_PRACTICE_STEPS = 200
"""A crossing that lasts longer is stuck, and has no more to teach."""


class DoomWorld:
    """A level and its rules. For training, each episode may begin with up to `extra` more monsters."""

    actions = tuple(action.name for action in ACTIONS)
    sharing: Sharing = "all"

    def __init__(self, layout: Layout, rules: DoomRules | None = None, extra: int = 0) -> None:
        self.level, self.rules, self.extra = Level(layout), rules or DoomRules(), extra

    @property
    def graph(self) -> RoomGraph:
        return self.level.graph

    @property
    def observation_space(self) -> spaces.Dict:
        variables = spaces.Box(-np.inf, np.inf, (len(VARIABLES),), np.float32)
        return spaces.Dict({"frame": spaces.Box(0, 255, FRAME_SHAPE, np.uint8), "variables": variables})

    @property
    def max_slots(self) -> int:
        return self.rules.engines

    def fingerprint(self) -> str:
        rules = self.rules.model_dump_json(exclude={"engines"})
        facts = repr((self.level.layout.text(), rules, self.extra, TICS, ACTIONS, load_vizdoom().__version__))
        return hashlib.sha256(facts.encode() + self.level.wad).hexdigest()

    def simulator(self, size: int) -> DoomSimulator:
        return DoomSimulator(self.level, self.rules, size, self.extra)

    def practice(self, seed: int) -> Sequence[World]:
        brief = self.rules.model_copy(update={"room_steps": min(self.rules.room_steps, _PRACTICE_STEPS)})
        return [DoomWorld(layout, brief, _PRACTICE_EXTRA) for layout in (self.level.layout, practice_layout(seed))]

    def backdrop(self) -> np.ndarray:
        return GridWorld(self.level.layout).backdrop()

    def zones(self) -> np.ndarray:
        return self.level.segmentation.room_of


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
