"""The labyrinth in the registry."""

from rooms.labyrinth.world import Labyrinth, LabyrinthSettings
from rooms.registry import WorldType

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
