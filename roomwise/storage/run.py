"""A run folder, read and written as typed data. Opening one runs no code from it."""

import json
import shlex
import shutil
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeVar

import tomlkit
from pydantic import TypeAdapter

from latent.external.policies import attach, detach
from rooms.errors import InputError
from rooms.files import read_text
from rooms.plugins import Code
from rooms.protocol import World
from rooms.registry import Source, world_type
from roomwise import job as jobs
from roomwise.config import Config, Layer, file_layer, leaves, option_layers, resolve
from roomwise.storage import identity, repeating
from roomwise.storage.folder import (
    ABOUT_POLICIES,
    ATTEMPTS,
    CHECKPOINT,
    CONFIG,
    CURVES,
    FOOTAGE,
    KINDS,
    MANIFEST,
    PLAN,
    POLICIES,
    PREDICTION,
    REPORT,
    RESERVED,
    RESULT,
    SURVEY,
    TRIPS,
    UNFINISHED,
    VERIFICATION,
    Folder,
    Manifest,
    Recipe,
    digest,
    read_bytes,
    write_atomically,
)
from roomwise.storage.identity import RULES, Identity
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
"""All that certified kinds of room are about. Each kind names its own shape and rules, and serves any map."""

T = TypeVar("T")


class _Prediction(NamedTuple):
    predicted: Predicted
    pac: Pac | None
    about: Identity
    """Hashes of what the plan was made from."""


@dataclass(frozen=True)
class StoredResult(ResultData):
    """The figures of result.json. They print as the command line shows them."""

    def __str__(self) -> str:
        return result_text(self)


def _json(data: Any) -> bytes:
    return json.dumps(data, indent=1, allow_nan=False).encode() + b"\n"


def _count(data: bytes) -> int:
    return int(json.loads(data)["attempts"])


def _attempts_in(folder: Path) -> int:
    with suppress(InputError):
        return Folder(folder).parse(ATTEMPTS, _count)
    return 0


def _free_settings(config: Config) -> dict[str, Any]:
    return {key: value for key, value in config.data().items() if key not in ("map", *RULES)}


def file_list(files: str | Path | Iterable[str | Path] | None) -> list[str | Path]:
    return [files] if isinstance(files, str | Path) else list(files or ())


class Run(Folder):
    """`code` names the user's files that the run was made with, and `world` is its world if that was an object."""

    def __init__(self, path: str | Path, code: Iterable[str | Path] | None = (), world: World | None = None) -> None:
        super().__init__(path)
        self.code = file_list(code)
        self._world = world
        self._setting_at_lock: Identity | None = None
        self._planned = False
        self._trained_from: int | None = None

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def command(self) -> list[str]:
        return self.manifest.command

    @property
    def config(self) -> Config:
        return resolve([self._layer()])

    @property
    def certified_config(self) -> Config:
        """The settings that the stored certificate was made with, options of `certify` included."""
        return resolve([self._layer(), Layer(self._recipe().settings)])

    @property
    def curves(self) -> "tuple[Point, ...]":
        return tuple(self.parse(CURVES, json.loads)) if self.has(CURVES) else ()

    @property
    def verification(self) -> Verification | None:
        return self._typed(VERIFICATION, Verification)

    @property
    def leg_models(self) -> "LegModels | None":
        from synthesis.verification import chains

        return self.parse(SURVEY, chains.load) if self.has(SURVEY) else None

    @property
    def plan(self) -> "Plan | None":
        from synthesis.plan import Plan

        return self.parse(PLAN, lambda data: Plan.from_json(data.decode())) if self.has(PLAN) else None

    @property
    def kinds(self) -> KindStore | None:
        """The kinds of room that have been certified with these policies."""
        return self.parse(KINDS, KindStore.from_json) if self.has(KINDS) and not self.stale(KINDS) else None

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
        if not self.has(ATTEMPTS) and ATTEMPTS in self.manifest.checksums and self.has(RESULT):
            raise InputError("the record of attempts is missing, so another would not be sound", self.path / ATTEMPTS)
        return max(self.parse(ATTEMPTS, _count) if self.has(ATTEMPTS) else 0, self._attempts_here())

    def has(self, name: str) -> bool:
        """A file of the user's is not the run's, even under one of its names."""
        return super().has(name) and (name not in RESERVED or name in self.manifest.checksums)

    def identity(self) -> Identity:
        """What a figure made now would be about: the controller, the map, the rules and the code's revisions."""
        return self._setting() | self._controller()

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
        if name == KINDS:
            before, now = ({key: about.get(key) for key in _OF_KINDS} for about in (before, now))
        return identity.changes(before, now)

    def record(self, name: str, data: bytes) -> None:
        """Write a file of figures, with what they are about."""
        self.write(name, data, self._worked_on())

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Figures are about the map and rules as they were when work began, even if the user edits them meanwhile."""
        with super().lock():
            outer = self._setting_at_lock
            if outer is None and self.has(MANIFEST) and self.has(CONFIG):
                with suppress(InputError):  # a damaged run can still be replaced
                    self._setting_at_lock = self._setting()
            try:
                yield
            finally:
                self._setting_at_lock = outer
                self._planned &= outer is not None

    def repeat_commands(self, folder: str | Path | None = None, out: str | Path = "repeat") -> list[list[str]]:
        """Commands that make the stored certificate again in `out`, from this folder alone and the user's code.

        `folder` is how they name this folder; by default its absolute path, so that they run from anywhere.
        """
        outcome, place = self.outcome, str(self.path.resolve() if folder is None else folder)
        attempt = outcome.certified.attempt if outcome else 1
        return repeating.commands(self._recipe(), attempt, self.config.data(), place, str(out), self._code_paths())

    def resume_command(self) -> str:
        """The command line that goes on with this run."""
        verb = "train" if self.command[1:2] == ["train"] else "run"
        return self._resume_command(verb)

    def warn_if_stale(self) -> None:
        if reasons := self.stale():
            warnings.warn(f"the certificate in {self.path} is stale: {'; '.join(reasons)}", stacklevel=3)

    def job(self, *changes: Layer, **options: Any) -> jobs.Job:
        """The stored job, with any settings changed."""
        layers = [self._layer(), *changes, *option_layers(options)]
        source, name = self._source(), resolve(layers[:1]).world.get("name", "")
        if name == jobs.OBJECT:
            if self._world is not None:
                return jobs.build(layers, source, jobs.object_type(self._world))
            cause = "this run's world was a Python object; give it again, as in roomwise.Run(DIR, world=...)"
            raise InputError(cause, self.path)
        return jobs.build([jobs.migration(self.manifest, name), *layers], source, world_type(str(name), source.code))

    def world(self, **changes: Any) -> World:
        """The run's world, with any keys of [world] changed."""
        return self.job(world=changes).world

    def trained(self, latest: bool = False) -> "Trained":
        """The controller's policies or, before there are any or with `latest`, those of the last checkpoint."""
        from latent import storage

        names = [name for name in (POLICIES, CHECKPOINT) if self.has(name)]
        if not names:
            raise self.lacks("trained policies")
        config, source = self.config, self._source()
        makers = jobs.factories(config, source)
        stored = self.parse(names[-1 if latest else 0], lambda data: storage.load(data, **makers))
        return attach(stored, config.policies, source, self.world)

    def has_policies(self) -> bool:
        return self.has(POLICIES) or self.has(CHECKPOINT)

    def candidate(self) -> Candidate | None:
        """The frozen plan with its policies, unless there is none or it is stale."""
        prediction, plan = self._typed(PREDICTION, _Prediction), self.plan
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

    @contextmanager
    def begin(self, job: jobs.Job, command: Sequence[str], force: bool) -> Iterator[None]:
        """Make this the folder of a new job, with copies of its files, and hold its lock.

        A run that is here already gives way when the block ends without an error. Its attempts stay counted.
        """
        wanted = ({"map": job.source.map} if job.source.map else {}) | job.source.files
        inputs: dict[str, str] = {}
        for number, (key, path) in enumerate(wanted.items()):
            name = f"inputs/{path.name}"
            inputs[key] = f"inputs/{number}/{path.name}" if name in inputs.values() else name
        files = {inputs[key]: read_bytes(path) for key, path in wanted.items()}
        files[CONFIG] = job.config.model_copy(update={"map": inputs.get("map")}).toml().encode()
        manifest = Manifest(
            command=list(command),
            inputs=inputs,
            code=job.source.code.hashes,
            code_paths=sorted(set(map(str, job.source.code.paths))),
            built_on=identity.shipped_type(job.built),
        )
        earlier = max(self._attempts_here(), job.config.certificate.first_attempt - 1)
        with self.create(manifest, files, force, RESERVED, job.inputs), self._working():
            if earlier:
                self.write(ATTEMPTS, _json({"attempts": earlier}))
            if self.command[1:2] == ["run"] and job.config.training.seconds is None:
                self._trained_from = earlier + 1
            yield

    @contextmanager
    def resume(self) -> Iterator[None]:
        """Hold the lock to go on with the latest run begun here, which may be one that is to replace another."""
        unfinished = (self.root / UNFINISHED / MANIFEST).exists()
        with open_run(self).lock():
            self.check_writable(*RESERVED)
            with self.replacing() if unfinished else nullcontext(), self._working():
                yield

    def amend(self, config: Config) -> None:
        """Take these budgets and settings of planning and certifying. The rest of the file stays, comments included."""
        before = dict(leaves(_free_settings(self.config)))
        if changes := [(keys, value) for keys, value in leaves(_free_settings(config)) if before.get(keys) != value]:
            document = tomlkit.parse(read_text(self.root / CONFIG))
            for (*tables, key), value in changes:
                reduce(lambda table, name: table.setdefault(name, {}), tables, document)[key] = value
            write_atomically(self.root / CONFIG, document.as_string().encode())

    def checkpoint(self, trained: "Trained") -> None:
        self._write_policies(CHECKPOINT, trained)

    def keep_policies(self, trained: "Trained") -> None:
        """Make these the controller's policies. What was said of earlier ones goes first."""
        self.remove(*ABOUT_POLICIES)
        self._write_policies(POLICIES, trained)
        if self.digest(CHECKPOINT) == self.digest(POLICIES):
            self.remove(CHECKPOINT)

    def keep_verification(self, verification: Verification) -> None:
        self.record(VERIFICATION, TypeAdapter(Verification).dump_json(verification))

    def keep(self, candidate: Candidate) -> None:
        from synthesis.verification import chains

        self.keep_policies(candidate.trained)
        if candidate.verification:
            self.keep_verification(candidate.verification)
        if candidate.leg_models:
            self.write(SURVEY, chains.dump(candidate.leg_models))
        self.write(PLAN, candidate.plan.to_json().encode())
        prediction = _Prediction(candidate.predicted, candidate.pac, self._worked_on())
        self.record(PREDICTION, TypeAdapter(_Prediction).dump_json(prediction))
        self._planned = True

    def next_attempt(self) -> int:
        """Record that a certificate is begun, before it sees any sample."""
        self.check_writable(RESULT, REPORT, FOOTAGE)
        attempt = self.attempts + 1
        self.write(ATTEMPTS, _json({"attempts": attempt}))
        return attempt

    def conclude(self, outcome: ResultData, kinds: KindStore | None, config: Config | None) -> None:
        """Store a result, the samples behind it and, if it is new, the settings that it was made with."""
        if kinds:
            self.record(KINDS, kinds.to_json().encode())
        self.record(RESULT, _json(outcome.to_dict()))
        if config:
            manifest = self.manifest
            seed = config.seed if self._planned else self._recipe().plan_seed
            manifest.recipe = Recipe(settings=_free_settings(config), plan_seed=seed, trained_from=self._trained_from)
            self.write_manifest(manifest)

    @contextmanager
    def _working(self) -> Iterator[None]:
        """The span of `run`, `train` or `synthesize`. If it is cut short, the error says truly what is kept."""
        outer, self._setting_at_lock = self._setting_at_lock, self._setting()
        try:
            yield
        except BaseException as error:
            old = f"The earlier run in {self.path} is unchanged. " if self._staged else ""
            if isinstance(error, Exception) and not self.has_policies():
                if self._staged and self._attempts_here() == _attempts_in(self.path):
                    shutil.rmtree(self.root)
            elif self.has_policies():
                error.add_note(f"{old}Finished work is kept. Go on with: {self.resume_command()}")
            elif self.command[1:2] != ["synthesize"]:
                error.add_note(f"{old}Training had no checkpoint yet. Begin again with: {self.resume_command()}")
            raise
        finally:
            self._setting_at_lock, self._planned, self._trained_from = outer, False, None

    def _resume_command(self, verb: str) -> str:
        code = (word for file in self._code_paths() for word in ("--code", file))
        return shlex.join(["roomwise", verb, "--out", str(self.path), "--resume", *code])

    def _code_paths(self) -> list[str]:
        manifest = self.manifest
        given = [str(Path(file).resolve()) for file in self.code]
        return given if len(given) >= len(manifest.code) else manifest.code_paths or list(manifest.code)

    def _attempts_here(self) -> int:
        """The highest count that can be read in the folder, of the run in place and of an unfinished one."""
        return max(_attempts_in(self.path), _attempts_in(self.path / UNFINISHED))

    def _recipe(self) -> Recipe:
        """As recorded or, in a folder of release 0.1.0, as far as its result tells."""
        if recipe := self.manifest.recipe:
            return recipe
        config, outcome = self.config, self.outcome
        if outcome is None:
            return Recipe(plan_seed=config.seed, settings={"seed": config.seed})
        told = {"confidence": outcome.certified.confidence, "target": outcome.goal.target}
        if outcome.measured and outcome.goal.target is None:
            told["episodes"] = outcome.measured.episodes
        certificate = {key: value for key, value in told.items() if value is not None}
        return Recipe(plan_seed=config.seed, settings={"seed": config.seed, "certificate": certificate})

    def _write_policies(self, name: str, trained: "Trained") -> None:
        from latent import storage

        self.write(name, storage.dump(detach(trained)))
        self.write(CURVES, json.dumps(trained.curves).encode())

    def _about(self, name: str) -> Identity | None:
        """What a file of figures is about, if that is known."""
        manifest = self.manifest
        if recorded := manifest.about.get(name):
            # A damaged file is named as such when it is read.
            return recorded.get(self.digest(name) or "", [*recorded.values()][-1])
        # Release 0.1.0 recorded this for the plan alone, and could certify trips under another map than the plan's.
        prediction = self._typed(PREDICTION, _Prediction)
        if prediction is None or name == TRIPS or name not in manifest.checksums:
            return None
        assumed = identity.first_revisions(self._layer().data) | manifest.code
        return prediction.about | assumed | {identity.MAP: manifest.inputs.get("map")}

    def _worked_on(self) -> Identity:
        return (self._setting_at_lock or self._setting()) | self._controller()

    def _controller(self) -> Identity:
        return {name: self.digest(name) for name in (POLICIES, PLAN)}

    def _setting(self) -> Identity:
        """All of the identity but the controller."""
        manifest, data = self.manifest, self._layer().data
        files = {name: self.digest(name) for name in manifest.inputs.values()}
        named, map = manifest.inputs.get("map"), self._map()
        if map is not None and (named is None or Path(map).resolve() != (self.root / named).resolve()):
            named = f"{data['map']} {digest(read_bytes(Path(map))) if Path(map).is_file() else ''}"
        return files | {identity.MAP: named} | manifest.code | identity.of_rules(data, manifest.built_on)

    def _layer(self) -> Layer:
        _ = self.manifest  # a folder of another format is named as such before its config is read
        return file_layer(self.root / CONFIG)

    def _map(self) -> str | Path | None:
        """The map that the config names, which is the folder's copy unless the user has pointed it elsewhere."""
        named = self._layer().data.get("map", self.manifest.inputs.get("map"))
        return None if named is None else jobs.named_map(self.root, str(named))

    def _source(self) -> Source:
        manifest, map = self.manifest, self._map()
        if isinstance(map, str):
            map = world_type(str(self.config.world.get("name")), Code(manifest.code, self.code)).find_map(map)
        copies = jobs.copies(self.root, manifest, map)
        return Source(map, self.root, Code(manifest.code, self.code), stored=True, copies=copies)

    def _typed(self, name: str, kind: type[T]) -> T | None:
        return self.parse(name, TypeAdapter(kind).validate_json) if self.has(name) else None


class Unsaved:
    """Stands in for a `Run` where there is no folder. It only counts attempts."""

    path = None
    attempts = 0

    def next_attempt(self) -> int:
        self.attempts += 1
        return self.attempts

    def checkpoint(self, trained: "Trained") -> None: ...

    def keep(self, candidate: Candidate) -> None: ...

    def conclude(self, outcome: ResultData, kinds: KindStore | None, config: Config | None) -> None: ...


Journal: TypeAlias = Run | Unsaved
"""Where the pipeline keeps its work as it goes."""


def open_run(folder: str | Path | Run, code: Iterable[str | Path] | None = None) -> Run:
    """The run in a folder, or an `InputError` if there is none that this release can read."""
    run = folder if isinstance(folder, Run) else Run(folder)
    run = Run(run.path, code, run._world) if code else run
    _ = run.manifest
    return run
