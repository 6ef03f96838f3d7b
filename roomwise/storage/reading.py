"""Reading a run folder as typed data, and finding what is stale in it. Opening one runs no code from it."""

import json
import shlex
import warnings
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from pydantic import TypeAdapter

from latent.external.policies import attach
from rooms.errors import InputError
from rooms.plugins import Code
from rooms.protocol import World
from rooms.registry import Source, world_type
from roomwise.config import Config, Layer, file_layer, option_layers, resolve
from roomwise.job import OBJECT, Job, build, factories, object_type
from roomwise.preparing import input_copies, migration, named_map
from roomwise.storage import identity, layout, repeating
from roomwise.storage.folder import Folder, digest, read_bytes
from roomwise.storage.identity import RULES, Identity
from roomwise.storage.layout import CONFIG, PLAN, POLICIES, PREDICTION, RESULT, Provenance
from roomwise.storage.records import Candidate, ResultData
from roomwise.summaries import result_text
from synthesis.certificates.compositional.store import KindStore
from synthesis.results import Pac, Predicted, Verification

if TYPE_CHECKING:
    from latent.policies import Point, Trained
    from synthesis.controller import Controller
    from synthesis.plan import Plan
    from synthesis.verification.chains import LegModels

_OF_KINDS = (POLICIES, identity.WORLD_CODE, identity.EPISODE_CODE)
"""All that the certified room kinds depend on. Each kind names its own shape and rules, and serves any map."""

T = TypeVar("T")


class Prediction(NamedTuple):
    predicted: Predicted
    pac: Pac | None
    about: Identity
    """Hashes of what the plan was made from."""


@dataclass(frozen=True)
class StoredResult(ResultData):
    """The figures of result.json. They print as the command line shows them."""

    def __str__(self) -> str:
        return result_text(self)


def _count(data: bytes) -> int:
    return int(json.loads(data)["attempts"])


def attempts_in(folder: Path) -> int:
    with suppress(InputError):
        return Folder(folder).parse(layout.ATTEMPTS, _count)
    return 0


def free_settings(config: Config) -> dict[str, Any]:
    """The settings that can change without making a certificate stale."""
    return {key: value for key, value in config.data().items() if key not in ("map", *RULES)}


def file_list(files: str | Path | Iterable[str | Path] | None) -> list[str | Path]:
    return [files] if isinstance(files, str | Path) else list(files or ())


class RunReader(Folder):
    """`code` names the user's files that the run was made with, and `world` is its world if that was an object."""

    def __init__(self, path: str | Path, code: Iterable[str | Path] | None = (), world: World | None = None) -> None:
        super().__init__(path)
        self.code = file_list(code)
        self._world = world

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def command(self) -> list[str]:
        return self.manifest.command

    @property
    def config(self) -> Config:
        return resolve([self._config_layer()])

    @property
    def certified_config(self) -> Config:
        """The settings that the stored certificate was made with, options of `certify` included."""
        return resolve([self._config_layer(), Layer(self._provenance().settings)])

    @property
    def curves(self) -> "tuple[Point, ...]":
        return tuple(self.parse(layout.CURVES, json.loads)) if self.has(layout.CURVES) else ()

    @property
    def verification(self) -> Verification | None:
        return self._typed(layout.VERIFICATION, Verification)

    @property
    def leg_models(self) -> "LegModels | None":
        from synthesis.verification import chains

        return self.parse(layout.SURVEY, chains.load) if self.has(layout.SURVEY) else None

    @property
    def plan(self) -> "Plan | None":
        from synthesis.plan import Plan

        return self.parse(PLAN, lambda data: Plan.from_json(data.decode())) if self.has(PLAN) else None

    @property
    def kinds(self) -> KindStore | None:
        """The kinds of room that have been certified with these policies."""
        return (
            self.parse(layout.KINDS, KindStore.from_json)
            if self.has(layout.KINDS) and not self.stale(layout.KINDS)
            else None
        )

    @property
    def outcome(self) -> StoredResult | None:
        """The predicted, measured and certified figures. See `stale` for whether they still hold."""
        return self._typed(RESULT, StoredResult)

    @property
    def result(self) -> dict[str, Any] | None:
        """The outcome as it stands in result.json."""
        return self.parse(RESULT, json.loads) if self.has(RESULT) else None

    @property
    def attempts(self) -> int:
        """How many certificates have been begun, by this run and by those that it replaced or is being replaced by."""
        if not self.has(layout.ATTEMPTS) and layout.ATTEMPTS in self.manifest.checksums and self.has(RESULT):
            raise InputError(
                "the record of attempts is missing, so another would not be sound", self.path / layout.ATTEMPTS
            )
        return max(self.parse(layout.ATTEMPTS, _count) if self.has(layout.ATTEMPTS) else 0, self._attempts_here())

    def has(self, name: str) -> bool:
        """A file of the user's is not the run's, even under one of its names."""
        return super().has(name) and (name not in layout.RESERVED or name in self.manifest.checksums)

    def identity(self) -> Identity:
        """What a figure made now would be about: the controller, the map, the rules and the code's revisions."""
        return self._task_identity() | self._controller_identity()

    def stale(self, name: str = RESULT) -> list[str]:
        """What has changed since that file of figures was made. With any reason here, it is not about this folder.

        Before there is a certificate, the answer for it is the plan's.
        """
        if name == RESULT and not self.has(PREDICTION):
            return [f"{PREDICTION} is missing"] if self.has(RESULT) else []
        if not self.has(name):
            return self.stale(PREDICTION) if name == RESULT else []
        before, now = self._about(name), self.identity()
        if before is None:
            return [f"{name} does not record what it is about"]
        if name == layout.KINDS:
            before, now = ({key: about.get(key) for key in _OF_KINDS} for about in (before, now))
        return identity.changes(before, now)

    def repeat_commands(self, folder: str | Path | None = None, out: str | Path = "repeat") -> list[list[str]]:
        """Commands that make the stored certificate again in `out`, from this folder alone and the user's code.

        `folder` is how they name this folder; by default its absolute path, so that they run from anywhere.
        """
        outcome, place = self.outcome, str(self.path.resolve() if folder is None else folder)
        attempt = outcome.certified.attempt if outcome else 1
        if self.command[1:2] == ["certify"]:
            return repeating.on_edited_map(self.certified_config.data(), attempt, place, str(out), self._code_paths())
        return repeating.commands(self._provenance(), attempt, self.config.data(), place, str(out), self._code_paths())

    def resume_command(self) -> str:
        """The command line that goes on with this run."""
        return self._resume_command("train" if self.command[1:2] == ["train"] else "run")

    def warn_if_stale(self) -> None:
        if reasons := self.stale():
            warnings.warn(f"the certificate in {self.path} is stale: {'; '.join(reasons)}", stacklevel=3)

    def job(self, *changes: Layer, **options: Any) -> Job:
        """The stored job, with any settings changed."""
        layers = [self._config_layer(), *changes, *option_layers(options)]
        source, name = self._source(), resolve(layers[:1]).world.get("name", "")
        if name == OBJECT:
            if self._world is not None:
                return build(layers, source, object_type(self._world))
            cause = "this run's world was a Python object; give it again, as in roomwise.Run(DIR, world=...)"
            raise InputError(cause, self.path)
        return build([migration(self.manifest, name), *layers], source, world_type(str(name), source.code))

    def world(self, **changes: Any) -> World:
        """The run's world, with any keys of [world] changed."""
        return self.job(world=changes).world

    def trained(self, latest: bool = False) -> "Trained":
        """The controller's policies or, before there are any or with `latest`, those of the last checkpoint."""
        from latent import storage

        names = [name for name in (POLICIES, layout.CHECKPOINT) if self.has(name)]
        if not names:
            raise self.lacks("trained policies")
        config, source = self.config, self._source()
        makers = factories(config, source)
        stored = self.parse(names[-1 if latest else 0], lambda data: storage.load(data, **makers))
        return attach(stored, config.policies, source, self.world)

    def has_policies(self) -> bool:
        return self.has(POLICIES) or self.has(layout.CHECKPOINT)

    def candidate(self) -> Candidate | None:
        """The frozen plan with its policies, unless there is none or it is stale."""
        prediction, plan = self._typed(PREDICTION, Prediction), self.plan
        if prediction is None or plan is None or self.stale(PREDICTION):
            return None
        return Candidate(
            self.trained(), plan, prediction.predicted, prediction.pac, self.verification, self.leg_models, self.kinds
        )

    def controller(self) -> "Controller":
        from synthesis.controller import Controller

        if (plan := self.plan) is None:
            raise self.lacks("plan")
        return Controller(plan, self.trained().policies)

    def lacks(self, what: str) -> InputError:
        return InputError(f"the run has no {what} yet; finish it with: {self._resume_command('run')}", self.path)

    def _resume_command(self, verb: str) -> str:
        code = (word for file in self._code_paths() for word in ("--code", file))
        return shlex.join(["roomwise", verb, "--out", str(self.path), "--resume", *code])

    def _code_paths(self) -> list[str]:
        manifest = self.manifest
        given = [str(Path(file).resolve()) for file in self.code]
        return given if len(given) >= len(manifest.code) else manifest.code_paths or list(manifest.code)

    def _attempts_here(self) -> int:
        """The highest count that can be read in the folder, of the run in place and of an unfinished one."""
        return max(attempts_in(self.path), attempts_in(self.path / layout.UNFINISHED))

    def _provenance(self) -> Provenance:
        """As recorded or, in a folder of release 0.1.0, as far as its result tells."""
        if recipe := self.manifest.recipe:
            return recipe
        config, outcome = self.config, self.outcome
        if outcome is None:
            return Provenance(plan_seed=config.seed, settings={"seed": config.seed})
        told = {"confidence": outcome.certified.confidence, "target": outcome.goal.target}
        if outcome.measured and outcome.goal.target is None:
            told["episodes"] = outcome.measured.episodes
        certificate = {key: value for key, value in told.items() if value is not None}
        return Provenance(plan_seed=config.seed, settings={"seed": config.seed, "certificate": certificate})

    def _about(self, name: str) -> Identity | None:
        """What a file of figures is about, if that is known."""
        manifest = self.manifest
        if recorded := manifest.about.get(name):
            # A damaged file is named as such when it is read.
            return recorded.get(self.digest(name) or "", [*recorded.values()][-1])
        # Release 0.1.0 recorded this for the plan alone, and could certify trips under another map than the plan's.
        prediction = self._typed(PREDICTION, Prediction)
        if prediction is None or name == layout.TRIPS or name not in manifest.checksums:
            return None
        assumed = identity.first_revisions(self._config_layer().data) | manifest.code
        return prediction.about | assumed | {identity.MAP: manifest.inputs.get("map")}

    def _controller_identity(self) -> Identity:
        return {name: self.digest(name) for name in (POLICIES, PLAN)}

    def _task_identity(self) -> Identity:
        """All of the identity but the controller."""
        manifest, data = self.manifest, self._config_layer().data
        files = {name: self.digest(name) for name in manifest.inputs.values()}
        named, map = manifest.inputs.get("map"), self._map()
        if map is not None and (named is None or Path(map).resolve() != (self.root / named).resolve()):
            named = f"{data['map']} {digest(read_bytes(Path(map))) if Path(map).is_file() else ''}"
        return files | {identity.MAP: named} | manifest.code | identity.of_rules(data, manifest.built_on)

    def _config_layer(self) -> Layer:
        _ = self.manifest  # a folder of another format is named as such before its config is read
        return file_layer(self.root / CONFIG)

    def _map(self) -> str | Path | None:
        """The map that the config names, which is the folder's copy unless the user has pointed it elsewhere."""
        named = self._config_layer().data.get("map", self.manifest.inputs.get("map"))
        return None if named is None else named_map(self.root, str(named))

    def _source(self) -> Source:
        manifest, map = self.manifest, self._map()
        if isinstance(map, str):
            map = world_type(str(self.config.world.get("name")), Code(manifest.code, self.code)).find_map(map)
        return Source(
            map, self.root, Code(manifest.code, self.code), stored=True, copies=input_copies(self.root, manifest, map)
        )

    def _typed(self, name: str, kind: type[T]) -> T | None:
        return self.parse(name, TypeAdapter(kind).validate_json) if self.has(name) else None
