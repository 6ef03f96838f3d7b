"""Users' own policies as room policies. `latent.fitting` gives each its latent model."""

import hashlib
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from pydantic import Field, field_serializer, field_validator, model_validator

from latent.policies import Policies, matching
from latent.protocol import Decision, RoomPolicy
from latent.sb3 import deployable
from latent.trained import Trained
from rooms.breach import Breach, raised, refusing_exit
from rooms.graph import Exit
from rooms.hangs import watch_for_hangs
from rooms.native import Native, row_of
from rooms.protocol import ALLOWED, NONE, Observation, World
from rooms.registry import Source
from rooms.settings import Settings

OBJECT = "object"
"""What a stored config says of a policy that was given as a Python object."""

PREFIX = "own:"
"""It sets the names of users' policies apart from those of learned ones."""


class OwnSettings(Settings):
    """One table [policies.NAME]. A bare value stands for its `source`."""

    source: Any
    """`file.py:name` or, from Python, the thing itself: a function of an observation, a Stable-Baselines3 model, or
    a function of nothing that returns either."""
    exits: tuple[str, ...] = Field(("*",), min_length=1)
    """The exits that it serves, by name or direction, with `*` for any text."""
    batched: bool = False
    """Whether the function takes a batch of observations and returns an action for each."""
    distil: bool = False
    """Deploy a network on bits that imitates it, in its place."""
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


def _parameters(function: Any) -> Mapping[str, inspect.Parameter] | None:
    try:
        return inspect.signature(function).parameters
    except (TypeError, ValueError):
        return None


def _is_model(thing: Any) -> bool:
    return not isinstance(thing, type) and "deterministic" in (_parameters(getattr(thing, "predict", None)) or ())


def _is_factory(thing: Any) -> bool:
    parameters = _parameters(thing)
    return isinstance(thing, type) or (parameters is not None and not parameters and not _is_model(thing))


@refusing_exit("making it")
def _resolve(settings: OwnSettings, source: Source) -> tuple[Any, str]:
    """The function or network, and a hash of its file and weights."""
    watch_for_hangs()
    thing, digest = settings.source, hashlib.sha256()
    if isinstance(thing, str):
        if thing == OBJECT:
            raise Breach("it was given as a Python object, which a run folder cannot keep", "Name it as file.py:name")
        if thing.endswith(".zip"):
            mend = (
                f'Load it in a file of yours, as in `def model(): return PPO.load("{thing}")`, and name file.py:model'
            )
            raise Breach("a saved model holds pickles, and roomwise opens none", mend)
        thing = source.code.load(thing, source.base)
        digest.update(source.code.hashes[settings.source.rpartition(":")[0]].encode())
    if _is_factory(thing):
        try:
            thing = thing()
        except Exception as error:
            raise raised(error, "making it") from error
    if _is_model(thing):
        thing = deployable(thing)
    elif not callable(thing):
        raise Breach(
            f"it is a {type(thing).__name__}", "Give a function of an observation or a Stable-Baselines3 model"
        )
    for tensor in thing.state_dict().values() if hasattr(thing, "state_dict") else ():
        digest.update(tensor.detach().cpu().double().numpy().tobytes())
    return thing, digest.hexdigest()


@dataclass(frozen=True, eq=False)
class OwnPolicy:
    """Asks the user's function or model for actions, in the terms of the environment that it was made for."""

    name: str
    settings: OwnSettings
    function: Any
    digest: str
    actions: int
    native: Native | None
    random: np.random.Generator = field(default_factory=np.random.default_rng)
    """Given to a function that has a parameter called `random`."""

    @classmethod
    def open(cls, name: str, settings: OwnSettings, source: Source, world: World) -> "OwnPolicy":
        try:
            function, digest = _resolve(settings, source)
        except Breach as breach:
            raise breach.of(f"the policy {name!r}") from breach.__cause__
        bare = getattr(world, "inner", world)
        native = bare if isinstance(bare, Native) else None
        return cls(name, settings.model_copy(update={"source": OBJECT}), function, digest, len(world.actions), native)

    @property
    def group(self) -> str:
        return matching(self.settings.exits)

    def serves(self, exit: Exit) -> bool:
        return bool(Policies({}, {self.name: self.group}).serving(exit))

    def reseed(self, seed: int) -> None:
        self.random.bit_generator.state = np.random.default_rng(seed).bit_generator.state

    def __call__(self, observation: Observation) -> np.ndarray:
        """The policy's action for each row, or `NONE` where a shield forbids it."""
        count, first = len(next(iter(observation.values()))), self.native.first_action if self.native else 0
        batch = self.native.native(observation) if self.native else {k: v.copy() for k, v in observation.items()}
        with refusing_exit(call := f"the policy {self.name!r}"):
            try:
                answers = self._ask(batch, count)
            except Exception as error:
                raise raised(error, call) from error
        actions = _as_actions(answers, count, range(first, first + self.actions))
        if actions is None:
            raise Breach(
                f"the policy {self.name!r} returned {answers if self.settings.batched else answers[:3]!r:.80}",
                f"Return one whole number from {first} to {first + self.actions - 1} for each observation",
            )
        return (
            np.where(observation[ALLOWED][np.arange(count), actions], actions, NONE)
            if ALLOWED in observation
            else actions
        )

    def _ask(self, batch: Any, count: int) -> Any:
        if _is_model(self.function):
            if self.native is None:
                batch = {key: batch[key] for key in self.function.observation_space.spaces}
            return self.function.predict(batch, deterministic=True)[0]
        more = {"random": self.random} if "random" in (_parameters(self.function) or ()) else {}
        if self.settings.batched:
            return self.function(batch, **more)
        return [self.function(row_of(batch, row), **more) for row in range(count)]


def _as_actions(answers: Any, count: int, known: range) -> np.ndarray | None:
    try:
        numbers = np.asarray(answers, np.float64).reshape(count)
    except (TypeError, ValueError):
        return None
    return numbers.astype(np.int64) - known.start if np.isin(numbers, known).all() else None


@dataclass(frozen=True, eq=False)
class ForeignPolicy:
    """The user's policy acts, and the networks fitted to it only name the latent state and model its changes."""

    own: OwnPolicy
    fitted: RoomPolicy
    on_bits = False

    @property
    def bits(self) -> int:
        return self.fitted.bits

    def reseed(self, seed: int) -> None:
        self.own.reseed(seed)

    def decide(self, observation: Observation) -> Decision:
        codes, imitated = self.fitted.decide(observation)
        actions = self.own(observation)
        return Decision(codes, np.where(actions == NONE, imitated, actions))

    def predict(self, codes: np.ndarray) -> np.ndarray | None:
        return self.fitted.predict(codes)

    def fingerprint(self) -> str:
        return hashlib.sha256(f"{self.own.digest}:{self.fitted.fingerprint()}".encode()).hexdigest()


def _with_members(trained: Trained, members: Mapping[str, RoomPolicy]) -> Trained:
    return replace(trained, policies=Policies({**trained.policies.members, **members}, trained.policies.groups))


def detach(trained: Trained) -> Trained:
    """What can be stored: the fitted networks alone."""
    members = trained.policies.members.items()
    return _with_members(trained, {name: each.fitted for name, each in members if isinstance(each, ForeignPolicy)})


def attach(trained: Trained, table: Mapping[str, OwnSettings], source: Source, world: Callable[[], World]) -> Trained:
    """Put the user's policies back in charge of stored networks. Distilled ones need neither code nor world."""
    members = trained.policies.members
    names = [name for name, settings in table.items() if not settings.distil and PREFIX + name in members]
    if not names:
        return trained
    built = world()
    opened = {PREFIX + name: OwnPolicy.open(name, table[name], source, built) for name in names}
    return _with_members(trained, {name: ForeignPolicy(own, members[name]) for name, own in opened.items()})
