"""Observations and actions as a third party's environment has them, for policies that were made for it."""

from collections.abc import Mapping
from typing import Any, Protocol, runtime_checkable

from rooms.protocol import Observation


@runtime_checkable
class Native(Protocol):
    """A world that wraps an environment with spaces of its own."""

    @property
    def first_action(self) -> int:
        """The environment's number for the world's action 0."""

    def native(self, observation: Observation) -> Any:
        """The environment's observations, as a batch that is laid out as a vector environment's are."""


def row_of(batch: Any, index: int) -> Any:
    """One observation of a batch that is laid out as a vector environment's are."""
    if isinstance(batch, Mapping):
        return {key: row_of(part, index) for key, part in batch.items()}
    if isinstance(batch, tuple):
        return tuple(row_of(part, index) for part in batch)
    return batch[index]
