"""What a user asks for, turned into a locked run folder with its job: a new one, or one to go on with."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from latent.policies import Policies
from latent.trained import Trained
from rooms.errors import InputError
from rooms.files import read_text
from rooms.protocol import World
from roomwise.config import Layer, leaves, option_words
from roomwise.folder import MANIFEST, check_vacant, read_bytes
from roomwise.job import Job, Origin, prepare, user_layers
from roomwise.result import Result
from roomwise.runs import Run, opened
from roomwise.steps import Crew, Steps
from synthesis.compositional.store import KindStore

_FREE_TABLES = {"refine", "sampling", "verify", "planner", "certificate", "compositional"}
_FREE_KEYS = {("training", "steps"), ("training", "seconds"), ("training", "device")}


@dataclass(frozen=True)
class Request:
    verb: str
    map: str | Path | World | None
    config: str | Path | None
    options: Mapping[str, Any]
    code: Iterable[str | Path] | None

    @property
    def map_file(self) -> str | Path | None:
        return self.map if isinstance(self.map, str | Path) else None

    def job(self, origin: Origin | None = None) -> Job:
        return prepare(self.map, self.config, self.options, origin, Run("", self.code).code)

    def command(self, out: str | Path, **more: Any) -> list[str]:
        """The same request as a command line."""
        words = ["roomwise", self.verb, *([str(self.map_file)] if self.map_file else [])]
        words += option_words({**more, "config": self.config, **self.options})
        return [
            *words,
            *(word for file in Run(out, self.code).code for word in ("--code", str(file))),
            "--out",
            str(out),
        ]


@dataclass(frozen=True)
class Donor:
    """Where the policies of a job with no training come from."""

    trained: Callable[[], Trained]
    origin: Origin | None = None
    kinds: KindStore | None = None
    path: Path | None = None

    @classmethod
    def of(cls, given: str | Path | Run | Result | Policies, code: Iterable[str | Path] | None) -> "Donor":
        if isinstance(given, Policies):
            return cls(lambda: Trained(given, 0, 0.0))
        if isinstance(given, Result) and given.job:
            loaded = given.job.source.code
            origin = Origin(given.job.config, given.job.source.map, loaded.hashes, loaded.paths)
            return cls(lambda: given.candidate.trained, origin, given.candidate.kinds, given.path)
        run = opened(str(given.path) if isinstance(given, Result) else given, code)
        return cls(
            run.trained,
            Origin(run.config, run.manifest.inputs.get("map"), run.manifest.code, run.code),
            run.kinds,
            run.path,
        )


@contextmanager
def begin(
    request: Request, crew: Crew, out: str | Path, resume: bool, force: bool
) -> Iterator[tuple[Steps, Run, Trained | None]]:
    """The steps, the folder and the checkpoint of a job that trains. Bad input is refused before any writing."""
    if resume and force:
        raise InputError("give --resume or --force, not both")
    given = request.map
    run = Run(out, request.code, None if given is None or isinstance(given, str | Path) else given)
    needs_goal = request.verb == "run"
    if resume and run.has(MANIFEST):
        with run.resume(), crew.steps(job := _resumed(run, request).check(needs_goal)) as steps:
            steps.check_training()
            run.amend(job.config)
            yield steps, run, run.trained(latest=True) if run.has_policies() else None
    else:
        check_vacant(run.path, force)
        with crew.steps(job := request.job().check(needs_goal)) as steps:
            steps.check_training()
            with run.begin(job, request.command(out), force):
                yield steps, run, None


def _resumed(run: Run, request: Request) -> Job:
    """The stored job. Its budgets may change; anything else that is given must agree with it."""
    layers = [
        Layer({key: value for key, value in layer.data.items() if key != "map"}, layer.blame)
        for layer in user_layers(request.config, request.options)
    ]
    run.code += _named_again(run, request, layers)
    job = run.job(*layers)
    if request.map_file is not None:
        given = job.type.find_map(request.map_file)
        if job.source.map is None or given is None or read_bytes(given) != read_bytes(job.source.map):
            raise InputError(f"this is not the map that the run in {run.path} was begun with", request.map_file)
    before = dict(leaves(run.job().config.data()))
    for keys, value in leaves(job.config.data()):
        if value != before.get(keys) and keys[0] not in _FREE_TABLES and keys not in _FREE_KEYS:
            was = f"the run was begun with {'.'.join(keys)} = {before.get(keys)!r}, not {value!r}"
            raise InputError(f"{was}; only budgets and the certificate's settings can change on --resume", run.path)
    return job


def _named_again(run: Run, request: Request, layers: list[Layer]) -> list[Path]:
    """The run's code files that the user's own map, config or options name, so that the same command resumes."""
    texts = [(Path(request.config or "").parent, repr([layer.data for layer in layers]))]
    if request.map_file is not None and Path(request.map_file).is_file():
        texts.append((Path(request.map_file).parent, read_text(request.map_file)))
    named = (base / file for file in run.manifest.code for base, text in texts if file in text)
    return [path for path in named if path.is_file()]
