"""A Stable-Baselines3 model as a function of observations: its policy, behind what its wrappers did in training."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from gymnasium.wrappers import NormalizeObservation

from rooms.errors import Breach
from rooms.protocol import row_of

Memory = dict[Any, Any]
"""What one episode remembers."""

_TRANSPARENT = ("VecMonitor", "VecCheckNan", "VecVideoRecorder", "VecTransposeImage")
"""Stable-Baselines3 wrappers that leave observations alone, or whose work `predict` does itself."""
_WRAP_IT = "Give a function that prepares an observation as in training, and then calls model.predict"


def parameters(function: Any) -> Mapping[str, inspect.Parameter] | None:
    """The parameters of a function, or None if it has no signature."""
    try:
        return inspect.signature(function).parameters
    except (TypeError, ValueError):
        return None


def is_model(thing: Any) -> bool:
    return not isinstance(thing, type) and "deterministic" in (parameters(getattr(thing, "predict", None)) or ())


def combine(join: Callable[[Sequence[Any]], Any], parts: Sequence[Any]) -> Any:
    """`join` applied array by array to `parts`, which are nested alike in dicts and tuples."""
    if isinstance(parts[0], Mapping):
        return {key: combine(join, [part[key] for part in parts]) for key in parts[0]}
    if isinstance(parts[0], tuple):
        return tuple(combine(join, column) for column in zip(*parts, strict=True))
    return join(parts)


class Scale(NamedTuple):
    """What a `VecNormalize` does to one array. The wrapper itself can be pickled only once."""

    key: str | None
    """Its key, where observations are dictionaries."""
    mean: np.ndarray
    deviation: np.ndarray
    clip: float

    def __call__(self, batch: Any, memories: Sequence[Memory]) -> Any:
        raw = batch if self.key is None else batch[self.key]
        scaled = np.clip((raw - self.mean) / self.deviation, -self.clip, self.clip).astype(np.float32)
        return scaled if self.key is None else {**batch, self.key: scaled}

    def numbers(self) -> np.ndarray:
        return np.append([self.mean, self.deviation], self.clip)


@dataclass(frozen=True, eq=False)
class FrameStack:
    """The last `frames` observations of each episode, oldest first."""

    frames: int
    axis: int | None = None
    """The axis along which `VecFrameStack` joins them, after zeros. With None they lie along a new first axis, after
    copies of the first, as in Gymnasium's `FrameStackObservation`."""
    key: str | None = None

    def __call__(self, batch: Any, memories: Sequence[Memory]) -> Any:
        raw, stacked = batch if self.key is None else batch[self.key], []
        for row, memory in enumerate(memories):
            frame = row_of(raw, row)
            if self not in memory:
                blank = frame if self.axis is None else combine(lambda one: np.zeros_like(one[0]), [frame])
                memory[self] = [blank] * self.frames
            memory[self] = [*memory[self][1:], frame]
            stacked.append(combine(self._join, memory[self]))
        return combine(np.stack, stacked) if self.key is None else {**batch, self.key: np.stack(stacked)}

    def _join(self, frames: Sequence[np.ndarray]) -> np.ndarray:
        return np.stack(frames) if self.axis is None else np.concatenate(frames, self.axis)

    def numbers(self) -> np.ndarray:
        return np.array([self.frames, 1 if self.axis is None else self.axis], np.float64)


Preprocessing = Scale | FrameStack


def _scales(envs: Any) -> list[Scale]:
    moments = envs.obs_rms if isinstance(envs.obs_rms, dict) else {None: envs.obs_rms}
    return [Scale(key, of.mean.copy(), np.sqrt(of.var + envs.epsilon), envs.clip_obs) for key, of in moments.items()]


def _stacks(envs: Any) -> list[FrameStack]:
    stacks = getattr(envs.stacked_obs, "sub_stacked_observations", {None: envs.stacked_obs})
    return [FrameStack(stack.n_stack, 0 if stack.channels_first else -1, key) for key, stack in stacks.items()]


def _was_normalised(model: Any) -> bool:
    """The one trace of `VecNormalize` in a saved model. Off-policy algorithms keep this attribute in any case."""
    return hasattr(model, "rollout_buffer") and getattr(model, "_last_original_obs", None) is not None


def unwrap(model: Any) -> tuple[Any, list[Preprocessing]]:
    """A model's policy, which unlike its environments can go to a worker, and its preprocessing, innermost first."""
    policy, envs = getattr(model, "policy", model), getattr(model, "env", None)
    if _was_normalised(model) and model.get_vec_normalize_env() is None:
        raise Breach(
            "it was trained with VecNormalize, whose statistics are not saved with the model",
            'Load it with them, as in PPO.load("model.zip", env=VecNormalize.load("statistics.pkl", envs)). '
            "If it normalised only the rewards, give model.policy",
        )
    if not hasattr(envs, "env_is_wrapped"):
        return policy, []
    from stable_baselines3.common.vec_env import DummyVecEnv, VecEnvWrapper, VecFrameStack, VecNormalize

    stages: list[Preprocessing] = []
    while isinstance(envs, VecEnvWrapper):
        if type(envs) is VecNormalize:
            stages[:0] = _scales(envs) if envs.norm_obs else []
        elif type(envs) is VecFrameStack:
            stages[:0] = _stacks(envs)
        elif type(envs).__name__ not in _TRANSPARENT:
            raise Breach(f"it was trained behind {type(envs).__name__}, which may change what it sees", _WRAP_IT)
        envs = envs.venv
    if isinstance(envs, DummyVecEnv) and any(envs.env_is_wrapped(NormalizeObservation)):
        raise Breach("it was trained behind Gymnasium's NormalizeObservation, whose statistics keep changing", _WRAP_IT)
    return policy, stages


def is_recurrent(policy: Any) -> bool:
    """Whether `predict` hands back a state, as that of sb3-contrib's `RecurrentPPO` does."""
    if not {"state", "episode_start"} <= set(parameters(policy.predict) or ()):
        return False
    space = getattr(policy, "observation_space", None)
    return space is None or policy.predict(space.sample(), deterministic=True)[1] is not None


def predict_recurrent(policy: Any, batch: Any, memories: Sequence[Memory]) -> list[Any]:
    """An action for each row of `batch`. A state is a tuple of arrays [layers, rows, units], kept row by row."""
    actions: dict[int, Any] = {}
    fresh = np.array(["state" not in memory for memory in memories])
    for rows in filter(len, (np.flatnonzero(fresh).tolist(), np.flatnonzero(~fresh).tolist())):
        states = [memories[row].get("state") for row in rows]
        state = None if states[0] is None else combine(lambda parts: np.concatenate(parts, 1), states)
        chosen, state = policy.predict(row_of(batch, rows), state=state, episode_start=fresh[rows], deterministic=True)
        for index, row in enumerate(rows):
            actions[row] = chosen[index]
            memories[row]["state"] = None if state is None else row_of(state, np.s_[:, index : index + 1])
    return [actions[row] for row in range(len(memories))]
