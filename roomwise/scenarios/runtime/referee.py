"""What breaking a rule costs, and what following a request earns."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from roomwise.scenarios.compiler.product import refuse_faults
from roomwise.scenarios.compiler.tables import CompiledRules, compile_rules
from roomwise.scenarios.language.program import Named, Program, read_program
from roomwise.scenarios.language.scenario import ScenarioError
from roomwise.scenarios.runtime.engine import Compliance, Engine
from roomwise.scenarios.settings import ScenarioSettings

DEFAULT_GAIN = 1e-3
"""It suits a learner that needs about 100,000 steps."""


class Penalty:
    """`value` is a Lagrange multiplier: never negative, and moved in proportion to the excess of violations.

    Its steps are in units of `scale`, by default the mean size of the rewards so far. Wrappers may share one.
    """

    def __init__(self, settings: ScenarioSettings, scale: float | None = None) -> None:
        self.settings, self.scale = settings, scale
        self.value = settings.delta if settings.mode == "fixed" else 0.0
        self._size, self._steps = 0.0, 0

    def shape(self, rewards: np.ndarray, verdict: Compliance, rules: CompiledRules) -> np.ndarray:
        settings = self.settings
        if settings.mode == "watch":
            return rewards
        weights = verdict.broken @ rules.penalties
        charged = weights > 0
        if settings.mode == "fixed":
            punished = settings.alpha * rewards - self.value * weights
            punished = np.minimum(punished, rewards) if settings.capped else punished
        else:
            self._tune(rewards, int(charged.sum()))
            punished = rewards - self.value * weights
        earned = np.where(verdict.broken.any(1), 0.0, verdict.followed @ rules.rewards)
        return np.where(charged, punished, rewards + earned)

    def _tune(self, rewards: np.ndarray, violations: int) -> None:
        self._size += float(np.abs(rewards).sum())
        self._steps += len(rewards)
        scale = self.scale or (self._size / self._steps if self._size else 1.0)
        step = (self.settings.gain or DEFAULT_GAIN) * scale * (violations - self.settings.rate * len(rewards))
        self.value = float(min(max(self.value + step, 0.0), self.settings.max_penalty or np.inf))


RULES = "rules"
"""The key of the rules' bits in an observation."""
OBSERVATION = "observation"

AnyRules = str | Path | Program | CompiledRules


def rules_for(rules: AnyRules, space: spaces.Space) -> CompiledRules:
    """Compile a file or program. Unless it names them, the actions of a `Discrete` space are "0", "1" and so on."""
    program = (
        rules.program
        if isinstance(rules, CompiledRules)
        else rules
        if isinstance(rules, Program)
        else read_program(rules)
    )
    actions = rules.actions if isinstance(rules, CompiledRules) else program.action_events
    if not actions.events:
        if not isinstance(space, spaces.Discrete):
            raise ScenarioError(f"set ACTIONS to Signs(...) or Classified(...) for the actions {space}", program.file)
        rules, actions = program, Named(tuple(str(space.start + n) for n in range(space.n)), int(space.start))
    try:
        actions.check(space)
    except ScenarioError as error:
        raise ScenarioError(str(error), program.file) from None
    return rules if isinstance(rules, CompiledRules) else compile_rules(program, actions)


def preferred(allowed: np.ndarray, requested: np.ndarray) -> np.ndarray:
    """What a shield chooses among: the allowed events that are requested, or else all that are allowed."""
    return np.where((allowed & requested).any(1, keepdims=True), allowed & requested, allowed)


class Ruling(NamedTuple):
    actions: np.ndarray
    """To be carried out."""
    shielded: np.ndarray
    """Where the shield replaced the agent's action."""
    verdict: Compliance


class Referee:
    def __init__(
        self, rules: AnyRules, settings: ScenarioSettings, observations: spaces.Space, actions: spaces.Space, size: int
    ) -> None:
        self.rules, self.settings, self._plain = rules_for(rules, actions), settings, observations
        refuse_faults(self.rules, shielded=settings.mode == "shield")
        self.engine = Engine(self.rules, size)
        self._seeds = np.random.default_rng().integers(2**63, size=size).astype(np.uint64)
        self._flat = isinstance(observations, spaces.Box) and len(observations.shape) == 1
        self.observation_space = self._extended(observations) if settings.visible else observations

    def begin(self, slots: np.ndarray, seed: Any = None) -> None:
        """Restart the rules. As in Gymnasium, slot i takes `seed + i`, and with no seed its sequence goes on."""
        self._seeds[slots] += np.uint64(2**32)
        for slot in slots.tolist() if seed is not None else ():
            if (own := seed[slot] if np.ndim(seed) else seed + slot) is not None:
                self._seeds[slot] = int(own) % 2**64
        self.engine.reset(slots, self._seeds[slots])

    def judge(self, slots: np.ndarray, actions: np.ndarray) -> Ruling:
        """`actions` has a row for each of `slots`."""
        kinds, shielded = self.rules.actions, np.zeros(len(slots), np.bool_)
        if self.settings.mode != "watch":
            actions = kinds.clean(actions)
        events = kinds.classify(actions)
        if self.settings.mode == "shield":
            allowed = ~self.engine.blocked()[slots]
            shielded = ~allowed[np.arange(len(slots)), events]
            if shielded.any():
                actions[shielded] = kinds.replace(actions[shielded], self._best(slots[shielded], allowed[shielded]))
                events = kinds.classify(actions)
        return Ruling(actions, shielded, self.engine.act(slots, events))

    def _best(self, slots: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        if not allowed.any(1).all():
            names = " and ".join(self.engine.blockers(slots[allowed.any(1).argmin()]))
            raise ScenarioError(f"the shield has no action left: all are blocked, by {names}", self.rules.program.file)
        return preferred(allowed, self.engine.requested()[slots])

    def action_masks(self) -> np.ndarray:
        """bool [slot, action]: the discrete actions that no rule blocks."""
        if not isinstance(self.rules.actions, Named):
            raise TypeError("only discrete actions have a mask")
        return ~self.engine.blocked()[:, self.rules.actions.event_of]

    def show(self, observations: Any, slot: int | slice = slice(None), bits: np.ndarray | None = None) -> Any:
        """The batch of observations, or one slot's observation, as the agent sees it."""
        if not self.settings.visible:
            return observations
        bits = (self.engine.features() if bits is None else bits)[slot].view(np.int8)
        if self._flat:
            return np.concatenate([observations, bits], axis=-1, dtype=self._plain.dtype, casting="unsafe")
        return {**(observations if isinstance(self._plain, spaces.Dict) else {OBSERVATION: observations}), RULES: bits}

    def _extended(self, space: Any) -> spaces.Space:
        count = self.rules.bits
        if self._flat:
            low, high = np.pad(space.low, (0, count)), np.pad(space.high, (0, count), constant_values=1)
            return spaces.Box(low, high, dtype=space.dtype)
        parts = dict(space.spaces) if isinstance(space, spaces.Dict) else {OBSERVATION: space}
        if RULES in parts:
            raise ScenarioError(f"the observation already has a key {RULES!r}; put all scenarios in one program")
        return spaces.Dict([*parts.items(), (RULES, spaces.MultiBinary(count))])
