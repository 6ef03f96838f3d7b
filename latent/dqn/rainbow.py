"""Rainbow DQN (Hessel et al., 2018). Its n-step returns and priorities are in `latent.dqn.replay`."""

import copy

import torch
from torch import Tensor

from latent.adam import Adam
from latent.dqn.losses import advantage_returns, categorical_td_loss, imitation_loss, project, squared_td_loss
from latent.dqn.networks import QNetwork
from latent.networks import mask
from latent.protocol import Batch, Inputs, Task

_TEMPERATURES = 16
_MAX_GAP = 0.1
"""Actions that are this much worse than the best need no more help to stand apart (Bellemare et al., 2016)."""


def pick(outputs: Tensor, actions: Tensor) -> Tensor:
    """Each sample's action from `outputs` [actions, atoms, n], as [atoms, n]."""
    return outputs.gather(0, actions.expand(1, outputs.shape[1], -1))[0]


class Rainbow:
    """The built-in `Learner`. `actor` is the online network."""

    def __init__(self, task: Task) -> None:
        self.settings, self.imitation_weight = task.settings.rainbow, task.settings.training.advice
        self.first_epsilon = 0.0 if task.settings.training.hold else 0.5
        self.actor = QNetwork(task).to(task.settings.training.device)
        self.target: QNetwork | None = None
        self.optimiser = Adam(self.actor.parameters(), eps=1e-6)

    @torch.no_grad()
    def explore(self, inputs: Inputs, progress: float) -> Tensor:
        """Scores [n, actions] whose argmax is Boltzmann exploration, mixed with ε-greedy."""
        if self.actor.trunk.numbers:
            self.actor.trunk.numbers.observe(inputs)
        scores = self.actor(inputs)[1]
        # Adding Gumbel noise and taking the largest draws from a softmax. Neighbouring slots differ in temperature.
        level = torch.arange(len(scores), device=scores.device) % _TEMPERATURES
        temperature = level * (self.settings.temperature / (_TEMPERATURES - 1))
        scores = scores + temperature[:, None] * torch.rand_like(scores).log_().neg_().log_().neg_().clamp_(min=-10)
        epsilon = max(self.settings.epsilon, self.first_epsilon * (1 - 10 * progress))
        random = torch.rand(len(scores), 1, device=scores.device) < epsilon
        return torch.where(random, torch.rand_like(scores), scores)

    @torch.no_grad()
    def td_target(self, batch: Batch) -> Tensor:
        """[atoms, n]: R + gamma * Q'(s', a*), or its distribution. In double DQN the online network picks a*."""
        # The target network is copied at the first update, so that it starts from any weights loaded before.
        self.target = self.target or self._copy_of_actor()
        hidden = self.target.hidden(self.target.features(batch.later))
        outputs = self.target.outputs(hidden)
        scores = self.actor(batch.later)[1] if self.settings.double else self.target.scores(hidden, outputs)
        best = pick(outputs, mask(scores, batch.later).max(1).indices)
        if self.actor.atoms == 1:
            return batch.returns + batch.discounts * best
        return project(best.softmax(0), batch.returns, batch.discounts, self.actor.support)

    def _copy_of_actor(self) -> QNetwork:
        """With weights of its own, and the actor's buffers, so that both standardise their inputs alike."""
        return copy.deepcopy(self.actor, {id(buffer): buffer for buffer in self.actor.buffers()}).eval()

    def learn(self, batch: Batch, progress: float) -> Tensor:
        actor = self.actor
        hidden = actor.hidden(actor.features(batch.inputs))
        outputs = actor.outputs(hidden)
        taken = pick(outputs, batch.actions)
        if self.settings.gap:
            values = mask(actor.values(outputs.detach()), batch.inputs)
            returns = advantage_returns(batch.returns, values, batch.actions, self.settings.gap, _MAX_GAP)
            batch = batch._replace(returns=returns)
        if actor.atoms == 1:
            losses, errors = squared_td_loss(taken[0], self.td_target(batch)[0])
        else:
            losses, errors = categorical_td_loss(taken, self.td_target(batch), actor.support)
        if actor.imitation is not None:
            imitation = imitation_loss(actor.imitation(hidden), batch.advice)
            losses, errors = losses + self.imitation_weight * imitation, errors.abs() + actor.trust * imitation

        (batch.weights * losses).mean().backward()
        self.optimiser.anneal(self.settings.rate, progress)
        # This step includes what a latent model has added to the gradients since the last.
        self.optimiser.step()
        with torch.no_grad():
            assert self.target is not None
            for target, online in zip(self.target.parameters(), actor.parameters(), strict=True):
                target.lerp_(online, self.settings.target_rate)
        return errors.detach().abs()
