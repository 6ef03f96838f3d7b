"""The training loop of one policy and its latent model: act, store, learn, log.

A second thread learns while the simulators step. The two meet after every step and share nothing in between, so a seed
repeats on any number of cores.
"""

import copy
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np
import torch

from latent.dqn.replay import CUT, ReplayBuffer
from latent.inputs import flatten, to_inputs
from latent.learned import LatentPolicy
from latent.networks import mask
from latent.policies import Point
from latent.protocol import ActorAware, Batch, Inputs, Label, LatentBatch, LearnerFactory, ModelFactory, Task
from latent.settings import LearningSettings
from latent.training.collecting import Focus, Practice
from rooms.protocol import ALLOWED, Sharing, World

_POINTS, _QUIET_SECONDS = 50, 30
_RECENT_ROUNDS = 200


@dataclass(frozen=True)
class TrainingJob:
    """One policy to train. It can be sent to a worker."""

    world: World
    settings: LearningSettings
    sharing: Sharing
    group: str
    seed: int
    done: int
    """Steps taken by earlier training."""
    steps: int
    """Steps to have taken at the end."""
    seconds: float | None
    learner: LearnerFactory
    model: ModelFactory
    start: LatentPolicy | None
    focus: Focus


class TrainingLoop:
    def __init__(self, job: TrainingJob, stack: ExitStack) -> None:
        """The simulators are closed by `stack`."""
        self.job, self.settings = job, job.settings.training
        self.random, episode_random = np.random.default_rng([job.seed, job.done]).spawn(2)
        torch.manual_seed(int(self.random.integers(2**63)))
        self.practice = Practice(job.world, self.settings, episode_random, job.sharing, job.group, job.focus)
        stack.callback(self.practice.close)
        self.slots = self.practice.slots
        world, rainbow = job.world, job.settings.rainbow
        advised = job.start.task.advised if job.start else self.practice.advised
        self.task = Task(world.observation_space, len(world.actions), job.settings, advised)
        capacity = min(self.settings.buffer, job.steps - job.done + self.slots)
        self.replay = ReplayBuffer(capacity, self.slots, rainbow.n_step, self.settings.discount, rainbow.prioritised)

        self.learner = job.learner(self.task)
        self.observed = self.practice.observe()
        first = self._inputs(self.observed)
        self.width, self.shielded = self.learner.actor(first)[0].shape[1], ALLOWED in first
        self.model = job.model(self.task, self.width)
        self.model.to(self.settings.device)  # type: ignore[attr-defined]
        if job.start:
            self.learner.actor.load_state_dict(job.start.actor.state_dict())
            self.model.load_state_dict(job.start.model.state_dict())
        self.steps, self.updates, self.finished = job.done, 0, False
        self.errors, self.losses = list[float](), list[dict[str, float]]()
        self.thread = stack.enter_context(ThreadPoolExecutor(1, "learner", torch.set_flush_denormal, (True,)))

    def run(self) -> Iterator[Point]:
        """Train to the end of the budget, yielding the points of the learning curve."""
        job, began = self.job, time.monotonic()
        progress = logged = job.done / job.steps
        logged_at = credit = 0.0
        updates_per_round = self.settings.reuse * self.slots / self.settings.batch
        endings = np.zeros(len(Label) + 1)
        while not self.finished:
            updates, credit = divmod(credit + updates_per_round * self.replay.ready, 1)
            endings += np.bincount(self.act(progress, int(updates))["label"] + 1, minlength=len(endings))

            # A cap on time shortens the schedules too, so that a capped run still ends with a low learning rate.
            seconds = time.monotonic() - began
            timed = seconds / job.seconds if job.seconds else 0
            progress = max(self.steps / job.steps, job.done / job.steps + timed * (1 - job.done / job.steps))
            self.finished = progress >= 1
            if self.finished or progress >= logged + 1 / _POINTS or seconds >= logged_at + _QUIET_SECONDS:
                success = endings[1 + Label.GOAL] / max(endings[1:].sum(), 1)
                point: Point = {"policy": job.group, "steps": self.steps, "seconds": seconds, "success": float(success)}
                yield point | self.report()
                logged, logged_at, endings = progress, seconds, np.zeros_like(endings)

    def act(self, progress: float, updates: int = 0) -> np.ndarray:
        """Step every slot while `updates` gradient steps are made. Store and return the `RECORD`s [slots]."""
        inputs = self._inputs(self.observed)
        actions = mask(self.learner.explore(inputs, progress), inputs).max(1).indices.cpu().numpy()
        learning = self.thread.submit(self.learn, updates, progress)
        follow = 1 - progress / self.settings.follow if self.settings.follow else 0
        records, observed = self.practice.step(actions, follow), self.practice.observe()
        learning.result()
        self.replay.add(self.observed, records)
        self.observed, self.steps = observed, self.steps + int((records["action"] != CUT).sum())
        return records

    def learn(self, updates: int, progress: float) -> None:
        for _ in range(updates):
            self.errors.append(self.update_learner(progress))
            if self.updates % self.job.settings.latent.every == 0 and (losses := self.update_model(progress)):
                self.losses.append(losses)
            self.updates += 1

    def report(self) -> Point:
        """The mean error and losses since the last report."""
        errors, losses, self.errors, self.losses = self.errors, self.losses, [], []
        means: Point = {"error": float(np.mean(errors))} if errors else {}
        return means | {name: float(np.mean([loss[name] for loss in losses])) for name in (losses or [{}])[0]}

    def update_learner(self, progress: float) -> float:
        """One gradient step of the learner on a prioritised minibatch. Returns the mean absolute TD error."""
        sample = self.replay.sample(self.settings.batch, self.random, beta=0.5 + 0.5 * progress)
        records = self.replay.records[sample.indices]
        batch = Batch(
            self._inputs(self.replay.observed(sample.indices)),
            self._tensor(records["action"].astype(np.int64)),
            self._tensor(sample.returns),
            self._tensor(sample.discounts),
            self._inputs(self.replay.observed(sample.later)),
            self._tensor(sample.weights),
            self._tensor(records["advice"].astype(np.int64)),
        )
        errors = self.learner.learn(batch, progress).cpu().numpy()
        self.replay.reprioritise(sample.indices, errors)
        return float(errors.mean())

    def update_model(self, progress: float) -> dict[str, float]:
        """One gradient step of the latent model on recent transitions. Returns its losses by name."""
        settings = self.job.settings.latent
        sample = self.replay.sample_steps(settings.batch, max(_RECENT_ROUNDS * self.slots, 20_000), self.random)
        if len(sample.indices) < 2:
            return {}
        records = self.replay.records[sample.indices]
        both = self._inputs(self.replay.observed(np.concatenate([sample.indices, sample.later])))
        # Only where Rainbow learns on the bits do the model's losses reach the actor.
        with torch.set_grad_enabled(settings.policy == "direct"):
            actor = self.learner.actor
            features, scores = (part.chunk(2) for part in actor.eval()(both))
            actor.train()
        batch = LatentBatch(
            features[0],
            scores[0].detach(),
            self._tensor(records["action"].astype(np.int64)),
            self._tensor(sample.returns),
            self._tensor(records["label"].astype(np.int64)),
            features[1],
            scores[1].detach(),
            flatten({key: value[: len(records)] for key, value in both.items()}, self.task.space),
        )
        return self.model.learn(batch, progress)

    @torch.no_grad()
    def freeze(self) -> LatentPolicy:
        """A copy of the policy as it stands, on the CPU."""
        actor = copy.deepcopy(self.learner.actor).cpu().eval().requires_grad_(False)
        with torch.random.fork_rng([]):
            model = self.job.model(self.task, self.width)
        model.load_state_dict(self.model.state_dict())
        on_bits = not self.shielded
        if isinstance(model, ActorAware):
            model.tabulate(actor)
            on_bits |= model.encodes_action
        return LatentPolicy(self.task, actor, model, self.width, on_bits)

    def _inputs(self, packed: dict[str, np.ndarray]) -> Inputs:
        return to_inputs(packed, self.settings.device)

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array).to(self.settings.device)
