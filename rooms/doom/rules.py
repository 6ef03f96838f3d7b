"""The rules of the Doom world: the table [world] of its config."""

from typing import NamedTuple

from pydantic import Field

from rooms.config import Settings

TICS = 4
"""The frame skip: how many of the game's tics, 35 a second, one action lasts."""


class Action(NamedTuple):
    name: str
    walks: bool
    turn: float
    """Degrees anticlockwise."""
    shoots: bool


ACTIONS = (
    Action("forward", True, 0.0, False),
    Action("turn left", False, 19.0, False),
    Action("turn right", False, -16.0, False),
    Action("shoot", True, 0.0, True),
    Action("shoot left", True, 5.0, True),
    Action("shoot right", True, -5.0, True),
)
"""The two turns differ, so that a policy which alternates between them does not see the same two frames for ever."""
FORWARD, LEFT, RIGHT, SHOOT, SHOOT_LEFT, SHOOT_RIGHT = range(len(ACTIONS))

MONSTERS = ("sentry", "chaser", "wanderer")
"""The kinds in actors.txt, in the order of their map symbols 3, 4 and 5."""

FULL_HEALTH = 100
FULL_AMMUNITION = 200


class DoomRules(Settings):
    monsters: int = Field(8, ge=0, le=200)
    """How many monsters begin on random cells, besides those that the map shows."""
    spawn_tics: int = Field(250, ge=0)
    """The mean time between new monsters, in tics (35 a second); 0 for none."""
    room_steps: int = Field(1000, ge=1, le=100_000)
    """The step limit in each room, after which the episode fails. A step is 4 tics."""
    engines: int = Field(32, ge=1, le=256)
    """The most episodes that one process runs side by side, each in an engine of about 20 MB."""
