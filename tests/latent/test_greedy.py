"""The compiled greedy action is the torch network's."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from gymnasium import spaces

from latent import storage
from latent.crossings.risk import RiskEncoder
from latent.dqn.networks import QNetwork
from latent.learned import LatentPolicy
from latent.networks import Veto
from latent.policies import Policies, Trained
from latent.protocol import Task
from latent.settings import LearningSettings
from latent.wae.model import WaeMdp

BITS, ACTIONS = 104, 5


def policy_with(veto=None, **rainbow):
    torch.manual_seed(0)
    task = Task(spaces.Dict(view=spaces.MultiBinary(BITS)), ACTIONS, LearningSettings(rainbow=rainbow))
    actor = QNetwork(task).eval().requires_grad_(False)
    for weight in actor.parameters():
        weight.normal_(0, 0.3)
    width = task.settings.rainbow.width
    return LatentPolicy(task, actor, WaeMdp(task, width), width, veto=veto)


def views(count):
    return (np.random.default_rng(0).random((count, BITS)) < 0.2).astype(np.uint8)


def reflexes(policy, view, slots=1):
    actions = np.full(len(view), -1)
    policy.reflex(slots)({"view": view}, np.arange(len(view)), actions, np.zeros(len(view), bool), actions.copy())
    return actions


@pytest.mark.parametrize(
    "rainbow",
    [
        {},
        {"width": 7, "layers": 1},
        {"width": 70, "layers": 3, "atoms": 51},
        {"distributional": False, "dueling": False},
    ],
)
def test_it_takes_the_networks_actions_for_new_and_remembered_views(rainbow):
    policy, view = policy_with(Veto("view", torch.rand(16, ACTIONS) / 10), **rainbow), np.tile(views(3000), (2, 1))
    expected = policy.decide({"view": view}).actions
    assert len(set(expected)) > 1
    assert (reflexes(policy, view) != expected).mean() < 0.001


@pytest.mark.parametrize("rainbow", [{}, {"width": 64, "distributional": False}])
def test_it_gives_the_risk_encoders_classes_where_they_are_asked_for(rainbow):
    policy, view = policy_with(Veto("view", torch.rand(16, ACTIONS)), **rainbow), np.tile(views(1000), (2, 1))
    risk, summaries = RiskEncoder(policy.width, 6).requires_grad_(False), torch.tensor(policy.summarise({"view": view}))
    risk.centre, risk.scale = summaries.mean(0), 1 / (summaries.std(0) + 0.1)
    risk.thresholds = risk.score(summaries).quantile(torch.arange(1, 6) / 6) + 1e-4
    policy, classed = replace(policy, risk=risk), np.arange(2000) % 3 > 0
    expected = policy.decide({"view": view}).codes >> policy.model.bits << policy.model.bits
    actions, codes = np.full((2, 2000), -1)
    policy.reflex(1)({"view": view}, np.arange(2000), actions, classed, codes)
    assert len(set(expected)) == 6 and (codes != np.where(classed, expected, -1)).mean() < 0.002


def test_a_veto_rules_an_action_out_and_is_stored():
    penalties = torch.zeros(8, ACTIONS)
    penalties[0, :-1] = 100
    view, free = views(200), policy_with()
    stored = storage.dump(Trained(Policies.single(policy_with(Veto("view", penalties))), 0, 0.0))
    policy = storage.load(stored).policies.members["all"]
    expected = np.where(view[:, -8], ACTIONS - 1, free.decide({"view": view}).actions)
    assert (policy.decide({"view": view}).actions == expected).all() and (reflexes(policy, view) == expected).all()
    assert policy.fingerprint() != free.fingerprint()


def test_bits_that_a_world_has_gained_since_are_not_read():
    policy, view = policy_with(), views(200)
    longer = np.column_stack([view, view[::-1, :16]])
    assert (policy.decide({"view": longer}).actions == policy.decide({"view": view}).actions).all()
    assert (reflexes(policy, longer) == reflexes(policy, view)).all()
    with pytest.raises(ValueError, match="expected 13 bytes"):
        reflexes(policy, view[:, :50])
