"""A trained policy with its rules and, if it had one, its shield."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from rooms.errors import InputError
from rooms.plugins import Code
from roomwise.scenarios.compiler.tables import CompiledRules
from roomwise.scenarios.language.program import read_program
from roomwise.scenarios.runtime.referee import Referee, rules_for
from roomwise.scenarios.runtime.wrappers import VectorScenarioWrapper, batch_of
from roomwise.scenarios.settings import TaskConfig
from roomwise.scenarios.training.environments import flat_rows, make_batch, space_from_json, space_to_json
from roomwise.storage.folder import Folder
from roomwise.storage.outputs import write_output

CONFIG, INTERFACE, POLICY = "task.json", "interface.json", "policy.safetensors"


@dataclass
class Agent:
    """It acts in the unwrapped environment: call `reset` when an episode begins, and `act` once for every step."""

    config: TaskConfig
    rules: CompiledRules
    observation_space: spaces.Space
    action_space: spaces.Space

    def __post_init__(self) -> None:
        from roomwise.scenarios.training.actor import Actor

        self.referee = Referee(self.rules, self.config.scenarios, self.observation_space, self.action_space, 1)
        self._interface = [
            self.rules.fingerprint,
            space_to_json(self.observation_space),
            space_to_json(self.action_space),
        ]
        width = spaces.flatdim(self.referee.observation_space)
        rule_bits = self.rules.bits * self.config.scenarios.visible
        self.actor: Actor = Actor(width, rule_bits, self.config.ppo.layers, self.action_space)
        self.reset()

    def reset(self, seed: int | None = None) -> None:
        self.referee.reset(self.referee.engine.slots, seed)

    def act(self, observation: Any) -> Any:
        """The action to execute for one unwrapped observation. It advances the rules."""
        slots, observations = self.referee.engine.slots, batch_of(self.observation_space, [observation])
        self.referee.engine.sense(slots, observations)
        return self.referee.judge(slots, self.decide(self.referee.augment(observations))).actions[0]

    def environments(self, size: int, **arguments: Any) -> VectorScenarioWrapper:
        """A batch of its environment, under its rules."""
        env = make_batch(self.config.env, size, self.config.arguments | arguments)
        return VectorScenarioWrapper(env, self.rules, **self.config.scenarios.model_dump())

    def decide(self, observations: Any) -> np.ndarray:
        """The policy's actions, before any shield, for a batch of observations of `environments`."""
        return self.actor.decide(flat_rows(self.referee.observation_space, observations))

    def files(self) -> dict[str, bytes]:
        """What `load` reads, by name."""
        from safetensors.torch import save

        config, interface = self.config.model_dump_json(indent=2), json.dumps(self._interface)
        return {CONFIG: config.encode(), INTERFACE: interface.encode(), POLICY: save(self.actor.state_dict())}

    def export(self, out: str | Path, *, force: bool = False) -> None:
        """Write the policy, its rules and its shield as one ONNX model."""
        from roomwise.scenarios.training.actor import agent_to_onnx

        model = agent_to_onnx(self.actor, self.rules, self.config.scenarios, self.observation_space)
        write_output(Path(out), model, force=force, inputs=filter(None, [self.rules.program.file]))


def load(folder: str | Path, code: Iterable[str | Path] | str | Path = ()) -> Agent:
    """The agent in a folder of `train`. Rules that are not shipped run only if `code` names their file."""
    from safetensors import SafetensorError
    from safetensors.torch import load as load_tensors

    stored = Folder(folder)
    hashes = stored.manifest.code
    if not stored.has(CONFIG):
        raise InputError("this folder was not made by `roomwise scenarios train`", folder)
    config = stored.parse(CONFIG, TaskConfig.model_validate_json)
    fingerprint, observations, actions = stored.parse(INTERFACE, _parse_interface)
    given = Code(hashes, [code] if isinstance(code, str | Path) else code)
    agent = Agent(config, rules_for(read_program(str(config.scenarios.file), given), actions), observations, actions)
    if fingerprint != agent.rules.fingerprint:
        raise InputError("the rules are no longer those that the policy was trained under", folder)
    try:
        agent.actor.load_state_dict(load_tensors(stored.read(POLICY)))
    except (SafetensorError, RuntimeError):
        raise InputError(f"these weights do not fit the environment {config.env}", stored.path / POLICY) from None
    return agent


def _parse_interface(data: bytes) -> tuple[str, spaces.Space, spaces.Space]:
    fingerprint, observations, actions = json.loads(data)
    return fingerprint, space_from_json(observations), space_from_json(actions)
