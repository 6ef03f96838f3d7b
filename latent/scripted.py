"""A world's scripted baseline as a room policy."""

import hashlib
from dataclasses import dataclass, field

import numpy as np

from latent.protocol import Decision
from rooms.protocol import Observation, Script


@dataclass(frozen=True)
class ScriptedPolicy:
    """Its only latent state is the action that it takes. Copies share the state of `random`, so reseed each."""

    name: str
    script: Script
    bits: int
    random: np.random.Generator = field(default_factory=np.random.default_rng)
    on_bits = False

    def reseed(self, seed: int) -> None:
        self.random.bit_generator.state = np.random.default_rng(seed).bit_generator.state

    def decide(self, observation: Observation) -> Decision:
        actions = np.asarray(self.script(observation, self.random), np.int64)
        return Decision(actions, actions)

    def predict(self, codes: np.ndarray) -> None:
        return None

    def fingerprint(self) -> str:
        return hashlib.sha256(f"scripted:{self.name}".encode()).hexdigest()
