"""An agent as one ONNX model: the policy, the rules' table and the shield."""

import json

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from rooms.errors import InputError
from roomwise.deploy.writer import to_onnx
from roomwise.scenarios.actions import Named, Signs
from roomwise.scenarios.actor import Actor
from roomwise.scenarios.product import ProductAutomaton, automaton, check
from roomwise.scenarios.referee import preferred
from roomwise.scenarios.settings import ScenarioSettings
from roomwise.scenarios.tables import CompiledRules


class Guarded(nn.Module):
    """(observation, state, sensed) to (action, next_state). An episode's first state is 0."""

    def __init__(self, actor: Actor, kinds: Named | Signs, settings: ScenarioSettings, table: ProductAutomaton) -> None:
        super().__init__()
        self.actor, self.kinds, self.settings = actor, kinds, settings
        self.sensors = [table.events.index(name) for name in table.sensors]
        self.after, self.blocked = torch.as_tensor(table.after), torch.as_tensor(table.blocked)
        self.bits = torch.as_tensor(np.concatenate([table.blocked, table.requested, table.memory], 1, dtype=np.float32))
        best = preferred(~table.blocked, table.requested)
        if isinstance(self.kinds, Signs):
            # The nearest allowed action depends only on the state and on the sign of the blocked one.
            edges = [np.full((len(best), self.kinds.index + 1), sign * self.kinds.dead_zone) for sign in (-1, 0, 1)]
            stand_ins = np.stack([self.kinds.replace(edge, best)[:, -1] for edge in edges], 1).astype(np.float32)
        else:
            stand_ins = self.kinds.replace(np.zeros(len(best)), best)[:, None].repeat(best.shape[1], 1)
        self.stand_ins = torch.as_tensor(stand_ins)

    def forward(self, observation: Tensor, state: Tensor, sensed: Tensor) -> tuple[Tensor, Tensor]:
        for index, sensor in enumerate(self.sensors):
            state = torch.where(sensed[:, index], self.after[:, sensor][state], state)
        action = self.actor(torch.cat([observation, self.bits[state]], 1) if self.settings.visible else observation)
        value = action[:, self.kinds.index] if isinstance(self.kinds, Signs) else action
        if isinstance(self.kinds, Signs) and self.settings.mode != "watch":
            value = torch.where(value.abs() < self.kinds.dead_zone, 0.0, value)
        if self.settings.mode == "shield":
            event = self._event(value)
            value = torch.where(self.blocked[state, event], self.stand_ins[state, event], value)
        if isinstance(self.kinds, Signs):
            chosen = torch.arange(action.shape[1]) == self.kinds.index
            return torch.where(chosen, value[:, None], action), self.after[state, self._event(value)]
        return value, self.after[state, self._event(value)]

    def _event(self, value: Tensor) -> Tensor:
        if isinstance(self.kinds, Named):
            return torch.as_tensor(self.kinds.event_of)[value - self.kinds.start]
        zone = self.kinds.dead_zone
        return 1 + (value >= zone).long() - (value <= -zone).long()


def agent_to_onnx(actor: Actor, rules: CompiledRules, settings: ScenarioSettings, space: spaces.Space) -> bytes:
    """The policy, the rules' automaton and the shield as one ONNX model. `space` is the unwrapped observation space."""
    if not (isinstance(space, spaces.Box) and len(space.shape) == 1 and isinstance(rules.actions, Named | Signs)):
        raise InputError("only an agent with flat Box observations and with named or signed actions can be exported")
    table = automaton(rules)
    if settings.mode == "shield" and (findings := check(rules, shielded=True).findings):
        raise InputError(f"an exported shield must always have an action, but {findings[0]}", rules.program.file)
    example = {
        "observation": np.zeros((2, *space.shape), np.float32),
        "state": np.zeros(2, np.int64),
        "sensed": np.zeros((2, len(table.sensors)), np.bool_),
    }
    metadata = {"sensors": json.dumps(table.sensors), "rules": rules.fingerprint}
    return to_onnx(Guarded(actor, rules.actions, settings, table), example, ["action", "next_state"], metadata)
