import pytest
import torch

from latent.inputs import flat_size
from latent.protocol import Label, LatentBatch
from latent.wae.losses import transition_loss
from latent.wae.model import Autoregressive, Critic, WaeMdp, WaeTrainer, to_bits
from rooms.errors import InputError


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def probabilities(distribution, context, bits):
    return torch.distributions.Bernoulli(logits=distribution.logits(context, bits)).log_prob(bits).sum(1).exp()


def test_samples_follow_the_autoregressive_distribution():
    distribution, context = Autoregressive(3, 8), torch.randn(8)
    distribution.out.data *= 8
    chances = probabilities(distribution, context, to_bits(torch.arange(8), 3))
    shares = (distribution.sample(context.expand(20_000, 8)) @ torch.tensor([1.0, 2, 4])).long().bincount(
        minlength=8
    ) / 20_000
    assert chances.sum().item() == pytest.approx(1, abs=1e-5)
    assert chances.max() > 2 * chances.min()
    torch.testing.assert_close(shares, chances, atol=0.012, rtol=0)


def test_predictions_are_the_networks_own_distribution(task):
    model, codes = WaeMdp(task(latent={"bits": 8}), 4), torch.arange(32)
    matrix, states = model.predict(codes), to_bits(codes, 5)
    context = model.context(model.state_action(states[7:8], model.table()[7:8]))
    expected = probabilities(model.successor, context, states) * model.ending(context).softmax(1)[0, -1]
    torch.testing.assert_close(matrix[7, :32], expected)
    torch.testing.assert_close(matrix.sum(1), torch.ones(32))
    torch.testing.assert_close(model.predict(torch.tensor([7, 30, 2]))[0, :3], expected[[7, 30, 2]])


def test_a_critic_finds_a_known_wasserstein_distance():
    critic = Critic(2, 16)
    real, modelled = torch.tensor([[1.0, 1.0]]).expand(64, 2), torch.tensor([[1.0, 0.0]]).expand(64, 2)
    optimiser = torch.optim.Adam(critic.parameters(), 0.01)
    for _ in range(200):
        optimiser.zero_grad()
        (50 * critic.penalty(real, modelled) - critic.distance(real, modelled)).backward()
        optimiser.step()
    assert critic.distance(real, modelled).item() == pytest.approx(1, abs=0.06)


def corridor(made, count=128):
    """Three cells in a row. The middle one ends badly a quarter of the time, and the last reaches the goal."""
    cells = torch.randint(3, (count,))
    bad = (cells == 1) & (torch.rand(count) < 0.25)
    labels = torch.where(bad, Label.BAD, torch.where(cells == 2, Label.GOAL, -1))
    eye, scores = torch.eye(4), torch.tensor([[0.0, 0.5, 0.0]]).expand(count, 3)
    observations = torch.eye(flat_size(made.space))[cells]
    actions = torch.ones(count, dtype=torch.long)
    return LatentBatch(eye[cells], scores, actions, -bad.float(), labels, eye[cells + 1], scores, observations)


@pytest.mark.parametrize("policy", ["taught", "distilled"])
def test_it_learns_a_small_chain(task, policy):
    made = task(latent={"bits": 9, "width": 32, "policy": policy, "rate": 0.01})
    model = WaeMdp(made, 4)
    for update in range(200):
        model.learn(corridor(made), update / 200)
    # An idle bit can flip at any update, so the transitions get the last word.
    model.encoder.requires_grad_(False)
    for update in range(80):
        losses = model.learn(corridor(made), update / 80)
    codes = model.encode(torch.eye(4)[:3], torch.tensor([[0.0, 0.5, 0.0]] * 3))
    assert model.table()[codes].tolist() == [1, 1, 1]
    expected = [[0, 1, 0, 0, 0, 0], [0, 0, 0.75, 0, 0.25, 0], [0, 0, 0, 1, 0, 0]]
    torch.testing.assert_close(model.predict(codes), torch.tensor(expected), atol=0.06, rtol=0)
    # Only the middle cell leaves anything to chance: two draws there differ 3/8 of the time, by a label and a code.
    bits = 1 + int(codes[2]).bit_count()
    assert losses["transition"] == pytest.approx(bits / 8, abs=bits / 12)


def test_the_last_fit_learns_each_action_and_leaves_the_encoder(task):
    model, count = WaeMdp(task(latent={"bits": 8, "width": 16}), 4), 10_000
    codes, actions = torch.randint(2, (count,)), torch.randint(2, (count,))
    # Action 0 leads to the other code. Action 1 ends the crossing, badly 3 times in 10.
    labels = torch.where(actions == 0, -1, torch.where(torch.rand(count) < 0.3, Label.BAD, Label.GOAL))
    before = model.encoder[0].weight.clone()
    model.fit_transitions(codes, actions, labels, 1 - codes, torch.arange(count) % 6 == 0)
    chances = model.transitions(torch.arange(2), torch.arange(2))
    torch.testing.assert_close(chances, torch.tensor([[0, 1, 0, 0, 0], [0, 0, 0.7, 0.3, 0]]), atol=0.04, rtol=0)
    assert torch.equal(model.encoder[0].weight, before)


@pytest.mark.parametrize("critic", [False, True])
def test_the_regularisers_shape_the_encoder_alone(task, critic):
    made = task(latent={"bits": 8, "transition_critic": critic})
    model, batch = WaeMdp(made, 4), corridor(made)
    for name in ("transition", "steady_state"):
        figures, _ = WaeTrainer(model).losses(batch)
        parts = [model.encoder[0].bias, model.successor.bias, model.prior.bias]
        encoder, *others = torch.autograd.grad(figures[name], parts, allow_unused=True)
        assert encoder.abs().sum() > 0 and others == [None, None]


def test_the_transition_distance_pulls_each_bit_toward_the_modelled_one():
    real = torch.tensor([[1.0, 1.0, 0.0]], requires_grad=True)
    distance = transition_loss(real, torch.tensor([[1.0, 0.0, 1.0]]))
    assert distance.item() == 2
    assert torch.autograd.grad(distance, real)[0].tolist() == [[-1, 1, -1]]


def test_too_few_bits_for_the_actions_are_refused(task):
    with pytest.raises(InputError, match="latent.bits of at least 6"):
        WaeMdp(task(latent={"bits": 5}), 4)
