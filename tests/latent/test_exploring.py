import numpy as np
import pytest
import torch
from gymnasium import spaces

from latent.dqn.replay import RECORD, ReplayBuffer, ReplaySample
from latent.networks import Numbers
from latent.protocol import Label
from latent.settings import TrainingSettings
from latent.training.exploring import CELL, ExitSeeker, Novelty
from rooms.protocol import ALLOWED, NONE

SPACE = spaces.Dict({"x": spaces.Box(-np.inf, np.inf, (2,))})


def explorer(**settings):
    training = TrainingSettings(exit_reward=1, life_cost=0, **settings)
    return ExitSeeker(SPACE, 3, 16, training, np.random.default_rng(0))


def test_random_actions_are_held_take_their_share_and_fade_with_success():
    searching = explorer(hold=64)

    def random_steps():
        return np.array([searching.overrule({}, np.full(16, -1)) for _ in range(4000)])

    actions = random_steps()
    assert (actions >= 0).reshape(-1, 4).mean(0) == pytest.approx([0.3, 0.6, 1, 0.1], abs=0.04)
    repeats = (actions[1:] == actions[:-1]).mean(0)
    assert repeats[2] > 0.9 and repeats[14] == pytest.approx(1 / 3, abs=0.03)
    for _ in range(10):
        searching.record(np.full(16, Label.GOAL))
    assert (random_steps() >= 0).mean() == pytest.approx(0.0675, abs=0.02)


def test_a_held_action_gives_way_to_a_shield():
    searching, shield = explorer(hold=64), {ALLOWED: np.tile([True, False, True], (16, 1))}
    assert {int(a) for _ in range(50) for a in searching.overrule(shield, np.zeros(16, int))} == {0, 2}


def test_novelty_does_not_depend_on_units_and_notices_a_flag_that_never_varied():
    random = np.random.default_rng(0)
    novelty = Novelty(SPACE, random)
    for _ in range(2):
        novelty.visit({"x": (random.standard_normal((4000, 2)) * [1e-3, 0]).astype(np.float32)})
    usual, far, flagged = novelty.rarity(novelty.visit({"x": np.float32([[1e-4, 0], [8e-3, 0], [1e-4, 1]])}))
    assert usual < 0.2 and far == flagged == 1


def test_optimism_on_paper():
    """A cell seen 4 times has the chance 0.2 / 2 of an exit, and staying alive is worth 0.3. An ending gets neither."""
    searching = explorer(novelty=0.2)
    searching.novelty.counts[7] = 4

    def brightened():
        sample = ReplaySample(np.arange(2), np.arange(2), np.zeros(2), np.array([0.9, 0]), np.ones(2))
        searching.brighten(sample, {CELL: np.array([7, 7])}, 0.0)
        return [*sample.returns, *sample.discounts]

    assert brightened() == pytest.approx([0.1 * 0.3 + 0.9 * 0.1, 0, 0.81, 0])
    for _ in range(200):
        searching.record(np.array([Label.GOAL] * 4 + [Label.BAD] + [NONE] * 11))
    assert brightened() == pytest.approx([0.1 * 0.8 / 2, 0, 0.9, 0], abs=1e-4)


@pytest.mark.parametrize(("label", "rewards"), [(Label.BAD, [0, -0.01, -0.01]), (Label.GOAL, [0, 0, 0])])
def test_hints_are_scaled_and_used_only_after_a_vain_search(label, rewards):
    searching, records = explorer(hint_after=32, discount=0.99), np.zeros((3, 16), RECORD)
    records["hint"] = -250
    searching.record(np.array([label] + [NONE] * 15))
    for step in records:
        searching.guide(step)
    assert records["reward"][:, 0] == pytest.approx(rewards)


def test_a_return_stops_before_a_random_action():
    replay = ReplayBuffer(100, 1, 3, 0.5, True)
    for reward, random in [(1, True), (2, False), (4, True), (8, False)]:
        records = np.zeros(1, RECORD)
        records["reward"], records["random"] = reward, random
        replay.add({}, records)
    sample = replay.sample(1, np.random.default_rng(0))
    assert (sample.returns[0], sample.discounts[0], sample.later[0]) == (2, 0.25, 2)


def test_running_moments_are_those_of_all_batches_together():
    numbers, values = Numbers({"x": 2}, 4), np.random.default_rng(0).normal([100, 0], [5, 1e-3], (90, 2))
    for batch in np.split(np.sort(values, 0), [1, 30]):
        numbers.observe({"x": torch.tensor(batch)})
    assert numbers.mean.numpy() == pytest.approx(values.mean(0), rel=1e-4)
    assert 1 / numbers.scale.numpy() == pytest.approx(values.std(0), rel=1e-3)
