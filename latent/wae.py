"""The networks of a WAE-MDP (Delgrange, Nowé and Pérez, 2023). Its losses are in `latent.wae_losses`."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from torch.nn import functional

from latent.inputs import flat_size
from latent.networks import binarise
from latent.protocol import Label, LatentBatch, Task
from rooms.errors import InputError

if TYPE_CHECKING:
    from latent.wae_losses import WaeTrainer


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

    def log_chance(self, context: Tensor, bits: Tensor) -> Tensor:
        return functional.logsigmoid((2 * bits - 1) * self.logits(context, bits)).sum(-1)

    @torch.no_grad()
    def sample(self, context: Tensor) -> Tensor:
        """[n, bits] of 0 and 1."""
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
        """[n, bits] of 0 and 1, differentiable in the learned bits."""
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

    def joined(self, states: Tensor, actions: Tensor) -> Tensor:
        return torch.cat([2 * states - 1, functional.one_hot(actions, self.actions).float()], 1)

    @torch.no_grad()
    def predict(self, codes: Tensor) -> Tensor:
        states = to_bits(codes, self.bits)
        context = self.context(self.joined(states, self.table()[codes]))
        ending = self.ending(context).softmax(1)
        # Codes that begin alike share their factors, so each distinct prefix is evaluated once.
        logs = torch.zeros(len(codes), len(codes), device=codes.device)
        for bit in range(self.bits):
            prefixes, prefix_of = (codes % 2**bit).unique(return_inverse=True)
            shifts = (2 * to_bits(prefixes, bit) - 1) @ self.successor.into[:bit]
            logits = torch.cat(
                [(part[:, None] + shifts).relu_() @ self.successor.out[bit] for part in context.split(64)]
            )
            logs += functional.logsigmoid((2 * states[:, bit] - 1) * (logits + self.successor.bias[bit])[:, prefix_of])
        return torch.cat([logs.exp() * ending[:, -1:], ending[:, :-1]], 1)

    def learn(self, batch: LatentBatch, progress: float) -> dict[str, float]:
        from latent.wae_losses import WaeTrainer

        self.trainer = self.trainer or WaeTrainer(self)
        return self.trainer.learn(batch, progress)
