"""A set of room policies, and which exits each serves."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass

from latent.protocol import RoomPolicy
from rooms.graph import Exit
from rooms.protocol import Sharing


def group_of(exit: Exit, sharing: Sharing) -> str:
    """The name of the group of exits that share a policy with this one."""
    return {"all": "all", "direction": f"direction:{exit.direction}", "exit": f"exit:{exit.name}"}[sharing]


@dataclass(frozen=True)
class Policies:
    members: Mapping[str, RoomPolicy]
    groups: Mapping[str, str]
    """For each member, the group of exits that it serves. Where several serve an exit, the planner chooses."""

    @classmethod
    def single(cls, policy: RoomPolicy) -> "Policies":
        return cls({"all": policy}, {"all": "all"})

    def serving(self, exit: Exit) -> list[str]:
        """The names of the members that can aim for `exit`."""
        groups = (group_of(exit, "all"), group_of(exit, "direction"), group_of(exit, "exit"))
        return [name for name, group in self.groups.items() if group in groups]

    def fingerprint(self) -> str:
        parts = sorted((name, self.groups[name], member.fingerprint()) for name, member in self.members.items())
        return hashlib.sha256(repr(parts).encode()).hexdigest()
