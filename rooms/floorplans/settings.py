"""The [world] table for a floor plan: the grid world's rules, and what the plan's file does not say."""

from typing import Annotated, Self

from pydantic import Field, StringConstraints, model_validator

from rooms.config import Settings
from rooms.grid.rules import MAX_IN_PLAY, GridRules

Name = Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9_]*$", max_length=64)]
"""What a goal formula can mention."""

_Index = Annotated[int, Field(ge=-(10**9), le=10**9)]
_Metres = Annotated[float, Field(ge=-1e9, le=1e9)]


class Spot(Settings):
    """A point, given in one of three ways."""

    cell: tuple[_Index, _Index] | None = None
    """Row and column."""
    xy: tuple[_Metres, _Metres] | None = None
    """In the map frame."""
    node: int | None = None
    """An id in the route graph."""

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if [self.cell, self.xy, self.node].count(None) != 2:
            raise ValueError("give one of cell = [row, column], xy = [x, y] and node = id")
        return self


class Fleet(Settings):
    """Identical vehicles that drive a loop. Sizes are in metres, or in cells on a map that has no scale."""

    count: int = Field(1, ge=0, le=200)
    """How many vehicles there are of this kind."""
    length: float = Field(gt=0)
    """Along the direction of travel: in metres, or in cells on a map that has no scale."""
    width: float = Field(gt=0)
    """Across the direction of travel, in the same unit."""
    speed: float = Field(0.5, ge=0, le=1)
    """As a share of the robot's, which is one cell a step."""
    route: list[Spot | Name] = Field([], max_length=1000)
    """Stops, after the last of which comes the first. Between two nodes it follows the route graph, and otherwise
    a straight line. With none, each vehicle has a tour of its own over the whole route graph."""


class FloorPlanSettings(GridRules):
    idle_cost: float = Field(0.0, ge=0, le=1)
    """Waiting far from a vehicle can be the right move."""
    late_cost: float = Field(0.0, ge=0, le=1)
    """Any more would make a collision cheaper than running out of steps."""
    cherry_chance: float = Field(0.0, ge=0, le=0)
    open_doors: bool = True
    """A cut is a line on the floor, so the robot may back over it."""
    stop_for_obstacles: bool = True
    """Whether the robot waits instead of moving onto an obstacle that it sees."""

    start: tuple[_Index, _Index] | Name | None = None
    """Row and column, or a place. Where an end is not given, it is put far from the other."""
    goal: tuple[_Index, _Index] | Name | None = None
    """Row and column, or a place, as for `start`."""
    start_xy: tuple[_Metres, _Metres] | None = None
    """The start as x and y in metres, in the map frame. It replaces `start`."""
    goal_xy: tuple[_Metres, _Metres] | None = None
    """The goal as x and y in metres, in the map frame. It replaces `goal`."""
    places: dict[Name, Spot] = Field({}, max_length=1000)
    """Named points, which a goal formula, an end or a vehicle's route can mention."""

    cell_size: float | None = Field(None, gt=0, le=1000)
    """Metres. By default 0.25, or one pixel if that is more."""
    robot_radius: float | None = Field(None, ge=0, le=1000)
    """Metres. By default half a cell."""
    enter_unexplored: bool = False
    """Whether grey 205 is free where the map's `free_thresh` makes it so."""
    apply_yaw: bool | None = None
    """Whether the yaw of the map's origin turns the map. Nav2's costmap and AMCL ignore it; other tools apply it."""
    keep_pockets: bool = False
    """Whether scraps of free space on a ROS map that no way leads to stay as rooms."""
    fit_cells: bool = True
    """Whether the cells of a ROS map are moved, or made smaller, where they would close a wide enough passage."""

    room_size: int = Field(24, ge=6, le=256)
    """The cells across past which a room is cut."""
    door_width: int | None = Field(None, ge=0, le=32)
    """The cells across of the widest gap that is a doorway. By default 2, or 1 m."""

    adversaries: int = Field(0, ge=0, le=MAX_IN_PLAY)
    """How many wanderers to add."""
    redraw_adversaries: bool = True
    """Whether they begin somewhere else in each episode."""
    bodies: bool = True
    """Whether, on a map with a scale, the robot and an adversary collide as discs. Otherwise they must share a cell."""
    adversary_radius: float = Field(0.25, ge=0, le=1000)
    """Metres. The default is half the width of a person's shoulders."""
    obstacle_seed: int = Field(0, ge=0)
    """Decides the vehicles' tours, and where wanderers begin that are not redrawn."""
    route_graph: str | None = None
    """A Nav2 route graph in GeoJSON."""
    vehicles: dict[str, Fleet] = Field({}, max_length=50)
    """Moving obstacles with a rectangular footprint, in named groups."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for end in ("start", "goal"):
            if getattr(self, end) is not None and getattr(self, f"{end}_xy") is not None:
                raise ValueError(f"give {end} or {end}_xy, not both")
        if "goal" in self.places:
            raise ValueError("a place cannot be called goal; set goal or goal_xy")
        return self
