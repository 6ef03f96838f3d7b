"""Rainbow DQN (Hessel et al., 2018). Its n-step returns and priorities are in `latent.replay`."""

import copy

import torch
from torch import Tensor
from torch.nn import functional

from latent.networks import QNetwork, mask
from latent.protocol import Batch, Inputs, Task

_HEATS = 16
_WIDEST_GAP = 0.1
"""Actions that are this much worse than the best need no more help to stand apart (Bellemare et al., 2016)."""


def project(chances: Tensor, returns: Tensor, discounts: Tensor, support: Tensor) -> Tensor:
    """The distribution of `returns + discounts * Z`, with each atom's mass split between its two nearest atoms.

    Z has `chances` [atoms, n] on the evenly spaced `support` [atoms]; `returns` and `discounts` are [n].
    """
    atoms = len(support)
    moved = torch.addcmul(returns - support[0], discounts, support[:, None])
    position = moved.mul_((atoms - 1) / (support[-1] - support[0])).clamp_(0, atoms - 1)
    below = position.floor().clamp_(max=atoms - 2)
    upper = chances * (position - below)
    index = below.long()
    return torch.zeros_like(chances).scatter_add_(0, index, chances - upper).scatter_add_(0, index + 1, upper)


def pick(outputs: Tensor, actions: Tensor) -> Tensor:
    """Each sample's action from `outputs` [actions, atoms, n], as [atoms, n]."""
    return outputs.gather(0, actions.expand(1, outputs.shape[1], -1))[0]


def anneal(optimiser: torch.optim.Optimizer, rate: float, progress: float) -> None:
    for group in optimiser.param_groups:
        group["lr"] = rate * max(1 - progress, 0.02)


class Rainbow:
    def __init__(self, task: Task) -> None:
        self.settings, self.advice = task.settings.rainbow, task.settings.training.advice
        self.actor = QNetwork(task).to(task.settings.training.device)
        self.target: QNetwork | None = None
        self.optimiser = torch.optim.Adam(self.actor.parameters(), eps=1e-6, fused=True)

    @torch.no_grad()
    def explore(self, inputs: Inputs, progress: float) -> Tensor:
        scores = self.actor(inputs)[1]
        # Adding Gumbel noise and taking the largest draws from a softmax. Neighbouring slots differ in temperature.
        heat = torch.arange(len(scores), device=scores.device) % _HEATS * (self.settings.temperature / (_HEATS - 1))
        scores = scores + heat[:, None] * torch.rand_like(scores).log_().neg_().log_().neg_().clamp_(min=-10)
        epsilon = max(self.settings.epsilon, 0.5 * (1 - 10 * progress))
        random = torch.rand(len(scores), 1, device=scores.device) < epsilon
        return torch.where(random, torch.rand_like(scores), scores)

    @torch.no_grad()
    def goal(self, batch: Batch) -> Tensor:
        """What the taken actions' outputs should be: [atoms, n]."""
        # The target network is copied at the first update, so that it starts from any weights loaded before.
        self.target = self.target or copy.deepcopy(self.actor).eval()
        hidden = self.target.hidden(self.target.features(batch.later))
        outputs = self.target.outputs(hidden)
        scores = self.actor(batch.later)[1] if self.settings.double else self.target.scores(hidden, outputs)
        best = pick(outputs, mask(scores, batch.later).max(1).indices)
        if self.actor.atoms == 1:
            return batch.returns + batch.discounts * best
        return project(best.softmax(0), batch.returns, batch.discounts, self.actor.support)

    def learn(self, batch: Batch, progress: float) -> Tensor:
        actor = self.actor
        hidden = actor.hidden(actor.features(batch.inputs))
        outputs = actor.outputs(hidden)
        taken = pick(outputs, batch.actions)
        if self.settings.gap:
            values = actor.values(outputs.detach())
            regret = (values.amax(1) - values.gather(1, batch.actions[:, None])[:, 0]).clamp_(max=_WIDEST_GAP)
            batch = batch._replace(returns=batch.returns - self.settings.gap * regret)
        goal = self.goal(batch)
        if actor.atoms == 1:
            errors = (taken - goal)[0]
            losses = errors.square()
        else:
            logs = taken.log_softmax(0)
            losses = -(goal * logs).sum(0)
            errors = actor.support @ (logs.detach().exp() - goal)
        if actor.imitation is not None:
            logits = actor.imitation(hidden)
            missed = functional.cross_entropy(logits, batch.advice, ignore_index=-1, reduction="none")
            losses, errors = losses + self.advice * missed, errors.abs() + actor.trust * missed

        (batch.weights * losses).mean().backward()
        anneal(self.optimiser, self.settings.rate, progress)
        self.optimiser.step()
        # Cleared afterwards, so that the next step includes what a latent model adds to the gradients meanwhile.
        self.optimiser.zero_grad()
        with torch.no_grad():
            assert self.target is not None
            for slow, fast in zip(self.target.parameters(), actor.parameters(), strict=True):
                slow.lerp_(fast, self.settings.target_rate)
        return errors.detach().abs()
