"""What the shipped Gymnasium environments share: metadata, the seeds and mask of a vector reset, and an adapter."""

from collections.abc import Callable, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.utils import seeding

Seeds = int | Sequence[int | None] | np.ndarray | None


def env_metadata(render_mode: str | None, **entries: Any) -> dict[str, Any]:
    """Metadata for an environment that does not render. Gymnasium 1.2.0 writes into it, so each needs its own."""
    if render_mode is not None:
        # Stable-Baselines3 asks for "rgb_array" first, and on a TypeError asks again for none.
        raise TypeError(f"this environment does not render, so render_mode must be None, not {render_mode!r}")
    return {"render_modes": [], **entries}


def reset_mask(options: dict[str, Any] | None, count: int) -> np.ndarray:
    """bool [count]: the sub-environments that `reset` is to reset."""
    mask = np.asarray((options or {}).get("reset_mask", np.ones(count, np.bool_)))
    if mask.shape != (count,) or mask.dtype != np.bool_:
        raise ValueError(f"reset_mask must be {count} booleans, not {mask.dtype} of shape {mask.shape}")
    return mask


def reseed(randoms: list[np.random.Generator], seed: Seeds, mask: np.ndarray, stride: int = 1) -> None:
    """Replace those generators under `mask` that get a seed. Each serves `stride` sub-environments.

    From one number, generator i gets `seed + i`. From a list, it gets the seed of its first sub-environment.
    """
    if seed is None:
        return
    if isinstance(seed, int | np.integer):
        seeds: Sequence[int | None] = range(int(seed), int(seed) + len(randoms))
    elif len(seed) == len(randoms) * stride:
        seeds = list(seed)[::stride]
    else:
        raise ValueError(f"give one seed, or one for each of the {len(randoms) * stride} sub-environments")
    for index in np.flatnonzero(mask).tolist():
        if (own := seeds[index]) is not None:
            randoms[index] = seeding.np_random(int(own))[0]


class BatchOfOne(gymnasium.Env):
    """One episode at a time of a vector environment that keeps a generator for each sub-environment in `randoms`."""

    def __init__(self, batch: Callable[..., Any], render_mode: str | None = None, **keywords: Any) -> None:
        self.metadata = env_metadata(render_mode)
        self._batch = batch(1, **keywords)
        self.observation_space = self._batch.single_observation_space
        self.action_space = self._batch.single_action_space

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self._batch.randoms[0] = self.np_random
        observations, infos = self._batch.reset()
        return observations[0], _first(infos)

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        observations, rewards, terminated, truncated, infos = self._batch.step(np.array([action]))
        return observations[0], float(rewards[0]), bool(terminated[0]), bool(truncated[0]), _first(infos)


def _first(infos: dict[str, np.ndarray]) -> dict[str, Any]:
    """The first sub-environment's info. Keys that begin with an underscore are a vector environment's masks."""
    return {key: rows[0] if rows.ndim > 1 else rows[0].item() for key, rows in infos.items() if key[0] != "_"}
