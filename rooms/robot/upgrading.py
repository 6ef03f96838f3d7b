"""Recognising a config that was written for a ROS map on the grid, which was the default world for such maps."""

from collections.abc import Iterator, Mapping
from typing import Any

from rooms.config import Keys, dotted, holds
from rooms.floorplans.settings import FloorPlanSettings
from rooms.robot.settings import RobotSettings

_GRID_KEYS = FloorPlanSettings.model_fields.keys() - RobotSettings.model_fields.keys()
_ROBOT_KEYS = RobotSettings.model_fields.keys() - FloorPlanSettings.model_fields.keys()
_STAY = 'To stay on the grid, add the line name = "floorplan" under [world], or give --world floorplan'


def written_for_the_grid(config: Mapping[str, Any]) -> tuple[Keys, str] | None:
    """For the data of a config that names no world: a key whose meaning would change, and what to do about it."""
    world = config["world"] if isinstance(config.get("world"), Mapping) else {}
    if world.keys() & _ROBOT_KEYS:
        return None
    for keys in _in_cells_or_steps(config, world):
        return keys, f'{dotted(keys)} is for the grid, but a ROS map now gets the world "robot". {_STAY}'
    for keys, difference in _with_two_meanings(config, world):
        either = f'{_STAY}. For the robot in metres and seconds, add name = "robot"'
        return keys, f"{dotted(keys)} {difference}, and the config names no world. {either}"
    return None


def _tables(table: Any) -> Iterator[tuple[str, Mapping[str, Any]]]:
    items = table.items() if isinstance(table, Mapping) else ()
    return ((name, part) for name, part in items if isinstance(part, Mapping))


def _in_cells_or_steps(config: Mapping[str, Any], world: Mapping[str, Any]) -> Iterator[Keys]:
    for key, value in world.items():
        if key in _GRID_KEYS or (key in ("start", "goal") and isinstance(value, list | tuple)):
            yield "world", key
    yield from (("world", "places", name, "cell") for name, place in _tables(world.get("places")) if "cell" in place)
    if holds(config, ("goal", "deadline")):
        yield "goal", "deadline"


def _with_two_meanings(config: Mapping[str, Any], world: Mapping[str, Any]) -> Iterator[tuple[Keys, str]]:
    fleets = dict(_tables(world.get("vehicles")))
    speeds = [fleet.get("speed", 0) for fleet in fleets.values()]
    on_grid = all(isinstance(speed, int | float) and speed <= 1 for speed in speeds)
    if fleets and on_grid and not any(fleet.keys() & {"yields", "corner_speed"} for fleet in fleets.values()):
        yield ("world", "vehicles", min(fleets), "speed"), "is in cells a step on the grid and in m/s for the robot"
    for keys in (("scenarios", "file"), ("policies",)):
        if holds(config, keys) and config[keys[0]]:
            yield keys, "depends on the world's actions, which differ between the grid and the robot"
