import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from latent.dqn.losses import project
from latent.dqn.networks import QNetwork
from latent.dqn.rainbow import Rainbow
from latent.inputs import pack, to_inputs, unpack
from latent.protocol import Batch
from latent.sparse import BitLinear
from rooms.protocol import ALLOWED

PLAIN = {"double": False, "dueling": False, "distributional": False, "noisy": False, "gap": 0}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def inputs_of(task, states, **more):
    observation = {"bits": np.eye(20, dtype=np.uint8)[states], "floats": np.zeros((len(states), 2)), **more}
    return to_inputs(pack(observation, task.space))


def batch_of(task, states, actions, returns, discounts, later, advice=None):
    count = len(states)
    return Batch(
        inputs_of(task, states),
        torch.tensor(actions),
        torch.tensor(returns, dtype=torch.float32),
        torch.tensor(discounts, dtype=torch.float32),
        inputs_of(task, later),
        torch.ones(count),
        torch.tensor(advice or [-1] * count),
    )


@settings(max_examples=25)
@given(st.integers(1, 200), st.integers(1, 40), st.floats(0, 1), st.integers(0, 99))
def test_the_sparse_layer_equals_a_dense_one(size, width, density, seed):
    packed = torch.from_numpy(
        np.packbits(np.random.default_rng(seed).random((7, size)) < density, 1, bitorder="little")
    )
    layer, gradient = BitLinear(size, width), torch.randn(7, width)
    dense = unpack(packed, len(layer.weight))
    out = layer(packed)
    out.backward(gradient)
    torch.testing.assert_close(out, dense @ layer.weight)
    torch.testing.assert_close(layer.weight.grad, dense.T @ gradient)


def test_projection_against_numbers_worked_on_paper():
    support, chances = torch.tensor([-1.0, 0.0, 1.0]), torch.tensor([[0.2, 0.3, 0.5]] * 3).T
    # Atoms move to -0.25, 0.25, 0.75; then all to 0.5; then past the top.
    projected = project(chances, torch.tensor([0.25, 0.5, 5.0]), torch.tensor([0.5, 0.0, 1.0]), support)
    expected = [[0.05, 0.15 + 0.225 + 0.125, 0.075 + 0.375], [0, 0.5, 0.5], [0, 0, 1]]
    torch.testing.assert_close(projected.T, torch.tensor(expected))


def test_dueling_is_value_plus_centred_advantage(task):
    network = QNetwork(task(rainbow=PLAIN | {"dueling": True}))
    hidden = torch.randn(5, 32)
    streams = hidden @ network.head.mean[:, :-1].T + network.head.mean[:, -1]
    value, advantage = streams[:, :1], streams[:, 1:]
    torch.testing.assert_close(network.scores(hidden), value + advantage - advantage.mean(1, keepdim=True))


@pytest.mark.parametrize("noisy", [False, True])
def test_noise_acts_while_training_and_never_after(task, noisy):
    made = task(rainbow={"noisy": noisy})
    network, inputs = QNetwork(made), inputs_of(made, [0, 1])
    assert torch.equal(network(inputs)[1], network(inputs)[1]) != noisy
    network.eval()
    assert torch.equal(network(inputs)[1], network(inputs)[1])


@pytest.mark.parametrize(("double", "expected"), [(False, 0.9), (True, 0.1)])
def test_double_chooses_with_one_network_and_values_with_the_other(task, double, expected):
    made = task(rainbow=PLAIN | {"double": double})
    learner, batch = Rainbow(made), batch_of(made, [0], [0], [0.0], [1.0], [1])
    learner.td_target(batch)
    for network, values in ((learner.actor, [0.8, 0.0, 0.0]), (learner.target, [0.1, 0.9, 0.2])):
        network.head.mean.data.zero_()[:, -1] = torch.tensor(values)
    assert learner.td_target(batch).item() == pytest.approx(expected)


def two_states(made):
    """In state 0, action 0 leads on and the others end with 0.4 and 0. In state 1, action 2 wins half the time."""
    steps = [(0, 0, 0, 0.9, 1), (0, 1, 0.4, 0, 0), (0, 2, 0, 0, 0), (1, 0, 0, 0, 0), (1, 1, -1, 0, 0)]
    return batch_of(made, *map(list, zip(*steps, (1, 2, 1, 0, 0), (1, 2, 0, 0, 0), strict=True)))


@pytest.mark.parametrize("part", [None, "double", "dueling", "distributional", "noisy"])
def test_each_part_learns_the_exact_values_of_a_small_mdp(task, part):
    made = task(rainbow=PLAIN | {"rate": 0.02} | ({part: True} if part else {}))
    learner, batch = Rainbow(made), two_states(made)
    for update in range(300):
        learner.learn(batch, update / 300)
    values = learner.actor.eval()(inputs_of(made, [0, 1]))[1]
    torch.testing.assert_close(values, torch.tensor([[0.45, 0.4, 0], [0, -1, 0.5]]), atol=0.02, rtol=0)
    if part == "distributional":
        chances = learner.actor.outputs(learner.actor.features(inputs_of(made, [1])))[2, :, 0].softmax(0)
        assert chances[learner.actor.support > 0.75].sum().item() == pytest.approx(0.5, abs=0.02)


def test_advantage_learning_widens_a_gap_and_keeps_the_best_value(task):
    made = task(rainbow=PLAIN | {"rate": 0.02, "gap": 0.4})
    learner, batch = Rainbow(made), two_states(made)
    for update in range(400):
        learner.learn(batch, update / 400)
    values = learner.actor(inputs_of(made, [0]))[1][0, :2]
    assert values.tolist() == pytest.approx([0.45, 0.45 - 0.05 / (1 - 0.4)], abs=0.01)


def test_advice_decides_between_equal_actions(task):
    made = task(advised=True)
    learner, batch = Rainbow(made), batch_of(made, [0] * 3, [0, 1, 2], [0] * 3, [0] * 3, [0] * 3, [2, 2, -1])
    for update in range(30):
        learner.learn(batch, update / 30)
    assert learner.actor.eval()(inputs_of(made, [0]))[1].softmax(1).argmax() == 2


def test_a_shield_rules_out_actions(task):
    made = task()
    allowed = np.eye(3, dtype=bool)
    assert QNetwork(made)(inputs_of(made, [0] * 3, **{ALLOWED: allowed}))[1].argmax(1).tolist() == [0, 1, 2]
