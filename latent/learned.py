"""A learned room policy, frozen."""

import hashlib
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from latent.inputs import pack, to_inputs
from latent.protocol import Decision, Inputs, LatentModel, Task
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

    @property
    def bits(self) -> int:
        return self.model.bits

    @torch.inference_mode()
    def decide(self, observation: Observation) -> Decision:
        """Where the actor reads a clock and the observation has none, it acts as at the beginning of a room."""
        inputs = to_inputs(pack(observation, self.task.space))
        if self.task.clocked and CLOCK not in inputs:
            inputs[CLOCK] = torch.zeros(len(next(iter(inputs.values()))), dtype=torch.int32)
        codes, actions = self.choose(inputs)
        return Decision(codes.numpy(), actions.numpy())

    def choose(self, inputs: Inputs) -> tuple[torch.Tensor, torch.Tensor]:
        """Codes [n] and actions [n]. A masked action gives way to the best allowed one. Exports trace this."""
        features, scores = self.actor(inputs)
        codes = self.model.encode(features, scores)
        actions = self.model.table()[codes]
        if ALLOWED in inputs:
            allowed = inputs[ALLOWED]
            best = scores.masked_fill(~allowed, -torch.inf).argmax(1)
            actions = torch.where(allowed.gather(1, actions[:, None])[:, 0], actions, best)
        return codes, actions

    @torch.inference_mode()
    def predict(self, codes: np.ndarray) -> np.ndarray | None:
        chances = self.model.predict(torch.tensor(codes, dtype=torch.int64))
        return None if chances is None else chances.double().numpy()

    def tensors(self) -> dict[str, torch.Tensor]:
        parts = {"actor": self.actor.state_dict(), "model": self.model.state_dict()}
        return {f"{part}.{name}": tensor for part, state in parts.items() for name, tensor in state.items()}

    def fingerprint(self) -> str:
        rainbow, latent = self.task.settings.rainbow, self.task.settings.latent
        digest = hashlib.sha256(repr((rainbow.dueling, rainbow.values, rainbow.trust, latent.policy)).encode())
        for name, tensor in sorted(self.tensors().items()):
            digest.update(f"{name}{tuple(tensor.shape)}".encode() + tensor.numpy().tobytes())
        return digest.hexdigest()
