"""Gymnasium environments: making a batch by name, flattening observations, and storing spaces as JSON."""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv

from rooms.errors import InputError, suggestion
from rooms.tasks import SHORT_NAMES


def find_id(name: str) -> str:
    """The registered id for a name. As in Gymnasium, `module:id` first imports the module that registers it."""
    if ":" in name or (name := SHORT_NAMES.get(name.lower(), name)) in gymnasium.registry:
        return name
    known = {id.lower(): id for id in gymnasium.registry} | {
        id.lower().partition("/")[2]: id for id in SHORT_NAMES.values()
    }
    if name.lower() in known:
        return known[name.lower()]
    raise InputError(f"no environment {name!r} is registered{suggestion(name, [*SHORT_NAMES, *known.values()])}")


def make_batch(name: str, size: int, arguments: Mapping[str, Any] | None = None) -> VectorEnv:
    """`size` environments with same-step autoreset, natively vectorised if possible. `arguments` go to each."""
    id, arguments = find_id(name), arguments or {}
    try:
        if id in gymnasium.registry and gymnasium.registry[id].vector_entry_point:
            native = gymnasium.make_vec(id, size, **arguments)
            if native.metadata.get("autoreset_mode") == AutoresetMode.SAME_STEP:
                return native
            native.close()
        return gymnasium.make_vec(id, size, "sync", {"autoreset_mode": AutoresetMode.SAME_STEP}, **arguments)
    except (gymnasium.error.Error, ImportError, TypeError, ValueError) as error:
        raise InputError(f"cannot make the environment {name}: {error}") from error


def flat_rows(space: spaces.Space, observations: Any) -> np.ndarray:
    """A batch of observations of `space` as float32 rows, each as `spaces.flatten` gives it."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
        return np.concatenate([flat_rows(part, observations[key]) for key, part in parts], axis=1)
    if not isinstance(space, spaces.Box | spaces.MultiBinary):
        observations = [spaces.flatten(space, one) for one in observations]
    return np.asarray(observations, np.float32).reshape(len(observations), -1)


def space_to_json(space: spaces.Space) -> list[Any]:
    match space:
        case spaces.Box():
            return ["Box", space.low.tolist(), space.high.tolist(), str(space.dtype)]
        case spaces.Discrete():
            return ["Discrete", int(space.n), int(space.start)]
        case spaces.MultiDiscrete():
            return ["MultiDiscrete", space.nvec.tolist(), space.start.tolist()]
        case spaces.MultiBinary():
            return ["MultiBinary", space.n]
        case spaces.Tuple():
            return ["Tuple", *map(space_to_json, space.spaces)]
        case spaces.Dict():
            return ["Dict", *([key, space_to_json(part)] for key, part in space.spaces.items())]
    raise InputError(f"PPO here needs observations and actions that are arrays or numbers, not {space}")


def space_from_json(description: Any) -> spaces.Space:
    match description:
        case ["Box", low, high, dtype]:
            return spaces.Box(np.array(low, dtype), np.array(high, dtype), dtype=dtype)
        case ["Discrete", count, start]:
            return spaces.Discrete(count, start=start)
        case ["MultiDiscrete", counts, start]:
            return spaces.MultiDiscrete(counts, start=start)
        case ["MultiBinary", shape]:
            return spaces.MultiBinary(shape)
        case ["Tuple", *parts]:
            return spaces.Tuple(map(space_from_json, parts))
        case ["Dict", *parts]:
            return spaces.Dict([(key, space_from_json(part)) for key, part in parts])
    raise ValueError("it describes no space")
