"""The stop rule, on stand-ins for policies whose chances of success are known."""

from types import SimpleNamespace

import numpy as np
import pytest

from latent.dqn.replay import RECORD
from latent.protocol import Label
from latent.training.trials import Trial, Trials
from rooms.protocol import NONE

SLOTS, BUDGET = 256, 1_000_000


@pytest.fixture(autouse=True)
def no_networks(monkeypatch):
    monkeypatch.setattr(Trial, "overrule", lambda trial, packed, actions: actions)


def run(chance_after, done=0):
    """Train a policy whose chance is a function of the steps. Returns the trials, and the chance of the one kept."""
    random, steps = np.random.default_rng(0), 0
    trials = Trials(lambda: SimpleNamespace(chance=chance_after(steps), model=None), SLOTS, done, BUDGET)

    def step(trial):
        succeeds = trial.active & (random.random(SLOTS) < trial.policy.chance)
        return np.where(random.random(SLOTS) < 0.1, np.where(succeeds, Label.GOAL, Label.BAD), NONE)

    while done + steps < BUDGET and trials.hasten((done + steps) / BUDGET) < 1:
        trials.overrule({}, None)
        records, steps = np.zeros(SLOTS, RECORD), steps + SLOTS
        records["label"] = step(trials.current)
        trials.record(records)
    return trials, trials.play_off(step).policy.chance


def test_a_policy_that_never_fails_ends_training_but_later_when_it_is_resumed():
    (first, chance), (resumed, _) = run(lambda steps: 1), run(lambda steps: 1, done=200_000)
    assert (first.stopped, resumed.stopped, chance) == ("solved", "solved", 1)
    assert (first.steps, resumed.steps) == pytest.approx((50_000, 200_000), abs=SLOTS)


def test_a_plateau_ends_training_and_steady_progress_does_not():
    flat, rising = run(lambda steps: min(steps / 40_000, 0.6))[0], run(lambda steps: 0.1 + 0.8 * steps / BUDGET)[0]
    assert flat.stopped == "stalled" and flat.steps < 0.45 * BUDGET
    assert rising.stopped is None


def test_no_success_ends_training_after_a_quarter_of_the_budget():
    trials, _ = run(lambda steps: 0)
    assert trials.report(True) == {"trial": 0, "stopped": "no success", "budget": BUDGET, "failure": "bad"}
    assert trials.steps == pytest.approx(BUDGET / 4, abs=SLOTS)


def test_the_best_policy_outlives_a_collapse():
    assert run(lambda steps: 0.9 if 50_000 < steps < 100_000 else 0.5)[1] == 0.9


def test_quick_successes_do_not_count_before_a_slow_failure_that_began_earlier():
    trial = Trial(SimpleNamespace(model=None), 2)
    trial.join(np.array([True, False]))
    for _ in range(5):
        trial.join(np.array([False, True]))
        trial.record(np.array([NONE, Label.GOAL]))
    assert trial.score == (0, 0)
    trial.record(np.array([Label.BAD, NONE]))
    assert trial.score == (5, 6) and not trial.flawless
