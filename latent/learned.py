"""A learned room policy, frozen."""

import hashlib
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from latent.crossings.risk import RiskEncoder, summarise
from latent.dqn.greedy import greedy
from latent.inputs import pack, to_inputs
from latent.networks import Veto
from latent.protocol import ActionModelling, Decision, Inputs, LatentModel, Reflex, Task
from latent.wae.model import WaeMdp
from rooms.protocol import ALLOWED, CLOCK, Observation


@dataclass(frozen=True, eq=False)
class LatentPolicy:
    """The actor and the model's encoder make a code, and the action is looked up by that code alone."""

    task: Task
    actor: nn.Module
    model: LatentModel
    width: int
    """The number of the actor's features."""
    on_bits: bool = True
    """False where a shield may overrule the table."""
    risk: RiskEncoder | None = None
    """It adds the top bits of the code, which are the risk class. The action does not depend on them."""
    veto: Veto | None = None

    @property
    def bits(self) -> int:
        return self.model.bits + self.risk_bits

    @property
    def risk_bits(self) -> int:
        return self.risk.bits if self.risk else 0

    def reflex(self, slots: int) -> Reflex | None:
        """The greedy action for batches of `slots`, compiled, where the code only repeats that action."""
        repeats = type(self) is LatentPolicy and type(self.model) is WaeMdp and self.model.encodes_action
        return greedy(self.actor, self.veto, self.risk, self.model.bits, slots) if repeats else None

    @torch.inference_mode()
    def decide(self, observation: Observation) -> Decision:
        codes, actions = self.choose(self._inputs(observation))
        return Decision(codes.numpy(), actions.numpy())

    def _inputs(self, observation: Observation) -> Inputs:
        """Where the actor reads a clock and the observation has none, it acts as at the beginning of a room."""
        inputs = to_inputs(pack(observation, self.task.space))
        if self.task.clocked and CLOCK not in inputs:
            inputs[CLOCK] = torch.zeros(len(next(iter(inputs.values()))), dtype=torch.int32)
        return inputs

    def _scores(self, inputs: Inputs) -> tuple[torch.Tensor, torch.Tensor]:
        features, scores = self.actor(inputs)
        return features, self.veto.apply(scores, inputs) if self.veto else scores

    def choose(self, inputs: Inputs) -> tuple[torch.Tensor, torch.Tensor]:
        """Codes [n] and actions [n]. A masked action gives way to the best allowed one. Exports trace this."""
        features, scores = self._scores(inputs)
        codes = self.model.encode(features, scores)
        actions = self.model.table()[codes]
        if ALLOWED in inputs:
            allowed = inputs[ALLOWED]
            best = scores.masked_fill(~allowed, -torch.inf).argmax(1)
            actions = torch.where(allowed.gather(1, actions[:, None])[:, 0], actions, best)
        if self.risk:
            codes = codes + self.risk(summarise(features, scores)) * 2**self.model.bits
        return codes, actions

    @torch.inference_mode()
    def summarise(self, observation: Observation) -> np.ndarray:
        """[n, width + 1]: what a risk encoder reads of a batch of n observations."""
        return summarise(*self._scores(self._inputs(observation))).numpy()

    @torch.inference_mode()
    def predict(self, codes: np.ndarray) -> np.ndarray | None:
        chances = self.model.predict(torch.tensor(codes, dtype=torch.int64) % 2**self.model.bits)
        return None if chances is None else chances.double().numpy()

    @torch.inference_mode()
    def transitions(self, codes: np.ndarray) -> np.ndarray | None:
        """[n, action, n + Label]: as `predict` for each action, or None if the model knows the policy's alone."""
        if not isinstance(model := self.model, ActionModelling):
            return None
        states = torch.tensor(codes, dtype=torch.int64)
        by_action = [model.transitions(states, torch.full_like(states, action)) for action in range(self.task.actions)]
        return torch.stack(by_action, 1).double().numpy()

    def tensors(self) -> dict[str, torch.Tensor]:
        parts = {"actor": self.actor.state_dict(), "model": self.model.state_dict()}
        parts |= {"risk": self.risk.state_dict()} if self.risk else {}
        parts |= {"veto": {self.veto.key: self.veto.penalties}} if self.veto else {}
        return {f"{part}.{name}": tensor for part, state in parts.items() for name, tensor in state.items()}

    def fingerprint(self) -> str:
        rainbow, latent = self.task.settings.rainbow, self.task.settings.latent
        digest = hashlib.sha256(repr((rainbow.dueling, rainbow.values, rainbow.trust, latent.policy)).encode())
        for name, tensor in sorted(self.tensors().items()):
            digest.update(f"{name}{tuple(tensor.shape)}".encode() + tensor.numpy().tobytes())
        return digest.hexdigest()
