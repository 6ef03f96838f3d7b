"""What a stored figure is about: a controller, a map, rules, and the revision of the code that ran them."""

import json
import re
from collections.abc import Mapping
from typing import Any

from rooms.plugins import Code
from rooms.registry import WORLDS, world_type
from roomwise.storage.folder import digest

Identity = dict[str, str | None]
"""For each thing that a figure depends on, its hash or its revision. None stands for a missing file."""

EPISODES = "episodes 2"
"""The revision of the code that runs a controller and judges its goal, in `synthesis`."""
SCENARIOS = "scenarios 2"
"""The revision of the code that puts a world under rules of conduct, in `roomwise.scenarios`."""

WORLD_CODE = "the code that simulates the world"
EPISODE_CODE = "the code that runs episodes"
SCENARIO_CODE = "the code that applies scenarios"
MAP = "map in config.toml"

RULES = ("world", "goal", "scenarios", "policies")
"""The tables of a config that a certificate is about."""


def shipped_type(world: object) -> str | None:
    """The name of the shipped type of world that a user's own world is built on, if any."""
    packages = {entry.rpartition(".")[0]: name for name, entry in WORLDS.items()}
    parents = (parent.__module__.rpartition(".")[0] for parent in type(world).__mro__)
    return next((packages[package] for package in parents if package in packages), None)


def of_rules(config: Mapping[str, Any], built_on: str | None) -> Identity:
    """The rules in a config file's data, and the revisions of the code that applies them."""
    found: Identity = {
        f"[{name}] in config.toml": digest(json.dumps(config.get(name), sort_keys=True, default=str).encode())
        for name in RULES
    }
    found[EPISODE_CODE] = EPISODES
    if (name := _shipped(config) or built_on) in WORLDS:
        found[WORLD_CODE] = world_type(str(name), Code({})).revision
    if _setting(config, "scenarios", "file"):
        found[SCENARIO_CODE] = SCENARIOS
    return found


def first_revisions(config: Mapping[str, Any]) -> Identity:
    """The code of release 0.1.0, whose figures name no revision."""
    # Revision 2 lets a catch touch a place, which can fail an episode only if it goes on and the goal forbids a place.
    forbids = re.search(r"[!~>]|\b[UX]\b", str(_setting(config, "goal", "spec")))
    differs = forbids and _setting(config, "world", "lives") not in (None, 1)
    found: Identity = {EPISODE_CODE: "episodes 1" if differs else "episodes 2"}
    if name := _shipped(config):
        found[WORLD_CODE] = f"{name} 1"
    if _setting(config, "scenarios", "file"):
        found[SCENARIO_CODE] = "scenarios 1"
    return found


def changes(before: Identity, now: Identity) -> list[str]:
    """Why a figure about `before` says nothing of `now`. It is empty if the figure holds."""
    return [f"{name} has changed" for name in before | now if before.get(name) != now.get(name)]


def _shipped(config: Mapping[str, Any]) -> str | None:
    name = str(_setting(config, "world", "name"))
    return name if name in WORLDS else None


def _setting(config: Mapping[str, Any], table: str, key: str) -> Any:
    return config[table].get(key) if isinstance(config.get(table), Mapping) else None
