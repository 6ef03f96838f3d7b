"""From what a user gives to a checked config and a world."""

import copy
import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from latent.settings import LearningSettings
from rooms.config import Settings, holds
from rooms.errors import InputError, suggestion
from rooms.plugins import Code, is_reference
from rooms.protocol import Driven, Extended, Physical, Timed, World, box_of
from rooms.registry import DEFAULT, ENDINGS, Source, WorldType, checked_world, world_name, world_type
from roomwise.config import Config, Layer, blame, file_layer, leaves, merge, option_layers, resolve, world_settings
from roomwise.storage.folder import Folder
from roomwise.storage.layout import CONFIG, MANIFEST, Manifest
from synthesis.certificates.budget import ErrorBudget
from synthesis.certificates.registry import choose_method
from synthesis.settings import GoalSettings

if TYPE_CHECKING:
    from latent.external.policies import ExternalPolicy
    from latent.policies import Policies, Trained
    from synthesis.certificates.protocol import CertificateMethod
    from synthesis.logic.goals import Goal

OBJECT = "object"
"""The name of a world that was given as a Python object. A run folder cannot build it again."""

_BUILT_IN = {"rainbow": "rainbow", "latent": "wae"}
_OF_TRAINING = {"training", "sb3", "refine", "policies", *_BUILT_IN}
"""Tables that say how the policies were made, and not what is done with them."""
_FORM = {
    "rainbow": (
        "name",
        "width",
        "layers",
        "bitmap",
        "normalise",
        "dueling",
        "distributional",
        "atoms",
        "values",
        "noisy",
    ),
    "latent": ("name", "bits", "policy", "width"),
}
"""The settings that fix what a policy's weights mean."""
_AS_IN_0_1_0: dict[str, dict[str, Any]] = {
    "floorplan": {"world": {"apply_yaw": True, "keep_pockets": True, "fit_cells": False}},
    "gym": {
        "training": {"life_cost": 1.0, "clock": False, "table": 0, "hold": 0, "novelty": 0.0, "early_stop": False},
        "rainbow": {"normalise": False},
    },
}


@dataclass(frozen=True)
class Job:
    """The input of every stage of the pipeline: the checked settings and the world that they describe."""

    config: Config
    source: Source
    type: WorldType
    built: World
    """What `type` built, for its hooks and for reading a map without compiling scenarios. Stages use `world`."""
    inherited: dict[str, Any] = field(default_factory=dict)
    """The settings that were taken from the run of `--policies` and are not defaults, by dotted key."""
    config_file: Path | None = None

    @property
    def inputs(self) -> list[Path]:
        """The user's files that it has read."""
        files = self.config_file, self.source.map, *self.source.files.values(), *self.source.code.paths
        return [file for file in files if file is not None]

    @cached_property
    def world(self) -> World:
        world = self.built
        if self.type.for_goal and self.config.goal.spec != GoalSettings().spec:
            from synthesis.logic.formulas import parse
            from synthesis.logic.goals import ACCEPTED

            goal, named = self.goal, parse(self.config.goal.spec, world.graph.labels)[1]
            world = self.type.for_goal(world, goal.table[:, goal.letter], goal.initial, ACCEPTED, "goal" in named)
        if self.config.scenarios.file is None:
            return world
        from roomwise.scenarios.runtime.world import with_scenarios

        return with_scenarios(world, self.config.scenarios, self.source)

    @cached_property
    def goal(self) -> "Goal":
        from synthesis.logic.goals import compile_goal

        world, deadline = self.built, self.config.goal.deadline
        if deadline and isinstance(world, Physical):
            raise InputError("--deadline counts steps, and this world is in seconds: use --set world.deadline.limit=S")
        deadline = deadline or (world.deadline if isinstance(world, Timed) else None)
        try:
            return compile_goal(self.config.goal.spec, world.graph, deadline)
        except InputError as error:
            raise InputError(str(error), self.source.map) from None

    @cached_property
    def external_policies(self) -> "list[ExternalPolicy]":
        """The user's own policies, each tried for a few steps."""
        from latent.external.fitting import open_policies

        return open_policies(self.config.policies, self.source, self.world)

    @cached_property
    def method(self) -> "CertificateMethod":
        return choose_method(self.config.certificate.method, self.world)

    def with_config(self, config: Config) -> "Job":
        """The same world and code, with other budgets."""
        job = copy.copy(self)
        object.__setattr__(job, "config", config)
        return job

    def budget(self, attempt: int, cases: int = 1) -> ErrorBudget:
        return ErrorBudget(self.config.certificate.confidence, attempt, cases)

    def learning_settings(self, steps: int) -> LearningSettings:
        """The tables of training, with a budget of `steps` steps."""
        tables = {name: getattr(self.config, name) for name in LearningSettings.model_fields}
        return LearningSettings(**tables | {"training": self.config.training.model_copy(update={"steps": steps})})

    def training_done(self, trained: "Trained", steps: int) -> bool:
        """Whether training has used that many steps, or all its time."""
        from latent.external.fitting import finished

        return isinstance(self.world, Driven) or finished(
            self.external_policies, self.world, self.learning_settings(steps), trained
        )

    def notes(self) -> list[str]:
        """What the user should know of how the map was read, and of its step limits."""
        from synthesis.logic.goals import step_limit_warnings

        # A command that needs the goal has compiled it by now; `train` may have none.
        limits = step_limit_warnings(self.world, vars(self).get("goal"))
        return [*self.type.describe(self.built).get("notes", ()), *limits]

    def check(self, goal: bool = True) -> "Job":
        """Load all the user's code, and refuse a goal or deadline that cannot be met, and an unsound method."""
        from roomwise.deadlines import check_deadline

        factories(self.config, self.source)
        if goal:
            check_deadline(self.world, self.goal)
        self.method.episodes(self.world, self.config.certificate, self.budget(1))
        return self

    def check_training(self) -> None:
        """Refuse training settings and users' policies that cannot work in this world."""
        from latent.external.fitting import check_learner
        from latent.training.schedule import check

        check(self.world, self.config)
        check_learner(self.external_policies, self.world, self.config)

    def check_policies(self, policies: "Policies") -> None:
        """Refuse learned policies that were made for other observations or actions."""
        space, count = self.world.observation_space, len(self.world.actions)
        earlier = self.world.earlier_shapes() if isinstance(self.world, Extended) else {}
        for name, policy in policies.members.items():
            if (task := getattr(policy, "task", None)) is None:
                continue
            needed = {key: part.shape for key, part in task.space.items()}
            offered = {key: part.shape for key, part in space.items()}
            actions = policy.control.size if hasattr(policy, "control") else task.actions
            if actions != count or not needed.items() <= offered.items() | earlier.items():
                made = f"the policy {name!r} was made for observations {needed} and {actions} actions"
                hint = ". Policies for the grid need --world floorplan" * isinstance(self.world, Physical)
                raise InputError(f"{made}, but this world has {offered} and {count}{hint}", self.source.map)

    def check_trainable(self, policies: "Policies") -> None:
        """Refuse policies that this job's learner cannot train on from."""
        from latent.learned import LatentPolicy

        if self.config.policies or box_of(self.world) or isinstance(self.world, Driven):
            raise InputError("--policies serves `run` only where our learner of discrete actions makes all policies")
        for name, policy in policies.members.items():
            if type(policy) is not LatentPolicy or policy.task.space.keys() != self.world.observation_space.keys():
                cause = f"the policy {name!r} reads other inputs than this world has, as with other rules of conduct"
                raise InputError(
                    f"{cause}. Leave --policies out to train from nothing, or set scenarios.observe = false"
                )
            for table, keys in _FORM.items():
                made, asked = getattr(policy.task.settings, table), getattr(self.config, table)
                if key := next((key for key in keys if getattr(made, key) != getattr(asked, key)), None):
                    raise InputError(f"the policy {name!r} was made with {table}.{key} = {getattr(made, key)!r}")


def factories(config: Config, source: Source) -> dict[str, Any]:
    """The user's learner and latent model, or None for ours, as keywords for training and storage."""
    found = {}
    for keyword, (table, ours) in zip(("learner", "model"), _BUILT_IN.items(), strict=True):
        name = getattr(config, table).name
        if name != ours and not is_reference(name):
            raise InputError(f"{table}.name should be {ours!r} or file.py:factory{suggestion(name, [ours])}")
        found[keyword] = None if name == ours else source.code.load(name, source.base)
    return found


def build(layers: Sequence[Layer], source: Source, kind: WorldType) -> Job:
    """Check the settings and build the world. The job's config has every default filled in."""
    defaults = Layer(kind.defaults)
    settings = world_settings(resolve([defaults, *layers], kind.settings), kind.settings, [defaults, *layers])
    built = kind.build(source, settings)
    config = resolve([defaults, Layer(kind.defaults_for(built)), *layers], kind.settings)
    table = {"name": config.world["name"], **settings.model_dump(mode="json", exclude_none=True)}
    return Job(config.model_copy(update={"world": table}), source, kind, built)


def object_type(world: World) -> WorldType:
    """The type of one world. A stored config keeps its hash, so that no other can stand in for it."""
    own = checked_world(world).fingerprint()

    class Identity(Settings):
        fingerprint: str = own

    def same(source: Source, settings: Identity) -> World:
        if settings.fingerprint != own:
            raise InputError("this is not the world that the run was made with: its fingerprint differs")
        return world

    return WorldType(same, Identity, local=frozenset({"fingerprint"}))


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
    readers = Layer(origin.config.model_dump(mode="json", include={table: set(keys) for table, keys in _FORM.items()}))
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
