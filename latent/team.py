"""Several room policies acting in a batch of episodes, with the state of those that have memory."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from latent.protocol import Decision, Recurrent, reflex_of
from rooms.protocol import NONE, Observation


class Team:
    """Gives each of `size` slots to one of `members`. A policy that takes a slot over begins with an empty memory."""

    def __init__(self, members: Sequence[Any], size: int) -> None:
        """Each member is a `RoomPolicy`, or at least `Recurrent`."""
        self.members, self.size = members, size
        self._recurrent = [isinstance(member, Recurrent) for member in members]
        forgets = [recurrent and member.forgets for recurrent, member in zip(self._recurrent, members, strict=True)]
        self._forgets = np.array([*forgets, False])
        self._reflexes = [reflex for member in members if (reflex := reflex_of(member, size))]
        self.quick = len(self._reflexes) == len(members)
        """Whether all have reflexes, so that `act` can serve, and observations may be `PACKED`."""
        self._memories = np.full(size, None, object)
        self._owners = np.full(size, NONE, np.int32)
        """The member whose memory each slot holds."""

    def begin(self, slots: np.ndarray) -> None:
        """Take note that new episodes begin in `slots`, an array of indices."""
        self._owners[slots] = NONE

    def pass_exit(self, slots: np.ndarray) -> None:
        """Take note that `slots`, an array of indices, have passed an exit."""
        self._owners[slots[self._forgets[self._owners[slots]]]] = NONE

    def decide(self, observation: Observation, chosen: np.ndarray, running: np.ndarray) -> Decision:
        """Ask the member `chosen` [slot] in each slot that is `running` [slot]. Idle slots get 0."""
        if any(self._recurrent):
            changed = running & (self._owners != chosen)
            self._memories[changed], self._owners[changed] = None, chosen[changed]
        if len(self.members) == 1 and running.all():
            return self._ask(0, observation, slice(None))
        codes, actions = np.zeros(len(running), np.int64), None
        for member in np.flatnonzero(np.bincount(chosen[running])).tolist():
            rows = np.flatnonzero(running & (chosen == member))
            part = self._ask(member, {key: value[rows] for key, value in observation.items()}, rows)
            if actions is None:
                actions = np.zeros((len(running), *part.actions.shape[1:]), part.actions.dtype)
            codes[rows], actions[rows] = part
        return Decision(codes, np.zeros_like(codes) if actions is None else actions)

    def act(
        self, observation: Observation, chosen: np.ndarray, running: np.ndarray, classed: np.ndarray, codes: np.ndarray
    ) -> np.ndarray:
        """The actions [slot] that `decide` gives where there is no shield, if the team is `quick`.

        It writes the risk classes of the slots that are `classed` into `codes` [slot], as a `Reflex` does.
        """
        actions, asked = np.zeros(len(running), np.int64), np.where(running, chosen, NONE)
        for member, reflex in enumerate(self._reflexes):
            if len(rows := (asked == member).nonzero()[0]):
                reflex(observation, rows, actions, classed, codes)
        return actions

    def _ask(self, member: int, observation: Observation, rows: np.ndarray | slice) -> Decision:
        if not self._recurrent[member]:
            return self.members[member].decide(observation)
        memories = self._memories[rows]
        decision = self.members[member].recall(observation, memories)
        self._memories[rows] = memories
        return decision
