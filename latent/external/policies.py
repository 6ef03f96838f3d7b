"""Users' own functions and Stable-Baselines3 models as room policies. `fitting` gives each its latent model."""

import hashlib
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from gymnasium.wrappers import NormalizeObservation
from pydantic import Field, field_serializer, field_validator, model_validator

from latent.policies import Policies, Trained, matching
from latent.protocol import Decision, RoomPolicy, class_shift
from rooms.config import Settings
from rooms.errors import Breach, breach_from, refusing_exit
from rooms.graph import Exit
from rooms.plugins import watch_for_hangs
from rooms.protocol import ALLOWED, NONE, Native, Observation, World, row_of
from rooms.registry import Source

OBJECT = "object"
"""What a stored config says of a policy that was given as a Python object."""

PREFIX = "own:"
"""It sets the names of users' policies apart from those of learned ones."""
_TRANSPARENT = ("VecMonitor", "VecCheckNan", "VecVideoRecorder", "VecTransposeImage")
"""Stable-Baselines3 wrappers that leave observations alone, or whose work `predict` does itself."""
_WRAP_IT = "Give a function that prepares an observation as in training, and then calls model.predict"


class ExternalPolicySettings(Settings):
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


class Scale(NamedTuple):
    """What a `VecNormalize` does to one array. The wrapper itself can be pickled only once."""

    key: str | None
    """Its key, where observations are dictionaries."""
    mean: np.ndarray
    deviation: np.ndarray
    clip: float

    def __call__(self, observation: Any) -> Any:
        raw = observation if self.key is None else observation[self.key]
        scaled = np.clip((raw - self.mean) / self.deviation, -self.clip, self.clip).astype(np.float32)
        return scaled if self.key is None else {**observation, self.key: scaled}


def _scales(envs: Any) -> list[Scale]:
    moments = envs.obs_rms if isinstance(envs.obs_rms, dict) else {None: envs.obs_rms}
    return [Scale(key, of.mean.copy(), np.sqrt(of.var + envs.epsilon), envs.clip_obs) for key, of in moments.items()]


@dataclass(frozen=True, eq=False)
class Normalised:
    """A policy behind its `VecNormalize` wrappers, innermost first, whose statistics no longer change."""

    policy: Any
    scales: list[Scale]

    @property
    def observation_space(self) -> Any:
        return self.policy.observation_space

    def predict(self, observation: Any, deterministic: bool) -> Any:
        for scale in self.scales:
            observation = scale(observation)
        return self.policy.predict(observation, deterministic=deterministic)

    def state_dict(self) -> dict[str, Any]:
        """The weights and the statistics, which together decide the actions."""
        import torch

        state = dict(self.policy.state_dict())
        for number, scale in enumerate(self.scales):
            state[f"scale {number}"] = torch.from_numpy(np.append([scale.mean, scale.deviation], scale.clip))
        return state


def _was_normalised(model: Any) -> bool:
    """The one trace of `VecNormalize` in a saved model. Off-policy algorithms keep this attribute in any case."""
    return hasattr(model, "rollout_buffer") and getattr(model, "_last_original_obs", None) is not None


def deployable(model: Any) -> Any:
    """The policy of a Stable-Baselines3 model, without the environments and replay that cannot go to a worker."""
    policy, envs = getattr(model, "policy", model), getattr(model, "env", None)
    if _was_normalised(model) and model.get_vec_normalize_env() is None:
        raise Breach(
            "it was trained with VecNormalize, whose statistics are not saved with the model",
            'Load it with them, as in PPO.load("model.zip", env=VecNormalize.load("statistics.pkl", envs)). '
            "If it normalised only the rewards, give model.policy",
        )
    if not hasattr(envs, "env_is_wrapped"):
        return policy
    from stable_baselines3.common.vec_env import DummyVecEnv, VecEnvWrapper, VecNormalize

    scales: list[Scale] = []
    while isinstance(envs, VecEnvWrapper):
        if type(envs) is VecNormalize:
            scales[:0] = _scales(envs) if envs.norm_obs else []
        elif type(envs).__name__ not in _TRANSPARENT:
            raise Breach(
                f"it was trained behind {type(envs).__name__}, which may change what it sees",
                f"{_WRAP_IT}. Earlier frames must be part of the environment's own observation",
            )
        envs = envs.venv
    if isinstance(envs, DummyVecEnv) and any(envs.env_is_wrapped(NormalizeObservation)):
        raise Breach("it was trained behind Gymnasium's NormalizeObservation, whose statistics keep changing", _WRAP_IT)
    return Normalised(policy, scales) if scales else policy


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
def _resolve(settings: ExternalPolicySettings, source: Source) -> tuple[Any, str]:
    """The function or network, and a hash of its file and weights."""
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
    if _is_model(thing):
        thing = deployable(thing)
    elif not callable(thing):
        fix = "Give a function of an observation or a Stable-Baselines3 model"
        raise Breach(f"it is a {type(thing).__name__}", fix)
    for tensor in thing.state_dict().values() if hasattr(thing, "state_dict") else ():
        digest.update(tensor.detach().cpu().double().numpy().tobytes())
    return thing, digest.hexdigest()


@dataclass(frozen=True, eq=False)
class ExternalPolicy:
    """Asks the user's function or model for actions, in the terms of the environment that it was made for."""

    name: str
    settings: ExternalPolicySettings
    function: Any
    digest: str
    actions: int
    native: Native | None
    random: np.random.Generator = field(default_factory=np.random.default_rng)
    """Given to a function that has a parameter called `random`."""

    @classmethod
    def open(cls, name: str, settings: ExternalPolicySettings, source: Source, world: World) -> "ExternalPolicy":
        """Load the policy that `settings.source` names, relative to `source`. Raises `Breach` if it cannot be used."""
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
        """The actions [n], counted from 0, for a batch of n observations; `NONE` where the action mask forbids one."""
        count, first = len(next(iter(observation.values()))), self.native.first_action if self.native else 0
        batch = self.native.native(observation) if self.native else {k: v.copy() for k, v in observation.items()}
        with refusing_exit(call := f"the policy {self.name!r}"):
            try:
                answers = self._ask(batch, count)
            except Exception as error:
                raise breach_from(error, call) from error
        actions = _as_actions(answers, count, range(first, first + self.actions))
        if actions is None:
            raise Breach(
                f"the policy {self.name!r} returned {answers if self.settings.batched else answers[:3]!r:.80}",
                f"Return one whole number from {first} to {first + self.actions - 1} for each observation",
            )
        if ALLOWED not in observation:
            return actions
        return np.where(observation[ALLOWED][np.arange(count), actions], actions, NONE)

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

    def decide(self, observation: Observation) -> Decision:
        codes, imitated = self.fitted.decide(observation)
        actions = self.external(observation)
        return Decision(codes, np.where(actions == NONE, imitated, actions))

    def predict(self, codes: np.ndarray) -> np.ndarray | None:
        return self.fitted.predict(codes)

    def fingerprint(self) -> str:
        return hashlib.sha256(f"{self.external.digest}:{self.fitted.fingerprint()}".encode()).hexdigest()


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
