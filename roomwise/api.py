"""The verbs, for Python and for the command line.

Besides its own keywords, a verb takes the command line's options, such as `lives=3`, and tables of a config as
dicts, such as `training={"steps": 100_000}`. These keywords mean the same in every verb:

    out: the run folder to write. `force` replaces a run that is there, and `resume` continues it.
    config: a TOML file of settings, which options override.
    code: the user's Python files that a stored run may load.
    workers, scheduler: local processes or an executor, or else the address of a Dask scheduler.
    progress: whether to show progress on stderr.
"""

from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

from latent.policies import Policies, Trained
from rooms.errors import InputError
from rooms.protocol import World
from roomwise import changed_sites, claims, pipeline, refinement
from roomwise.config import check_options, merge, option_layers
from roomwise.formatting import lower
from roomwise.job import Job
from roomwise.preparing import prepare
from roomwise.result import Result, stored_result
from roomwise.starting import PolicySource, command_line, open_for_training
from roomwise.storage.folder import check_vacant
from roomwise.storage.layout import POLICIES, PREDICTION
from roomwise.storage.reading import file_list
from roomwise.storage.records import Training
from roomwise.storage.run import Run, Storage, Unsaved, open_run
from roomwise.trips import Sweep, Trips, certify_trips, read_trip_settings
from roomwise.workers import Resources, acquire
from synthesis.controller import Controller
from synthesis.results import Verification

Map: TypeAlias = str | Path | World | None
"""A map file, the name of a shipped map, a world of your own, or None for the default."""
File: TypeAlias = str | Path
Files: TypeAlias = Iterable[File] | None
Workers: TypeAlias = int | Executor | None
"""How many local processes (by default one per core), or an executor of your own."""


def world(map: File | None = None, *, config: File | None = None, **options: Any) -> World:
    """The world that `run` would work in."""
    return prepare(map, config, options).world


def run(
    map: Map = None,
    out: File | None = None,
    *,
    policies: File | Run | Result | Policies | Mapping[str, Any] | None = None,
    config: File | None = None,
    resume: bool = False,
    force: bool = False,
    code: Files = None,
    workers: Workers = None,
    scheduler: str | None = None,
    progress: bool = True,
    **options: Any,
) -> Result:
    """Train, verify, plan and certify. With `target`, stop as soon as it is certified, or else when the budget ends.

    Training begins from nothing, or from `policies`: another run's, or "shipped". A dict is the table [policies].
    """
    acquiring, source = acquire(workers, scheduler, progress), None
    if isinstance(policies, Mapping):
        options["policies"] = policies
    elif policies is not None:
        source = PolicySource.of(policies, code)
    if out is None:
        job = prepare(map, config, options, source.origin if source else None, file_list(code)).check()
        with acquiring as resources:
            resources.note(job.notes())
            return _solve(job, resources, Unsaved(), source.head_start(job) if source else None)
    opening = open_for_training(
        "run", map, out, config, options, code, acquiring, resume=resume, force=force, source=source
    )
    with opening as (job, resources, folder, checkpoint):
        result = refinement.resume(job, resources, folder, checkpoint) if checkpoint else _solve(job, resources, folder)
        return _reported(folder, job, result)


def train(
    map: Map,
    out: File,
    *,
    config: File | None = None,
    resume: bool = False,
    force: bool = False,
    code: Files = None,
    workers: Workers = None,
    scheduler: str | None = None,
    progress: bool = True,
    **options: Any,
) -> Run:
    """Train the room policies and their latent models. The map needs no goal."""
    acquiring = acquire(workers, scheduler, progress)
    opening = open_for_training("train", map, out, config, options, code, acquiring, resume=resume, force=force)
    with opening as (job, resources, folder, checkpoint):
        trained = pipeline.train(job, resources, folder, job.config.training.steps, checkpoint)
        if trained is not checkpoint or not folder.has(POLICIES):
            folder.save_policies(trained)
    return folder


def verify(
    folder: File | Run,
    *,
    code: Files = None,
    workers: Workers = None,
    scheduler: str | None = None,
    progress: bool = True,
    **options: Any,
) -> Verification:
    """Each room's values and each latent model's losses, from new samples. With options, they are not stored."""
    folder = open_run(folder, code)
    job = folder.job(**options)
    with folder.lock(), acquire(workers, scheduler, progress) as resources:
        resources.note(job.notes())
        verification, _ = pipeline.verify(job, resources, folder.trained())
        if not option_layers(options):
            folder.save_verification(verification)
    return verification


def fit_model(
    folder: File | Run,
    *,
    code: Files = None,
    workers: Workers = None,
    scheduler: str | None = None,
    progress: bool = True,
    **options: Any,
) -> Policies:
    """A run's policies with new risk classes and a new crossing model, as training fits them. Nothing is stored."""
    folder = open_run(folder, code)
    job = folder.job(**options)
    with acquire(workers, scheduler, progress) as resources:
        return pipeline.fit_model(job, resources, folder.trained()).policies


def synthesize(
    map: Map = None,
    policies: File | Run | Result | Policies | None = None,
    out: File | None = None,
    *,
    config: File | None = None,
    force: bool = False,
    code: Files = None,
    workers: Workers = None,
    scheduler: str | None = None,
    progress: bool = True,
    **options: Any,
) -> Result:
    """Plan and certify with no training, by default with the policies that ship with the package.

    The settings of a run that made `policies` are the defaults.
    """
    source = PolicySource.of(policies, code)
    if out is not None:
        source.check_storable(Path(out))
        check_vacant(Path(out), force, resumable=False)
    job = prepare(map, config, options, source.origin, file_list(code), source.budgets).check()
    with acquire(workers, scheduler, progress) as resources:
        resources.note(job.notes())
        if "caution" in merge(*(layer.data for layer in option_layers(options))).get("training", ()):
            resources.note(["training.caution has no effect here: policies keep the veto that they were frozen with"])
        trained = source.trained(job)
        job.check_policies(trained.policies)
        if out is None:
            return pipeline.synthesize(job, resources, Unsaved(), trained, source.kinds)
        folder = Run(out, code)
        given = {"policies": source.path, "config": config, **options}
        with folder.begin(job, command_line("synthesize", map, given, folder.code, out), force):
            folder.save_policies(trained)
            return _reported(folder, job, pipeline.synthesize(job, resources, folder, trained, source.kinds))


def certify(
    folder: File | Run,
    *,
    trips: Trips = None,
    sweep: Sweep = None,
    map: File | None = None,
    out: File | None = None,
    force: bool = False,
    code: Files = None,
    workers: Workers = None,
    scheduler: str | None = None,
    progress: bool = True,
    **options: Any,
) -> Any:
    """A fresh certificate for the run's controller. It plans first where there is no plan, or a stale one.

    Its options are `episodes`, `confidence`, `target`, `method` and `seed`.
    It returns a `Result` or, with `trips` or a `sweep` of settings, `TripResults` that hold together. Where the run's
    episodes already rule out `target`, no attempt is spent: the stored result comes back, and is not `met`.
    With `map`, an edited ROS map, it certifies a robot as it is deployed on that site, into the new folder `out`.
    """
    folder = open_run(folder, code)
    check_options("certify", options)
    target = options.get("target")
    if map is not None or out is not None:
        if map is None or out is None or trips is not None or sweep:
            raise InputError("give --map and --out together, and --trips or --sweep afterwards, on the new folder")
        with acquire(workers, scheduler, progress) as resources:
            return _certify_edited(folder, map, Run(out, code), force, options, resources)
    if trips is not None or sweep:
        requested = read_trip_settings(trips, sweep)
        with folder.lock(), acquire(workers, scheduler, progress) as (executor, bars):
            results = certify_trips(folder, requested, options, executor, bars)
            report(folder)
            return results
    job = folder.job(**options).check()
    with folder.lock(), acquire(workers, scheduler, progress) as resources:
        resources.note(job.notes())
        kept = None if target is None else stored_result(folder)
        if kept and (cause := claims.out_of_reach(job, kept, folder.attempts + 1)):
            resources.bars.say(cause)
            return replace(kept, goal=replace(kept.goal, target=target))
        earlier, candidate = folder.outcome, folder.candidate()
        if candidate is None or candidate.plan.graph != job.world.graph:
            trained = folder.trained()
            job.check_policies(trained.policies)
            for reason in folder.stale(PREDICTION):
                resources.bars.say(f"The plan is stale ({reason}), so a new one is made.")
            folder.save_candidate(candidate := pipeline.replan(job, resources, trained, folder.kinds))
        result = pipeline.certify(job, resources, folder, candidate, earlier.training if earlier else None)
        if earlier and result.bound < earlier.bound:
            resources.bars.say(f"This certificate replaces the earlier one, whose bound was {lower(earlier.bound):f}.")
        return _reported(folder, job, result)


def report(folder: File | Run, *, code: Files = None) -> Path:
    """Write the run's report.html, and return its path."""
    from roomwise.report.page import write_report

    folder = open_run(folder, code)
    with folder.lock():
        return write_report(folder)


def load(folder: File | Run, *, code: Files = None) -> Controller:
    """The run's controller, with `reset()` and `act(...)`. It warns if the certificate is stale."""
    folder = open_run(folder, code)
    controller = folder.controller()
    folder.warn_if_stale()
    return controller


def load_policies(folder: File | Run, *, code: Files = None) -> Policies:
    """The run's room policies, with their latent models."""
    return open_run(folder, code).trained().policies


def _certify_edited(
    run: Run, map: File, out: Run, force: bool, options: dict[str, Any], resources: Resources
) -> Result:
    if out.path.resolve() == run.path.resolve():
        raise InputError("--out must be another folder than the run's own", out.path)
    check_vacant(out.path, force, resumable=False)
    candidate, job = changed_sites.deployed(run), changed_sites.on_edited_map(run, map, options)
    resources.note(job.notes())
    with out.begin(job, command_line("certify", run.path, {"map": map, **options}, out.code, out.path), force):
        out.save_candidate(candidate)
        training = Training(inherited_steps=candidate.trained.all_steps)
        return _reported(out, job, pipeline.certify(job, resources, out, candidate, training))


def _solve(job: Job, resources: Resources, storage: Storage, start: Trained | None = None) -> Result:
    solve = pipeline.run if job.config.certificate.target is None else refinement.refine
    return solve(job, resources, storage, start)


def _reported(folder: Run, job: Job, result: Result) -> Result:
    from roomwise.report.page import write_report

    write_report(folder, job.world, result.candidate)
    return result
