"""The Doom world: a level drawn as a text map, and its rules."""

import hashlib
from collections.abc import Sequence

import numpy as np
from gymnasium import spaces

from rooms.doom.engine import load_vizdoom
from rooms.doom.episode import FRAME_SHAPE, VARIABLES
from rooms.doom.level import Level
from rooms.doom.practice import practice_layout
from rooms.doom.rules import ACTIONS, TICS, DoomRules
from rooms.doom.simulator import DoomSimulator
from rooms.graph import RoomGraph
from rooms.grid.layout import Layout
from rooms.grid.world import GridWorld
from rooms.protocol import Sharing, World

_PRACTICE_EXTRA = 20
_PRACTICE_STEPS = 200
"""A crossing that lasts longer is stuck, and has no more to teach."""


class DoomWorld:
    """For practice, each episode may begin with a random number of monsters more, up to `extra`."""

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
        return self.level.survey.room_of
