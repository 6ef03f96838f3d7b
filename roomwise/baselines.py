"""One set of policies against a world's scripted baselines, on several maps and rules."""

from collections.abc import Sequence
from concurrent.futures import Executor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from latent.policies import Policies, ScriptedPolicy, Trained
from rooms.errors import InputError
from rooms.protocol import Scripted, World
from roomwise import api, pipeline
from roomwise.preparing import prepare
from roomwise.progress import Bars
from roomwise.result import Result
from roomwise.storage.run import Unsaved
from roomwise.workers import Resources, pool


def baseline(world: World, name: str) -> Policies:
    """One of the world's scripted baselines, as policies to plan over."""
    scripts = world.baselines() if isinstance(world, Scripted) else {}
    if name not in scripts:
        raise InputError(f"this world has no baseline {name!r}; it has {', '.join(scripts) or 'none'}")
    return Policies.single(ScriptedPolicy(name, scripts[name], max(len(world.actions) - 1, 1).bit_length()))


def bench(
    maps: Sequence[str | Path] | None = None,
    *,
    policies: str | Path | None = None,
    config: str | Path | None = None,
    code: api.Files = None,
    workers: int | Executor | None = None,
    scheduler: str | None = None,
    progress: bool = True,
    **options: Any,
) -> list[dict[str, Any]]:
    """A row for each map (by default the shipped ones) under each of its usual rules.

    Without `policies`, one set is trained on the first map and serves them all.
    """
    options = {name: value for name, value in options.items() if value is not None}
    shipped: Sequence[Any] = maps or list(prepare(None, config, options).type.maps) or [None]
    trials = []
    for map in shipped:
        job = prepare(map, config, options).check()
        name = job.source.map.stem if job.source.map else job.config.world["name"]
        for rules in job.type.trials.get(name, ({},)):
            if (trial := (map, name, {**rules, **options})) not in trials:
                trials.append(trial)
    rows: list[dict[str, Any]] = []
    with pool(workers, scheduler) as executor, TemporaryDirectory() as scratch:
        shared: dict[str, Any] = {"config": config, "workers": executor or 1, "code": code}
        trained = policies or api.train(shipped[0], Path(scratch, "run"), progress=progress, **shared, **options)
        with Bars(progress) as bars:
            for map, name, rules in trials:
                bars.update("bench", len(rows), len(trials), name)
                ours = api.synthesize(map, trained, progress=False, **shared, **rules)
                rows.append({"map": name} | _row(ours, executor))
            bars.update("bench", len(rows), len(trials))
    return rows


def _row(ours: Result, executor: Executor | None) -> dict[str, Any]:
    """Our figures beside the baselines', which get the very same job."""
    assert ours.job is not None
    resources, world = Resources(executor, Bars(False)), ours.job.world
    row = {key: value for key, value in ours.job.config.world.items() if key in ("lives", "room_steps")}
    for name in world.baselines() if isinstance(world, Scripted) else ():
        theirs = pipeline.synthesize(ours.job, resources, Unsaved(), Trained(baseline(world, name), 0, 0.0), None)
        row[name] = theirs.measured and theirs.measured.probability
    figures = {"predicted": ours.predicted, "measured": ours.measured, "certified": ours.certified}
    return row | {name: figure and figure.probability for name, figure in figures.items()}
