import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces

from latent.inputs import pack, to_inputs
from latent.protocol import Batch, Task
from latent.settings import LearningSettings
from latent.tabular import QTable, ValueIteration
from rooms.protocol import CLOCK


def table_task(*choices, actions=2):
    space = spaces.Dict({"state": spaces.MultiBinary(sum(choices))})
    return Task(space, actions, LearningSettings(training={"life_cost": 0}), clocked=True, choices=choices)


def seen(task, states, clock=0):
    bits = np.eye(task.choices[0], dtype=np.uint8)[states]
    return to_inputs(pack({"state": bits, CLOCK: np.zeros(len(bits), int) + clock}, task.space))


def show(learner, task, steps, clock=0, timeouts=False):
    """Count (state, action, reward, successor or -1) for each of `steps`."""
    states, actions, rewards, later = np.array(steps).T
    goes_on, ones = torch.tensor(later >= 0).float(), torch.ones(len(states))
    inputs, actions = seen(task, states, clock), torch.tensor(actions)
    batch = Batch(inputs, actions, torch.tensor(rewards).float(), goes_on, seen(task, later), ones, -ones.long())
    learner.count(batch, torch.full((len(states),), timeouts))


def test_exact_counts_of_frozen_lake_give_its_known_optimum():
    """With 100 steps the best policy reaches the goal of the 4 by 4 lake with probability 0.7442."""
    task, table = table_task(16, actions=4), gymnasium.make("FrozenLake-v1").unwrapped.P
    learner = ValueIteration(task)
    steps = [
        (state, action, int(reward), -1 if ends else later)
        for state in range(16)
        for action in range(4)
        for _, later, reward, ends in table[state][action]
    ]
    show(learner, task, steps * 500)
    show(learner, task, [(0, 0, 0, -1)], clock=99, timeouts=True)
    learner.solve()
    assert learner.actor(seen(task, [0]))[1].max() == pytest.approx(0.7442, abs=0.001)


def test_it_gambles_only_when_the_safe_way_is_too_long():
    """From state 0, action 0 reaches the exit in three steps, and action 1 in one with probability 1/2."""
    task = table_task(3)
    learner = ValueIteration(task)
    show(learner, task, [(0, 0, 0, 1), (1, 0, 0, 2), (2, 0, 1, -1), (0, 1, 1, -1), (0, 1, 0, -1)] * 100)
    show(learner, task, [(0, 0, 0, -1)], clock=9, timeouts=True)
    # A last step cannot show that it would have gone on, so its other outcomes must not count either.
    show(learner, task, [(0, 1, 1, -1)] * 100, clock=9)
    learner.solve()
    values, actions = learner.actor(seen(task, [0] * 11, np.arange(11)))[1].max(1)
    assert actions.tolist() == [0] * 8 + [1] * 2 + [0]
    assert values[[7, 8]].tolist() == pytest.approx([1, 0.5], abs=0.002)


def test_every_combination_of_choices_is_its_own_state():
    bits = [np.r_[np.eye(2)[a], np.eye(3)[b], np.eye(4)[c]] for a, b, c in np.ndindex(2, 3, 4)]
    assert sorted(QTable(table_task(2, 3, 4)).state(torch.tensor(np.array(bits)).float()).tolist()) == list(range(24))
