"""Rules of conduct as scenarios: learned, enforced and certified. docs/scenarios.md is the manual.

The public names are in `public`, which is imported on first use so that reading a config stays quick.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from roomwise.scenarios.public import *  # noqa: F403


def __getattr__(name: str) -> Any:
    if name.startswith("_") and name != "__all__":
        raise AttributeError(name)
    public = importlib.import_module("roomwise.scenarios.public")
    if name == "__all__":
        return [key for key in vars(public) if not key.startswith("_")]
    return getattr(public, name)
