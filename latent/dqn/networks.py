"""The Q-network of Rainbow DQN."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from latent.networks import Trunk, binarise, mask
from latent.protocol import Inputs, Label, Task

_UNLIKELY = 6.0
"""In log-odds."""


class Head(nn.Module):
    """The last layer, with factorised noise on its weights while training (Fortunato et al., 2018)."""

    def __init__(self, width: int, outputs: int, noisy: bool) -> None:
        super().__init__()
        # The bias is the last column.
        self.mean = nn.Parameter(torch.empty(outputs, width + 1).uniform_(-0.1, 0.1) / math.sqrt(width))
        self.spread = nn.Parameter(torch.full((outputs, width + 1), 0.1 / math.sqrt(width))) if noisy else None

    def weights(self) -> Tensor:
        if self.spread is None or not self.training:
            return self.mean
        noise = torch.randn(sum(self.mean.shape), device=self.mean.device)
        rows, columns = (noise.sign() * noise.abs().sqrt()).split(list(self.mean.shape))
        return torch.addcmul(self.mean, self.spread, torch.outer(rows, columns))


class QNetwork(nn.Module):
    """Maps inputs to features and action scores. With `policy = "direct"` the features are the latent bits' logits."""

    support: Tensor

    def __init__(self, task: Task) -> None:
        super().__init__()
        settings, latent = task.settings.rainbow, task.settings.latent
        self.actions, self.dueling, self.trust = task.actions, settings.dueling, settings.trust
        self.atoms = settings.atoms if settings.distributional else 1
        self.register_buffer("support", torch.linspace(*settings.values, self.atoms), persistent=False)
        self.trunk = Trunk(
            task.space, settings.width, settings.layers, settings.normalise, task.clocked, settings.bitmap
        )
        self.widen: nn.Module | None = None
        if latent.policy == "direct":
            bits = latent.bits - len(Label)
            self.narrow = nn.Linear(settings.width, bits)
            self.widen = nn.Sequential(nn.Linear(bits, settings.width), nn.ReLU())
        self.head = Head(settings.width, (task.actions + self.dueling) * self.atoms, settings.noisy)
        if self.atoms > 1 and (training := task.settings.training).life_cost == 0:
            # Only shaping leads to returns outside this range. Bootstrapping would be slow to clear their atoms.
            outside = (self.support < -1e-6) | (self.support > training.exit_reward + 1e-6)
            self.head.mean.data.view(-1, self.atoms, settings.width + 1)[..., -1] -= _UNLIKELY * outside
        self.imitation = nn.Linear(settings.width, task.actions) if task.advised else None

    def forward(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        features = self.features(inputs)
        return features, mask(self.score_features(features), inputs)

    def score_features(self, features: Tensor) -> Tensor:
        return self.scores(self.hidden(features))

    def features(self, inputs: Inputs) -> Tensor:
        return self.trunk(inputs) if self.widen is None else self.narrow(self.trunk(inputs))

    def hidden(self, features: Tensor) -> Tensor:
        return features if self.widen is None else self.widen(2 * binarise(features) - 1)

    def outputs(self, hidden: Tensor) -> Tensor:
        """[actions, atoms, n]: the logits of each action's return, or with one atom its value.

        The batch comes last, because a softmax over a short last axis cannot use the processor's vector units.
        """
        weights = self.head_weights()
        return torch.addmm(weights[:, -1:], weights[:, :-1], hidden.T).unflatten(0, (self.actions, self.atoms))

    def head_weights(self) -> Tensor:
        """[actions * atoms, width + 1]: the last layer, with its bias as the last column."""
        weights = self.head.weights().unflatten(0, (-1, self.atoms))
        if self.dueling:
            # Value plus centred advantage is linear, so it is applied to the weights and not to every sample.
            weights = weights[:1] + weights[1:] - weights[1:].mean(0, keepdim=True)
        return weights.flatten(0, 1)

    def values(self, outputs: Tensor) -> Tensor:
        """Q-values [n, actions], from `outputs` [actions, atoms, n]."""
        return (outputs[:, 0] if self.atoms == 1 else self.support @ outputs.softmax(1)).T

    def scores(self, hidden: Tensor, outputs: Tensor | None = None) -> Tensor:
        """[n, actions]: Q plus `trust` times the imitated teacher's log-probability. `outputs` saves their cost."""
        values = self.values(self.outputs(hidden) if outputs is None else outputs)
        if self.imitation is None:
            return values
        return values + self.trust * functional.log_softmax(self.imitation(hidden), 1)
