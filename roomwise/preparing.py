"""From what a user gives to a job: the layers of settings, and those taken over from another run."""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rooms.config import holds
from rooms.errors import InputError
from rooms.plugins import Code, is_reference
from rooms.protocol import World
from rooms.registry import DEFAULT, ENDINGS, Source, WorldType, world_name, world_type
from roomwise.config import Config, Layer, blame, file_layer, leaves, merge, option_layers
from roomwise.job import FORM, OBJECT, Job, build, object_type
from roomwise.storage.folder import Folder
from roomwise.storage.layout import CONFIG, MANIFEST, Manifest

_OF_TRAINING = {"training", "sb3", "refine", "policies", "rainbow", "latent"}
"""Tables that say how the policies were made, and not what is done with them."""
_AS_IN_0_1_0: dict[str, dict[str, Any]] = {
    "floorplan": {"world": {"apply_yaw": True, "keep_pockets": True, "fit_cells": False}},
    "gym": {
        "training": {"life_cost": 1.0, "clock": False, "table": 0, "hold": 0, "novelty": 0.0, "early_stop": False},
        "rainbow": {"normalise": False},
    },
}


def _text_setting(layers: Sequence[Layer], *keys: str) -> str | None:
    """A text that is needed before the config can be checked."""
    value = dict(leaves(merge(*(layer.data for layer in layers)))).get(keys)
    if value is not None and not isinstance(value, str):
        raise blame(layers, keys, f"{'.'.join(keys)} should be text in quotes, not {value!r}")
    return value


def _strings(data: Any) -> set[str]:
    """Every text in `data`, and the file of each that might be `file.py:factory`."""
    if isinstance(data, str):
        return {data, data.partition(":")[0], data.rpartition(":")[0]}
    parts = data.values() if isinstance(data, Mapping) else data if isinstance(data, list | tuple) else ()
    return set().union(*map(_strings, parts))


@dataclass(frozen=True)
class PolicyOrigin:
    """The run whose policies a job takes."""

    config: Config
    map: str | Path | None
    hashes: Mapping[str, str]
    code: Sequence[str | Path]
    """The code files that the user trusts."""

    def world_name(self, map: str | Path | None) -> str:
        """Its own type of world, unless the map's ending says otherwise. Only a robot's policies drive a robot."""
        own = self.config.world["name"]
        if world_name(map) == "robot" and own != "robot":
            return "floorplan"
        by_ending = world_name(map) != DEFAULT or (map is not None and own in (*ENDINGS.values(), OBJECT))
        return world_name(map) if by_ending else own

    def require_map(self, default: Path | None) -> None:
        """With no MAP, the user may well mean this run's map and not the default one."""
        if self.map and Path(self.map).name != (default and default.name):
            raise InputError(f"give the MAP to plan on; the policies were made on {Path(self.map).name}")

    def layer(self, name: str, kind: WorldType, unsuited: frozenset[str]) -> Layer:
        """Its settings that are not defaults, less those that belong to its map, its goal or another type of world."""
        data = self.config.model_dump(mode="json", exclude_defaults=True, exclude={"map", "world", "goal"})
        for key in ("target", "first_attempt"):
            data.get("certificate", {}).pop(key, None)
        data.get("planner", {}).pop("predict_episodes", None)  # runs of 0.1.0 hold a default that served another end
        own = self.config.world["name"]
        local, usual = kind.local | unsuited, kind.settings
        if own != name and own != OBJECT and not is_reference(own):
            other = world_type(own, Code({}))
            local, usual = local | other.local, other.settings
        defaults = json.loads(usual.model_construct().model_dump_json())
        wanted = kind.settings.model_fields.keys() - local
        data["world"] = _changed({key: value for key, value in self.config.world.items() if key in wanted}, defaults)
        return Layer(data)


def _changed(table: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """The settings of `table` that differ from `defaults`, in inner tables too."""
    found = {}
    for key, value in table.items():
        if isinstance(value, Mapping) and isinstance(defaults.get(key), Mapping):
            if inner := _changed(value, defaults[key]):
                found[key] = inner
        elif value != defaults.get(key):
            found[key] = value
    return found


def input_copies(folder: Path, manifest: Manifest, map: Path | None) -> dict[str, Path]:
    """A run folder's side files. Those that its own map names serve no other map."""
    files = {key: folder / name for key, name in manifest.inputs.items()}
    own = files.pop("map", None)
    same = own is not None and map is not None and own.resolve() == map.resolve()
    return {key: path for key, path in files.items() if same or not key.startswith("map:")}


def migration(manifest: Manifest, world: str) -> Layer:
    """Settings that a folder of release 0.1.0 lacks, at the values under which it is cut and trained as it was."""
    return Layer(_AS_IN_0_1_0.get(world, {}) if manifest.command and not manifest.editable else {})


def user_layers(config: str | Path | None, options: Mapping[str, Any]) -> list[Layer]:
    if config is None:
        return option_layers(options)
    options = dict(options)
    for name in ("world", "scenarios"):
        # A file that an option names is relative to the working folder, and not to the config.
        if isinstance(options.get(name), str | Path) and ".py" in str(options[name]):
            options[name] = Path(options[name]).absolute()
    return [file_layer(config), *option_layers(options)]


def prepare(
    map: "str | Path | World | None",
    config: str | Path | None,
    options: Mapping[str, Any],
    origin: PolicyOrigin | None = None,
    code: Iterable[str | Path] = (),
    defaults: Mapping[str, Any] | None = None,
) -> Job:
    """A new job, from a map, a config file and options. `code` trusts files that a run's own config names.

    `defaults` are tables that come before the config file.
    """
    base = Path(config).parent if config else Path()
    layers = user_layers(config, options)
    stored = _run_of(config)
    hashes, given = dict(stored.code), list(code)
    foreign = {file for file in hashes if not (base / file).is_file()}
    if origin:
        _refuse_new_policies(layers, origin)
        foreign |= _strings(origin.config.data()) - _strings([layer.data for layer in layers])
        hashes, given = {**origin.hashes, **hashes}, [*origin.code, *given]
    source = Source(base=base, code=Code(hashes, given, foreign))
    source.code.hashes |= origin.hashes if origin else {}

    if map is not None and not isinstance(map, str | Path):
        name, kind = OBJECT, object_type(map)
    else:
        if map is None and (named := _text_setting(layers, "map")):
            map = named_map(base, named)
        chosen = _text_setting(layers, "world", "name")
        name = chosen or (origin.world_name(map) if origin else world_name(map))
        kind = _find_type(name, layers, source)
        if not (chosen or origin) and (misread := kind.misread(merge(*(layer.data for layer in layers)))):
            raise blame(layers, *misread)
        source = replace(source, map=kind.find_map(map))
        source.copies = input_copies(base, stored, source.map)
        if origin and map is None and name == origin.config.world["name"]:
            origin.require_map(source.map)
    layers = [Layer({"world": {"name": name}}), Layer(dict(defaults or {})), migration(stored, name), *layers]
    job = _build_inheriting(origin, name, layers, source, kind) if origin else build(layers, source, kind)
    return replace(job, config_file=Path(config) if config else None)


def named_map(base: Path, name: str) -> str | Path:
    """What `map =` means in a config file that lies in `base`: a file, or else the name of a shipped map."""
    return base / name if (base / name).exists() or Path(name).suffix else name


def _run_of(config: str | Path | None) -> Manifest:
    """The manifest of the run whose own config this is, or else an empty one."""
    if config and Path(config).name == CONFIG and Path(config).with_name(MANIFEST).is_file():
        with suppress(InputError):  # a file of the user's that has the same name
            return Folder(Path(config).parent).manifest
    return Manifest()


def _refuse_new_policies(layers: Sequence[Layer], origin: PolicyOrigin) -> None:
    asked = merge(*(layer.data for layer in layers)).get("policies", {})
    if asked and asked != origin.config.data()["policies"]:
        raise blame(layers, ("policies",), "[policies] must first be fitted, with `run` or `train`")


def _build_inheriting(origin: PolicyOrigin, name: str, layers: Sequence[Layer], source: Source, kind: WorldType) -> Job:
    """The job whose defaults are the settings of `origin`."""
    # The stored networks can only be read by the code and in the form that made them, whatever a full config says.
    readers = Layer(origin.config.model_dump(mode="json", include={table: set(keys) for table, keys in FORM.items()}))
    fixed = kind.fixed_by_map(source.map) if source.map else frozenset()
    taken = origin.layer(name, kind, fixed)
    job = build([taken, *layers, readers], source, kind)
    if (suited := origin.layer(name, kind, fixed | kind.unsuited(job.built))).data != taken.data:
        job = build([taken := suited, *layers, readers], source, kind)
    given = merge(*(layer.data for layer in layers))
    usual = dict(leaves(kind.defaults))
    inherited = {
        ".".join(keys): value
        for keys, value in leaves(taken.data)
        if keys[0] not in _OF_TRAINING and not holds(given, keys) and usual.get(keys) != value
    }
    return replace(job, inherited=inherited)


def _find_type(name: str, layers: Sequence[Layer], source: Source) -> WorldType:
    try:
        return world_type(name, source.code, source.base)
    except InputError as error:
        raise blame(layers, ("world", "name"), str(error)) from None
