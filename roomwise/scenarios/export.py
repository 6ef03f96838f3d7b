"""An agent as one ONNX model: the policy, the rules' table and the shield."""

import io
import json
import warnings
from pathlib import Path

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from rooms.errors import InputError
from roomwise.scenarios.actions import Named, Signs
from roomwise.scenarios.agent import Agent
from roomwise.scenarios.product import Automaton, automaton, check
from roomwise.scenarios.referee import preferred
from roomwise.writing import write_output


class Guarded(nn.Module):
    """(observation, state, sensed) to (action, next_state). An episode's first state is 0."""

    def __init__(self, agent: Agent, table: Automaton) -> None:
        super().__init__()
        self.actor, self.kinds, self.settings = agent.actor, agent.rules.actions, agent.config.scenarios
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
        zone = self.kinds.dead_zone  # type: ignore[attr-defined]
        return 1 + (value >= zone).long() - (value <= -zone).long()


def export_onnx(agent: Agent, out: Path, force: bool) -> None:
    try:
        import onnx
    except ImportError:
        raise InputError("this needs ONNX: in the checkout, run pip install '.[onnx]'") from None
    space = agent.observation_space
    if not (isinstance(space, spaces.Box) and len(space.shape) == 1 and isinstance(agent.rules.actions, Named | Signs)):
        raise InputError("only an agent with flat Box observations and with named or signed actions can be exported")
    table = automaton(agent.rules)
    if agent.config.scenarios.mode == "shield" and (findings := check(agent.rules, shielded=True).findings):
        raise InputError(f"an exported shield must always have an action, but {findings[0]}", agent.rules.program.file)

    inputs, outputs, written = ["observation", "state", "sensed"], ["action", "next_state"], io.BytesIO()
    example = torch.zeros(2, space.shape[0]), torch.zeros(2).long(), torch.zeros(2, len(table.sensors)).bool()
    axes = {name: {0: "batch"} for name in inputs + outputs}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            Guarded(agent, table),
            example,
            written,  # type: ignore[arg-type]
            input_names=inputs,
            output_names=outputs,
            dynamic_axes=axes,
            dynamo=False,
        )
    model = onnx.load_from_string(written.getvalue())
    onnx.helper.set_model_props(model, {"sensors": json.dumps(table.sensors), "rules": agent.rules.fingerprint})
    write_output(out, model.SerializeToString(), force=force, inputs=filter(None, [agent.rules.program.file]))
