"""The continuous rooms in the registry."""

from rooms.continuous.world import ContinuousRooms, ContinuousSettings
from rooms.registry import WorldType

WORLD = WorldType(
    lambda source, settings: ContinuousRooms(settings),
    ContinuousSettings,
    defaults={"training": {"steps": 150_000, "slots": 64, "batch": 256, "reuse": 4.0}},
    revision="continuous 1",
    conditions=lambda world: {
        "layout": f"{len(world.graph.rooms)} rooms (layout {world.settings.layout})",
        "step limit": f"{world.deadline:,} steps in each room",
    },
)
