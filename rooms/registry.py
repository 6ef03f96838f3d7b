"""The types of world by name, and the files that a world is built from."""

import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rooms.config import Keys, Settings
from rooms.errors import InputError, suggestion
from rooms.files import read_text
from rooms.plugins import Code, is_reference, user_errors

if TYPE_CHECKING:
    from rooms.protocol import World

WORLDS = {
    "grid": "rooms.grid.world:WORLD",
    "floorplan": "rooms.floorplans.world:WORLD",
    "robot": "rooms.robot.world:WORLD",
    "gym": "rooms.gym.world:WORLD",
    "labyrinth": "rooms.labyrinth.world:WORLD",
    "continuous": "rooms.continuous.world:WORLD",
    "doom": "rooms.doom.world:WORLD",
}
"""Where each `WorldType` is. It is imported only when it is used."""

ENDINGS = {
    ".map": "floorplan",
    ".cut": "floorplan",
    ".yaml": "robot",
    ".yml": "robot",
    ".toml": "gym",
    ".json": "gym",
    ".graphml": "gym",
}
"""The world of a map when the config names none. Any other ending means `DEFAULT`."""

DEFAULT = "grid"


@dataclass
class Source:
    """The map, side files and code of a world. A run folder gets a copy of each file that is asked for here."""

    map: Path | None = None
    base: Path = Path()
    """The folder of the config file."""
    code: Code = field(default_factory=Code)
    files: dict[str, Path] = field(default_factory=dict)
    """The side files that have been asked for."""
    stored: bool = False
    """True in a run folder, where `copies` lists all that may be read."""
    copies: Mapping[str, Path] = field(default_factory=dict)
    """A run folder's copies of side files, which stand in for the files that its config and its map name."""
    made: dict[str, str] = field(default_factory=dict)
    """The texts that were derived from the map, by the keys that a run folder's copies get."""

    def derived(self, name: str, make: Callable[[], str]) -> str:
        """A text that is slow to derive from the map. A run folder keeps it as the file `name`."""
        if self.stored or f"map:{name}" in self.copies:
            return read_text(self.beside_map(name))
        if f"map:{name}" not in self.made:
            self.made[f"map:{name}"] = make()
        return self.made[f"map:{name}"]

    def file(self, name: str) -> Path:
        """A file that the settings name, such as a route graph."""
        return self._find(f"config:{name}", self.base / name)

    def beside_map(self, name: str) -> Path:
        """A file that the map names, such as an image."""
        return self._find(f"map:{name}", self.folder / name)

    @property
    def folder(self) -> Path:
        """What names in the map are relative to."""
        return self.base if self.map is None else self.map.parent

    def _find(self, key: str, path: Path) -> Path:
        if self.stored and key not in self.copies:
            remedy = "to plan with other files, use `roomwise synthesize`"
            raise InputError(f"the run folder has no copy of {key.partition(':')[2]}; {remedy}", self.map)
        return self.files.setdefault(key, self.copies.get(key, path))


@dataclass(frozen=True)
class WorldType:
    """How to build one type of world from a map and the [world] table of a config."""

    build: Callable[[Source, Any], "World"]
    """Its second argument is an instance of `settings`. It raises `InputError` for bad input."""
    settings: type[Settings] = Settings
    """The keys of [world] besides `name`. An option such as `--room-steps` sets the key `room_steps`."""
    maps: Mapping[str, Path] = field(default_factory=dict)
    """Shipped maps by name. The first is the default; with none, `Source.map` may be None."""
    defaults: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """Its own defaults for the other tables, such as `{"certify": {"episodes": 400}}`."""
    defaults_for: Callable[[Any], Mapping[str, Mapping[str, Any]]] = lambda world: {}
    """Further defaults that depend on the world that was built."""
    local: frozenset[str] = frozenset()
    """Keys that belong to one map, such as its start. Policies taken to another map leave them behind."""
    unsuited: Callable[[Any], frozenset[str]] = lambda world: frozenset()
    """Further keys that policies leave behind when taken to this world, such as those of things that its map lacks."""
    fixed_by_map: Callable[[Path], frozenset[str]] = lambda map: frozenset()
    """Keys that this map file settles itself, such as its scale, and that are therefore never inherited."""
    describe: Callable[[Any], Mapping[str, Any]] = lambda world: {}
    """What `roomwise map` says of a world besides its rooms and doors, such as `width`, `height`, `free_cells`."""
    trials: Mapping[str, tuple[Mapping[str, Any], ...]] = field(default_factory=dict)
    """For `roomwise bench`: the settings of each row for a map, by the file's stem. Other maps get one row."""
    revision: str = ""
    """Names the code that simulates and observes. It changes whenever an episode could, which makes figures stale."""
    conditions: Callable[[Any], Mapping[str, str]] = lambda world: {}
    """A world's rules in words and units, such as `{"lives": "3 in each room"}`: what a certificate is about."""
    step_limit: Callable[[Any], str | None] = lambda world: None
    """The step limit that binds, in words, where that may be another than the setting `room_steps`."""
    for_goal: Callable[[Any, Any, int, int, bool], "World"] | None = None
    """The world for a goal other than the default, where its deadlines depend on that. It is given the automaton's
    table [state, exit], its initial and accepting states, and whether the formula mentions `goal`."""
    misread: Callable[[Mapping[str, Any]], tuple[Keys, str] | None] = lambda config: None
    """For the data of a config that got this type by its map's ending: a key that was meant for another, and why."""

    def find_map(self, map: str | Path | None) -> Path | None:
        """The file for a path, for the name of a shipped map, or by default."""
        if map is None:
            return next(iter(self.maps.values()), None)
        if Path(map).is_file():
            return Path(map)
        if str(map) in self.maps:
            return self.maps[str(map)]
        if Path(map).exists():
            raise InputError("this is not a map file", map)
        raise InputError("no such file" + (f"; the shipped maps are {', '.join(self.maps)}" if self.maps else ""), map)


def world_name(map: str | Path | None) -> str:
    """The name of the world that a map's file ending stands for."""
    return ENDINGS.get(Path(map or "").suffix.lower(), DEFAULT)


def _made(factory: Callable[[], "World"], path: Path) -> "World":
    with user_errors(path):
        world = factory()
    return checked_world(world)


def checked_world(world: Any) -> "World":
    """The world, after a short check if it is the user's own, since a certificate assumes its contract."""
    from rooms.checker import require_sound

    for part in ("graph", "simulator", "actions", "sharing", "fingerprint"):
        if not hasattr(world, part):
            raise InputError(f"this {type(world).__name__} is not a World: it has no {part!r}")
    return world if type(world).__module__.split(".")[0] in ("rooms", "roomwise") else require_sound(world)


def world_type(name: str, code: Code, base: Path = Path()) -> WorldType:
    """A registered type, or the user's: `file.py:name` is a `WorldType`, or a function that returns a `World`."""
    if is_reference(name):
        found, path = code.load(name, base), code.paths[-1]
        return found if isinstance(found, WorldType) else WorldType(lambda source, settings: _made(found, path))
    if name not in WORLDS:
        raise InputError(f"unknown world {name!r}{suggestion(name, list(WORLDS))}")
    return pkgutil.resolve_name(WORLDS[name])
