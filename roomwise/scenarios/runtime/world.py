"""A world of rooms under rules of conduct."""

import hashlib
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from gymnasium import spaces

from rooms.protocol import ALLOWED, MOVES, NONE, Kind, Observation, Overruling, Risks, Step, World, box_of
from rooms.registry import Source
from rooms.wrappers import SimulatorWrapper, WorldWrapper
from roomwise.scenarios.compiler.product import ProductAutomaton, automaton, refuse_faults
from roomwise.scenarios.compiler.tables import CompiledRules, compile_rules
from roomwise.scenarios.language.program import Named, Program, read_program
from roomwise.scenarios.language.scenario import ScenarioError
from roomwise.scenarios.runtime.engine import Compliance, Engine
from roomwise.scenarios.runtime.referee import RULES, Penalty
from roomwise.scenarios.settings import ScenarioSettings

SIGNALS = HIT, TIMEOUT, DOOR, PLACE = "hit", "timeout", "door", "place"
"""The events of a world of rooms. They follow the action of the step that they happen in."""

MAX_RULES = 63
"""`Step.broken` has a bit for each."""

TUNING = {"gain": 1e-4, "max_penalty": 0.5}
"""In units of the cost of a life. Exploration breaks rules whatever the penalty, so the penalty needs a ceiling."""


def with_scenarios(world: World, settings: ScenarioSettings, source: Source | None = None) -> World:
    """The world under the rules that the settings name, or unchanged if they name none."""
    if settings.file is None:
        return world
    source = source or Source()
    return RuledWorld(world, read_program(settings.file, source.code, source.base), settings)


class RuledWorld(WorldWrapper):
    """Rules constrain the world's actions, forced moves included. Their state persists across doors and lost lives."""

    def __init__(self, inner: World, rules: Program | CompiledRules, settings: ScenarioSettings | None = None) -> None:
        super().__init__(inner)
        self.settings = settings or ScenarioSettings()
        if box_of(inner):
            raise ScenarioError("in a world of rooms, scenarios need discrete actions")
        if RULES in inner.observation_space.spaces:
            raise ScenarioError("this world is under rules already; put all scenarios in one file")
        self.rules = rules if isinstance(rules, CompiledRules) else self._compile(rules)

    def _compile(self, program: Program) -> CompiledRules:
        if len(program.scenarios) > MAX_RULES:
            raise ScenarioError(f"a world of rooms takes at most {MAX_RULES} scenarios", program.file)
        if program.actions is not None and program.action_events != Named(self.actions):
            raise ScenarioError(f"ACTIONS must be left out or be this world's: {', '.join(self.actions)}", program.file)
        rules = compile_rules(program, Named(self.actions), SIGNALS)
        refuse_faults(rules, shielded=self.settings.mode == "shield")
        return rules

    @property
    def rule_names(self) -> tuple[str, ...]:
        return self.rules.names

    @cached_property
    def observation_space(self) -> spaces.Dict:
        added = {RULES: spaces.MultiBinary(self.rules.bits)} if self.settings.visible else {}
        return spaces.Dict({**self.inner.observation_space.spaces, **added})

    def fingerprint(self) -> str:
        about = self.inner.fingerprint(), self.rules.fingerprint, self.settings.mode == "shield", self.settings.visible
        return hashlib.sha256(repr(about).encode()).hexdigest()

    def simulator(self, size: int) -> "RuledSimulator":
        return RuledSimulator(self, size)

    def automaton(self) -> ProductAutomaton:
        return automaton(self.rules)

    def dependence(self) -> str:
        return "the state of the scenarios carries over between rooms"

    def kind(self, room: int) -> Kind:
        raise ScenarioError(f"rooms have no kinds here: {self.dependence()}")

    def wrap_practice(self, seed: int) -> Sequence[World]:
        return [RuledWorld(world, self.rules, self.settings) for world in self.inner.practice(seed)]

    def wrap_variant(self, seed: int) -> World | None:
        world = self.inner.variant(seed)
        return world and RuledWorld(world, self.rules, self.settings)

    def wrap_patient(self) -> World | None:
        world = self.inner.patient()
        return world and RuledWorld(world, self.rules, self.settings)

    def wrap_risks(self) -> Risks | None:
        """A detour may be what a rule asks for."""
        risks = self.inner.risks()
        return risks and risks._replace(dawdling=0.0)


class RuledSimulator(SimulatorWrapper):
    """Sensors read the observation, which depends on the target, so observing for a new target rolls them back."""

    def __init__(self, world: RuledWorld, size: int) -> None:
        super().__init__(world.inner.simulator(size))
        self.rules, self.settings = world.rules, world.settings
        self.engine = Engine(world.rules, size)
        tuning = {key: getattr(self.settings, key) or value for key, value in TUNING.items()}
        self.penalty = Penalty(self.settings.model_copy(update=tuning), scale=1.0)
        self._doors = np.array([exit.to != exit.room for exit in world.graph.exits])
        self._bits = 1 << np.arange(len(world.rules.names))
        self._sensed_for = np.full(size, NONE)
        self._overruling = isinstance(self.inner, Overruling)

    def reset(self, slots: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        self._restart(slots, seeds)
        return self.inner.reset(slots, seeds)

    def observe(self, targets: np.ndarray) -> Observation:
        observation = self.inner.observe(targets)
        self._sense(targets, observation)
        features = self.engine.features(observation.get(MOVES))
        if self.settings.visible:
            observation[RULES] = features
        if self.settings.mode == "shield":
            blocked = features[:, : self.rules.n_actions] == 1
            # Where all actions are blocked one must still be taken, and it counts as a violation.
            observation[ALLOWED] = ~blocked | blocked.all(1, keepdims=True)
        return observation

    def step(self, actions: np.ndarray, targets: np.ndarray) -> Step:
        self._sense(targets)
        step = self.inner.step(actions, targets)
        slots = np.flatnonzero(np.asarray(targets) != NONE)
        compliance = self._judge(slots, self.inner.moves_made() if self._overruling else np.asarray(actions)[:, None])
        step.broken[slots] |= compliance.broken @ self._bits
        step.reward[slots] = self.penalty.shape(step.reward[slots], compliance, self.rules)
        passed, door = step.exit != NONE, self._doors[step.exit]
        for event, happened in zip(SIGNALS, (step.hit, step.timeout, passed & door, passed & ~door), strict=True):
            self.engine.signal(np.flatnonzero(happened), event)
        self._sensed_for[slots] = NONE
        return step

    def _judge(self, slots: np.ndarray, moves: np.ndarray) -> Compliance:
        """Advance the rules by each slot's `moves` [slot, move], in order. `NONE` is no move."""
        broken, followed = np.zeros((2, len(slots), len(self._bits)), np.bool_)
        for events in moves[slots].T:
            if len(moved := np.flatnonzero(events != NONE)):
                compliance = self.engine.act(slots[moved], events[moved])
                broken[moved] |= compliance.broken
                followed[moved] |= compliance.followed
        return Compliance(broken, followed)

    def wrap_reset_at(self, slots: np.ndarray, seeds: np.ndarray, entrances: np.ndarray) -> None:
        """The rules begin afresh, as at a start. Only training and estimates use this, never a certificate."""
        self._restart(slots, seeds)
        self.inner.reset_at(slots, seeds, entrances)

    def wrap_advise(self, targets: np.ndarray) -> np.ndarray:
        """The teacher does not know the rules, so it gives no advice where it would break one."""
        advice = self.inner.advise(targets)
        if self.settings.mode == "watch":
            return advice
        self._sense(targets)
        return np.where(self.engine.blocked()[self.engine.slots, advice], NONE, advice)

    def _restart(self, slots: np.ndarray, seeds: np.ndarray) -> None:
        self.engine.reset(self.engine.slots[slots], seeds)
        self._sensed_for[slots] = NONE

    def _sense(self, targets: np.ndarray, observation: Observation | None = None) -> None:
        if not self.rules.program.sensors:
            return
        slots = np.flatnonzero((targets != NONE) & (targets != self._sensed_for))
        if not len(slots):
            return
        self.engine.rollback(slots[self._sensed_for[slots] != NONE])
        self.engine.checkpoint(slots)
        observation = self.inner.observe(targets) if observation is None else observation
        self.engine.sense(slots, observation)
        self._sensed_for[slots] = targets[slots]
