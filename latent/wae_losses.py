"""Training a WAE-MDP: reconstruction, likelihood, and two Wasserstein regularisers.

Likelihood fits the transition network and the prior. The regularisers shape the encoder alone: given a say in those
two networks, they exploit the critic's errors and undo the fit.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from latent.protocol import Label, LatentBatch
from latent.rainbow import anneal
from latent.wae import WaeMdp, to_bits

_GOES_ON = len(Label)
_PENALTY = 10.0
_DETAIL = 4.0
"""A few bits explain little of an observation, so its loss needs more weight to compete for them."""
_TEMPERATURE = 0.01
"""In units of value: how sharply the student's target follows the teacher's scores."""


class Critic(nn.Module):
    """Estimates a Wasserstein distance between two samples. A gradient penalty keeps it 1-Lipschitz."""

    def __init__(self, point: int, width: int) -> None:
        super().__init__()
        self.hidden, self.out = nn.Linear(point, width), nn.Linear(width, 1)

    def distance(self, real: Tensor, modelled: Tensor) -> Tensor:
        """E f(real) - E f(modelled), which the critic f maximises."""
        scores = self.out(self.hidden(torch.stack([real, modelled])).relu()).mean((1, 2))
        return scores[0] - scores[1]

    def penalty(self, real: Tensor, modelled: Tensor) -> Tensor:
        """E max(0, |grad f| - 1)^2 at random points between the two samples. One layer's gradient has a closed form."""
        between = torch.lerp(real, modelled, torch.rand(len(real), 1, device=real.device))
        slopes = ((self.hidden(between) > 0) * self.out.weight) @ self.hidden.weight
        return (slopes.norm(dim=1) - 1).relu().square().mean()


def hamming(real: Tensor, modelled: Tensor) -> Tensor:
    """The mean number of bits in which rows differ. It is linear in each side, so equal bits have a gradient too."""
    return (real + modelled - 2 * real * modelled).sum(1).mean()


class _Reverse(torch.autograd.Function):
    """The identity, with its gradient times -weight: one backward pass then serves a critic and its opponent."""

    @staticmethod
    def forward(context: torch.autograd.function.FunctionCtx, value: Tensor, weight: float) -> Tensor:
        context.weight = weight  # type: ignore[attr-defined]
        return value.view_as(value)

    @staticmethod
    def backward(context: torch.autograd.function.FunctionCtx, *gradients: Tensor) -> tuple[Tensor, None]:
        return -context.weight * gradients[0], None  # type: ignore[attr-defined]


def unexplained(predicted: Tensor, actual: Tensor) -> Tensor:
    """The share of the variance of `actual` that is left by a prediction in standard units: 1 for predicting 0."""
    centred = actual - actual.mean(0)
    return functional.mse_loss(predicted, centred.mul_((centred.square().mean() + 1e-8).rsqrt()))


class WaeTrainer:
    def __init__(self, model: WaeMdp) -> None:
        self.model, self.settings = model, model.settings
        width, state, device = self.settings.width, model.bits + len(Label), model.actions_by_code.device
        pair = model.bits + model.actions
        self.critic = Critic(pair + state, width).to(device)
        parts = (model, self.critic)
        self.optimiser = torch.optim.Adam([weight for part in parts for weight in part.parameters()], fused=True)

    def learn(self, batch: LatentBatch, progress: float) -> dict[str, float]:
        figures, loss = self.losses(batch)
        loss.backward()
        anneal(self.optimiser, self.settings.rate, progress)
        self.optimiser.step()
        self.optimiser.zero_grad()
        if self.settings.policy == "distilled":
            with torch.no_grad():
                states = to_bits(torch.arange(2**self.model.bits, device=loss.device), self.model.bits)
                self.model.actions_by_code = self.model.student(2 * states - 1).argmax(1)
        return dict(zip(figures, torch.stack(list(figures.values())).tolist(), strict=True))

    def losses(self, batch: LatentBatch) -> tuple[dict[str, Tensor], Tensor]:
        """Each loss by name, and the weighted sum that is minimised."""
        model, settings = self.model, self.settings
        state = model.state(batch.features, batch.scores)
        later = model.state(batch.next_features, batch.next_scores)
        pair = model.joined(state, batch.actions)
        context = model.context(pair)
        ending = torch.where(batch.labels < 0, _GOES_ON, batch.labels)

        decoded = model.decoder(2 * state - 1)
        value = batch.scores.detach().amax(1).clamp(-2, 2)
        figures = {
            "observation": unexplained(decoded[:, 1:], batch.observations),
            "value": unexplained(decoded[:, 0], value),
            "reward": functional.mse_loss(model.reward(pair)[:, 0], batch.rewards),
            "label": functional.cross_entropy(model.ending(context), ending),
            "successor": -(model.successor.log_chance(context, later.detach()) * (ending == _GOES_ON)).mean(),
            "prior": -model.prior.log_chance(context.new_zeros(context.shape[1]), state.detach()).mean(),
        }
        loss = settings.reconstruction * (_DETAIL * figures["observation"] + figures["value"] + figures["reward"])
        loss = loss + figures["label"] + (figures["successor"] + figures["prior"]) / model.bits
        if settings.policy == "distilled":
            teacher = (batch.scores / _TEMPERATURE).softmax(1)
            figures["imitation"] = functional.cross_entropy(model.student(2 * state - 1), teacher)
            loss = loss + 4 * figures["imitation"]
        if settings.wasserstein > 0:
            real = self._with_labels(later, functional.one_hot(ending, _GOES_ON + 1).float())
            loss = loss + self._regularise(pair, context, real, figures)
        return figures, loss

    def _regularise(self, pair: Tensor, context: Tensor, real: Tensor, figures: dict[str, Tensor]) -> Tensor:
        """The transition distance is between the real successor of a step and the modelled ones. The first is a single
        point, so the best Lipschitz critic is the distance from that point, and none need be learned.

        The steady-state distance is between latent steps that begin in encoded states and those that begin in the
        prior's. Its critic's gradient is reversed on the way to the encoder, which so shrinks it.
        """
        model, weight = self.model, self.settings.wasserstein
        imagined = model.prior.sample(torch.zeros_like(context))
        with torch.no_grad():
            imagined_pair = model.joined(imagined, model.table()[model.codes(imagined)])
            contexts = torch.cat([context, model.context(imagined_pair)])
            ending = functional.gumbel_softmax(model.ending(contexts), hard=True)
            modelled, imagined_next = self._with_labels(model.successor.sample(contexts), ending).chunk(2)
        steps, imagined_steps = torch.cat([pair / 2, modelled], 1), torch.cat([imagined_pair / 2, imagined_next], 1)
        figures["transition"] = hamming(real, modelled)
        figures["steady_state"] = self.critic.distance(_Reverse.apply(steps, weight), imagined_steps)
        penalty = self.critic.penalty(steps.detach(), imagined_steps)
        return weight * figures["transition"] - figures["steady_state"] + _PENALTY * penalty

    @staticmethod
    def _with_labels(bits: Tensor, ending: Tensor) -> Tensor:
        """Whole latent states: the labels, and the code, which is blank once a label holds."""
        return torch.cat([ending[:, :_GOES_ON], bits * ending[:, _GOES_ON:]], 1)
