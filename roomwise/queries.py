"""Questions to a run's learned model, and the latent code of an observation."""

import math
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from latent.learned import LatentPolicy
from latent.policies import Policies
from latent.protocol import class_shift
from rooms.errors import InputError, suggestion
from rooms.protocol import Observation, World
from rooms.seeds import Purpose, episode_seeds
from roomwise.formatting import exact, percent, printable
from roomwise.result import Result
from roomwise.starting import PolicySource
from roomwise.storage.layout import PREDICTION
from roomwise.storage.run import Run, open_run
from roomwise.workers import Resources, acquire
from synthesis.mdp.models import LabelledModel
from synthesis.planning.product import product_mdp
from synthesis.queries.crossings import StepModel
from synthesis.queries.paths import crossing_paths, episode_paths
from synthesis.queries.properties import Property
from synthesis.queries.unrolling import VERDICT_LABELS, leg_chain, plan_chain
from synthesis.simulation.estimates import CLASS_BITS, class_of
from synthesis.simulation.records import MAX_TRACE, Rollouts, join
from synthesis.simulation.rollouts import Chunk, RandomWalk, run_chunks, run_episodes
from synthesis.verification.fitting import coder_of
from synthesis.verification.forecasts import ways_of
from synthesis.verification.labels import label_names
from synthesis.verification.walks import walk_length

EPISODES = 2000
MAX_STEPS = 5_000_000
"""About the most steps to measure one answer. Long routes get fewer episodes."""
_OFTEN = 0.05
"""A leg that the plan's episodes take at least this often is measured in them."""


@dataclass(frozen=True)
class Answer:
    """The learned model's answer to a property, which is an estimate, and what fresh episodes say of it."""

    property: str
    subject: str
    predicted: float
    """Expected steps are infinite where the label may never be reached."""
    holds: bool | None = None
    """Whether `predicted` meets the property's threshold, if it has one."""
    measured: float | None = None
    interval: tuple[float, float] | None = None
    """A confidence interval on the true answer."""
    confidence: float | None = None
    exact: bool | None = None
    """Whether the interval is proven. One on expected steps with no bound is approximate."""
    episodes: int = 0
    note: str = ""
    """What was measured, or why nothing was."""

    def to_dict(self) -> dict[str, Any]:
        return {key: "infinity" if value == math.inf else value for key, value in asdict(self).items()}

    def __str__(self) -> str:
        verdict = "" if self.holds is None else f", so it {'holds' if self.holds else 'does not hold'} in the model"
        never = ', as the label may never be reached. Every episode reaches "done"' * (self.predicted == math.inf)
        measured = f"no, {self.note}" if self.measured is None else f"{self.measured:.4f}, in {self.note}"
        lines = [f"{self.property} for {self.subject}", f"predicted: {self.predicted:.4f}{never}{verdict}"]
        lines.append(f"measured:  {measured}")
        if self.interval and self.confidence:
            low, high = math.floor(self.interval[0] * 1e4) / 1e4, math.ceil(self.interval[1] * 1e4) / 1e4
            confidence = ("" if self.exact else "about ") + percent(exact(self.confidence))
            lines.append(f"The truth is between {low:.4f} and {high:.4f}, with {confidence} confidence.")
        return "\n".join(map(printable, lines))


class RunModel:
    """A run's learned model step by step: of the whole plan, or of the leg from `entrance` to `exit`."""

    def __init__(self, run: Run, entrance: str | None, exit: str | None, policy: str | None) -> None:
        plan, models = run.plan, run.leg_models
        if plan is None or models is None:
            raise run.lacks("plan")
        self.run, self.plan, self.models, self.legs = run, plan, models, models.legs(plan)
        self.leg = self._find(entrance, exit, policy) if entrance or exit or policy else None

    def _find(self, entrance: str | None, exit: str | None, policy: str | None) -> int:
        """The leg's number. Where several policies serve it, by default that of the one which the plan takes most."""
        if not (entrance and exit):
            raise InputError(
                "a leg takes both --entrance and --exit, as `roomwise verify` names them; --policy is for a leg"
            )
        legs, numbers = self.legs, {way.name: number for number, way in enumerate(self.plan.graph.exits)}
        for name in (entrance, exit):
            if name not in numbers:
                hint = suggestion(name, list(numbers)[:50])
                raise InputError(f"the map has no exit or start named {name!r}{hint}", self.run.path)
        found = np.flatnonzero((legs.entrance == numbers[entrance]) & (legs.target == numbers[exit]))
        if not len(found):
            raise InputError(f"the map has no crossing from {entrance!r} to {exit!r}", self.run.path)
        serving = [legs.policies[index] for index in legs.policy[found]]
        if policy in serving or (policy is None and len(found) == 1):
            return int(found[serving.index(policy) if policy else 0])
        taken = [self._visits(leg)[1].sum() for leg in found.tolist()]
        if policy is not None or max(taken) < _OFTEN:
            raise InputError(f"give --policy: one of {', '.join(map(repr, serving))}", self.run.path)
        return int(found[np.argmax(taken)])

    @cached_property
    def _planned(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        chain = product_mdp(self.legs, self.models.estimates, self.plan.goal, self.run.config.planner).follow(self.plan)
        return chain.leg, chain.context, chain.visits()

    def _visits(self, leg: int) -> tuple[np.ndarray, np.ndarray]:
        """The contexts in which the plan takes a leg, and how often an episode is expected to do so in each."""
        legs, contexts, visits = self._planned
        found, group = np.unique(contexts[legs == leg], return_inverse=True)
        return found, np.bincount(group, visits[legs == leg])

    @property
    def on_plan(self) -> bool:
        return self.leg is None or self._visits(self.leg)[1].sum() >= _OFTEN

    @cached_property
    def world(self) -> World:
        return self.run.job().world

    @property
    def subject(self) -> str:
        if self.leg is None:
            return "an episode of the plan"
        leg = self.legs.named(self.leg)
        return f"a crossing from {leg.entrance!r} to {leg.target!r} with the policy {leg.policy!r}"

    def chain(self, labels: Iterable[str]) -> LabelledModel:
        """The chain, with those of the user's labels that are named."""
        models, names, model = self.models, self.models.label_names, self.models.model
        if model is None:
            cause = "the run has no crossing model, as none of 0.1.0 does; `roomwise synthesize` makes one"
            raise InputError(cause, self.run.path)
        mask = sum(1 << bit for bit, name in enumerate(names) if name in labels)
        counts = models.labels.only(mask) if mask and models.labels else None
        world, timed = self.world if model.features else None, self.plan.goal.deadline is not None
        steps = StepModel(self.legs, models.estimates, model, world, self.run.config.planner.discount, timed, counts)
        if self.leg is None:
            return plan_chain(steps, self.plan, names)
        contexts, weights = self._visits(self.leg)
        if not self.on_plan:
            contexts = np.union1d(models.estimates.before[models.estimates.leg == self.leg], [0])
            first = model.predict(
                ways_of(world, self.legs, np.full(len(contexts), self.leg), contexts >> CLASS_BITS)
            ).first
            weights = first[np.arange(len(contexts)), class_of(contexts)]
        return leg_chain(steps, self.leg, contexts, weights / weights.sum(), names)

    def sample(self, seeds: np.ndarray, traces: bool, resources: Resources) -> Rollouts:
        """Episodes of the plan or, for a leg that it seldom takes, crossings that begin at the leg's entrance."""
        policies, sampling, stage = self.run.trained().policies, self.run.config.sampling, resources.stage("measure")
        if self.on_plan:
            return run_episodes(self.world, policies, self.plan, seeds, sampling, traces=traces, **stage)
        entrances, *opening = self.legs.columns[:, np.full(len(seeds), self.leg)]
        guide, openings = RandomWalk(self.legs), np.column_stack(opening)
        whole = Chunk(self.world, policies, guide, seeds, sampling.slots, 1, traces, entrances, openings)
        return join(list(run_chunks(whole.cut(sampling.chunk), **stage)))


def query(
    folder: str | Path | Run,
    property: str,
    *,
    entrance: str | None = None,
    exit: str | None = None,
    policy: str | None = None,
    episodes: int = EPISODES,
    confidence: float | None = None,
    seed: int | None = None,
    code: Iterable[str | Path] | None = None,
    workers: int | Executor | None = None,
    scheduler: str | None = None,
    progress: bool = True,
) -> Answer:
    """Check a PCTL `property` of the plan, or of the leg from `entrance` to `exit`, on the learned model in Storm.

    Where one episode decides the property, it is measured in `episodes` fresh ones too. Nothing is stored.
    """
    if not 0 <= episodes <= 10**6:
        raise InputError(f"episodes should be from 0 to 1,000,000, not {episodes}")
    if confidence is not None and not 0 < confidence < 1:
        raise InputError(f"confidence should be between 0 and 1, not {confidence}")
    if seed is not None and seed < 0:
        raise InputError(f"seed should be at least 0, not {seed}")
    run = open_run(folder, code)
    subject, config = RunModel(run, entrance, exit, policy), run.config
    if reasons := run.stale(PREDICTION):
        raise InputError(f"the plan is stale ({'; '.join(reasons)}); run roomwise certify first", run.path)
    names = subject.models.label_names
    if not names and not subject.models.crossings.any():
        for name in label_names(subject.world):
            if f'"{name}"' in property:
                raise InputError(f"the label {name!r} is learned from samples, and this plan was made with none")
    asked = Property.parse(property, [*VERDICT_LABELS, *names])
    predicted = asked.answer(subject.chain(asked.labels))
    answer = Answer(" ".join(property.split()), subject.subject, predicted, asked.holds(predicted))
    if not episodes or not asked.decidable:
        return replace(
            answer, note="as one episode cannot decide this" if episodes else "as no episodes were asked for"
        )
    if not subject.on_plan and not walk_length(subject.world, 1)[1]:
        return replace(answer, note="as the plan seldom takes this leg, and no episode can begin at its entrance")

    steps = subject.models.estimates.durations(subject.legs)[subject.legs.along(subject.plan.route())].sum()
    episodes = min(episodes, math.ceil(MAX_STEPS / max(steps, 1)))
    seeds = episode_seeds(config.seed if seed is None else seed, Purpose.PREDICT, episodes, stream=1)
    with acquire(workers, scheduler, progress) as resources:
        sample = subject.sample(seeds, traces := bool(asked.labels & set(names)), resources)
    if traces and sample.shortened.any():
        return replace(answer, note=f"as labels are recorded for only {MAX_TRACE:,} steps of a crossing")
    if subject.leg is None:
        (paths, first), note = episode_paths(sample, names), "fresh episodes"
    else:
        # An episode's later crossings of the leg depend on its first.
        taken = np.flatnonzero(subject.legs.taken(sample.crossings) == subject.leg)
        taken = taken[np.unique(sample.crossings.episode[taken], return_index=True)[1]]
        if not len(taken):
            return replace(answer, note="as no episode came to this leg")
        paths, first = crossing_paths(sample, taken, names)
        note = "crossings of the plan's episodes" if subject.on_plan else "episodes that began at the entrance"
    values = asked.values(paths)[first]
    answer = replace(answer, measured=float(values.mean()), episodes=len(values), note=f"{len(values):,} {note}")
    if len(values) < 2 or np.isinf(values).any():
        return answer
    confidence = confidence or config.certificate.confidence
    (low, high), proven = asked.interval(values, 1 - confidence)
    return replace(answer, interval=(float(low), float(high)), confidence=confidence, exact=proven)


def network_of(policies: Policies, name: str | None) -> tuple[str, LatentPolicy]:
    """The name and the networks of the policy called `name`, which may be left out if there is only one."""
    if name not in policies.members and (name is not None or len(policies.members) > 1):
        raise InputError(f"give the policy: one of {', '.join(map(repr, policies.members))}")
    name = name or next(iter(policies.members))
    if (network := coder_of(policies.members[name])) is None:
        raise InputError(f"the policy {name!r} was not learned or fitted here, so it has no latent model")
    return name, network


class Encoding(NamedTuple):
    """Each field is a number for one observation, and an array [n] for a batch."""

    code: Any
    """The latent code, as the exported MDP names its states."""
    risk_class: Any
    """What the planner reads on the first step of a crossing. 0 is the safest."""
    action: Any
    """The policy's action, before the observation's `MOVES` is applied."""


def encode(
    policies: str | Path | Run | Result | Policies,
    observation: Observation,
    policy: str | None = None,
    *,
    code: Iterable[str | Path] | None = None,
) -> Encoding:
    """The latent state of an observation as `Controller.act` takes it, or of a batch, under the named `policy`."""
    network = network_of(PolicySource.of(policies, code).trained(None).policies, policy)[1]
    task = network.task
    shapes = {key: part.shape for key, part in task.space.items()}
    given = {key: np.asarray(value) for key, value in observation.items()} if isinstance(observation, Mapping) else {}
    for key, part in task.space.items():
        if isinstance(part, spaces.MultiBinary) and len(part.shape) == 1 and key in given and given[key].ndim:
            given[key] = given[key][..., : part.shape[0]]  # the world may have gained features since
    single = all(key in given and given[key].shape == shape for key, shape in shapes.items())
    if not single and not all(key in given and given[key].shape[1:] == shape for key, shape in shapes.items()):
        raise InputError(f"an observation is a dict of arrays with the shapes {shapes}, or a batch of those")
    if not single and not all(len(given[key]) for key in shapes):
        raise InputError("the batch of observations is empty")
    given |= {key: given[key].astype(part.dtype) for key, part in task.space.items()}
    codes, actions = network.decide({key: value[None] for key, value in given.items()} if single else given)
    risk_class, codes = np.divmod(codes, 2 ** class_shift(network))
    columns = codes, risk_class, actions
    return Encoding(*(column[0].item() for column in columns) if single else columns)
