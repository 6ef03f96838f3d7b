"""Writing a run folder: beginning or resuming a run, and saving each stage's work as it ends."""

import json
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import tomlkit
from pydantic import TypeAdapter

from latent.external.policies import detach
from rooms.errors import InputError
from rooms.files import read_text
from roomwise.config import Config, leaves
from roomwise.job import Job
from roomwise.storage import identity, layout
from roomwise.storage.folder import read_bytes, write_atomically
from roomwise.storage.identity import Identity
from roomwise.storage.layout import CONFIG, MANIFEST, PLAN, POLICIES, PREDICTION, RESULT, Manifest, Provenance
from roomwise.storage.reading import Prediction, RunReader, attempts_in, free_settings
from roomwise.storage.records import Candidate, ResultData
from synthesis.certificates.compositional.store import KindStore
from synthesis.results import Verification

if TYPE_CHECKING:
    from latent.policies import Trained


def _json(data: Any) -> bytes:
    return json.dumps(data, indent=1, allow_nan=False).encode() + b"\n"


class Run(RunReader):
    """A run folder, to read and to write."""

    _task_at_lock: Identity | None = None
    _planned = False
    _trained_from: int | None = None

    def record(self, name: str, data: bytes) -> None:
        """Write a file of figures, with what they are about."""
        self.write(name, data, self._identity_at_lock())

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Figures are about the map and rules as they were when work began, even if the user edits them meanwhile."""
        with super().lock():
            outer = self._task_at_lock
            if outer is None and self.has(MANIFEST) and self.has(CONFIG):
                with suppress(InputError):  # a damaged run can still be replaced
                    self._task_at_lock = self._task_identity()
            try:
                yield
            finally:
                self._task_at_lock = outer
                self._planned &= outer is not None

    @contextmanager
    def begin(self, job: Job, command: Sequence[str], force: bool) -> Iterator[None]:
        """Make this the folder of a new job, with copies of its files, and hold its lock.

        A run that is here already gives way when the block ends without an error. Its attempts stay counted.
        """
        wanted = ({"map": job.source.map} if job.source.map else {}) | job.source.files
        inputs: dict[str, str] = {}
        for number, (key, path) in enumerate(wanted.items()):
            name = f"inputs/{path.name}"
            inputs[key] = f"inputs/{number}/{path.name}" if name in inputs.values() else name
        files = {inputs[key]: read_bytes(path) for key, path in wanted.items()}
        for number, (key, text) in enumerate(job.source.made.items(), len(wanted)):
            name = f"inputs/{key.partition(':')[2]}"
            inputs[key] = f"inputs/{number}/{Path(name).name}" if name in files else name
            files[inputs[key]] = text.encode()
        files[CONFIG] = job.config.model_copy(update={"map": inputs.get("map")}).toml().encode()
        manifest = Manifest(
            command=list(command),
            inputs=inputs,
            code=job.source.code.hashes,
            code_paths=sorted(set(map(str, job.source.code.paths))),
            built_on=identity.shipped_type(job.built),
        )
        earlier = max(self._attempts_here(), job.config.certificate.first_attempt - 1)
        with self.create(manifest, files, force, layout.RESERVED, job.inputs), self._working():
            if earlier:
                self.write(layout.ATTEMPTS, _json({"attempts": earlier}))
            if (
                self.command[1:2] == ["run"]
                and "--policies" not in self.command
                and job.config.training.seconds is None
            ):
                self._trained_from = earlier + 1
            yield

    @contextmanager
    def resume(self) -> Iterator[None]:
        """Hold the lock to go on with the latest run begun here, which may be one that is to replace another."""
        unfinished = (self.root / layout.UNFINISHED / MANIFEST).exists()
        with open_run(self).lock():
            self.check_writable(*layout.RESERVED)
            with self.replacing() if unfinished else nullcontext(), self._working():
                yield

    def amend(self, config: Config) -> None:
        """Take these budgets and settings of planning and certifying. The rest of the file stays, comments included."""
        before = dict(leaves(free_settings(self.config)))
        if changes := [(keys, value) for keys, value in leaves(free_settings(config)) if before.get(keys) != value]:
            document = tomlkit.parse(read_text(self.root / CONFIG))
            for (*tables, key), value in changes:
                reduce(lambda table, name: table.setdefault(name, {}), tables, document)[key] = value
            write_atomically(self.root / CONFIG, document.as_string().encode())

    def checkpoint(self, trained: "Trained") -> None:
        self._write_policies(layout.CHECKPOINT, trained)

    def save_policies(self, trained: "Trained") -> None:
        """Make these the controller's policies. The files about earlier ones are removed first."""
        self.remove(*layout.ABOUT_POLICIES)
        self._write_policies(POLICIES, trained)
        if self.digest(layout.CHECKPOINT) == self.digest(POLICIES):
            self.remove(layout.CHECKPOINT)

    def save_verification(self, verification: Verification) -> None:
        self.record(layout.VERIFICATION, TypeAdapter(Verification).dump_json(verification))

    def save_candidate(self, candidate: Candidate) -> None:
        from synthesis.verification import chains

        self.save_policies(candidate.trained)
        if candidate.verification:
            self.save_verification(candidate.verification)
        if candidate.leg_models:
            self.write(layout.SURVEY, chains.dump(candidate.leg_models))
        self.write(PLAN, candidate.plan.to_json().encode())
        prediction = Prediction(candidate.predicted, candidate.pac, self._identity_at_lock())
        self.record(PREDICTION, TypeAdapter(Prediction).dump_json(prediction))
        self._planned = True

    def next_attempt(self) -> int:
        """Record that a certificate is begun, before it sees any sample."""
        self.check_writable(RESULT, layout.REPORT, layout.FOOTAGE)
        attempt = self.attempts + 1
        self.write(layout.ATTEMPTS, _json({"attempts": attempt}))
        return attempt

    def save_result(self, outcome: ResultData, kinds: KindStore | None, config: Config | None) -> None:
        """Store a result, the samples behind it and, if it is new, the settings that it was made with."""
        if kinds:
            self.record(layout.KINDS, kinds.to_json().encode())
        self.record(RESULT, _json(outcome.to_dict()))
        if config:
            manifest = self.manifest
            seed = config.seed if self._planned else self._provenance().plan_seed
            manifest.recipe = Provenance(
                settings=free_settings(config), plan_seed=seed, trained_from=self._trained_from
            )
            self.write_manifest(manifest)

    @contextmanager
    def _working(self) -> Iterator[None]:
        """Wrap `run`, `train` or `synthesize`. If it is interrupted, a note on the error says what is kept."""
        outer, self._task_at_lock = self._task_at_lock, self._task_identity()
        try:
            yield
        except BaseException as error:
            old = f"The earlier run in {self.path} is unchanged. " if self._staged else ""
            if isinstance(error, Exception) and not self.has_policies():
                if self._staged and self._attempts_here() == attempts_in(self.path):
                    shutil.rmtree(self.root)
            elif self.has_policies():
                error.add_note(f"{old}Finished work is kept. Go on with: {self.resume_command()}")
            elif self.command[1:2] != ["synthesize"]:
                error.add_note(f"{old}Training had no checkpoint yet. Begin again with: {self.resume_command()}")
            raise
        finally:
            self._task_at_lock, self._planned, self._trained_from = outer, False, None

    def _write_policies(self, name: str, trained: "Trained") -> None:
        from latent import storage

        self.write(name, storage.dump(detach(trained)))
        self.write(layout.CURVES, json.dumps(trained.curves).encode())

    def _identity_at_lock(self) -> Identity:
        return (self._task_at_lock or self._task_identity()) | self._controller_identity()


class Unsaved:
    """Stands in for a `Run` where there is no folder. It only counts attempts."""

    path = None
    attempts = 0

    def next_attempt(self) -> int:
        self.attempts += 1
        return self.attempts

    def checkpoint(self, trained: "Trained") -> None: ...

    def save_candidate(self, candidate: Candidate) -> None: ...

    def save_result(self, outcome: ResultData, kinds: KindStore | None, config: Config | None) -> None: ...


Storage: TypeAlias = Run | Unsaved
"""Where the pipeline saves its work."""


def open_run(folder: str | Path | Run, code: Iterable[str | Path] | None = None) -> Run:
    """The run in a folder, or an `InputError` if there is none that this release can read."""
    run = folder if isinstance(folder, Run) else Run(folder)
    run = Run(run.path, code, run._world) if code else run
    _ = run.manifest
    return run
