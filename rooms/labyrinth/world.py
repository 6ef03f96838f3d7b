"""The labyrinth as a world. Nothing carries over between its rooms, so they are independent."""

import hashlib
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from gymnasium import spaces
from pydantic import Field

from rooms.config import Settings
from rooms.graph import RoomGraph
from rooms.labyrinth.floor import ACTIONS, CELLS, POSES, TEXT, floor, observation_size, observe
from rooms.protocol import Kind, Observation, Script, Sharing
from rooms.registry import WorldType

if TYPE_CHECKING:
    from rooms.labyrinth.simulator import LabyrinthSimulator

_COLOURS = {"#": (52, 58, 70), "D": (222, 196, 140), "L": (232, 98, 52), "G": (74, 170, 104)}
_FLOOR = (244, 243, 238)


class LabyrinthSettings(Settings):
    slip: float = Field(0.1, ge=0, le=1)
    """The chance that an action is redrawn uniformly from the three."""
    room_steps: int = Field(200, ge=1, le=100_000)
    """A crossing's limit. At its default it ends no episode that the task's own 200 steps would not."""
    shaping: float = Field(0.03, ge=0, le=1)
    """For training only: the reward for coming one step nearer to the target, going by the walls alone."""


@dataclass(frozen=True)
class Labyrinth:
    settings: LabyrinthSettings = LabyrinthSettings()
    actions = ACTIONS
    sharing: ClassVar[Sharing] = "all"
    deadline = 200
    text = TEXT

    @property
    def graph(self) -> RoomGraph:
        return floor().graph

    @property
    def observation_space(self) -> spaces.Dict:
        return spaces.Dict({"pose": spaces.MultiBinary(observation_size())})

    def fingerprint(self) -> str:
        facts = repr(("labyrinth", TEXT, self.settings.slip, self.settings.room_steps))
        return hashlib.sha256(facts.encode()).hexdigest()

    def simulator(self, size: int) -> "LabyrinthSimulator":
        from rooms.labyrinth.simulator import LabyrinthSimulator

        return LabyrinthSimulator(size, self.settings.slip, self.settings.room_steps, self.settings.shaping)

    def observation(
        self, rows: np.ndarray, columns: np.ndarray, headings: np.ndarray, targets: np.ndarray
    ) -> Observation:
        """What the agent would see in each pose. Headings count clockwise from east."""
        return observe(np.ravel_multi_index((rows, columns, headings), POSES), targets)

    def dependence(self) -> None:
        return None

    def kind(self, room: int) -> Kind:
        """The agent sees where it is on the whole map, so every room is a kind of its own."""
        graph = self.graph
        return Kind(
            hashlib.sha256(f"{self.fingerprint()} {room}".encode()).hexdigest(),
            {exit: graph.exits[exit].name for exit in graph.entrances_of[room]},
            {exit: graph.exits[exit].name for exit in graph.exits_of[room]},
        )

    def baselines(self) -> dict[str, Script]:
        return {"shortest": _shortest}

    def backdrop(self) -> np.ndarray:
        return np.array([[_COLOURS.get(cell, _FLOOR) for cell in row] for row in CELLS], np.uint8)

    def zones(self) -> np.ndarray:
        return floor().zones.copy()


def _shortest(observation: Observation, _: np.random.Generator) -> np.ndarray:
    """Take a shortest way to the target that does not lead through lava, however near to it."""
    tables = floor()
    poses = observation["pose"][:, : len(tables.following)].argmax(axis=1)
    targets = observation["pose"][:, -len(tables.entry) :].argmax(axis=1)
    return tables.dry_distance[targets[:, None], tables.following[poses]].argmin(axis=1)


WORLD = WorldType(
    lambda source, settings: Labyrinth(settings),
    LabyrinthSettings,
    defaults={
        "training": {"steps": 100_000, "slots": 64, "batch": 256, "reuse": 4.0},
        "compositional": {"tolerance": 0.005},
    },
    revision="labyrinth 1",
    conditions=lambda world: {
        "slip": f"an action is redrawn at random with probability {world.settings.slip:g}",
        "lives": "1; stepping into lava ends the episode",
        "step limit": f"{world.settings.room_steps:,} steps in each room",
    },
)
