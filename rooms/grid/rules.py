"""The grid world's settings, its vehicles and traffic, and the limits on a map's size."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field
from scipy import ndimage

from rooms.config import Settings
from rooms.errors import InputError
from rooms.graph import OUTSIDE
from rooms.grid.features import MARGIN
from rooms.grid.layout import CHASER, CHERRY, PATROLLER, WANDERER, Layout
from rooms.grid.segmentation import Segmentation
from rooms.grid.tracker import body

CHERRY_CHANCE = 0.01
"""The paper's probability that a cherry appears in a step."""
SHAPING = ("progress_reward", "cherry_reward", "chaser_reward", "overdue_cost", "idle_cost", "late_cost")
"""The settings that shape the reward. Like `room_rewards`, they affect training alone. Exports store this order."""

MAX_FIELD_CELLS = 400_000_000
MAX_IN_PLAY = 100_000
"""Adversaries and cherries, of which every slot has its own copy."""
MAX_REACH = 100
"""In cells."""
MAX_COVERED = 20_000_000
"""Cells under all adversaries' bodies."""


class GridRules(Settings):
    lives: int = Field(1, ge=1, le=1000)
    """Lives in each room. A collision or a time-out costs one, and the episode fails when none is left."""
    room_steps: int = Field(200, ge=1, le=1_000_000)
    """The step limit in each room. Reaching it costs a life and restarts the count."""
    open_doors: bool = False
    """Whether the agent can pass doors other than its target."""
    independent: bool = False
    """Adversaries stay home, nothing is seen past a door, and every crossing restarts its room with no power."""
    cherry_chance: float | None = Field(None, ge=0, le=1)
    """The chance that a cherry appears in a step. By default 0.01 on a map that has a cherry, and 0 on any other."""
    cherry_power: int = Field(64, ge=0, le=10_000)
    """For how many steps after taking a cherry contact with an adversary is no collision."""
    chase_decay: float = Field(0.0325, ge=0)
    """A chaser at distance d chases with probability exp(-chase_decay * d)."""
    adversary_speed: float = Field(1.0, ge=0, le=1)
    """The chance that an adversary acts in a step."""
    slip: float = Field(0.0, ge=0, le=1)
    """The chance that the agent's move is redrawn uniformly from the four."""
    sensor_range: int = Field(15, ge=0, le=15)
    """How many rows and columns away the agent sees adversaries, vehicles and cherries."""
    miss_chance: float = Field(0.0, ge=0, le=1)
    """The chance that an adversary or vehicle in range goes unseen for a step."""
    view: Literal["features", "bitmap"] = "features"
    """The observation: egocentric features, or a plain 32 by 32 bitmap with no distance field."""
    progress_reward: float = Field(0.012, ge=0, le=1)
    """For training: the reward for each cell gained toward the target, where a lost life costs 1."""
    cherry_reward: float = Field(0.2, ge=0, le=1)
    """For training: the reward for taking a cherry."""
    chaser_reward: float = Field(0.15, ge=0, le=1)
    """For training: the reward for removing a chaser."""
    overdue_cost: float = Field(0.0, ge=0, le=1)
    """For training: the cost of a move that gains nothing, after 100 steps in a room or half its limit."""
    idle_cost: float = Field(0.06, ge=0, le=1)
    """For training: the cost of a move that gains nothing when there is nothing to avoid or to fetch."""
    late_cost: float = Field(0.25, ge=0, le=1)
    """For training: the cost of a move that gains nothing when the step limit is about to pass out of reach.

    It makes a policy try a risky way rather than run out of steps. With 0, waiting is as good as being caught.
    """
    room_rewards: dict[str, Annotated[float, Field(ge=-1, le=1)]] = {}
    """For training: a reward for each step in a room, by the room's name."""

    def rules(self) -> "GridRules":
        """These rules alone, without the keys that a subclass adds."""
        return GridRules(**{name: getattr(self, name) for name in GridRules.model_fields})


@dataclass(frozen=True, eq=False)
class Vehicle:
    """An obstacle that drives a loop. Power does not protect against it. Its first pose is drawn at each reset."""

    poses: list[np.ndarray]
    """The cells that it covers at each stage of the loop, as int [cells, 2] rows and columns."""
    speed: float = 1.0
    """The chance that it advances one pose in a step."""


@dataclass(frozen=True, eq=False)
class Traffic:
    """What a floor plan adds to the paper's game. The defaults add nothing."""

    reach: float = 0.0
    """In cells: the agent touches an adversary on its own cell, and one whose centre is nearer than this."""
    stops: bool = False
    """Whether the agent waits instead of moving onto an obstacle that it sees, in a door too."""
    crowd: int = 0
    """How many wanderers are drawn afresh whenever adversaries are placed, besides those of the layout."""
    region: np.ndarray | None = None
    """bool, of the layout's shape: the rooms over which the crowd is drawn."""


def check_size(layout: Layout, segments: Segmentation, rules: GridRules, traffic: Traffic) -> None:
    owners = segments.room_of[np.isin(layout.cells, (PATROLLER, CHASER, WANDERER, CHERRY))]
    most = traffic.crowd + (int(np.bincount(owners).max(initial=0)) if rules.independent else len(owners))
    if most > MAX_IN_PLAY:
        raise InputError(f"{most:,} adversaries and cherries are in play; the limit is {MAX_IN_PLAY:,}", layout.source)
    if (covered := most * len(body(0, 0, traffic.reach))) > MAX_COVERED:
        cause = f"the adversaries' bodies cover {covered:,} cells; the limit is {MAX_COVERED:,}"
        raise InputError(f"{cause}. Use fewer adversaries or larger cells", layout.source)
    names = {room.name for room in segments.graph.rooms}
    if unknown := sorted(rules.room_rewards.keys() - names):
        raise InputError(f"room_rewards names {unknown[0]!r}, but the rooms are r0 to r{len(names) - 1}", layout.source)
    # Doors add a little to these areas, so the tables check their own sum too.
    boxes = ndimage.find_objects(segments.room_of + 1)
    areas = [(rows.stop - rows.start + 2 * MARGIN) * (cols.stop - cols.start + 2 * MARGIN) for rows, cols in boxes]
    check_fields(sum(areas[exit.room] for exit in segments.graph.exits if exit.room != OUTSIDE), layout.source)


def check_fields(cells: int, source: str) -> None:
    if cells > MAX_FIELD_CELLS:
        cause = f"the rooms' areas times their exits come to {cells:,} cells; the limit is {MAX_FIELD_CELLS:,}"
        raise InputError(f"{cause}. Divide the largest rooms with doors", source)


def check_reach(reach: float, source: str) -> None:
    if reach > MAX_REACH:
        cause = f"robot_radius and adversary_radius come to {reach:,.0f} cells; the limit is {MAX_REACH}"
        raise InputError(f"{cause}. Use larger cells", source)
