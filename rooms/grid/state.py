"""The state of a batch of episodes, and how the kernels on it are compiled.

They allocate nothing, so they are compiled without reference counting, which would cost more than they do.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit

LEAN: dict[str, Any] = {"_nrt": False, "error_model": "numpy"}
kernel = njit(cache=True, nogil=True, **LEAN)
inlined = njit(inline="always", **LEAN)

AGENT = np.dtype(
    [("random", np.uint64), ("noise", np.uint64)]
    + [
        (name, np.int32)
        for name in ("row", "column", "room", "entry_row", "entry_column", "lives", "clock", "power")
        + ("adversaries", "cherries", "in_door", "action", "forced", "touched")
    ],
    align=True,
)
"""`noise` decides which detections are missed; `adversaries` and `cherries` count the slot's rows in use.

`in_door` says that the agent waits to step out of a door. The last three tell of the last step: see `Overruling` and
`Touching`.
"""

Agent = Any
"""A record of type `AGENT`."""


class State(NamedTuple):
    """The first four arrays have one row per slot, and the others are scratch space."""

    agents: np.ndarray
    adversaries: np.ndarray
    cherries: np.ndarray
    poses: np.ndarray
    things: np.ndarray
    workspace: np.ndarray


@inlined
def gap(pose: Any, row: int, column: int) -> int:
    """How many rows or columns a cell lies outside the box around a vehicle's pose."""
    return max(pose.top - row, row - pose.bottom, pose.left - column, column - pose.right)
