"""The continuous rooms in the registry."""

from rooms.continuous.world import ContinuousRooms, ContinuousSettings
from rooms.registry import WorldType

WORLD = WorldType(
    lambda source, settings: ContinuousRooms(settings),
    ContinuousSettings,
    defaults={"training": {"steps": 150_000, "slots": 64, "batch": 256, "reuse": 4.0}},
)
