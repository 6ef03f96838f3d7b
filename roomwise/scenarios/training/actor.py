"""A policy's network, and its ONNX export with the rules and the shield. It needs torch, not Stable-Baselines3."""

import json
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from rooms.errors import InputError
from roomwise.deploy.writer import to_onnx
from roomwise.scenarios.compiler.product import ProductAutomaton, automaton, check
from roomwise.scenarios.compiler.tables import CompiledRules
from roomwise.scenarios.language.program import Named, Signs
from roomwise.scenarios.runtime.referee import preferred
from roomwise.scenarios.settings import ScenarioSettings

RULE_SCALE = 0.01
"""A set rule bit is then five times a typical input after scaling. PPO learns a rule in far fewer steps."""


class Scaling(nn.Module):
    """Centres and scales each input, and compresses heavy tails with asinh. It is fixed before training begins."""

    centre: Tensor
    scale: Tensor

    def __init__(self, width: int, rule_bits: int) -> None:
        super().__init__()
        self._own = width - rule_bits
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))

    def fit(self, samples: np.ndarray) -> None:
        centre = np.median(samples, 0)
        usual, widest = np.quantile(np.abs(samples - centre), [0.75, 1], axis=0)
        scale = np.where(usual > 1e-6 * widest, usual, np.where(widest > 0, widest, 1))
        centre[self._own :], scale[self._own :] = 0, RULE_SCALE
        self.centre, self.scale = (torch.as_tensor(part, dtype=torch.float32) for part in (centre, scale))

    def forward(self, inputs: Tensor) -> Tensor:
        scaled = (inputs - self.centre) / self.scale
        # Written out, since torch's ONNX exporter has no asinh.
        return scaled.sign() * (scaled.abs() + (scaled * scaled + 1).sqrt()).log()


class Actor(nn.Module):
    """The deterministic policy: from flat observations [n, width], with the rules' bits last, to the modal actions."""

    def __init__(self, width: int, rule_bits: int, layers: Sequence[int], space: spaces.Space) -> None:
        super().__init__()
        if not (isinstance(space, spaces.Discrete) or (isinstance(space, spaces.Box) and space.is_bounded())):
            raise InputError(f"PPO here needs Discrete or bounded Box actions, not {space}; the wrappers take others")
        self.space, self.scaling, sizes = space, Scaling(width, rule_bits), [width, *layers]
        self.body = nn.Sequential(*(part for pair in pairwise(sizes) for part in (nn.Linear(*pair), nn.Tanh())))
        self.head = nn.Linear(sizes[-1], spaces.flatdim(space))

    def forward(self, inputs: Tensor) -> Tensor:
        outputs = self.head(self.body(self.scaling(inputs)))
        if isinstance(self.space, spaces.Discrete):
            return outputs.argmax(1) + int(self.space.start)
        low, high = (torch.tensor(edge.tolist()) for edge in (self.space.low, self.space.high))
        return outputs.reshape(-1, *low.shape).maximum(low).minimum(high)

    @torch.no_grad()
    def decide(self, rows: np.ndarray) -> np.ndarray:
        return self(torch.from_numpy(rows)).numpy().astype(self.space.dtype)


class ActorWithRules(nn.Module):
    """The actor with the rules' automaton: (observation, state, sensed) to (action, next_state). State 0 is initial."""

    def __init__(
        self, actor: Actor, encoding: Named | Signs, settings: ScenarioSettings, table: ProductAutomaton
    ) -> None:
        super().__init__()
        self.actor, self.encoding, self.settings = actor, encoding, settings
        self.sensors = [table.events.index(name) for name in table.sensors]
        self.after, self.blocked = torch.as_tensor(table.after), torch.as_tensor(table.blocked)
        self.bits = torch.as_tensor(np.concatenate([table.blocked, table.requested, table.memory], 1, dtype=np.float32))
        best = preferred(~table.blocked, table.requested)
        if isinstance(self.encoding, Signs):
            # The nearest allowed action depends only on the state and on the sign of the blocked one.
            edges = [
                np.full((len(best), self.encoding.index + 1), sign * self.encoding.dead_zone) for sign in (-1, 0, 1)
            ]
            replacements = np.stack([self.encoding.replace(edge, best)[:, -1] for edge in edges], 1).astype(np.float32)
        else:
            replacements = self.encoding.replace(np.zeros(len(best)), best)[:, None].repeat(best.shape[1], 1)
        self.replacements = torch.as_tensor(replacements)

    def forward(self, observation: Tensor, state: Tensor, sensed: Tensor) -> tuple[Tensor, Tensor]:
        for index, sensor in enumerate(self.sensors):
            state = torch.where(sensed[:, index], self.after[:, sensor][state], state)
        action = self.actor(torch.cat([observation, self.bits[state]], 1) if self.settings.visible else observation)
        value = action[:, self.encoding.index] if isinstance(self.encoding, Signs) else action
        if isinstance(self.encoding, Signs) and self.settings.mode != "watch":
            value = torch.where(value.abs() < self.encoding.dead_zone, 0.0, value)
        if self.settings.mode == "shield":
            event = self._event(value)
            value = torch.where(self.blocked[state, event], self.replacements[state, event], value)
        if isinstance(self.encoding, Signs):
            chosen = torch.arange(action.shape[1]) == self.encoding.index
            return torch.where(chosen, value[:, None], action), self.after[state, self._event(value)]
        return value, self.after[state, self._event(value)]

    def _event(self, value: Tensor) -> Tensor:
        if isinstance(self.encoding, Named):
            return torch.as_tensor(self.encoding.event_of)[value - self.encoding.start]
        zone = self.encoding.dead_zone
        return 1 + (value >= zone).long() - (value <= -zone).long()


def agent_to_onnx(actor: Actor, rules: CompiledRules, settings: ScenarioSettings, space: spaces.Space) -> bytes:
    """The policy, the rules' automaton and the shield as one ONNX model. `space` is the unwrapped observation space."""
    if not (isinstance(space, spaces.Box) and len(space.shape) == 1 and isinstance(rules.actions, Named | Signs)):
        raise InputError("only an agent with flat Box observations and with named or signed actions can be exported")
    table = automaton(rules)
    if settings.mode == "shield" and (findings := check(rules, shielded=True).findings):
        raise InputError(f"an exported shield must always have an action, but {findings[0]}", rules.program.file)
    example: dict[str, np.ndarray] = {
        "observation": np.zeros((2, *space.shape), np.float32),
        "state": np.zeros(2, np.int64),
        "sensed": np.zeros((2, len(table.sensors)), np.bool_),
    }
    metadata = {"sensors": json.dumps(table.sensors), "rules": rules.fingerprint}
    return to_onnx(ActorWithRules(actor, rules.actions, settings, table), example, ["action", "next_state"], metadata)
