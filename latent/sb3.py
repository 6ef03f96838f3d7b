"""What acts of a Stable-Baselines3 model: its policy, behind whatever its vector environment did to observations."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from gymnasium.wrappers import NormalizeObservation

from rooms.breach import Breach

_TRANSPARENT = ("VecMonitor", "VecCheckNan", "VecVideoRecorder", "VecTransposeImage")
"""Wrappers that leave observations alone, or whose work `predict` does itself."""

_BY_HAND = "Give a function that prepares an observation as in training, and then calls model.predict"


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
    """An algorithm without its environments and replay, which cannot be sent to a worker."""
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
                f"{_BY_HAND}. Earlier frames must be part of the environment's own observation",
            )
        envs = envs.venv
    if isinstance(envs, DummyVecEnv) and any(envs.env_is_wrapped(NormalizeObservation)):
        raise Breach("it was trained behind Gymnasium's NormalizeObservation, whose statistics keep changing", _BY_HAND)
    return Normalised(policy, scales) if scales else policy
