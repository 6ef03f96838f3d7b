"""A run folder, read and written as typed data. Opening one runs no code from it."""

import json
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from pydantic import TypeAdapter

from latent.foreign import attach, detach
from rooms.errors import InputError
from rooms.plugins import Code
from rooms.protocol import World
from rooms.registry import Source, world_type
from roomwise import job as jobs
from roomwise.config import Config, Layer, file_layer, option_layers, resolve
from roomwise.folder import Folder, Manifest, digest, read_bytes
from roomwise.result import Candidate, Outcome, Result
from synthesis.compositional.store import KindStore
from synthesis.results import Pac, Predicted, Verification

if TYPE_CHECKING:
    from latent.trained import Point, Trained
    from synthesis.controller import Controller
    from synthesis.plan import Plan
    from synthesis.survey import Survey

CONFIG = "config.toml"
CHECKPOINT = "checkpoint.safetensors"
POLICIES = "policies.safetensors"
CURVES = "curves.json"
VERIFICATION = "verification.json"
SURVEY = "survey.safetensors"
PLAN = "plan.json"
PREDICTION = "prediction.json"
ATTEMPTS = "attempts.json"
RESULT = "result.json"
KINDS = "kinds.json"
TRIPS = "trips.json"

_ABOUT_POLICIES = (RESULT, TRIPS, "report.html", "footage.json", PREDICTION, PLAN, SURVEY, VERIFICATION)

RULES = ("world", "goal", "scenarios", "policies")
"""The tables of a config that a certificate is about."""

T = TypeVar("T")


class _Prediction(NamedTuple):
    predicted: Predicted
    pac: Pac | None
    about: dict[str, str | None]
    """Hashes of what the plan was made from."""


def _json(data: Any) -> bytes:
    return json.dumps(data, indent=1, allow_nan=False).encode() + b"\n"


class Run(Folder):
    """`code` names the user's files that the run was made with, and `world` is its world if that was an object."""

    def __init__(self, path: str | Path, code: Iterable[str | Path] | None = (), world: World | None = None) -> None:
        super().__init__(path)
        self.code = [code] if isinstance(code, str | Path) else list(code or ())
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
        return resolve([self._layer()])

    @property
    def curves(self) -> "tuple[Point, ...]":
        return tuple(self.parse(CURVES, json.loads)) if self.has(CURVES) else ()

    @property
    def verification(self) -> Verification | None:
        return self._typed(VERIFICATION, Verification)

    @property
    def survey(self) -> "Survey | None":
        from synthesis import survey

        return self.parse(SURVEY, survey.load) if self.has(SURVEY) else None

    @property
    def plan(self) -> "Plan | None":
        from synthesis.plan import Plan

        return self.parse(PLAN, lambda data: Plan.from_json(data.decode())) if self.has(PLAN) else None

    @property
    def kinds(self) -> KindStore | None:
        """The kinds of room that have been certified with these policies."""
        return self.parse(KINDS, KindStore.from_json) if self.has(KINDS) else None

    @property
    def outcome(self) -> Outcome | None:
        """The predicted, measured and certified figures. See `stale` for whether they still hold."""
        return self._typed(RESULT, Outcome)

    @property
    def result(self) -> dict[str, Any] | None:
        """The outcome as it stands in result.json."""
        return self.parse(RESULT, json.loads) if self.has(RESULT) else None

    @property
    def attempts(self) -> int:
        """How many certificates have been begun."""
        if not self.has(ATTEMPTS) and ATTEMPTS in self.manifest.checksums and self.has(RESULT):
            raise InputError("the record of attempts is missing, so another would not be sound", self.path / ATTEMPTS)
        return self.parse(ATTEMPTS, lambda data: int(json.loads(data)["attempts"])) if self.has(ATTEMPTS) else 0

    def stale(self) -> list[str]:
        """What has changed since the plan was made. With any reason here, its certificate is not about this folder."""
        prediction = self._typed(PREDICTION, _Prediction)
        if prediction is None:
            return [f"{PREDICTION} is missing"] if self.has(RESULT) else []
        now = self._about()
        return [f"{name} has changed" for name, before in prediction.about.items() if now.get(name) != before]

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
        return jobs.build(layers, source, world_type(str(name), source.code))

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
        if prediction is None or plan is None or self.stale():
            return None
        return Candidate(
            self.trained(), plan, prediction.predicted, prediction.pac, self.verification, self.survey, self.kinds
        )

    def kept(self) -> Result | None:
        """The outcome with its controller, unless there is none or it is stale."""
        outcome = self.outcome
        candidate = outcome and self.candidate()
        return Result(**vars(outcome), candidate=candidate, path=self.path) if candidate else None

    def controller(self) -> "Controller":
        from synthesis.controller import Controller

        if (plan := self.plan) is None:
            raise self.lacks("plan")
        return Controller(plan, self.trained().policies)

    def lacks(self, what: str) -> InputError:
        return InputError(
            f"the run has no {what} yet; finish it with: roomwise run --out {self.path} --resume", self.path
        )

    @contextmanager
    def begin(self, job: jobs.Job, command: Sequence[str], force: bool) -> Iterator[None]:
        """Make this the folder of a new job, with copies of its files, and hold its lock."""
        wanted = ({"map": job.source.map} if job.source.map else {}) | job.source.files
        inputs: dict[str, str] = {}
        for number, (key, path) in enumerate(wanted.items()):
            name = f"inputs/{path.name}"
            inputs[key] = f"inputs/{number}/{path.name}" if name in inputs.values() else name
        files = {inputs[key]: read_bytes(path) for key, path in wanted.items()}
        files[CONFIG] = job.config.model_copy(update={"map": inputs.get("map")}).toml().encode()
        with self.create(Manifest(command=list(command), inputs=inputs, code=job.source.code.hashes), files, force):
            self.remove(*_ABOUT_POLICIES, POLICIES, CHECKPOINT, CURVES, ATTEMPTS, KINDS)
            yield

    def checkpoint(self, trained: "Trained") -> None:
        self._write_policies(CHECKPOINT, trained)

    def keep_policies(self, trained: "Trained") -> None:
        """Make these the controller's policies. What was said of earlier ones goes first."""
        self.remove(*_ABOUT_POLICIES)
        self._write_policies(POLICIES, trained)
        if self.digest(CHECKPOINT) == self.digest(POLICIES):
            self.remove(CHECKPOINT)

    def keep_verification(self, verification: Verification) -> None:
        self.write(VERIFICATION, TypeAdapter(Verification).dump_json(verification))

    def keep(self, candidate: Candidate) -> None:
        from synthesis import survey

        self.keep_policies(candidate.trained)
        if candidate.verification:
            self.keep_verification(candidate.verification)
        if candidate.survey:
            self.write(SURVEY, survey.dump(candidate.survey))
        self.write(PLAN, candidate.plan.to_json().encode())
        prediction = _Prediction(candidate.predicted, candidate.pac, self._about())
        self.write(PREDICTION, TypeAdapter(_Prediction).dump_json(prediction))

    def next_attempt(self) -> int:
        """Record that a certificate is begun, before it sees any sample."""
        attempt = self.attempts + 1
        self.write(ATTEMPTS, _json({"attempts": attempt}))
        return attempt

    def conclude(self, result: Result) -> None:
        if kinds := result.candidate.kinds:
            self.write(KINDS, kinds.to_json().encode())
        self.write(RESULT, _json(result.to_dict()))

    def _write_policies(self, name: str, trained: "Trained") -> None:
        from latent import storage

        self.write(name, storage.dump(detach(trained)))
        self.write(CURVES, json.dumps(trained.curves).encode())

    def _about(self) -> dict[str, str | None]:
        data = self._layer().data
        tables = {
            f"[{name}] in {CONFIG}": json.dumps(data.get(name), sort_keys=True, default=str).encode() for name in RULES
        }
        files = {name: self.digest(name) for name in (*self.manifest.inputs.values(), POLICIES, PLAN)}
        return files | {name: digest(text) for name, text in tables.items()}

    def _layer(self) -> Layer:
        _ = self.manifest  # a folder of another format is named as such before its config is read
        return file_layer(self.path / CONFIG)

    def _source(self) -> Source:
        manifest = self.manifest
        files = {key: self.path / name for key, name in manifest.inputs.items()}
        return Source(files.pop("map", None), self.path, Code(manifest.code, self.code), files, stored=True)

    def _typed(self, name: str, kind: type[T]) -> T | None:
        return self.parse(name, TypeAdapter(kind).validate_json) if self.has(name) else None


def opened(folder: str | Path | Run, code: Iterable[str | Path] | None = None) -> Run:
    """The run in a folder, or an `InputError` if there is none that this release can read."""
    run = folder if isinstance(folder, Run) else Run(folder)
    run = Run(run.path, code, run._world) if code else run
    _ = run.manifest
    return run
