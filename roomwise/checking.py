"""The verb `check`: testing a user's environments against the contract."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rooms.checker import Check, CheckFailed, check_world
from rooms.plugins import is_reference
from rooms.registry import ENDINGS
from rooms.single_room import world_around
from roomwise.preparing import prepare


def _is_map(subject: Any) -> bool:
    if not isinstance(subject, str):
        return subject is None or isinstance(subject, Path)
    return not is_reference(subject) and (Path(subject).suffix.lower() in (*ENDINGS, ".txt") or Path(subject).is_file())


def check(
    subject: Any = None,
    *,
    config: str | Path | None = None,
    exits: Sequence[str] = (),
    entrances: Sequence[str] = (),
    arguments: Mapping[str, Any] | None = None,
    episodes: int = 32,
    steps: int = 300,
    **options: Any,
) -> Check:
    """Try a map's environments, one environment or a `World` against the contract, by random play.

    One environment is an id, `file.py:factory` or the factory itself, with the names of its `exits` (by default
    "goal") and `entrances` (by default "start"), and the factory's `arguments`.
    """
    found = Check()
    try:
        with found.recording():
            if _is_map(subject):
                world = prepare(subject, config, options).built
            else:
                world = world_around(subject, exits, entrances, arguments or {})
            return check_world(world, episodes=episodes, steps=steps, seed=options.get("seed") or 0)
    except CheckFailed as refusal:
        return refusal.check
    return found
