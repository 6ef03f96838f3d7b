"""The WAE-MDP (Delgrange, Nowé and Pérez, 2023): its networks, and the trainer that fits them.

Likelihood fits the transition network and the prior. The Wasserstein regularisers shape the encoder alone: if they also
train those two networks, they exploit the critic's errors and undo the fit.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from latent.adam import Adam
from latent.early_stopping import fit_until_stalled
from latent.inputs import flat_size
from latent.networks import binarise
from latent.protocol import FeatureScoring, Label, LatentBatch, Task
from latent.wae import losses
from rooms.errors import InputError

_NO_LABEL = len(Label)
_PENALTY_WEIGHT = 10.0
_STEPS_PER_UPDATE = 50
"""The last fit of the transition network takes at most one update for this many steps of its sample."""
_OBSERVATION_WEIGHT = 4.0
"""A few bits explain little of an observation, so its loss needs more weight to compete for them."""
_DISTILLATION_TEMPERATURE = 0.01
"""In units of value."""


def mlp(inputs: int, width: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, outputs))


def to_bits(codes: Tensor, count: int) -> Tensor:
    """[n] numbers as [n, count] floats, lowest bit first."""
    return (codes[:, None] // 2 ** torch.arange(count, device=codes.device) % 2).float()


class Autoregressive(nn.Module):
    """A distribution over bits in which each depends on a context and on the bits before it (NADE)."""

    def __init__(self, bits: int, width: int) -> None:
        super().__init__()
        self.into = nn.Parameter(0.3 * torch.randn(bits, width))
        self.out = nn.Parameter(torch.randn(bits, width) / width)
        self.bias = nn.Parameter(torch.zeros(bits))

    def logits(self, context: Tensor, bits: Tensor) -> Tensor:
        """[..., bits]: each bit's log-odds, given `context` [..., width] and the earlier of `bits` [..., bits]."""
        earlier = torch.ones(len(self.bias), len(self.bias), device=bits.device).tril(-1)
        hidden = (context[..., None, :] + ((2 * bits - 1)[..., None, :] * earlier) @ self.into).relu_()
        return (hidden * self.out).sum(-1) + self.bias

    @torch.no_grad()
    def sample(self, context: Tensor) -> Tensor:
        """A draw [n, bits] of 0 and 1 for each row of `context` [n, width]."""
        noise = torch.rand(len(context), len(self.bias), device=context.device).logit_(1e-6)
        hidden, signs = context.clone(), []
        for into, out, shift in zip(self.into, self.out, (noise + self.bias).T, strict=True):
            signs.append(torch.addmv(shift, hidden.relu(), out).sign_())
            hidden.addr_(signs[-1], into)
        return (torch.stack(signs, 1) > 0).float()


class WaeMdp(nn.Module):
    """A latent state is a label or, while the crossing goes on, a code of `bits` bits."""

    actions_by_code: Tensor
    bits_by_action: Tensor
    place_values: Tensor

    def __init__(self, task: Task, features: int) -> None:
        super().__init__()
        self.settings, self.actions = task.settings.latent, task.actions
        self.bits, width = self.settings.bits - len(Label), self.settings.width
        self.action_bits = (task.actions - 1).bit_length() if self.settings.policy == "taught" else 0
        self.encodes_action = self.action_bits > 0
        if self.action_bits >= self.bits:
            raise InputError(f"{task.actions} actions need latent.bits of at least {self.action_bits + len(Label) + 1}")
        self.encoder: nn.Module = nn.Identity()
        if self.settings.policy != "direct":
            self.encoder = mlp(features + 1, width, self.bits - self.action_bits)
        self.context = mlp(self.bits + task.actions, width, width)
        self.ending = nn.Sequential(nn.ReLU(), nn.Linear(width, len(Label) + 1))
        self.successor = Autoregressive(self.bits, width)
        self.prior = Autoregressive(self.bits, width)
        self.reward = mlp(self.bits + task.actions, width, 1)
        self.decoder = mlp(self.bits, width, 1 + flat_size(task.space))
        self.student = mlp(self.bits, width, task.actions)
        codes = torch.arange(2**self.bits)
        self.register_buffer("actions_by_code", (codes % 2**self.action_bits).clamp(max=task.actions - 1))
        self.register_buffer("bits_by_action", to_bits(torch.arange(task.actions), self.action_bits), persistent=False)
        self.register_buffer("place_values", 2.0 ** torch.arange(self.bits), persistent=False)
        self.trainer: WaeTrainer | None = None

    def state(self, features: Tensor, scores: Tensor) -> Tensor:
        """Latent states [n, bits] of 0 and 1, differentiable in the learned bits. Arguments are as for `encode`."""
        if self.settings.policy == "direct":
            return binarise(features)
        value, action = scores.max(1, keepdim=True)
        learned = binarise(self.encoder(torch.cat([features, value.clamp(-2, 2).mul_(4)], 1)))
        return torch.cat([self.bits_by_action[action[:, 0]], learned], 1)

    def encode(self, features: Tensor, scores: Tensor) -> Tensor:
        return self.codes(self.state(features, scores))

    def codes(self, states: Tensor) -> Tensor:
        return (states @ self.place_values).long()

    def table(self) -> Tensor:
        return self.actions_by_code

    def tabulate(self, actor: nn.Module) -> None:
        if self.settings.policy == "direct" and isinstance(actor, FeatureScoring):
            states = to_bits(torch.arange(2**self.bits), self.bits)
            self.actions_by_code = actor.score_features(2 * states - 1).argmax(1)

    def state_action(self, states: Tensor, actions: Tensor) -> Tensor:
        """[n, bits + actions]: `states` [n, bits] as -1 and 1, then `actions` [n] one-hot."""
        return torch.cat([2 * states - 1, functional.one_hot(actions, self.actions).float()], 1)

    def predict(self, codes: Tensor) -> Tensor:
        return self.transitions(codes, self.table()[codes])

    @torch.no_grad()
    def transitions(self, codes: Tensor, actions: Tensor) -> Tensor:
        states = to_bits(codes, self.bits)
        context = self.context(self.state_action(states, actions))
        ending = self.ending(context).softmax(1)
        # Codes that begin alike share their factors, so each distinct prefix is evaluated once.
        logs = torch.zeros(len(codes), len(codes), device=codes.device)
        for bit in range(self.bits):
            prefixes, prefix_of = (codes % 2**bit).unique(return_inverse=True)
            shifts = (2 * to_bits(prefixes, bit) - 1) @ self.successor.into[:bit]
            parts = [(part[:, None] + shifts).relu_() @ self.successor.out[bit] for part in context.split(64)]
            logits = torch.cat(parts) + self.successor.bias[bit]
            logs += functional.logsigmoid((2 * states[:, bit] - 1) * logits[:, prefix_of])
        return torch.cat([logs.exp() * ending[:, -1:], ending[:, :-1]], 1)

    def learn(self, batch: LatentBatch, progress: float) -> dict[str, float]:
        self.trainer = self.trainer or WaeTrainer(self)
        return self.trainer.learn(batch, progress)

    def fit_transitions(
        self, codes: Tensor, actions: Tensor, labels: Tensor, next_codes: Tensor, held_out: Tensor
    ) -> None:
        pairs, later = self.state_action(to_bits(codes, self.bits), actions), to_bits(next_codes, self.bits)
        goes_on, ending = labels < 0, torch.where(labels < 0, _NO_LABEL, labels)

        def surprise(rows: Tensor) -> Tensor:
            context, bits = self.context(pairs[rows]), later[rows]
            signed = (2 * bits - 1) * self.successor.logits(context, bits)
            label = functional.cross_entropy(self.ending(context), ending[rows], reduction="none")
            return label - functional.logsigmoid(signed).sum(1) * goes_on[rows]

        networks = nn.ModuleList([self.context, self.ending, self.successor])
        fit_until_stalled(networks, surprise, held_out.cpu(), most_updates=len(codes) // _STEPS_PER_UPDATE)


class Critic(nn.Module):
    """Estimates a Wasserstein distance between two samples. A gradient penalty keeps it 1-Lipschitz."""

    def __init__(self, point: int, width: int) -> None:
        super().__init__()
        self.hidden, self.out = nn.Linear(point, width), nn.Linear(width, 1)

    def distance(self, real: Tensor, modelled: Tensor) -> Tensor:
        return losses.wasserstein_estimate(self.out(self.hidden(torch.stack([real, modelled])).relu()))

    def penalty(self, real: Tensor, modelled: Tensor) -> Tensor:
        """Taken at random points between the two samples. One layer's gradient has a closed form."""
        between = torch.lerp(real, modelled, torch.rand(len(real), 1, device=real.device))
        return losses.gradient_penalty(((self.hidden(between) > 0) * self.out.weight) @ self.hidden.weight)


class WaeTrainer:
    """The optimiser and the critics of a `WaeMdp`, which are not stored with it."""

    def __init__(self, model: WaeMdp) -> None:
        self.model, self.settings = model, model.settings
        width, state, device = self.settings.width, model.bits + len(Label), model.actions_by_code.device
        pair = model.bits + model.actions
        self.critic = Critic(pair + state, width).to(device)
        self.transition_critic = Critic(pair + state, width).to(device) if self.settings.transition_critic else None
        parts = filter(None, (model, self.critic, self.transition_critic))
        self.optimiser = Adam(weight for part in parts for weight in part.parameters())

    def learn(self, batch: LatentBatch, progress: float) -> dict[str, float]:
        terms, loss = self.losses(batch)
        loss.backward()
        self.optimiser.anneal(self.settings.rate, progress)
        self.optimiser.step()
        if self.settings.policy == "distilled":
            with torch.no_grad():
                states = to_bits(torch.arange(2**self.model.bits, device=loss.device), self.model.bits)
                self.model.actions_by_code = self.model.student(2 * states - 1).argmax(1)
        return dict(zip(terms, torch.stack(list(terms.values())).tolist(), strict=True))

    def losses(self, batch: LatentBatch) -> tuple[dict[str, Tensor], Tensor]:
        """Each loss by name, and the weighted sum that is minimised."""
        model, settings = self.model, self.settings
        state = model.state(batch.features, batch.scores)
        later = model.state(batch.next_features, batch.next_scores)
        pair, bits, next_bits = model.state_action(state, batch.actions), state.detach(), later.detach()
        context = model.context(pair)
        goes_on = batch.labels < 0
        ending = torch.where(goes_on, _NO_LABEL, batch.labels)

        decoded = model.decoder(2 * state - 1)
        value = batch.scores.detach().amax(1).clamp(-2, 2)
        terms = {
            "observation": losses.reconstruction_loss(decoded[:, 1:], batch.observations),
            "value": losses.reconstruction_loss(decoded[:, 0], value),
            "reward": functional.mse_loss(model.reward(pair)[:, 0], batch.rewards),
            "label": functional.cross_entropy(model.ending(context), ending),
            "successor": losses.likelihood_loss(model.successor.logits(context, next_bits), next_bits, goes_on),
            "prior": losses.likelihood_loss(model.prior.logits(context.new_zeros(context.shape[1]), bits), bits),
        }
        loss = _OBSERVATION_WEIGHT * terms["observation"] + terms["value"] + terms["reward"]
        loss = settings.reconstruction * loss + terms["label"] + (terms["successor"] + terms["prior"]) / model.bits
        if settings.policy == "distilled":
            student = model.student(2 * state - 1)
            terms["imitation"] = losses.distillation_loss(student, batch.scores, _DISTILLATION_TEMPERATURE)
            loss = loss + 4 * terms["imitation"]
        if settings.wasserstein > 0:
            real = self._with_labels(later, functional.one_hot(ending, _NO_LABEL + 1).float())
            loss = loss + self._regularise(pair, context, real, terms)
        return terms, loss

    def _regularise(self, pair: Tensor, context: Tensor, real: Tensor, terms: dict[str, Tensor]) -> Tensor:
        """The two Wasserstein regularisers, which it adds to `terms`, with the critic's own loss.

        The steady-state distance is between latent steps that begin in encoded states and those that begin in the
        prior's. With gradient reversal, one backward pass has the critic maximise it and the encoder minimise it.
        """
        model, weight = self.model, self.settings.wasserstein
        sampled = model.prior.sample(torch.zeros_like(context))
        with torch.no_grad():
            sampled_pair = model.state_action(sampled, model.table()[model.codes(sampled)])
            contexts = torch.cat([context, model.context(sampled_pair)])
            ending = functional.gumbel_softmax(model.ending(contexts), hard=True)
            modelled, sampled_next = self._with_labels(model.successor.sample(contexts), ending).chunk(2)
        steps, sampled_steps = torch.cat([pair / 2, modelled], 1), torch.cat([sampled_pair / 2, sampled_next], 1)
        terms["steady_state"], loss = self._contest(self.critic, steps, sampled_steps)
        if self.transition_critic is None:
            terms["transition"] = losses.transition_loss(real, modelled)
            return loss + weight * terms["transition"]
        given = pair.detach() / 2
        sides = (torch.cat([given, successor], 1) for successor in (real, modelled))
        terms["transition"], contested = self._contest(self.transition_critic, *sides)
        return loss + contested

    def _contest(self, critic: Critic, real: Tensor, modelled: Tensor) -> tuple[Tensor, Tensor]:
        """A critic's distance between two samples [n, size], and the loss that trains it and, reversed, the encoder."""
        if real.requires_grad:
            real.register_hook(lambda gradient: -self.settings.wasserstein * gradient)
        distance = critic.distance(real, modelled)
        return distance, _PENALTY_WEIGHT * critic.penalty(real.detach(), modelled) - distance

    @staticmethod
    def _with_labels(bits: Tensor, ending: Tensor) -> Tensor:
        """Whole latent states: the labels, and the code, which is blank once a label holds."""
        return torch.cat([ending[:, :_NO_LABEL], bits * ending[:, _NO_LABEL:]], 1)
