"""How the robot's kernels, and the onboard code that they call, are compiled.

They allocate nothing, so they are compiled without reference counting, which would cost more than they do.
"""

import inspect
from types import ModuleType
from typing import Any

from numba import njit
from numba.extending import register_jitable

LEAN: dict[str, Any] = {"_nrt": False, "error_model": "numpy"}
_shared: set[ModuleType] = set()

kernel = njit(cache=True, nogil=True, **LEAN)
"""For a function that Python calls."""

helper = register_jitable(**LEAN)
"""For a function that kernels call. From Python it runs interpreted, with nothing to compile."""


def share(*modules: ModuleType) -> None:
    """Let kernels call every function of these onboard modules, which do not import numba themselves."""
    for module in set(modules) - _shared:
        _shared.add(module)
        for _, function in inspect.getmembers(module, inspect.isfunction):
            if function.__module__ == module.__name__:
                helper(function)
