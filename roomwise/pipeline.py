"""The four stages of a run: train, verify, plan, certify. `refinement` repeats them until a target is certified.

Stages import torch and Storm when they run, so that a command that skips a stage starts quickly.
"""

import time
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from latent.policies import NO_POLICIES, Progress, Trained
from rooms.protocol import Driven, box_of
from roomwise import advice, claims
from roomwise.job import Job, factories
from roomwise.result import Result
from roomwise.storage.layout import POLICIES
from roomwise.storage.records import Candidate, Training
from roomwise.storage.run import Run, Storage
from roomwise.workers import Resources
from synthesis.certificates.compositional.store import KindStore
from synthesis.certificates.protocol import Attempt
from synthesis.results import Leg, Verification

if TYPE_CHECKING:
    from synthesis.verification.chains import LegModels

_INHERITED_STEPS = 1_000_000

Focus = Mapping[tuple[int, int], float]
"""Weights of the (entrance, target) pairs on which to train most."""


def run(job: Job, resources: Resources, storage: Storage, start: Trained | None = None) -> Result:
    """From a world and a goal to a certified controller. `storage` saves each stage's work."""
    trained = train(job, resources, storage, job.config.training.steps, start)
    verification, leg_models = verify_if_sampling(job, resources, trained)
    candidate = plan(job, resources, trained, verification, leg_models)
    storage.save_candidate(candidate)
    return certify(job, resources, storage, candidate)


def synthesize(job: Job, resources: Resources, storage: Storage, trained: Trained, kinds: KindStore | None) -> Result:
    """The same with another run's policies, and its store of room kinds if it has one."""
    candidate = replan(job, resources, trained, kinds)
    storage.save_candidate(candidate)
    return certify(job, resources, storage, candidate, Training(inherited_steps=trained.all_steps))


def train(
    job: Job,
    resources: Resources,
    storage: Storage,
    steps: int,
    start: Trained | None = None,
    focus: Focus | None = None,
) -> Trained:
    """Train the room policies and their latent models, from the checkpoint `start` up to `steps` steps in all."""
    from latent.external import fitting
    from latent.training import schedule

    if isinstance(job.world, Driven):
        return start or Trained(NO_POLICIES, 0, 0.0)
    if start is not None and job.training_done(start, steps):
        # A checkpoint with no crossing model is of a run that was stopped before that was fitted.
        if start.policies.model is None and isinstance(storage, Run) and not storage.has(POLICIES):
            return fit_model(job, resources, advice.require_success(job, start))
        return advice.require_success(job, start)

    def watch(progress: Progress) -> None:
        note = f"{progress.steps:,} steps, {progress.success:.1%} of the latest practice crossings succeed"
        resources.bars.update("train", progress.steps, progress.total, note)

    resources.bars.update("train", start.steps if start else 0, steps)
    job.check_training()
    on_bits = not job.external_policies and box_of(job.world) is None
    learn = schedule.train if on_bits else partial(fitting.train_with, job.external_policies)
    trained = learn(
        job.world,
        job.learning_settings(steps),
        seed=job.config.seed,
        executor=resources.executor,
        watch=watch,
        start=start,
        focus=focus,
        checkpoint=storage.checkpoint,
        **factories(job.config, job.source),
    )
    storage.checkpoint(trained)
    storage.checkpoint(trained := fit_model(job, resources, advice.require_success(job, trained)))
    return trained


def fit_model(job: Job, resources: Resources, trained: Trained) -> Trained:
    """Fit the risk classes and the crossing model, last, to walks of the frozen policies."""
    from synthesis.verification import fitting

    config, began = job.config, time.monotonic()
    # Policies that only trained on for a while need a model as much as any.
    if not (steps := round(config.latent.walks * max(trained.steps, min(trained.inherited, _INHERITED_STEPS)))):
        return trained
    resources.bars.update("model", 0, 1)
    policies = fitting.fit_model(
        job.world, trained.policies, config, config.sampling, steps=steps, seed=config.seed, executor=resources.executor
    )
    resources.bars.update("model", 1, 1)
    return replace(trained, policies=policies, seconds=trained.seconds + time.monotonic() - began)


def verify(job: Job, resources: Resources, trained: Trained) -> tuple[Verification, "LegModels"]:
    """Sample crossings of each room, build its latent Markov chains, and model-check them."""
    from synthesis.verification import verify

    config = job.config
    return verify.verify(job.world, trained.policies, config, seed=config.seed, **resources.stage("verify"))


def verify_if_sampling(
    job: Job, resources: Resources, trained: Trained
) -> tuple[Verification, "LegModels"] | tuple[None, None]:
    """`verify`, unless the map is to be planned from the model alone."""
    from synthesis.planning.search import is_unfamiliar

    if job.config.planner.sample:
        return verify(job, resources, trained)
    if is_unfamiliar(job.world, trained.policies):
        cause = "this world has rules or things that the latent model was not fitted to, and so ignores"
        resources.note([f"{cause}. The plan may be poor and its prediction wrong; planner.sample = true mends that."])
    return None, None


def plan(
    job: Job,
    resources: Resources,
    trained: Trained,
    verification: Verification | None,
    leg_models: "LegModels | None",
    shunned: Collection[Leg] = (),
) -> Candidate:
    """Solve the product of the rooms' models and the goal's automaton, then predict how that plan will do."""
    from synthesis.planning.prediction import predict
    from synthesis.planning.search import find_plan

    world, policies, config, seed = job.world, trained.policies, job.config, job.config.seed
    search = find_plan(
        world, policies, job.goal, config, leg_models=leg_models, shunned=shunned, seed=seed, **resources.stage("plan")
    )
    predicted, pac, leg_models = predict(
        world, policies, search, config, leg_models=leg_models, seed=seed, **resources.stage("predict")
    )
    predicted = replace(predicted, steps=predicted.steps + (verification.steps if verification else 0))
    return Candidate(trained, search.plan, predicted, pac, verification, leg_models)


def replan(job: Job, resources: Resources, trained: Trained, kinds: KindStore | None) -> Candidate:
    """Verify and plan with policies that are trained already, or plan from `kinds` alone if the method can."""
    if kinds and (
        found := job.method.recall(job.world, trained.policies, job.goal, kinds, job.config, resources.bars.say)
    ):
        return Candidate(trained, found.plan, found.predicted, leg_models=found.leg_models, kinds=kinds, recalled=True)
    return replace(plan(job, resources, trained, *verify_if_sampling(job, resources, trained)), kinds=kinds)


def certify(
    job: Job,
    resources: Resources,
    storage: Storage,
    candidate: Candidate,
    training: Training | None = None,
    best: Result | None = None,
) -> Result:
    """Spend one attempt on a candidate, and store the result unless `best` has a bound at least as high.

    Choosing the best is sound because the bounds of all attempts hold together.
    """
    if cost := claims.episodes_note(job, job.method, job.budget(storage.attempts + 1)):
        resources.bars.say(cost)
    # The attempt is recorded before it samples, so that killing the process cannot hide it.
    budget = job.budget(storage.next_attempt())
    attempt = Attempt(
        job.world,
        candidate.trained.policies,
        candidate.plan,
        job.config,
        job.config.seed,
        budget,
        store=candidate.kinds,
        recalled=candidate.recalled,
        executor=resources.executor,
        watcher=resources.bars.watcher,
    )
    result = Result.of(job, candidate, job.method.certify(attempt), training, storage.path)
    if best is not None:
        if result.bound <= best.bound:
            return best
        storage.save_candidate(candidate)
    storage.save_result(result, result.candidate.kinds, job.config)
    return result
