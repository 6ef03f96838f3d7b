"""The crossing model and the risk encoder, on samples whose distributions are known."""

import numpy as np
import pytest
import torch

from latent.crossings import risk
from latent.crossings.forecast import Durations, End, Observed, Ways
from latent.crossings.model import CrossingModel, duration_loss
from latent.early_stopping import fit_until_stalled, seeded


def ways_with(danger, shortest, leg=-1):
    zeros = np.zeros(len(danger), np.int64)
    return Ways(np.float32(danger)[:, None], zeros + shortest, zeros, zeros + leg, zeros > 0, zeros > 0)


def test_it_predicts_a_leg_that_it_never_saw_by_the_class_at_the_entrance():
    """Class 1 fails with the leg's danger. The class then flips, and a crossing takes 0 to 2 steps too many."""
    random, count = np.random.default_rng(0), 6000
    danger, shortest = random.choice([0, 0.2, 0.6, 0.8], count), random.integers(5, 30, count)
    before = (random.random(count) < 0.3).astype(int)
    end = np.where(random.random(count) < danger * before, End.HIT, End.TARGET)
    seen = Observed(np.arange(count), before, end, shortest + random.integers(3, size=count), 1 - before)
    with seeded(0):
        model = CrossingModel.fitted(ways_with(danger, shortest), seen, 1, 2, "home")
    forecast = CrossingModel.from_bytes(model.to_bytes()).predict(ways_with([0.4, 5], 17))
    assert forecast.endings[:, :, End.HIT] == pytest.approx(np.array([[0, 0.4], [0, 0.8]]), abs=0.08)
    assert forecast.following[0] == pytest.approx(np.array([[0, 1], [1, 0]]), abs=0.01)
    assert forecast.first[0] == pytest.approx([0.7, 0.3], abs=0.03)
    assert forecast.mean_steps()[0] == pytest.approx([18, 18], abs=0.15)
    assert forecast.quantiles(3)[0, 0].tolist() == [17, 18, 19]


def test_an_embedding_tells_legs_apart_on_its_own_map_alone():
    leg = np.arange(600) % 2 * 7
    seen = Observed(np.arange(600) // 2, 0 * leg, np.where(leg, End.HIT, End.TARGET), 0 * leg + 3, 0 * leg - 1)
    with seeded(0):
        model = CrossingModel.fitted(ways_with(0 * leg, 1, leg), seen, 1, 1, "home")
    asked = ways_with([0, 0], 1, np.array([0, 7]))
    assert model.moved("home").predict(asked).endings[:, 0, End.HIT] == pytest.approx([0, 1], abs=0.03)
    assert model.moved("elsewhere").predict(asked).endings[:, 0, End.HIT] == pytest.approx([0.5, 0.5], abs=0.2)


def test_durations_agree_with_their_loss_and_their_own_chances():
    # Two logistics at log 1.5 and log 2.5 with slope 1: the second step has (5/8 - 1/2) and (1/2 - 3/8).
    mixture = np.float32([[0, 0], np.log([1.5, 2.5]), [1, 1]])[None]
    loss = duration_loss(torch.tensor(mixture), *torch.tensor([[1.5], [2.5]]).log())
    durations = Durations(np.array([4]), mixture, 60)
    (chances,), steps = durations.chances(), 4 + np.arange(60)
    assert [chances[1], np.exp(-loss.item()), chances.sum()] == pytest.approx([1 / 8, 1 / 8, 1], abs=1e-6)
    assert [*durations.mean(), *durations.discounted(0.9)] == pytest.approx([chances @ steps, chances @ 0.9**steps])
    assert (
        durations.quantiles(20)[0].tolist() == steps[chances.cumsum().searchsorted(np.arange(0.025, 1, 0.05))].tolist()
    )


def test_the_classes_order_entrances_by_the_risk_that_their_leg_does_not_tell():
    with seeded(0):
        summaries, legs = torch.randn(4000, 5), torch.randn(4000, 1)
        summaries[:, 0] = legs[:, 0]
        failed = (torch.rand(4000, 1) < (2 * summaries[:, 1:2] + legs - 1).sigmoid()).long()
        encoder = risk.fit_encoder(summaries, legs, failed, torch.arange(4000) % 6 == 0, 4)
        risk.set_thresholds([encoder], [summaries])
    classes = encoder(summaries)
    assert (np.diff([failed[classes == number].float().mean() for number in range(4)]) > 0.1).all()
    assert np.corrcoef(classes, summaries[:, 1])[0, 1] > 0.8


def test_fitting_keeps_the_weights_that_held_out_rows_like_best():
    """Training pulls the weight from 0 to 3, past the held-out optimum at 1."""
    layer, targets = torch.nn.Linear(1, 1, bias=False), torch.tensor([3.0, 1.0] * 300)
    layer.weight.data.zero_()
    fit_until_stalled(layer, lambda rows: (layer.weight[0] - targets[rows]) ** 2, targets == 1)
    assert layer.weight.item() == pytest.approx(1, abs=0.1)
