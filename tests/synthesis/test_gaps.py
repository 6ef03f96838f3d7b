"""The direct bounds on the model's error cover the truth, and a collapsed code wins nothing."""

from types import SimpleNamespace

import numpy as np
import pytest

from latent.policies import Policies
from synthesis.logic.goals import compile_goal
from synthesis.planning.search import find_plan
from synthesis.settings import VerifySettings
from synthesis.simulation.records import Ending
from synthesis.simulation.rollouts import run_episodes
from synthesis.verification.gaps import controller_gap, leg_gaps
from synthesis.verification.verify import verify
from tests.synthesis.tabular import ONE, QUICK, TablePolicy, corridors, graph_of, random_world, true_value

RING = graph_of(">s", "s>t", "t>s", "s>u", "t>u", "u>goal", delay=1)


@pytest.mark.parametrize("episodes", [10, 200])
def test_the_gaps_miss_the_truth_no_more_often_than_they_may(episodes):
    world, repeats, delta = random_world(RING, 0), 200, 0.2
    plan = find_plan(world, ONE, compile_goal("F goal", RING), QUICK, seed=0).plan
    truth = np.array([true_value(world, ONE, plan), true_value(world, ONE, plan, 0.9)])
    ran = run_episodes(world, ONE, plan, np.arange(repeats * episodes), QUICK.sampling).episodes
    won, group = ran.ending == Ending.SUCCESS, np.arange(repeats).repeat(episodes)
    values, wrong = won * 0.9**ran.elapsed, SimpleNamespace(probability=0.9, value=0.1)
    ends = []
    for one in range(repeats):
        measured = SimpleNamespace(
            successes=won[group == one].sum(), value=values[group == one].mean(), episodes=episodes
        )
        gap = controller_gap(wrong, measured, 1 - delta, delta)
        ends.append([gap.probability, gap.value])
    by_leg = leg_gaps(np.tile([[0.9], [0.1]], repeats), group, won, values, delta).transpose(2, 0, 1)
    assert by_leg == pytest.approx(np.array(ends))
    error = np.array([0.9, 0.1]) - truth
    missed = ((error < by_leg[..., 0]) | (error > by_leg[..., 1])).any(1)
    assert missed.mean() <= delta
    assert np.ptp(by_leg, axis=2).max() < 2.5 / episodes**0.5
    assert gap.bounds.probability == max(np.abs(gap.probability))


def test_a_collapsed_code_has_the_least_loss_and_no_information():
    world = random_world(graph_of(">s", "s>goal"), 0, cells=6, danger=0.05)
    world.chances[..., :6] = 8 * np.roll(np.eye(6), 1, 1)[np.arange(12) % 6, None, None] + 2
    world.chances[:] /= world.chances.sum(-1, keepdims=True)
    honest, collapsed = (
        verify(world, Policies.single(TablePolicy(codes=codes)), QUICK, seed=0)[0].policies[0]
        for codes in (np.arange(12), np.zeros(12, int))
    )
    assert collapsed.transition_loss < honest.transition_loss
    assert abs(collapsed.information) < 0.02 < 0.15 < honest.information


def test_a_model_that_knows_the_rooms_beats_the_constant():
    world = corridors(graph_of(">s", "s>t", "t>goal"), {("s>t", "t>goal"): 0.5})
    skill = verify(world, ONE, QUICK.model_copy(update={"verify": VerifySettings(per_leg=2000)}), seed=0)[0].skill
    assert skill.log_loss == pytest.approx(skill.without_class) and skill.log_loss < skill.constant - 0.1
    assert skill.value_error < 0.03
