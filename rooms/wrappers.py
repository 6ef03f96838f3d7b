"""Base classes for changing part of a world or a simulator, in the manner of `gymnasium.Wrapper`.

A wrapper satisfies an optional protocol exactly when the object that it wraps does. A subclass can:

- override a required member, such as `step`, as usual;
- change an optional method by defining `wrap_<method>`, which takes its place only if the wrapped object has it;
- add a protocol by defining its members, and withhold protocols by listing them in `hides`.
"""

from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from rooms import protocol
from rooms.graph import RoomGraph
from rooms.protocol import Observation, Sharing, Simulator, Step

if TYPE_CHECKING:
    from gymnasium import spaces


def unwrapped(wrapped: Any) -> Any:
    """The world or simulator under all wrappers. Anything that is not a wrapper is returned as it is."""
    return wrapped.unwrapped if isinstance(wrapped, Wrapper) else wrapped


class Wrapper:
    """Forwards the optional protocols of `inner`."""

    protocols: ClassVar[tuple[type, ...]]
    hides: ClassVar[tuple[type, ...]] = ()

    def __init__(self, inner: Any) -> None:
        self.inner = inner
        # Instance attributes, because from Python 3.12 on `isinstance` with a protocol bypasses `__getattr__`.
        for offered in self.protocols:
            if offered not in self.hides and isinstance(inner, offered):
                for name in vars(offered):
                    if not name.startswith("_") and not hasattr(type(self), name):
                        setattr(self, name, getattr(self, f"wrap_{name}", getattr(inner, name)))

    @property
    def unwrapped(self) -> Any:
        """The world or simulator under all wrappers."""
        return unwrapped(self.inner)


class WorldWrapper(Wrapper):
    """A `World` that behaves as `inner`. `wrap_practice`, `wrap_variant` and `wrap_patient` wrap the worlds given."""

    protocols = protocol.WORLD_PROTOCOLS

    @property
    def graph(self) -> RoomGraph:
        return self.inner.graph

    @property
    def observation_space(self) -> "spaces.Dict":
        return self.inner.observation_space

    @property
    def actions(self) -> tuple[str, ...]:
        return tuple(self.inner.actions)

    @property
    def sharing(self) -> Sharing:
        return self.inner.sharing

    def fingerprint(self) -> str:
        return self.inner.fingerprint()

    def simulator(self, size: int) -> Simulator:
        return self.inner.simulator(size)


class SimulatorWrapper(Wrapper):
    """A `Simulator` that behaves as `inner`."""

    protocols = protocol.SIMULATOR_PROTOCOLS

    def reset(self, slots: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        return self.inner.reset(slots, seeds)

    def observe(self, targets: np.ndarray) -> Observation:
        return self.inner.observe(targets)

    def step(self, actions: np.ndarray, targets: np.ndarray) -> Step:
        return self.inner.step(actions, targets)

    def close(self) -> None:
        self.inner.close()
