"""Certificates exceed the exactly solved truth no more often than their confidence allows.

Each trial is a whole run of the pipeline's refinement: the target is just above the truth, so it looks again and again
and keeps its luckiest bound. Set COVERAGE_TRIALS=1000 for the full test, and pass -s to see the counts.
"""

import os
from dataclasses import dataclass, replace
from functools import cache
from unittest.mock import patch

import numpy as np
import pytest
from scipy.stats import binom

from latent.policies import Policies, Trained
from roomwise import pipeline
from roomwise.job import Job
from roomwise.piloting import PilotRun
from roomwise.preparing import prepare
from roomwise.progress import Bars
from roomwise.refinement import refine
from roomwise.storage.records import Candidate
from roomwise.storage.run import Unsaved
from roomwise.workers import Resources
from synthesis import intervals
from synthesis.certificates import budget
from synthesis.certificates.compositional import bounds
from synthesis.certificates.compositional.planning import plan_from_store
from synthesis.results import Predicted
from tests.synthesis.separable import certified, ideal_plan, separable
from tests.synthesis.tabular import ONE, TablePolicy, corridors, graph_of, random_world, true_value

TRIALS = int(os.environ.get("COVERAGE_TRIALS", "40"))
CONFIDENCES = (0.99, 0.8) if TRIALS >= 1000 else (0.8,)
LOOKS = 4
FORK = graph_of(">a", "a>b", "b>a", "b>goal", "a>goal")
WORLDS = (
    (separable(corridors(graph_of(">a", "a>goal"), {(">a", "a>goal"): 0.7})), None),
    (separable(random_world(FORK, 1, cells=2)), 4),
)
"""Each with its deadline. In the first the intervals have the least slack."""


def allowed(confidence, trials=TRIALS):
    """A sound bound misses more often than this in fewer than one test of a thousand."""
    return binom.ppf(0.999, trials, 1 - confidence)


@dataclass(frozen=True)
class Retrained(TablePolicy):
    """A policy that acts as before, under another fingerprint."""

    version: int = 0

    def fingerprint(self):
        return str(self.version)


@cache
def solved(case):
    world, deadline = WORLDS[case]
    plan = ideal_plan(world, ONE, deadline=deadline)
    return plan, true_value(world, ONE, plan)


def hopeful_refinement(job, journal, case):
    """Training changes nothing and the pilot promises everything. Certifying is real."""

    def train(job, resources, journal, total, start, focus):
        return Trained(Policies.single(Retrained(version=total)), total, 0.0)

    def plan(job, resources, trained, verification, leg_models, shunned):
        hope = {"probability": 1.0, "value": 1.0, "optimum": 1.0, "route": (), "costs": (), "weakest": None}
        return Candidate(trained, solved(case)[0], Predicted(**hope))

    with (
        patch.multiple(pipeline, train=train, verify=lambda *given: (None, None), plan=plan),
        patch.object(Job, "training_done", lambda job, trained, total: trained.steps >= total),
        patch("roomwise.refinement.run_pilot", lambda *given: PilotRun(True, 1.0)),
    ):
        return refine(job, Resources(None, Bars(False)), journal)


def misses_of_refinement(method, confidence, trials=TRIALS, cases=(0, 1), looks=LOOKS, **more):
    misses = 0
    for case in cases:
        (world, deadline), truth = WORLDS[case], solved(case)[1]
        options = {"method": method, "confidence": confidence, "target": truth + 1e-9, "deadline": deadline}
        budgets = {"episodes": 200, "refine": {"rounds": looks - 1}, "compositional": {"steps": 600, "stock": 0}}
        job = prepare(world, None, options | budgets | {"steps": 100} | more)
        for seed in range(case, trials, len(cases)):
            journal, seeded = Unsaved(), replace(job, config=job.config.model_copy(update={"seed": seed}))
            bound = hopeful_refinement(seeded, journal, case).certified.probability
            assert bound > truth or (bound > truth / 3 and journal.attempts == looks)
            misses += bound > truth
            world.opened.clear()
    return misses


def misses_of_hindsight(confidence, trials=TRIALS):
    """The plan takes whichever of twelve equal policies was luckiest in the store that then certifies it."""
    world, truth = WORLDS[0][0], 0.7
    names = [str(version) for version in range(12)]
    policies = Policies({name: Retrained(version=int(name)) for name in names}, dict.fromkeys(names, "all"))
    first, settings, misses = ideal_plan(world, policies), {"confidence": confidence}, 0
    config = prepare(world, None, settings).config
    for seed in range(trials):
        _, store = certified(world, policies, first, seed=seed, certificate=settings, stock=128, tolerance=1)
        plan = plan_from_store(world, policies, first.goal, store, config).plan
        misses += certified(world, policies, plan, store, frugal=True, certificate=settings)[0].probability > truth
        world.opened.clear()
    return misses


def test_the_limits_of_the_full_test():
    assert (allowed(0.99, 1000), allowed(0.8, 1000)) == (21, 240)


@pytest.mark.parametrize("confidence", CONFIDENCES)
@pytest.mark.parametrize("method", ["rollouts", "compositional"])
def test_the_best_of_repeated_looks_covers_the_truth(method, confidence):
    misses = misses_of_refinement(method, confidence)
    print(f"\n{method} at {confidence}: {misses} of {TRIALS} above the truth")
    assert misses <= allowed(confidence)


@pytest.mark.parametrize("confidence", CONFIDENCES)
def test_a_plan_chosen_from_the_store_is_covered_by_that_store(confidence):
    misses = misses_of_hindsight(confidence)
    print(f"\nplans from the store at {confidence}: {misses} of {TRIALS} above the truth")
    assert misses <= allowed(confidence)


def test_it_catches_looks_that_each_spend_the_whole_budget(monkeypatch):
    monkeypatch.setattr(budget, "attempt_delta", lambda confidence, attempt: 1 - confidence)
    misses = misses_of_refinement("rollouts", 0.8, 40, cases=(0,), looks=12, certificate={"looks": 1})
    print(f"\nunshared attempts: {misses} of 40 above the truth")
    assert misses > allowed(0.8, 40)


def test_it_catches_intervals_that_each_spend_the_whole_budget(monkeypatch):
    def unshared(successes, trials, delta):
        return intervals.lower_bound(successes, trials, np.full_like(delta, 0.2))

    monkeypatch.setattr(bounds, "lower_bound", unshared)
    misses = misses_of_hindsight(0.8, 40)
    print(f"\nunshared intervals: {misses} of 40 above the truth")
    assert misses > allowed(0.8, 40)
