"""Gymnasium spaces as JSON, so that a saved agent loads without pickle and without its simulator."""

from typing import Any

import numpy as np
from gymnasium import spaces

from rooms.errors import InputError


def describe(space: spaces.Space) -> list[Any]:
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
            return ["Tuple", *map(describe, space.spaces)]
        case spaces.Dict():
            return ["Dict", *([key, describe(part)] for key, part in space.spaces.items())]
    raise InputError(f"PPO here needs observations and actions that are arrays or numbers, not {space}")


def rebuild(description: Any) -> spaces.Space:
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
            return spaces.Tuple(map(rebuild, parts))
        case ["Dict", *parts]:
            return spaces.Dict([(key, rebuild(part)) for key, part in parts])
    raise ValueError("it describes no space")
