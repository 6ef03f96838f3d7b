"""Training all the room policies of a world: one for each group of exits, then a patient copy fine-tuned to wait."""

import os
import time
import zlib
from collections import Counter
from collections.abc import Callable, Container, Iterator
from concurrent.futures import Executor, as_completed
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import NamedTuple

import torch

from latent.dqn.rainbow import Rainbow
from latent.learned import LatentPolicy
from latent.policies import Point, Policies, Progress, Trained, group_of, spent_at
from latent.protocol import Counting, Learner, LearnerFactory, ModelFactory, Task
from latent.settings import LearningSettings
from latent.tabular import ValueIteration
from latent.threads import one_thread
from latent.training.collecting import Focus
from latent.training.loop import TrainingJob, TrainingLoop
from latent.wae.model import WaeMdp
from rooms.errors import InputError
from rooms.protocol import Patient, Sharing, World

_WIDEST_FIRST: tuple[Sharing, ...] = ("all", "direction", "exit")
MIN_PATIENT_STEPS = 500_000
"""With fewer steps, a patient copy hardly differs from its original, and would only double the planner's work."""
_CHECKPOINT_SECONDS = 5.0


def train(
    world: World,
    settings: LearningSettings,
    *,
    seed: int,
    executor: Executor | None = None,
    learner: LearnerFactory | None = None,
    model: ModelFactory | None = None,
    start: Trained | None = None,
    focus: Focus | None = None,
    only: Container[str] | None = None,
    watch: Callable[[Progress], None] | None = None,
    checkpoint: Callable[[Trained], None] | None = None,
) -> Trained:
    """Train until `settings.training.steps` steps have been taken in all, those of `start` included.

    A single policy trains in this process. Several train independently on `executor`, and report as each ends.
    Patient copies follow once their originals are done. `only` names the groups of exits to train for; by default it
    is all that the world has.
    """
    sharing, groups = check(world, settings)
    groups = [group for group in groups if only is None or group in only]
    start = start or Trained(Policies({}, {}), 0, 0.0)
    # Risk classes belong with the crossing model, which is fitted again after training.
    members = {
        name: replace(one, risk=None) if isinstance(one, LatentPolicy) and one.risk else one
        for name, one in start.policies.members.items()
    }
    served = dict(start.policies.groups)
    curves, began = list(start.curves), time.monotonic()
    total, cap = settings.training.steps, settings.training.seconds
    done = Counter({str(point["policy"]): int(point["steps"]) for point in curves})
    spent = Counter(start.spent_by_policy)
    makers, focus = (learner or built_in_learner, model or WaeMdp), focus or {}

    def job(stage: _Stage, group: str, seconds: float | None) -> TrainingJob:
        name = stage.names[group]
        earlier = members.get(name, members.get(group))
        earlier = earlier if isinstance(earlier, LatentPolicy) else None
        warm = bool(start.inherited and earlier)
        job_seed, budget = seed << 32 | zlib.crc32(name.encode()), (done[name], stage.steps, seconds)
        return TrainingJob(
            stage.world, stage.settings, sharing, group, job_seed, *budget, *makers, earlier, focus, warm
        )

    def elapsed() -> float:
        return start.seconds + time.monotonic() - began

    def result() -> Trained:
        policies = Policies({name: members[name] for name in sorted(members)}, dict(served))
        points = tuple(sorted(curves, key=lambda point: str(point["policy"])))
        return Trained(policies, done.total(), elapsed(), points, start.inherited)

    for stage in _stages(world, settings, groups):
        waiting, before = [group for group in groups if spent[stage.names[group]] < stage.steps], elapsed()
        workers = min(len(waiting), os.cpu_count() or 1) if executor else 1
        seconds = cap and max(stage.until * cap - before, 1e-3) * workers / max(len(waiting), 1)
        for points, policy in _run([job(stage, group, seconds) for group in waiting], executor):
            group = str(points[-1]["policy"])
            name = stage.names[group]
            done[name], spent[name] = int(points[-1]["steps"]), spent_at(points[-1])
            curves += [point | {"policy": name, "seconds": float(point["seconds"]) + before} for point in points]
            if watch:
                watch(Progress(min(done.total(), total), total, elapsed(), float(points[-1]["success"])))
            if policy:
                members[name], served[name] = policy, group
                if checkpoint:
                    checkpoint(result())
    return result()


def built_in_learner(task: Task) -> Learner | Counting:
    """A table where the task has few enough states, and else Rainbow."""
    return ValueIteration(task) if task.choices else Rainbow(task)


def check(world: World, settings: LearningSettings) -> tuple[Sharing, list[str]]:
    """How exits share policies, and the groups' names. It raises `InputError` for settings unfit for this world."""
    sharing, device = settings.training.sharing or world.sharing, settings.training.device
    if _WIDEST_FIRST.index(sharing) < _WIDEST_FIRST.index(world.sharing):
        raise InputError(f'training.sharing is "{sharing}", but this world allows no more than "{world.sharing}"')
    if device != "cpu" and (torch.device(device).index or 0) >= torch.cuda.device_count():
        raise InputError(f"the device is {device}, but torch finds {torch.cuda.device_count()} CUDA devices here")
    graph = world.graph
    targets = {target for entrance in range(len(graph.exits)) for target in graph.targets(entrance)}
    if not any(graph.targets(entrance) for entrance in graph.starts):
        raise InputError("there is nothing to learn: no start has a door or a place to aim for")
    return sharing, sorted({group_of(graph.exits[target], sharing) for target in targets})


class _Stage(NamedTuple):
    world: World
    settings: LearningSettings
    names: dict[str, str]
    """For each group of exits, the policy that this stage trains."""
    steps: int
    """For each of them."""
    until: float
    """The share of a cap on time by which it ends."""


def _stages(world: World, settings: LearningSettings, groups: list[str]) -> list[_Stage]:
    steps, patience = -(-settings.training.steps // max(len(groups), 1)), settings.training.patience
    first = _Stage(world, settings, {group: group for group in groups}, steps, 1.0)
    if patience * steps < MIN_PATIENT_STEPS or not isinstance(world, Patient) or (patient := world.patient()) is None:
        return [first]
    names = {group: f"{group}, patient" for group in groups}
    second = _Stage(patient, _patient_settings(settings), names, round(patience * steps), 1.0)
    return [first._replace(steps=steps - second.steps, until=1 - patience), second]


def _patient_settings(settings: LearningSettings) -> LearningSettings:
    """Three times the effective horizon and a tenth of the exit reward. Action gaps shrink, so exploration does too."""
    training, rainbow = settings.training, settings.rainbow
    shaping = {"discount": 1 - (1 - training.discount) / 3, "exit_reward": training.exit_reward / 10}
    gentler = {"rate": 0.6 * rainbow.rate, "temperature": 0.4 * rainbow.temperature}
    tables = {"training": training.model_copy(update=shaping), "rainbow": rainbow.model_copy(update=gentler)}
    return settings.model_copy(update=tables)


_Report = tuple[list[Point], LatentPolicy | None]


def _run(jobs: list[TrainingJob], executor: Executor | None) -> Iterator[_Report]:
    if executor is None or len(jobs) < 2:
        return (report for job in jobs for report in _reports(job))
    return (future.result() for future in as_completed([executor.submit(_train_in_worker, job) for job in jobs]))


def _reports(job: TrainingJob) -> Iterator[_Report]:
    """Each point of the curve as it comes, with the policy every few seconds and at the end."""
    with ExitStack() as stack:
        stack.enter_context(isolated_torch())
        loop, saved = TrainingLoop(job, stack), time.monotonic()
        for point in loop.run():
            due = loop.finished or time.monotonic() - saved >= _CHECKPOINT_SECONDS
            yield [point], loop.freeze() if due else None
            saved = time.monotonic() if due else saved


def _train_in_worker(job: TrainingJob) -> _Report:
    reports = list(_reports(job))
    return [points[0] for points, _ in reports], reports[-1][1]


@contextmanager
def isolated_torch() -> Iterator[None]:
    """One thread, no slow denormal numbers, and the caller's random state left alone."""
    torch.set_flush_denormal(True)
    try:
        with one_thread(), torch.random.fork_rng([]):
            yield
    finally:
        torch.set_flush_denormal(False)
