"""Wrapping an environment, its factory or its id in a world of one room, for `roomwise check`."""

from collections.abc import Mapping, Sequence
from typing import Any

from rooms.config import validate
from rooms.errors import InputError, breach_from
from rooms.gym.makers import find_maker
from rooms.gym.schema import GraphMap
from rooms.gym.world import GymWorld
from rooms.protocol import World
from rooms.registry import Source


def _is_world(thing: Any) -> bool:
    return not isinstance(thing, type) and (hasattr(thing, "simulator") or hasattr(thing, "graph"))


def world_around(subject: Any, exits: Sequence[str], entrances: Sequence[str], arguments: Mapping[str, Any]) -> World:
    """An environment becomes a map of one room, whose exits all lead off it and whose entrances are all starts."""
    if _is_world(subject):
        return subject
    name = subject if isinstance(subject, str) else getattr(subject, "__name__", "the environment")
    origin = find_maker(subject, Source()).origin if isinstance(subject, str) else subject
    if callable(origin):
        try:
            made = origin(**arguments)
        except Exception as error:
            raise breach_from(error, "making it", "Mend that line, or give its arguments").of(name) from error
        if _is_world(made):
            return made
        getattr(made, "close", lambda: None)()
    elif not isinstance(subject, str):
        raise InputError(f"give a function that makes the environment, not a {type(subject).__name__}")
    tables = {
        "env": name,
        "arguments": dict(arguments),
        "rooms": ["room"],
        "doors": [{"from": "room", "exit": exit} for exit in exits or ["goal"]],
        "start": [{"room": "room", "entrance": entrance} for entrance in entrances or ["start"]],
    }
    return GymWorld(validate(GraphMap, tables, None), factories={name: origin} if callable(origin) else None)
