"""The room graph of a graph map, with what the environments call each exit and entrance."""

import json
from dataclasses import dataclass
from typing import NamedTuple

import networkx as nx

from rooms.errors import InputError, suggestion
from rooms.graph import OUTSIDE, Exit, Position, Room, RoomGraph
from rooms.gym.schema import DoorEntry, EnvConfig, GraphMap
from rooms.protocol import NONE


class _Way(NamedTuple):
    """One way through a door, by name."""

    door: str
    room: str
    exit: str
    to: str | None
    entrance: str
    labels: tuple[str, ...]


@dataclass(frozen=True)
class Wiring:
    graph: RoomGraph
    configs: tuple[EnvConfig, ...]
    """The distinct environment configs."""
    config_of: tuple[int, ...]
    """For each room, an index into `configs`, or `NONE` for one with no exit."""
    exits: tuple[dict[str, int], ...]
    """For each room, its exits by the names that its environment gives them."""
    entrances: tuple[str, ...]
    """For each exit, what the environment behind it calls it."""
    independent: bool


def title(config: EnvConfig) -> str:
    """The environment's name with its arguments. Rooms of one title share policies."""
    given = sorted(config.arguments.items())
    arguments = ", ".join(f"{key}={json.dumps(value, sort_keys=True)}" for key, value in given)
    return f"{config.env}({arguments})" if arguments else str(config.env)


def _require_room(map: GraphMap, name: str | None, where: str) -> None:
    if name is not None and name not in map.rooms:
        raise ValueError(f"{where} the unknown room {name!r}{suggestion(name, list(map.rooms)[:1000])}")


def _ways(map: GraphMap, door: DoorEntry, number: int) -> list[_Way]:
    _require_room(map, door.room, f"door {number} leads from")
    _require_room(map, door.to, f"door {number} leads to")
    between = door.to not in (None, door.room)
    exit = door.exit or (door.to if between else door.name)
    if exit is None:
        raise ValueError(f"door {number} leads to no other room, so it needs an `exit` or a `name`")
    entrance = door.entrance or (door.room if between else exit)
    name = door.name or f"{door.room}:{exit}"
    ways = [_Way(name, door.room, exit, door.to, entrance, door.labels)]
    if door.to is not None and between and not door.one_way:
        ways.append(_Way(name, door.to, entrance, door.room, exit, door.labels))
    return ways


def _all_ways(map: GraphMap) -> list[_Way]:
    ways: dict[str, _Way] = {}
    numbers: dict[str, int] = {}
    for number, door in enumerate(map.doors, 1):
        for way in _ways(map, door, number):
            name = f"{way.room}:{way.exit}"
            if name in ways:
                raise ValueError(
                    f"door {number} gives the room {way.room!r} a second exit called {way.exit!r}; "
                    "a door works both ways unless it is `one_way`, and each needs its own `exit` and `entrance`"
                )
            if numbers.setdefault(way.door, number) != number:
                raise ValueError(f"doors {numbers[way.door]} and {number} are both called {way.door!r}")
            ways[name] = way
    choices = [*map.rooms, *numbers]
    for goal in map.goal:
        if goal not in map.rooms and goal not in numbers:
            raise ValueError(f"the goal {goal!r} is neither a room nor a door{suggestion(goal, choices[:1000])}")
    return list(ways.values())


def _configs(map: GraphMap, exits: list[dict[str, int]]) -> tuple[list[EnvConfig], list[int]]:
    configs: list[EnvConfig] = []
    config_of, numbers = [NONE] * len(exits), {}
    for index, (room, own) in enumerate(zip(map.rooms, exits, strict=True)):
        if not own:
            continue
        config = map.config(room)
        if config.env is None:
            raise ValueError(
                f"the room {room!r} has an exit but no environment; set `env` for it or for the whole map, "
                "or make the doors into it `one_way`"
            )
        if config.outcome == "reward" and len(own) > 1:
            raise ValueError(
                f'outcome = "reward" needs a single exit, but {room!r} has {len(own)}; use `one_way` doors'
            )
        if (key := (title(config), config.outcome, config.reward_scale)) not in numbers:
            numbers[key] = len(configs)
            configs.append(config)
        config_of[index] = numbers[key]
    return configs, config_of


def _midway(map: GraphMap, way: _Way) -> Position | None:
    here, there = map.rooms[way.room].position, map.rooms[way.to or way.room].position
    return ((here[0] + there[0]) / 2, (here[1] + there[1]) / 2) if here and there else None


def require_route(graph: RoomGraph) -> None:
    """Raise `ValueError` unless exits lead from every start to a goal, if there is one."""
    goals = [exit.room for exit in graph.exits if "goal" in exit.labels]
    if OUTSIDE in goals:
        raise ValueError("a start is in the goal's room")
    if not goals:
        return
    network = nx.DiGraph((exit.to, exit.room) for exit in graph.exits if OUTSIDE not in (exit.room, exit.to))
    network.add_edges_from(("goal", room) for room in goals)
    leading = nx.descendants(network, "goal")
    for start in graph.starts:
        if (room := graph.exits[start].to) not in leading:
            raise ValueError(f"no doors lead from the start in {graph.rooms[room].name!r} to the goal")


def _wire(map: GraphMap) -> Wiring:
    ways, goals = _all_ways(map), set(map.goal)
    index = {name: number for number, name in enumerate(map.rooms)}
    local: list[dict[str, int]] = [{} for _ in index]
    for number, way in enumerate(ways):
        local[index[way.room]][way.exit] = number
    configs, config_of = _configs(map, local)
    titles = [title(config) for config in configs]

    def entering(room: str | None) -> set[str]:
        return set() if room is None else {*map.rooms[room].labels, *(["goal"] if room in goals else [])}

    exits = [
        Exit(
            f"{way.room}:{way.exit}",
            index[way.room],
            OUTSIDE if way.to is None else index[way.to],
            frozenset(way.labels).union(
                ["goal"] if way.door in goals else [], entering(way.to if way.to != way.room else None)
            ),
            direction=f"{titles[config_of[index[way.room]]]}:{way.exit}",
            door="" if way.to == way.room else way.door,
            position=_midway(map, way),
        )
        for way in ways
    ]
    total = sum(start.weight for start in map.start)
    for start in map.start:
        _require_room(map, start.room, "the start is in")
        name, labels = f"start in {start.room} at {start.entrance}", frozenset(entering(start.room))
        position = map.rooms[start.room].position
        exits.append(Exit(name, OUTSIDE, index[start.room], labels, position=position, chance=start.weight / total))
    if len({exit.name for exit in exits}) < len(exits):
        raise ValueError("a start is listed twice")
    graph = RoomGraph(tuple(Room(name, room.position) for name, room in map.rooms.items()), tuple(exits))
    if goals and "goal" not in graph.labels:
        raise ValueError("no door leads to the goal")
    require_route(graph)
    entrances = (*(way.entrance for way in ways), *(start.entrance for start in map.start))
    return Wiring(graph, tuple(configs), tuple(config_of), tuple(local), entrances, map.independent)


def wire(map: GraphMap, source: str = "") -> Wiring:
    """Join the rooms, or say what is wrong with the map in the file `source`."""
    try:
        return _wire(map)
    except ValueError as error:
        raise InputError(str(error), source) from None
