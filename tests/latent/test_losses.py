"""Each loss against a number worked out on paper."""

from math import log

import pytest
from torch import tensor

from latent.dqn.losses import advantage_returns, categorical_td_loss, imitation_loss, squared_td_loss
from latent.wae.losses import (
    distillation_loss,
    gradient_penalty,
    likelihood_loss,
    reconstruction_loss,
    transition_loss,
    wasserstein_estimate,
)


def test_advantage_learning_charges_a_share_of_the_clipped_gap():
    values = tensor([[0.5, 0.4, -1.0]] * 3)
    returns = advantage_returns(tensor([1.0] * 3), values, tensor([0, 1, 2]), alpha=0.5, max_gap=0.4)
    assert returns.tolist() == pytest.approx([1, 1 - 0.5 * 0.1, 1 - 0.5 * 0.4])


def test_squared_td_loss():
    losses, errors = squared_td_loss(tensor([1.0, 0.0]), tensor([0.5, 2.0]))
    assert (losses.tolist(), errors.tolist()) == ([0.25, 4], [0.5, -2])


def test_categorical_td_loss():
    # The prediction (1/4, 1/4, 1/2) has mean 1/4, and the target (1/2, 0, 1/2) has mean 0.
    logits, targets = tensor([[0.0], [0.0], [log(2)]]), tensor([[0.5], [0.0], [0.5]])
    loss, error = categorical_td_loss(logits, targets, tensor([-1.0, 0.0, 1.0]))
    assert (loss.item(), error.item()) == pytest.approx((log(4) / 2 + log(2) / 2, 0.25))


def test_imitation_loss_skips_steps_with_no_advice():
    losses = imitation_loss(tensor([[0.0, log(3)]] * 3), tensor([0, 1, -1]))
    assert losses.tolist() == pytest.approx([log(4), log(4 / 3), 0])


def test_reconstruction_loss_is_in_standard_units():
    actual = tensor([1.0, 5.0])  # -1 and 1 in standard units
    assert reconstruction_loss(tensor([0.0, 0.0]), actual).item() == pytest.approx(1)
    assert reconstruction_loss(tensor([-1.0, 0.5]), actual).item() == pytest.approx(0.25 / 2)


def test_likelihood_loss():
    # The bits are set with probabilities 3/4 and 1/2, so the rows have probabilities 3/8 and 1/8.
    logits, bits = tensor([[log(3), 0.0]] * 2), tensor([[1.0, 0.0], [0.0, 1.0]])
    assert likelihood_loss(logits, bits).item() == pytest.approx((log(8 / 3) + log(8)) / 2)
    assert likelihood_loss(logits, bits, tensor([False, True])).item() == pytest.approx(log(8) / 2)


def test_distillation_loss():
    # At this temperature the teacher is (1/5, 4/5). The student is (1/4, 3/4).
    loss = distillation_loss(tensor([[0.0, log(3)]]), tensor([[0.0, log(2)]]), temperature=0.5)
    assert loss.item() == pytest.approx(0.2 * log(4) + 0.8 * log(4 / 3))


def test_transition_loss_is_the_mean_hamming_distance():
    assert transition_loss(tensor([[1.0, 0.0], [1.0, 1.0]]), tensor([[0.0, 1.0], [1.0, 0.0]])).item() == 1.5


def test_wasserstein_estimate():
    assert wasserstein_estimate(tensor([[[1.0], [3.0]], [[0.0], [1.0]]])).item() == 2 - 0.5


def test_gradient_penalty_spares_slopes_below_one():
    assert gradient_penalty(tensor([[3.0, 4.0], [0.3, 0.4]])).item() == (5 - 1) ** 2 / 2
