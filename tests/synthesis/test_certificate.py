from dataclasses import dataclass, replace

import numpy as np
import pytest
from scipy.stats import binom

from synthesis.certificates.budget import attempt_delta
from synthesis.certificates.protocol import fingerprint, fresh_seeds
from synthesis.intervals import lower_bound, upper_bound
from synthesis.logic.goals import compile_goal
from synthesis.planning.solving import best_plan
from synthesis.results import Failures
from synthesis.settings import CertificateSettings
from tests.synthesis.separable import certify
from tests.synthesis.tabular import (
    HIT,
    ONE,
    QUICK,
    TIMEOUT,
    TablePolicy,
    TabularSimulator,
    TabularWorld,
    corridors,
    exact_estimates,
    graph_of,
)

LINE = graph_of(">s", "s>t", "t>s", "t>goal", delay=1)
PLAN = best_plan(*exact_estimates(corridors(LINE), ONE), compile_goal("F goal", LINE), QUICK.planner)
RISKY = corridors(LINE, {(">s", "s>t"): 0.9, ("s>t", "t>goal"): {"t>goal": 0.8, HIT: 0.1, TIMEOUT: 0.1}})


def test_the_bounds_are_clopper_and_pearsons():
    assert lower_bound([0, 10, 3], 10, 0.025) == pytest.approx([0, 0.025**0.1, 0.06674], abs=1e-5)
    assert upper_bound([0, 10, 3], 10, 0.025) == pytest.approx([1 - 0.025**0.1, 1, 0.65245], abs=1e-5)


@pytest.mark.parametrize("trials", [1, 7, 300])
def test_no_true_probability_is_missed_more_often_than_delta(trials):
    counts, truths = np.arange(trials + 1), np.linspace(0.001, 0.999, 500)[:, None]
    missed = (binom.pmf(counts, trials, truths) * (lower_bound(counts, trials, 0.05) > truths)).sum(axis=1)
    assert 0.045 < missed.max() <= 0.05


def test_all_attempts_together_stay_within_the_budget():
    assert 0.00999 < sum(attempt_delta(0.99, attempt) for attempt in range(1, 5000)) < 0.01
    with pytest.raises(ValueError, match="from 1"):
        attempt_delta(0.99, 0)


def test_a_perfect_controller_gets_what_its_share_of_the_budget_allows():
    world = corridors(LINE)
    for attempt, trips, delta in ((1, 1, 0.005), (3, 1, 0.01 / 12), (1, 5, 0.001)):
        certificate, measured = certify(world, ONE, PLAN, QUICK, seed=0, attempt=attempt, trips=trips)
        assert (certificate.delta, certificate.probability) == pytest.approx((delta, (delta / 2) ** (1 / 2000)))
        assert certificate.collision == pytest.approx(1 - certificate.probability)
    assert (measured.successes, measured.value, measured.steps) == (2000, pytest.approx(0.99**4), 4000)
    assert (certificate.controller, certificate.world) == (fingerprint(PLAN, ONE), world.fingerprint())
    assert certificate.controller != fingerprint(PLAN, ONE.single(TablePolicy(1)))
    assert certificate.compliant is measured.violations is None


def test_it_says_how_and_where_episodes_failed():
    certificate, measured = certify(RISKY, ONE, PLAN, QUICK, seed=0, attempt=1)
    assert 0.66 < certificate.probability < 0.72 and 0.19 < certificate.collision < 0.25
    first, second = measured.failures
    hits = measured.collisions - second.hit
    assert first == Failures("s", hits, 0, 0, {"hit": hits}, first.examples)
    assert second.examples["timeout"] == measured.examples["timeout"][0]
    assert measured.examples["hit"][0] in (first.examples["hit"], second.examples["hit"])
    assert second.timeout == measured.timeouts == 2000 - measured.successes - measured.collisions
    assert [leg.probability for leg in measured.legs] == pytest.approx([0.9, 0.8], abs=0.03)
    assert measured.legs[1].value == pytest.approx(0.99 * measured.legs[1].probability)
    assert {name: len(seeds) for name, seeds in measured.examples.items()} == {
        "success": 3,
        "hit": 200,
        "timeout": min(second.timeout, 200),
    }


def test_only_the_same_question_gets_the_same_episodes():
    asked = {"world": RISKY, "policies": ONE, "plan": PLAN, "seed": 0, "attempt": 1}
    late = replace(PLAN, goal=replace(PLAN.goal, deadline=9))
    changes = {"world": corridors(LINE), "policies": ONE.single(TablePolicy(1)), "plan": late, "seed": 1, "attempt": 2}
    seeds = fresh_seeds(**asked)(0, 1000)
    assert np.array_equal(seeds, fresh_seeds(**asked)(0, 1000))
    for name, other in changes.items():
        assert not np.isin(fresh_seeds(**asked | {name: other})(0, 1000), seeds).any()
    assert set(certify(RISKY, ONE, PLAN, QUICK, seed=0, attempt=1)[1].examples["success"]) < set(seeds)


def test_a_hit_that_was_survived_is_a_collision():
    certificate, _ = certify(replace(RISKY, lives=9), ONE, PLAN, QUICK, seed=0, attempt=1)
    assert certificate.probability > 0.99 and certificate.collision > 0.19


def test_an_episode_that_was_cut_short_counts_against_both_bounds():
    few = QUICK.model_copy(update={"certificate": CertificateSettings(episodes=20)})
    certificate, measured = certify(corridors(LINE, {("s>t", "t>goal"): {"t>s": 1}}), ONE, PLAN, few, seed=0, attempt=1)
    assert (certificate.probability, certificate.collision, measured.timeouts) == (0, 1, 20)
    assert measured.collisions == 0


class Strict(TabularSimulator):
    def step(self, actions, targets):
        step = super().step(actions, targets)
        return step._replace(broken=2 * step.hit.astype(np.int64))


@dataclass(frozen=True)
class Ruled(TabularWorld):
    rule_names = ("never broken", "no bumping")

    def simulator(self, size):
        return Strict(self, size)


def test_rules_of_conduct_get_a_third_bound():
    certificate, measured = certify(Ruled(**vars(replace(RISKY, lives=9))), ONE, PLAN, QUICK, seed=0, attempt=1)
    assert measured.violations == {"never broken": 0, "no bumping": measured.collisions}
    assert measured.compliant == 2000 - measured.collisions
    assert certificate.compliant == pytest.approx(lower_bound(measured.compliant, 2000, 0.005 / 3))
    assert 0.75 < certificate.compliant < 0.8
