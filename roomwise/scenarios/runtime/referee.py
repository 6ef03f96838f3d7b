"""Enforcing rules on an agent: the penalty that shapes its rewards, and the monitor that shields its actions."""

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
RULES = "rules"
"""The key of the rules' bits in an observation."""
OBSERVATION = "observation"

AnyRules = str | Path | Program | CompiledRules


class Penalty:
    """`value` is a Lagrange multiplier, tuned by dual ascent on the violation rate, or else the fixed penalty.

    Its steps are in units of `scale`, by default the mean |reward| so far. Wrappers may share one.
    """

    def __init__(self, settings: ScenarioSettings, scale: float | None = None) -> None:
        self.settings, self.scale = settings, scale
        self.value = settings.delta if settings.mode == "fixed" else 0.0
        self._size, self._steps = 0.0, 0

    def shape(self, rewards: np.ndarray, compliance: Compliance, rules: CompiledRules) -> np.ndarray:
        """float [n]: the `rewards` [n] of one step, less penalties and plus bonuses. This also tunes `value`."""
        settings = self.settings
        if settings.mode == "watch":
            return rewards
        weights = compliance.broken @ rules.penalties
        charged = weights > 0
        if settings.mode == "fixed":
            penalised = settings.alpha * rewards - self.value * weights
            penalised = np.minimum(penalised, rewards) if settings.capped else penalised
        else:
            self._tune(rewards, int(charged.sum()))
            penalised = rewards - self.value * weights
        earned = np.where(compliance.broken.any(1), 0.0, compliance.followed @ rules.rewards)
        return np.where(charged, penalised, rewards + earned)

    def _tune(self, rewards: np.ndarray, violations: int) -> None:
        self._size += float(np.abs(rewards).sum())
        self._steps += len(rewards)
        scale = self.scale or (self._size / self._steps if self._size else 1.0)
        step = (self.settings.gain or DEFAULT_GAIN) * scale * (violations - self.settings.rate * len(rewards))
        self.value = float(min(max(self.value + step, 0.0), self.settings.max_penalty or np.inf))


def rules_for(rules: AnyRules, space: spaces.Space) -> CompiledRules:
    """Compile a file or program. Unless it names them, the actions of a `Discrete` space are "0", "1" and so on."""
    rules = rules if isinstance(rules, Program | CompiledRules) else read_program(rules)
    program = rules.program if isinstance(rules, CompiledRules) else rules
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
    """bool [n, event]: a shield's choices. The allowed events that are requested, or else all that are allowed."""
    return np.where((allowed & requested).any(1, keepdims=True), allowed & requested, allowed)


class Ruling(NamedTuple):
    actions: np.ndarray
    """The actions to execute."""
    shielded: np.ndarray
    """Where the shield replaced the agent's action."""
    compliance: Compliance


class Referee:
    """A runtime monitor of the rules, and their shield in mode "shield", for `size` environments."""

    def __init__(
        self, rules: AnyRules, settings: ScenarioSettings, observations: spaces.Space, actions: spaces.Space, size: int
    ) -> None:
        self.rules, self.settings, self._inner_space = rules_for(rules, actions), settings, observations
        refuse_faults(self.rules, shielded=settings.mode == "shield")
        self.engine = Engine(self.rules, size)
        self._seeds = np.random.default_rng().integers(2**63, size=size).astype(np.uint64)
        self._flat = isinstance(observations, spaces.Box) and len(observations.shape) == 1
        self.observation_space = self._extended(observations) if settings.visible else observations

    def reset(self, slots: np.ndarray, seed: Any = None) -> None:
        """Restart the rules. As in Gymnasium, slot i takes `seed + i`, and with no seed its sequence goes on."""
        self._seeds[slots] += np.uint64(2**32)
        for slot in slots.tolist() if seed is not None else ():
            if (own := seed[slot] if np.ndim(seed) else seed + slot) is not None:
                self._seeds[slot] = int(own) % 2**64
        self.engine.reset(slots, self._seeds[slots])

    def judge(self, slots: np.ndarray, actions: np.ndarray) -> Ruling:
        """Shield the `actions`, a row for each of `slots`, and advance the rules by those that are executed."""
        encoding, shielded = self.rules.actions, np.zeros(len(slots), np.bool_)
        if self.settings.mode != "watch":
            actions = encoding.clean(actions)
        events = encoding.classify(actions)
        if self.settings.mode == "shield":
            allowed = ~self.engine.blocked()[slots]
            shielded = ~allowed[np.arange(len(slots)), events]
            if shielded.any():
                choices = self._shield_choices(slots[shielded], allowed[shielded])
                actions[shielded] = encoding.replace(actions[shielded], choices)
                events = encoding.classify(actions)
        return Ruling(actions, shielded, self.engine.act(slots, events))

    def _shield_choices(self, slots: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        if not allowed.any(1).all():
            names = " and ".join(self.engine.blockers(slots[allowed.any(1).argmin()]))
            raise ScenarioError(f"the shield has no action left: all are blocked, by {names}", self.rules.program.file)
        return preferred(allowed, self.engine.requested()[slots])

    def action_masks(self) -> np.ndarray:
        """bool [slot, action]: the discrete actions that no rule blocks."""
        if not isinstance(self.rules.actions, Named):
            raise TypeError("only discrete actions have a mask")
        return ~self.engine.blocked()[:, self.rules.actions.event_of]

    def augment(self, observations: Any, slot: int | slice = slice(None), bits: np.ndarray | None = None) -> Any:
        """The batch of observations, or one slot's observation, with the rules' bits if the agent observes them."""
        if not self.settings.visible:
            return observations
        bits = (self.engine.features() if bits is None else bits)[slot].view(np.int8)
        if self._flat:
            return np.concatenate([observations, bits], axis=-1, dtype=self._inner_space.dtype, casting="unsafe")
        parts = observations if isinstance(self._inner_space, spaces.Dict) else {OBSERVATION: observations}
        return {**parts, RULES: bits}

    def _extended(self, space: Any) -> spaces.Space:
        count = self.rules.bits
        if self._flat:
            low, high = np.pad(space.low, (0, count)), np.pad(space.high, (0, count), constant_values=1)
            return spaces.Box(low, high, dtype=space.dtype)
        parts = dict(space.spaces) if isinstance(space, spaces.Dict) else {OBSERVATION: space}
        if RULES in parts:
            raise ScenarioError(f"the observation already has a key {RULES!r}; put all scenarios in one program")
        return spaces.Dict([*parts.items(), (RULES, spaces.MultiBinary(count))])
