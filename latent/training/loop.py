"""The training loop of one policy and its latent model: act, store, learn, log.

A second thread learns while the simulators step. The two meet after every step and share nothing in between, so a seed
repeats on any number of cores.
"""

import copy
import math
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import torch

from latent.dqn.replay import CUT, ReplayBuffer
from latent.early_stopping import HELD_OUT
from latent.inputs import flatten, to_inputs
from latent.learned import LatentPolicy
from latent.networks import Veto, mask
from latent.policies import Point
from latent.protocol import (
    ActorAware,
    Batch,
    Counting,
    Inputs,
    Label,
    LatentBatch,
    Learner,
    LearnerFactory,
    ModelFactory,
    Refitting,
    Task,
)
from latent.settings import LearningSettings
from latent.training.collecting import Focus, Practice
from latent.training.exploring import ExitSeeker
from latent.training.trials import Trial, Trials
from rooms.protocol import ALLOWED, CLOCK, Finite, Searching, Sharing, World

_POINTS, _QUIET_SECONDS = 50, 30
_RECENT_ROUNDS = 200
_WARM = 0.8
_LAST_FIT_SHARE, _LAST_FIT_STEPS = 10, 50_000
"""The transition network is fitted last to one in ten of the steps taken, and to at most this many."""
_MODEL_UPDATES = 200
"""The fewest updates of the latent model, where the whole budget would have given it as many."""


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
    warm: bool = False
    """Whether `start` was trained to the end elsewhere, so that the schedules of learning begin near their end."""


def _task(job: TrainingJob, advised: bool, observed: dict[str, np.ndarray]) -> Task:
    """What to build the learner for. Training that goes on keeps the form of its actor."""
    world, settings = job.world, job.settings
    space, actions = world.observation_space, len(world.actions)
    if job.start:
        return replace(job.start.task, actions=actions, settings=settings)
    timed = CLOCK in observed and CLOCK not in space.spaces and not advised
    groups = world.choices() if isinstance(world, Finite) else {}
    choices = tuple(size for key in space.spaces for size in groups.get(key, ()))
    finite = groups.keys() == space.spaces.keys() and math.prod(choices) * actions <= settings.training.table
    plain = settings.rainbow.name == "rainbow" and settings.latent.policy == "taught" and ALLOWED not in observed
    if timed and finite and plain:
        return Task(space, actions, settings, clocked=True, choices=choices)
    return Task(space, actions, settings, advised, timed and settings.training.clock)


class TrainingLoop:
    def __init__(self, job: TrainingJob, stack: ExitStack) -> None:
        """The simulators are closed by `stack`."""
        self.job, self.settings = job, job.settings.training
        self.random, episode_random = np.random.default_rng([job.seed, job.done]).spawn(2)
        torch.manual_seed(int(self.random.integers(2**63)))
        self.practice = Practice(job.world, self.settings, episode_random, job.sharing, job.group, job.focus)
        stack.callback(self.practice.close)
        self.slots = self.practice.slots
        if job.start:
            self.practice.space = job.start.task.space
        self.observed, rainbow = self.practice.observe(), job.settings.rainbow
        self.task = _task(job, self.practice.advised, self.observed)
        capacity = min(self.settings.buffer, job.steps - job.done + self.slots)
        self.replay = ReplayBuffer(capacity, self.slots, rainbow.n_step, self.settings.discount, rainbow.prioritised)

        self.learner = job.learner(self.task)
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

        training = self.settings
        self.counting = self.learner if isinstance(self.learner, Counting) else None
        self.explorer = self.trials = None
        if (training.hold or training.novelty) and not (self.task.advised or self.counting):
            self.explorer = ExitSeeker(
                self.task.space, self.task.actions, self.slots, training, self.random.spawn(1)[0]
            )
            self.explorer.see(self.observed)
        if training.early_stop and not self.task.advised:
            self.trials = Trials(self.freeze, self.slots, job.done, job.steps)

    def run(self) -> Iterator[Point]:
        """Train to the end of the budget or an early stop, yielding the points of the learning curve."""
        job, trials, began = self.job, self.trials, time.monotonic()
        progress = logged = job.done / job.steps
        logged_at = credit = 0.0
        updates_per_round = self.settings.reuse * self.slots / self.settings.batch
        endings = np.zeros(len(Label) + 1)
        while not self.finished:
            learning = self.replay.ready and not (trials and trials.promising)
            updates, credit = divmod(credit + updates_per_round * learning, 1)
            scheduled = _WARM + (1 - _WARM) * progress if job.warm else progress
            endings += np.bincount(self.act(scheduled, int(updates))["label"] + 1, minlength=len(endings))

            # A cap on time shortens the schedules too, so that a capped run still ends with a low learning rate.
            seconds = time.monotonic() - began
            timed = seconds / job.seconds if job.seconds else 0
            progress = max(self.steps / job.steps, job.done / job.steps + timed * (1 - job.done / job.steps))
            if trials and progress < 1:
                progress = trials.hasten(progress)
            self.finished = progress >= 1
            if self.finished or progress >= logged + 1 / _POINTS or seconds >= logged_at + _QUIET_SECONDS:
                if self.finished:
                    self.keep_best()
                    self.fit_transitions()
                success = endings[1 + Label.GOAL] / max(endings[1:].sum(), 1)
                point: Point = {"policy": job.group, "steps": self.steps, "seconds": seconds, "success": float(success)}
                yield point | (trials.report(self.finished) if trials else {}) | self.report()
                logged, logged_at, endings = progress, seconds, np.zeros_like(endings)

    def act(self, progress: float, updates: int = 0) -> np.ndarray:
        """Step every slot while `updates` gradient steps are made. Store and return the `RECORD`s [slots]."""
        inputs = self._inputs(self.observed)
        own = mask(self.learner.explore(inputs, progress), inputs).max(1).indices.cpu().numpy()
        actions = self.explorer.overrule(self.observed, own) if self.explorer else own
        random = actions != own
        if self.trials:
            actions = self.trials.overrule(self.observed, actions)
            random &= ~self.trials.current.active
        learning = self.thread.submit(self.learn, updates, progress)
        follow = 1 - progress / self.settings.follow if self.settings.follow else 0
        records, observed = self.practice.step(actions, follow), self.practice.observe(self.thread)
        learning.result()
        records["random"] = random
        if self.counting:
            self.count(self.counting, records, observed)
        if self.explorer:
            self.explorer.see(observed)
            self.explorer.record(records["label"])
            self.explorer.guide(records)
        if self.trials:
            self.trials.record(records)
        self.replay.add(self.observed, records)
        self.observed, self.steps = observed, self.steps + int((records["action"] != CUT).sum())
        return records

    def keep_best(self) -> None:
        """Put the best policy's weights in place, and make up for the latent model's updates that were cut short."""
        if self.counting:
            self.counting.solve()
        if not (self.trials and self.trials.found):
            return
        kept = self.trials.play_off(self._step_on_trial)
        self.learner.actor.load_state_dict(kept.policy.actor.state_dict())
        self.model.load_state_dict(kept.policy.model.state_dict())
        if kept.actor_decides:
            planned = self.job.steps * self.settings.reuse / self.settings.batch / self.job.settings.latent.every
            owed = int(min(planned, _MODEL_UPDATES) - self.steps / self.job.steps * planned)
            self.losses += filter(None, (self.update_model(update / owed) for update in range(owed)))

    def _step_on_trial(self, trial: Trial) -> np.ndarray:
        """One step that nothing learns from. Returns its labels [slots]."""
        records = self.practice.step(trial.overrule(self.observed, np.zeros(self.slots, np.int64)))
        self.observed = self.practice.observe()
        return records["label"]

    def count(self, learner: Counting, records: np.ndarray, observed: dict[str, np.ndarray]) -> None:
        """Give a counting learner the step whose `RECORD`s [slots] led to `observed`."""
        real = records["action"] != CUT
        before, after = (self._inputs({key: part[key][real] for key in part}) for part in (self.observed, observed))
        actions, rewards, terminal, timeout = (
            self._tensor(records[field][real]) for field in ("action", "reward", "terminal", "timeout")
        )
        ones = torch.ones_like(rewards)
        learner.count(Batch(before, actions.long(), rewards, ones * ~terminal, after, ones, -ones.long()), timeout)

    def learn(self, updates: int, progress: float) -> None:
        for _ in range(updates):
            if not self.counting:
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
        if self.explorer:
            self.explorer.brighten(sample, self.replay.observations, progress)
        batch = Batch(
            self._inputs(self.replay.observed(sample.indices)),
            self._tensor(records["action"].astype(np.int64)),
            self._tensor(sample.returns),
            self._tensor(sample.discounts),
            self._inputs(self.replay.observed(sample.later)),
            self._tensor(sample.weights),
            self._tensor(records["advice"].astype(np.int64)),
        )
        errors = cast(Learner, self.learner).learn(batch, progress).cpu().numpy()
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

    def fit_transitions(self) -> None:
        """Fit the transition network last, to recent steps as the final actor and encoder see them."""
        count = min(self.steps // _LAST_FIT_SHARE, _LAST_FIT_STEPS)
        if not isinstance(self.model, Refitting) or self.replay.rounds < 2:
            return
        sample = self.replay.sample_steps(count, max(_RECENT_ROUNDS * self.slots, 20_000), self.random)
        if len(sample.indices) < 2:
            return
        actor, records = self.learner.actor.eval(), self.replay.records[sample.indices]
        with torch.no_grad():
            blocks = np.array_split(np.append(sample.indices, sample.later), -(-count // self.settings.batch))
            encoded = [self.model.encode(*actor(self._inputs(self.replay.observed(block)))) for block in blocks]
        codes, next_codes = torch.cat(encoded).chunk(2)
        actions, labels = (self._tensor(records[field].astype(np.int64)) for field in ("action", "label"))
        # Whole slots are held out, since neighbouring steps are alike.
        held_out = self._tensor(sample.indices % self.slots % HELD_OUT == HELD_OUT - 1)
        self.model.fit_transitions(codes, actions, labels, next_codes, held_out)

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
        return LatentPolicy(self.task, actor, model, self.width, on_bits, veto=self._veto())

    def _veto(self) -> Veto | None:
        """Training goes without, so that the values of all actions are learned."""
        world, settings = self.job.world, self.job.settings
        risks = world.risks() if isinstance(world, Searching) and settings.latent.policy == "taught" else None
        if (
            risks
            and settings.training.caution
            and self.task.space[risks.key].shape == world.observation_space[risks.key].shape
        ):
            return Veto(risks.key, settings.training.caution * torch.from_numpy(risks.table + risks.dawdling))
        return None

    def _inputs(self, packed: dict[str, np.ndarray]) -> Inputs:
        return to_inputs(packed, self.settings.device)

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array).to(self.settings.device)
