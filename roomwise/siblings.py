"""Importing the packages that lie beside this one. Their names are common words, which users give their own files."""

import sys
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from pathlib import Path

ROOT = Path(__file__).parents[1]


def import_siblings() -> None:
    """Import them from their own place, before a folder of the user's can get ahead of it on the path.

    A script may mean its own file by such a name, so it gets an `ImportError`. `python -m roomwise` never does.
    """
    command = sys.argv[:1] == ["-m"] and not {"roomwise", "-mroomwise"}.isdisjoint(sys.orig_argv)
    for name in ("rooms", "latent", "synthesis"):
        ours, found = PathFinder.find_spec(name, [str(ROOT)]), find_spec(name)
        assert ours and ours.origin and ours.loader, f"{ROOT} has no package {name}"
        if found and found.origin and not command and not Path(found.origin).samefile(ours.origin):
            raise ImportError(f"{found.origin} hides the package `{name}`, which is part of roomwise. Rename it.")
        if name not in sys.modules:
            sys.modules[name] = module_from_spec(ours)
            ours.loader.exec_module(sys.modules[name])
