"""Compiling onboard code, which is plain Python so that an export can ship it."""

import inspect
from functools import cache
from types import ModuleType

from numba.extending import register_jitable

from rooms.grid.state import LEAN


@cache
def make_jitable(module: ModuleType) -> None:
    """Let kernels call the functions of `module`, which must allocate nothing."""
    for _, function in inspect.getmembers(module, inspect.isfunction):
        if function.__module__ == module.__name__:
            register_jitable(**LEAN)(function)
