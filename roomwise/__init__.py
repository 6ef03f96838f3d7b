"""From a map and a goal to a learned controller with a proven lower bound on its chance of success.

The public names are listed in __init__.pyi. Each is imported on first use, so that `import roomwise` is quick.
"""

import ast
import importlib
import sys
from pathlib import Path
from types import ModuleType

from roomwise.siblings import import_siblings

__version__ = "0.1.0"

import_siblings()

_PUBLIC = {
    alias.asname: (node.module, alias.name)
    for node in ast.parse(Path(__file__).with_suffix(".pyi").read_bytes()).body
    if isinstance(node, ast.ImportFrom)
    for alias in node.names
}
__all__ = sorted(_PUBLIC)


class _Package(ModuleType):
    def __getattr__(self, name: str) -> object:
        if name not in _PUBLIC:
            raise AttributeError(f"module 'roomwise' has no attribute {name!r}")
        module, attribute = _PUBLIC[name]
        value = vars(self)[name] = getattr(importlib.import_module(module), attribute)
        return value

    def __setattr__(self, name: str, value: object) -> None:
        # Importing the subpackage `report` would otherwise hide the verb of that name.
        if not (name in _PUBLIC and isinstance(value, ModuleType)):
            super().__setattr__(name, value)

    def __reduce__(self) -> tuple[object, ...]:
        """Users' code that mentions `roomwise` is sent to workers, and pickle knows only plain modules."""
        return importlib.import_module, (self.__name__,)

    def __dir__(self) -> list[str]:
        return __all__


sys.modules[__name__].__class__ = _Package
