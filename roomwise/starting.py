"""How a command starts: in a new run folder, in one that it resumes, or from another run's policies."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from latent.policies import NO_POLICIES, Policies, Trained
from rooms.errors import InputError
from rooms.files import read_text
from rooms.protocol import Driven, World
from roomwise import shipped
from roomwise.config import Layer, leaves, option_words
from roomwise.job import Job
from roomwise.preparing import PolicyOrigin, prepare, user_layers
from roomwise.result import Result
from roomwise.storage.folder import check_vacant, read_bytes
from roomwise.storage.layout import MANIFEST
from roomwise.storage.run import Run, open_run
from roomwise.workers import Resources
from synthesis.certificates.compositional.store import KindStore
from synthesis.certificates.registry import METHODS

_FREE_TABLES = {"refine", "sampling", "verify", "planner", "certificate", *METHODS}
_FREE_KEYS = {("training", "steps"), ("training", "seconds"), ("training", "device")}


def command_line(
    verb: str, map: object, options: Mapping[str, Any], code: Iterable[str | Path], out: str | Path
) -> list[str]:
    """The command that does what a verb was asked to, for the manifest."""
    named = [str(map)] if map and isinstance(map, str | Path) else []
    trusted = [word for file in code for word in ("--code", str(file))]
    return ["roomwise", verb, *named, *option_words(options), *trusted, "--out", str(out)]


@dataclass(frozen=True)
class PolicySource:
    """Where the policies come from that a job plans with, or trains on from."""

    trained: Callable[[Job | None], Trained]
    """It is given the job, for the type of its world."""
    origin: PolicyOrigin | None = None
    kinds: KindStore | None = None
    path: Path | None = None
    bare: bool = False
    """Whether they are Python objects, which a run folder may be unable to hold."""
    budgets: Mapping[str, Any] | None = None
    """Tables of defaults for planning and certifying with them."""

    @classmethod
    def of(
        cls, given: str | Path | Run | Result | Policies | None, code: Iterable[str | Path] | None
    ) -> "PolicySource":
        """None and the word "shipped" mean the package's own, unless a run has that name."""
        named = isinstance(given, str | Path) and str(given) == shipped.NAME and not Path(given, MANIFEST).exists()
        if given is None or named:
            return cls(_shipped, path=Path(shipped.NAME) if named else None, budgets=shipped.BUDGETS)
        if isinstance(given, Policies):
            return cls(lambda job: Trained(given, 0, 0.0), bare=True)
        if isinstance(given, Result) and given.job:
            loaded = given.job.source.code
            origin = PolicyOrigin(given.job.config, given.job.source.map, loaded.hashes, loaded.paths)
            return cls(lambda job: given.candidate.trained, origin, given.candidate.kinds, given.path)
        run = open_run(str(given.path) if isinstance(given, Result) else given, code)
        origin = PolicyOrigin(run.config, run.manifest.inputs.get("map"), run.manifest.code, run.code)
        return cls(lambda job: run.trained(), origin, run.kinds, run.path)

    def check_storable(self, out: Path) -> None:
        if self.bare:
            raise InputError("bare Policies cannot be stored in a run folder; leave `out` out")
        if self.origin and self.path and out.resolve() == self.path.resolve():
            raise InputError("--out must be another folder than --policies", out)

    def head_start(self, job: Job) -> Trained:
        """The policies as a checkpoint from which the job trains on, with none of its own budget used."""
        trained = self.trained(job)
        job.check_policies(trained.policies)
        job.check_trainable(trained.policies)
        return Trained(trained.policies, 0, 0.0, inherited=max(trained.all_steps, 1))


def _shipped(job: Job | None) -> Trained:
    if job is None:
        raise InputError("give a run folder, such as one that `synthesize` made with the shipped policies")
    return Trained(NO_POLICIES, 0, 0.0) if isinstance(job.world, Driven) else shipped.load(job.config.world["name"])


@contextmanager
def open_for_training(
    verb: str,
    map: str | Path | World | None,
    out: str | Path,
    config: str | Path | None,
    options: Mapping[str, Any],
    code: Iterable[str | Path] | None,
    acquiring: AbstractContextManager[Resources],
    *,
    resume: bool,
    force: bool,
    source: PolicySource | None = None,
) -> Iterator[tuple[Job, Resources, Run, Trained | None]]:
    """The job, resources, locked folder and checkpoint of `run` or `train`. Bad input is refused before writing."""
    if resume and force:
        raise InputError("give --resume or --force, not both")
    file, world = (map, None) if isinstance(map, str | Path) else (None, map)
    run = Run(out, code, world)
    resuming = resume and run.has(MANIFEST)
    with ExitStack() as stack:
        if resuming:
            stack.enter_context(run.resume())
            job = _resumed(run, file, config, options)
        else:
            check_vacant(run.path, force)
            if source:
                source.check_storable(run.path)
            job = prepare(map, config, options, source.origin if source else None, run.code)
        job.check(goal=verb == "run")
        resources = stack.enter_context(acquiring)
        resources.note(job.notes())
        job.check_training()
        if resuming:
            run.amend(job.config)
        else:
            start = source and source.head_start(job)
            given = {"policies": source.path} if source else {}
            command = command_line(verb, map, {**given, "config": config, **options}, run.code, out)
            stack.enter_context(run.begin(job, command, force))
            if start:
                run.checkpoint(start)
        yield job, resources, run, run.trained(latest=True) if (resuming or source) and run.has_policies() else None


def _resumed(run: Run, map: str | Path | None, config: str | Path | None, options: Mapping[str, Any]) -> Job:
    """The stored job. Its budgets may change; anything else that is given must agree with it."""
    layers = [
        Layer({key: value for key, value in layer.data.items() if key != "map"}, layer.blame)
        for layer in user_layers(config, options)
    ]
    run.code += _named_again(run, map, config, layers)
    job = run.job(*layers)
    if map is not None:
        given = job.type.find_map(map)
        if job.source.map is None or given is None or read_bytes(given) != read_bytes(job.source.map):
            raise InputError(f"this is not the map that the run in {run.path} was begun with", map)
    before = dict(leaves(run.job().config.data()))
    for keys, value in leaves(job.config.data()):
        if value != before.get(keys) and keys[0] not in _FREE_TABLES and keys not in _FREE_KEYS:
            was = f"the run was begun with {'.'.join(keys)} = {before.get(keys)!r}, not {value!r}"
            raise InputError(f"{was}; only budgets and the certificate's settings can change on --resume", run.path)
    return job


def _named_again(run: Run, map: str | Path | None, config: str | Path | None, layers: list[Layer]) -> list[Path]:
    """The run's code files that the user's own map, config or options name, so that the same command resumes."""
    texts = [(Path(config or "").parent, repr([layer.data for layer in layers]))]
    if map is not None and Path(map).is_file():
        texts.append((Path(map).parent, read_text(map)))
    named = (base / file for file in run.manifest.code for base, text in texts if file in text)
    return [path for path in named if path.is_file()]
