"""What the shipped Gymnasium environments share: metadata, and the seeds and mask of a vector reset."""

from collections.abc import Sequence
from typing import Any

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
