"""Users' own functions and Stable-Baselines3 models as room policies. `fitting` gives each its latent model."""

import copy
import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces
from pydantic import Field, field_serializer, field_validator, model_validator

from latent.external.models import (
    FrameStack,
    Memory,
    Preprocessing,
    is_model,
    is_recurrent,
    parameters,
    predict_recurrent,
    unwrap,
)
from latent.policies import Policies, Trained, matching
from latent.protocol import Decision, RoomPolicy, class_shift
from rooms.config import Settings
from rooms.errors import Breach, breach_from, refusing_exit
from rooms.graph import Exit
from rooms.plugins import watch_for_hangs
from rooms.protocol import ALLOWED, NONE, Native, Observation, Separable, World, box_of, row_of
from rooms.registry import Source

OBJECT = "object"
"""What a stored config says of a policy that was given as a Python object."""

PREFIX = "own:"
"""It sets the names of users' policies apart from those of learned ones."""


class ExternalPolicySettings(Settings):
    """One table [policies.NAME]. A bare value stands for its `source`."""

    source: Any
    """`file.py:name` or, from Python, the thing itself: a function of an observation, a Stable-Baselines3 model, or
    a function of nothing that returns either."""
    exits: tuple[str, ...] = Field(("*",), min_length=1)
    """The exits that it serves, by name or direction, with `*` for any text."""
    batched: bool = False
    """Whether the function takes a batch of observations and returns an action for each."""
    frames: int = Field(1, ge=1, le=64)
    """How many of an episode's latest observations it is given, stacked."""
    forget: bool | None = None
    """Whether its memory is emptied at each exit. By default only where the world's rooms are independent."""
    distil: bool = False
    """Deploy a network that imitates it, in its place."""
    compete: bool = False
    """Also learn a policy for its exits."""
    steps: int | None = Field(None, ge=1, le=10**10)
    """Simulator steps to fit it, at most `training.steps`. By default 30,000, or all of those to distil it."""

    @model_validator(mode="before")
    @classmethod
    def _bare_source(cls, given: Any) -> Any:
        return given if isinstance(given, Mapping | cls) else {"source": given}

    @field_validator("exits", mode="before")
    @classmethod
    def _one_exit(cls, exits: Any) -> Any:
        return [exits] if isinstance(exits, str) else exits

    @field_serializer("source")
    def _named(self, source: Any) -> str:
        return source if isinstance(source, str) else OBJECT


def _is_factory(thing: Any) -> bool:
    taken = parameters(thing)
    return isinstance(thing, type) or (taken is not None and not taken and not is_model(thing))


def _frame_stack(frames: int, function: Any, native: spaces.Space) -> FrameStack:
    """Laid out as `VecFrameStack` does it for a model whose observations have no extra axis, else as Gymnasium does."""
    own = getattr(function, "observation_space", None)
    while isinstance(own, spaces.Dict) and isinstance(native, spaces.Dict):
        key = next(iter(own.keys()))
        own, native = own[key], native.get(key, native[next(iter(native.keys()))])
    if not isinstance(own, spaces.Box) or len(own.shape) != len(native.shape or ()):
        return FrameStack(frames)
    return FrameStack(frames, 0 if own.shape[1:] == (native.shape or ())[1:] else -1)


@refusing_exit("making it")
def _resolve(
    settings: ExternalPolicySettings, source: Source, space: spaces.Space
) -> tuple[Any, list[Preprocessing], str]:
    """The function or network, what is done to observations in `space` first, and a hash of all that and its file."""
    watch_for_hangs()
    thing, digest = settings.source, hashlib.sha256()
    if isinstance(thing, str):
        if thing == OBJECT:
            raise Breach("it was given as a Python object, which a run folder cannot keep", "Name it as file.py:name")
        if thing.endswith(".zip"):
            fix = f'Load it in a file of yours, as in `def model(): return PPO.load("{thing}")`, and name file.py:model'
            raise Breach("a saved model holds pickles, and roomwise opens none", fix)
        thing = source.code.load(thing, source.base)
        digest.update(source.code.hashes[settings.source.rpartition(":")[0]].encode())
    if _is_factory(thing):
        try:
            thing = thing()
        except Exception as error:
            raise breach_from(error, "making it") from error
    stages: list[Preprocessing] = []
    if is_model(thing):
        thing, stages = unwrap(thing)
    elif not callable(thing):
        fix = "Give a function of an observation or a Stable-Baselines3 model"
        raise Breach(f"it is a {type(thing).__name__}", fix)
    for tensor in thing.state_dict().values() if hasattr(thing, "state_dict") else ():
        digest.update(tensor.detach().cpu().double().numpy().tobytes())
    if settings.frames > 1 and not any(isinstance(stage, FrameStack) for stage in stages):
        stages.insert(0, _frame_stack(settings.frames, thing, space))
    for stage in stages:
        digest.update(stage.numbers().tobytes())
    return thing, stages, digest.hexdigest()


@dataclass(frozen=True, eq=False)
class ExternalPolicy:
    """Asks the user's function or model for actions, in the terms of the environment that it was made for."""

    name: str
    settings: ExternalPolicySettings
    function: Any
    stages: list[Preprocessing]
    digest: str
    actions: range | spaces.Box
    """What the environment takes."""
    native: Native | None
    forgets: bool
    random: np.random.Generator = field(default_factory=np.random.default_rng)
    """Given to a function that has a parameter called `random`."""

    @classmethod
    def open(cls, name: str, settings: ExternalPolicySettings, source: Source, world: World) -> "ExternalPolicy":
        """Load the policy that `settings.source` names, relative to `source`. Raises `Breach` if it cannot be used."""
        bare = getattr(world, "inner", world)
        native = bare if isinstance(bare, Native) else None
        try:
            function, stages, digest = _resolve(
                settings, source, native.native_space if native else world.observation_space
            )
        except Breach as breach:
            raise breach.of(f"the policy {name!r}") from breach.__cause__
        first = native.first_action if native else 0
        actions = box_of(world) or range(first, first + len(world.actions))
        independent = isinstance(world, Separable) and world.dependence() is None
        forgets = independent if settings.forget is None else settings.forget
        settings = settings.model_copy(update={"source": OBJECT})
        return cls(name, settings, function, stages, digest, actions, native, forgets)

    @cached_property
    def _keywords(self) -> set[str]:
        return {"random", "memory"} & set(parameters(self.function) or ())

    @cached_property
    def _is_model(self) -> bool:
        return is_model(self.function)

    @cached_property
    def _stateful(self) -> bool:
        """Whether the function or model keeps a state of its own."""
        if self._is_model:
            return is_recurrent(self.function)
        resettable = parameters(getattr(self.function, "reset", None)) == {} and not self.settings.batched
        return "memory" in self._keywords or resettable

    @property
    def remembers(self) -> bool:
        return self._stateful or any(isinstance(stage, FrameStack) for stage in self.stages)

    @property
    def group(self) -> str:
        return matching(self.settings.exits)

    def serves(self, exit: Exit) -> bool:
        return bool(Policies({}, {self.name: self.group}).serving(exit))

    def reseed(self, seed: int) -> None:
        self.random.bit_generator.state = np.random.default_rng(seed).bit_generator.state

    def __call__(self, observation: Observation, memories: np.ndarray | None = None) -> np.ndarray:
        """The actions for n observations: [n] counted from 0 and `NONE` where the mask forbids one, or [n, size].

        `memories` is as for `Recurrent.recall`. Without it, each observation is the first of an episode.
        """
        count = len(next(iter(observation.values())))
        memories = np.full(count, None, object) if memories is None else memories
        if self.remembers:
            for row in np.flatnonzero(np.equal(memories, None)):  # type: ignore[call-overload]
                memories[row] = {}
        batch = self.native.native(observation) if self.native else {k: v.copy() for k, v in observation.items()}
        with refusing_exit(call := f"the policy {self.name!r}"):
            try:
                answers = self._ask(batch, memories.tolist())
            except Exception as error:
                stacking = self._is_model and "observation shape" in str(error)
                mend = (
                    "If it was trained on stacked observations, set `frames`"
                    if stacking
                    else "Mend the code at that line"
                )
                raise breach_from(error, call, mend) from error
        actions = _as_actions(answers, count, self.actions)
        if actions is None:
            shown = answers if self.settings.batched else answers[:3]
            raise Breach(
                f"the policy {self.name!r} returned {shown!r:.80}",
                f"Return {_described(self.actions)} for each observation",
            )
        if ALLOWED not in observation:
            return actions
        return np.where(observation[ALLOWED][np.arange(count), actions], actions, NONE)

    def recall(self, observation: Observation, memories: np.ndarray) -> Decision:
        """As `Recurrent.recall`, with no latent model: every code is 0."""
        return Decision(np.zeros(len(memories), np.int64), self(observation, memories))

    def _ask(self, batch: Any, memories: Sequence[Memory]) -> Any:
        if self._is_model and self.native is None:
            batch = {key: batch[key] for key in self.function.observation_space.spaces}
        for stage in self.stages:
            batch = stage(batch, memories)
        if self._is_model and self._stateful:
            return predict_recurrent(self.function, batch, memories)
        if self._is_model:
            return self.function.predict(batch, deterministic=True)[0]
        if self.settings.batched:
            return self._call(self.function, batch, memories)
        return [self._call(self._instance(memory), row_of(batch, row), memory) for row, memory in enumerate(memories)]

    def _instance(self, memory: Memory) -> Any:
        """The function or, for an object with `reset`, the episode's own copy of it."""
        if not self._stateful or "memory" in self._keywords:
            return self.function
        if "instance" not in memory:
            memory["instance"] = copy.deepcopy(self.function)
            memory["instance"].reset()
        return memory["instance"]

    def _call(self, function: Any, observation: Any, memory: Any) -> Any:
        more: dict[str, Any] = {"random": self.random} if "random" in self._keywords else {}
        if "memory" in self._keywords:
            batched = self.settings.batched
            more["memory"] = (
                [each.setdefault("own", {}) for each in memory] if batched else memory.setdefault("own", {})
            )
        return function(observation, **more)


def _described(known: range | spaces.Box) -> str:
    if isinstance(known, range):
        return f"one whole number from {known.start} to {known.stop - 1}"
    return f"an array of finite numbers with the shape {known.shape}"


def _as_actions(answers: Any, count: int, known: range | spaces.Box) -> np.ndarray | None:
    try:
        numbers = np.asarray(answers, np.float64).reshape(count, 1 if isinstance(known, range) else known.low.size)
    except (TypeError, ValueError):
        return None
    if isinstance(known, range):
        return numbers[:, 0].astype(np.int64) - known.start if np.isin(numbers, known).all() else None
    return numbers if np.isfinite(numbers).all() else None


@dataclass(frozen=True, eq=False)
class FittedPolicy:
    """The user's policy acts, and the networks fitted to it only name the latent state and model its changes."""

    external: ExternalPolicy
    fitted: RoomPolicy
    on_bits = False

    @property
    def bits(self) -> int:
        return self.fitted.bits

    @property
    def risk_bits(self) -> int:
        return self.bits - class_shift(self.fitted)

    def reseed(self, seed: int) -> None:
        self.external.reseed(seed)

    @property
    def forgets(self) -> bool:
        return self.external.forgets or not self.external.remembers

    def decide(self, observation: Observation) -> Decision:
        return self.recall(observation, np.full(len(next(iter(observation.values()))), None, object))

    def recall(self, observation: Observation, memories: np.ndarray) -> Decision:
        codes, imitated = self.fitted.decide(observation)
        actions = self.external(observation, memories)
        return Decision(codes, actions if actions.ndim > 1 else np.where(actions == NONE, imitated, actions))

    def predict(self, codes: np.ndarray) -> np.ndarray | None:
        return self.fitted.predict(codes)

    def fingerprint(self) -> str:
        memory = "" if self.forgets else ":through doors"
        return hashlib.sha256(f"{self.external.digest}:{self.fitted.fingerprint()}{memory}".encode()).hexdigest()


def _with_members(trained: Trained, members: Mapping[str, RoomPolicy]) -> Trained:
    return replace(trained, policies=replace(trained.policies, members={**trained.policies.members, **members}))


def detach(trained: Trained) -> Trained:
    """What can be stored: the fitted networks alone."""
    members = trained.policies.members.items()
    return _with_members(trained, {name: each.fitted for name, each in members if isinstance(each, FittedPolicy)})


def attach(
    trained: Trained, table: Mapping[str, ExternalPolicySettings], source: Source, world: Callable[[], World]
) -> Trained:
    """Put the user's policies back in charge of stored networks. Distilled ones need neither code nor world."""
    members = trained.policies.members
    names = [name for name, settings in table.items() if not settings.distil and PREFIX + name in members]
    if not names:
        return trained
    built = world()
    opened = {PREFIX + name: ExternalPolicy.open(name, table[name], source, built) for name in names}
    return _with_members(trained, {name: FittedPolicy(external, members[name]) for name, external in opened.items()})
