"""What acts of a Stable-Baselines3 model: its policy, behind whatever its vector environment did to observations."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.wrappers import NormalizeObservation

from rooms.breach import Breach

_TRANSPARENT = ("VecMonitor", "VecCheckNan", "VecVideoRecorder", "VecTransposeImage")
"""Wrappers that leave observations alone, or whose work `predict` does itself."""

_BY_HAND = "Give a function that prepares an observation as in training, and then calls model.predict"


@dataclass(frozen=True, eq=False)
class Normalised:
    """A policy behind its `VecNormalize` wrappers, innermost first, whose statistics no longer change."""

    policy: Any
    normalisers: list[Any]

    @property
    def observation_space(self) -> Any:
        return self.policy.observation_space

    def predict(self, observation: Any, deterministic: bool) -> Any:
        for normaliser in self.normalisers:
            observation = normaliser.normalize_obs(observation)
        return self.policy.predict(observation, deterministic=deterministic)

    def state_dict(self) -> dict[str, Any]:
        """The weights and the statistics, which together decide the actions."""
        import torch

        state = dict(self.policy.state_dict())
        for number, each in enumerate(self.normalisers):
            for key, moments in each.obs_rms.items() if isinstance(each.obs_rms, dict) else [("", each.obs_rms)]:
                values = np.append([moments.mean, moments.var], [each.clip_obs, each.epsilon])
                state[f"normaliser {number} {key}"] = torch.from_numpy(values)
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

    normalisers: list[Any] = []
    while isinstance(envs, VecEnvWrapper):
        if isinstance(envs, VecNormalize):
            normalisers[:0] = [copy.deepcopy(envs)] if envs.norm_obs else []  # a copy leaves its environments behind
        elif type(envs).__name__ not in _TRANSPARENT:
            raise Breach(
                f"it was trained behind {type(envs).__name__}, which may change what it sees",
                f"{_BY_HAND}. Earlier frames must be part of the environment's own observation",
            )
        envs = envs.venv
    if isinstance(envs, DummyVecEnv) and any(envs.env_is_wrapped(NormalizeObservation)):
        raise Breach("it was trained behind Gymnasium's NormalizeObservation, whose statistics keep changing", _BY_HAND)
    return Normalised(policy, normalisers) if normalisers else policy
