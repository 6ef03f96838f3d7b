"""Training the room policies of a world, each with its latent model."""

import os
import time
import zlib
from collections.abc import Callable, Container, Iterator
from concurrent.futures import Executor, as_completed
from contextlib import ExitStack, contextmanager

import torch

from latent.experience import Focus
from latent.loop import Job, Loop
from latent.policies import Policies, group_of
from latent.policy import LatentPolicy
from latent.protocol import LearnerFactory, ModelFactory
from latent.rainbow import Rainbow
from latent.settings import LearningSettings
from latent.trained import Point, Progress, Trained
from latent.wae import WaeMdp
from rooms.errors import InputError
from rooms.protocol import Sharing, World

_WIDEST_FIRST: tuple[Sharing, ...] = ("all", "direction", "exit")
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
    `only` names the policies to train; by default it is all that the world needs.
    """
    sharing, groups = check(world, settings)
    groups = [group for group in groups if only is None or group in only]
    start = start or Trained(Policies({}, {}), 0, 0.0)
    members, curves, began = dict(start.policies.members), list(start.curves), time.monotonic()
    total, cap = settings.training.steps, settings.training.seconds
    done = dict.fromkeys(groups, 0) | {str(point["policy"]): int(point["steps"]) for point in curves}
    share = -(-total // max(len(groups), 1))
    waiting = [group for group in groups if done[group] < share]
    if cap is not None:
        lanes = min(len(waiting), os.cpu_count() or 1) if executor else 1
        cap = max(cap - start.seconds, 1e-3) * lanes / max(len(waiting), 1)

    def job(group: str) -> Job:
        earlier = members.get(group)
        earlier = earlier if isinstance(earlier, LatentPolicy) else None
        own_seed = seed << 32 | zlib.crc32(group.encode())
        makers = learner or Rainbow, model or WaeMdp
        return Job(world, settings, sharing, group, own_seed, done[group], share, cap, *makers, earlier, focus or {})

    def result() -> Trained:
        policies = Policies({group: members[group] for group in sorted(members)}, {name: name for name in members})
        ordered = tuple(sorted(curves, key=lambda point: str(point["policy"])))
        return Trained(policies, sum(done.values()), start.seconds + time.monotonic() - began, ordered)

    if executor is None or len(waiting) < 2:
        reports = (report for group in waiting for report in _reports(job(group)))
    else:
        futures = [executor.submit(_train_apart, job(group)) for group in waiting]
        reports = (future.result() for future in as_completed(futures))
    for points, policy in reports:
        group = str(points[-1]["policy"])
        done[group] = int(points[-1]["steps"])
        curves += [point | {"seconds": float(point["seconds"]) + start.seconds} for point in points]
        if watch:
            seconds = start.seconds + time.monotonic() - began
            watch(Progress(min(sum(done.values()), total), total, seconds, float(points[-1]["success"])))
        if policy:
            members[group] = policy
            if checkpoint:
                checkpoint(result())
    return result()


def check(world: World, settings: LearningSettings) -> tuple[Sharing, list[str]]:
    """How policies are shared, and their names. It refuses settings that cannot work in this world."""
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


_Report = tuple[list[Point], LatentPolicy | None]


def _reports(job: Job) -> Iterator[_Report]:
    """Each point of the curve as it comes, with the policy every few seconds and at the end."""
    with ExitStack() as stack:
        stack.enter_context(_own_torch())
        loop, saved = Loop(job, stack), time.monotonic()
        for point in loop.run():
            due = loop.finished or time.monotonic() - saved >= _CHECKPOINT_SECONDS
            yield [point], loop.freeze() if due else None
            saved = time.monotonic() if due else saved


def _train_apart(job: Job) -> _Report:
    reports = [(points, policy) for points, policy in _reports(job)]
    return [points[0] for points, _ in reports], reports[-1][1]


@contextmanager
def _own_torch() -> Iterator[None]:
    """One thread, so that a seed repeats on any number of cores, and the caller's random state left alone."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    try:
        with torch.random.fork_rng([]):
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)
