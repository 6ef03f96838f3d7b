"""Finding the environment that a map names. Every import of the user's code goes through `Code`."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv
from gymnasium.wrappers import FilterObservation, FrameStackObservation

from rooms.errors import Breach, InputError, breach_from, refusing_exit
from rooms.gym.observations import is_text
from rooms.plugins import is_reference
from rooms.registry import Source

_DAEMONIC = (
    "Dask's workers may start no process by default. Start them with DASK_DISTRIBUTED__WORKER__DAEMON=False, "
    "or use SyncVectorEnv in place of AsyncVectorEnv"
)


@dataclass(frozen=True)
class Maker:
    """Makes an environment. It can be sent to a worker, where no id need be registered."""

    origin: Callable[..., Any] | EnvSpec
    digest: str = ""
    """A hash of the file that defines it, where the map names one."""
    frames: int = 1

    def stacking(self, frames: int) -> "Maker":
        """The maker of the same environment with its last `frames` observations stacked."""
        return replace(self, frames=frames)

    @refusing_exit("making it")
    def __call__(self, arguments: dict[str, Any]) -> gymnasium.Env | VectorEnv:
        try:
            if not isinstance(self.origin, EnvSpec):
                env = self.origin(**arguments)
            elif "num_envs" in arguments:
                env = gymnasium.make_vec(self.origin, **arguments)
            else:
                env = gymnasium.make(self.origin, disable_env_checker=True, **arguments)
        except Exception as error:
            mend = _DAEMONIC if "daemonic processes" in str(error) else "Mend that line, or the room's `arguments`"
            raise breach_from(error, "making it", mend) from error
        if not isinstance(env, gymnasium.Env | VectorEnv):
            raise Breach(f"the factory returned a {type(env).__name__}", "Return a gymnasium.Env or a VectorEnv")
        return env if self.frames == 1 else _stacked(env, self.frames)


def _stacked(env: gymnasium.Env | VectorEnv, frames: int) -> gymnasium.Env:
    if isinstance(env, VectorEnv):
        raise Breach("world.frames cannot stack a vector environment", "Wrap each of its own in FrameStackObservation")
    if isinstance(space := env.observation_space, gymnasium.spaces.Dict) and any(map(is_text, space.values())):
        env = FilterObservation(env, [key for key, part in space.items() if not is_text(part)])
    return FrameStackObservation(env, frames)


def _locate(module: str) -> Path | None:
    """An installed module's file. `find_spec` alone would run the packages above it."""
    first, *rest = module.split(".")
    spec = find_spec(first) if first.isidentifier() and first != "__main__" else None
    for name in rest:
        folders = spec and spec.submodule_search_locations
        spec = PathFinder.find_spec(name, list(folders)) if folders else None
    return Path(spec.origin) if spec and spec.origin and spec.origin.endswith(".py") else None


@refusing_exit()
def _module(name: str, source: Source) -> tuple[ModuleType, str]:
    """The module `name`, installed or else beside the map, and the name that its hash is kept under."""
    file, path = f"{name}.py", _locate(name)
    if path is None and not source.stored and not (source.folder / file).is_file():
        raise InputError(f"there is no module {name!r}, installed or beside the map", source.map)
    if path is None or path.resolve() == (source.folder / file).resolve():
        return source.code.module(file, source.folder), file
    source.code.allow(file, path)
    try:
        return importlib.import_module(name), file
    except Exception as error:
        raise breach_from(error, f"importing {name}") from error


def find_maker(env: str, source: Source) -> Maker:
    """The maker of a registered id, of `file.py:name` or of `module:name`, where `name` is a factory or an id."""
    place, _, name = env.rpartition(":")
    digest, missing = "", ""
    if place:
        module, key = (source.code.module(place, source.folder), place) if is_reference(env) else _module(place, source)
        digest, missing = source.code.hashes[key], f"{place} defines no function or class {name!r}, and "
        if callable(factory := getattr(module, name, None)):
            return Maker(factory, digest)
    try:
        return Maker(gymnasium.spec(name), digest)
    except gymnasium.error.Error as error:
        hint = "" if place else " An id that a package registers is written package:Id-v0, a factory file.py:factory."
        raise InputError(f"{missing}no environment has the id {name!r}: {error}{hint}", source.map) from None
