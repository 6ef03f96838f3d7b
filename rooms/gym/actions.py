"""An environment's actions, discrete or continuous: the world's numbering of them, and random ones."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from rooms.errors import Breach, InputError

MAX_ACTIONS = 1024
"""Of discrete actions, and of the numbers in a continuous one."""

HOLDS = (1, 8, 30)
"""Mean action repeats, to use in turn. Independent random actions would never swing a pendulum up."""

ActionSpace = spaces.Discrete | spaces.Box


def count(space: ActionSpace) -> int:
    """How many discrete actions there are, or how many numbers a continuous one has."""
    return int(space.n) if isinstance(space, spaces.Discrete) else space.low.size


def checked(space: Any) -> ActionSpace:
    """`space`, or a `Breach` if no policy of ours can act in it."""
    continuous = isinstance(space, spaces.Box) and space.dtype.kind == "f"
    if not (continuous or isinstance(space, spaces.Discrete)) or not 0 < count(space) <= MAX_ACTIONS:
        raise Breach(
            f"its action_space is {space}, not Discrete or a Box of floats, of a size up to {MAX_ACTIONS:,}",
            "Map one of those to its actions, for instance with gymnasium.wrappers.TransformAction",
        )
    return space


def names(space: ActionSpace, given: Sequence[str]) -> tuple[str, ...]:
    """The names of the actions or of a continuous one's numbers: those `given` by the map, or else their numbers."""
    first = int(space.start) if isinstance(space, spaces.Discrete) else 0
    if given and not len(given) == len(set(given)) == count(space):
        raise Breach(f"the map's `actions` has {len(set(given))} different names", f"List {count(space)}, in order")
    return tuple(given) or tuple(str(first + action) for action in range(count(space)))


def to_native(space: ActionSpace, actions: np.ndarray) -> list[Any]:
    """The environment's own action for each of the world's `actions`, [n] or [n, size]. Numbers are clipped."""
    discrete = isinstance(space, spaces.Discrete)
    if actions.shape[1:] != (() if discrete else (count(space),)):
        raise InputError(f"the policy was made for other actions than this environment's {space}")
    if isinstance(space, spaces.Discrete):
        return (actions + int(space.start)).tolist()
    return list(np.clip(actions.reshape(-1, *space.shape), space.low, space.high).astype(space.dtype))


def random_actions(space: ActionSpace, random: np.random.Generator, hold: int) -> Iterator[Any]:
    """Endless random actions of the environment, each repeated `hold` times on average."""
    while True:
        if isinstance(space, spaces.Discrete):
            drawn = random.integers(space.n, size=1)
        else:
            # Twice as wide as the box, so that clipping leaves half of the numbers at a bound.
            low, high = (np.where(np.isfinite(b), b, end).ravel() for b, end in ((space.low, -1), (space.high, 1)))
            drawn = low + (high - low) * random.uniform(-0.5, 1.5, (1, count(space)))
        yield from to_native(space, drawn) * int(random.geometric(1 / hold))
