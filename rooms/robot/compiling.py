"""How the robot's kernels, and the onboard code that they call, are compiled.

They allocate nothing, so they are compiled without reference counting, which would cost more than they do.
"""

import inspect
import sys
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from numba import njit
from numba.extending import register_jitable

LEAN: Any = {"_nrt": False, "error_model": "numpy"}
_shared: set[ModuleType] = set()

helper = register_jitable(**LEAN)
"""For a function that kernels call. From Python it runs interpreted, with nothing to compile."""


def kernel(function: Callable) -> Any:
    """For a function that Python calls. It is compiled once, and cached on disk.

    numba notices changes to a kernel's own file alone, so the cache's name gets a checksum of the files that it calls.
    """
    function.__qualname__ += f"_{_checksum(function.__module__):08x}"
    return njit(cache=True, nogil=True, **LEAN)(function)


@cache
def _checksum(module: str) -> int:
    """Of a module's source, and that of all in this folder that it imports from, however indirectly."""
    found, waiting = set[str](), [module]
    while waiting:
        found.add(name := waiting.pop())
        for value in vars(sys.modules[name]).values():
            origin = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", None)
            if str(origin).startswith(f"{__package__}.") and origin not in {*found, *waiting}:
                waiting.append(str(origin))
    return zlib.crc32(b"".join(Path(inspect.getfile(sys.modules[name])).read_bytes() for name in sorted(found)))


def share(*modules: ModuleType) -> None:
    """Let kernels call every function of these onboard modules, which do not import numba themselves."""
    for module in set(modules) - _shared:
        _shared.add(module)
        for _, function in inspect.getmembers(module, inspect.isfunction):
            if function.__module__ == module.__name__:
                helper(function)
