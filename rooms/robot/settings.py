"""The [world] table for a wheeled robot. Lengths are in metres, times in seconds and angles in radians."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from rooms.config import Settings
from rooms.floorplans.settings import Name

MAX_PEOPLE = 1000
MAX_PLACES = 64
_STEERING_ROOM = 0.02
"""Metres."""

_Metres = Annotated[float, Field(ge=-1e9, le=1e9)]
_Speed = Annotated[float, Field(gt=0, le=10)]


class DriveSettings(Settings):
    """A differential drive that does not reverse."""

    speed: _Speed = 1.0
    """The top speed, in m/s."""
    acceleration: float = Field(1.0, ge=0.05, le=20)
    """For speeding up, in m/s²."""
    braking: float = Field(1.5, ge=0.05, le=20)
    """The deceleration that the robot can always achieve, in m/s²."""
    turn_rate: float = Field(1.5, ge=0.1, le=10)
    """The fastest turn, in rad/s."""
    turn_acceleration: float = Field(3.0, ge=0.1, le=100)
    """In rad/s²."""


class ControlSettings(Settings):
    period: float = Field(0.1, ge=0.02, le=0.5)
    """The seconds between two commands."""
    latency: int = Field(1, ge=0, le=5)
    """The periods that pass before a command takes effect."""
    hold: int = Field(3, ge=1, le=20)
    """The periods for which a policy holds its choice, which are one step. The shield acts in every period."""


class SensingSettings(Settings):
    range: float = Field(6.0, gt=0, le=50)
    """How far the robot sees from its centre, in metres."""
    position_error: float = Field(0.05, ge=0, le=1)
    """The largest error in the robot's own position, in metres."""
    yaw_error: float = Field(0.02, ge=0, le=0.5)
    """The largest error in its heading, in radians."""
    obstacle_error: float = Field(0.05, ge=0, le=1)
    """The largest error in an obstacle's position, in metres."""
    velocity_error: float = Field(0.2, ge=0, le=5)
    """The largest error in an obstacle's velocity, in m/s."""
    occlusion: bool = True
    """Whether walls, people and vehicles hide what is behind them."""


class ShieldSettings(Settings):
    enabled: bool = True
    """Without the shield, `at_fault` is a statistical bound."""
    obstacle_speed: float = Field(1.6, ge=0, le=10)
    """The speed in m/s that the proof takes no point of any body to exceed."""
    ignore: list[Literal["latency", "sensing_error", "hidden_floor"]] = []
    """What the shield leaves out, to study what each part is worth. Leaving any out voids the proof."""


class PeopleSettings(Settings):
    """Discs that walk between random spots."""

    count: int = Field(0, ge=0, le=MAX_PEOPLE)
    """How many there are on the site."""
    attentive: float = Field(1.0, ge=0, le=1)
    """The share who steer round the robot. The others never notice it."""
    radius: float = Field(0.25, ge=0.05, le=1)
    """In metres."""
    slowest: _Speed = 0.8
    """Each person's own walking speed is drawn between this and `fastest`, in m/s."""
    fastest: _Speed = 1.4
    """See `slowest`."""
    top_speed: _Speed = 1.6
    """What nobody exceeds, even in stepping aside, in m/s."""
    pause: float = Field(8.0, ge=0, le=3600)
    """The longest that a person stands at a spot, in seconds."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if not self.slowest <= self.fastest <= self.top_speed:
            speeds = f"{self.slowest:g}, {self.fastest:g} and {self.top_speed:g}"
            raise ValueError(f"slowest, fastest and top_speed must be in rising order, not {speeds}")
        return self


class SitePoint(Settings):
    """A point, given in one of two ways."""

    xy: tuple[_Metres, _Metres] | None = None
    """Metres in the map frame."""
    node: int | None = None
    """An id in the route graph."""

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if (self.xy is None) == (self.node is None):
            raise ValueError("give one of xy = [x, y] and node = id")
        return self


class FleetSettings(Settings):
    """Identical rectangular vehicles."""

    count: int = Field(1, ge=0, le=200)
    """How many there are of this kind."""
    length: float = Field(ge=0.1, le=20)
    """Along the direction of travel, in metres."""
    width: float = Field(ge=0.1, le=20)
    """Across it, in metres."""
    speed: float = Field(1.0, ge=0, le=10)
    """In m/s."""
    corner_speed: _Speed = 1.6
    """They turn no faster than keeps their corners under this, in m/s."""
    yields: bool = True
    """Whether they brake for the robot."""
    route: list[SitePoint | Name] = Field([], max_length=1000)
    """Stops, after the last of which comes the first. Between two nodes it follows the route graph, and otherwise
    a straight line. With none, the vehicles drive all over the route graph. A stop is a place's name,
    `{ xy = [x, y] }` or `{ node = id }`."""

    @field_validator("route", mode="before")
    @classmethod
    def _stops(cls, route: Any) -> Any:
        """Otherwise a wrong stop is reported once for each form that it might have had."""
        for stop in route if isinstance(route, list) else ():
            if not isinstance(stop, str | dict | SitePoint):
                raise ValueError(f"a stop is a place's name, {{ xy = [x, y] }} or {{ node = id }}, not {stop!r:.40}")
        return route


class ParkedSettings(Settings):
    """A vehicle that stands where the map shows free floor."""

    xy: tuple[_Metres, _Metres]
    """Its centre, in metres in the map frame."""
    yaw: float = Field(0.0, ge=-7, le=7)
    """The direction of its length, in radians from the x axis."""
    length: float = Field(2.0, ge=0.1, le=20)
    """In metres."""
    width: float = Field(1.0, ge=0.1, le=20)
    """In metres."""


class DeadlineSettings(Settings):
    """A trip is late after `seconds` plus `factor` times the quickest path at the speed limit."""

    seconds: float = Field(20.0, ge=0, le=3600)
    """The fixed part."""
    factor: float = Field(3.0, ge=1, le=100)
    """The multiple of the time that the quickest path takes."""
    limit: float | None = Field(None, gt=0, le=86_400)
    """If given, the seconds that every trip may take, in place of that rule."""
    crossing: float = Field(60.0, gt=0, le=3600)
    """The seconds allowed for one room, in training and in modelling, where there is no trip."""


class NavigationSettings(Settings):
    arrival_radius: float = Field(0.4, ge=0.1, le=3)
    """The robot has reached a place when its centre is this near, in metres."""
    patience: float = Field(9.0, ge=0, le=3600)
    """The seconds that it waits for something that stands in its way, before it takes a long way round."""
    lane_cost: float = Field(0.6, ge=0, le=10)
    """How many metres more a route is charged for each metre in a typical lane of the vehicles."""
    crowd_cost: float = Field(2.0, ge=0, le=10)
    """The same for floor that people cross as often as the site's average. The shortest route leaves this out."""
    memory: float = Field(300.0, ge=1, le=86_400)
    """The seconds for which it remembers a standing vehicle or `points` that it no longer sees."""


class RobotSettings(Settings):
    robot_radius: float = Field(0.3, ge=0.05, le=2)
    """The robot is a disc of this radius, in metres."""
    robot: DriveSettings = DriveSettings()
    """Its drive."""
    control: ControlSettings = ControlSettings()
    """The timing of its commands."""
    sensing: SensingSettings = SensingSettings()
    """What it sees, and how well."""
    shield: ShieldSettings = ShieldSettings()
    """What keeps it from being at fault."""
    navigation: NavigationSettings = NavigationSettings()
    """How it arrives, waits and remembers."""
    deadline: DeadlineSettings = DeadlineSettings()
    """When a trip is late."""

    controller: str | None = None
    """What drives in place of learned policies: `follower`, `dwa`, `mppi`, or your own as `file.py:name`."""
    controller_arguments: dict[str, Any] = {}
    """Keyword arguments for it."""
    controller_route: Literal["planner", "shortest"] = "planner"
    """Whether the route that it is shown goes through the planner's doors, or is the shortest."""

    people: PeopleSettings = PeopleSettings()
    """Those who walk on the site."""
    adversaries: int | None = Field(None, ge=0, le=MAX_PEOPLE)
    """If given, it replaces `people.count`."""
    vehicles: dict[str, FleetSettings] = Field({}, max_length=50)
    """Moving vehicles, in named groups."""
    parked: list[ParkedSettings] = Field([], max_length=50)
    """Vehicles that stand still, and that the map does not show."""

    hunt: bool = False
    """A test of the shield: people and moving vehicles ambush the robot, and its sensors err as far as they may."""

    keepout: str | None = None
    """The YAML of a Nav2 keep-out mask. The robot's whole body stays out of its zones; traffic does not."""
    speed_mask: str | None = None
    """The YAML of a Nav2 speed mask in mode scale. A value v allows (100 - v)% of the top speed, and 0 is no limit."""
    route_graph: str | None = None
    """A Nav2 route graph in GeoJSON, for vehicles."""
    edited_map: str | None = None
    """The map of the site as it now is. The robot keeps the map that it was deployed with."""
    enter_unexplored: bool = False
    """Whether grey 205 is free where the map's `free_thresh` makes it so."""
    apply_yaw: bool | None = None
    """Whether the yaw of the map's origin turns the map. Nav2's costmap and AMCL ignore it; other tools apply it."""
    room_metres: float = Field(10.0, ge=3, le=100)
    """The metres across past which a room is cut."""

    places: dict[Name, SitePoint] = Field({}, max_length=MAX_PLACES)
    """Named points. Trips run between all pairs of them, unless an end is given."""
    start: Name | None = None
    """The place where every trip begins."""
    goal: Name | None = None
    """The place where every trip ends."""
    start_xy: tuple[_Metres, _Metres] | None = None
    """The start as x and y in metres, in the map frame. It replaces `start`."""
    goal_xy: tuple[_Metres, _Metres] | None = None
    """The goal as x and y in metres, in the map frame. It replaces `goal`."""

    @model_validator(mode="before")
    @classmethod
    def _one_count(cls, table: Any) -> Any:
        """`adversaries` is kept as `people.count`, so that it cannot override a later sweep of that."""
        count = table.get("adversaries") if isinstance(table, dict) else None
        if type(count) is int and 0 <= count <= MAX_PEOPLE and isinstance(people := table.get("people", {}), dict):
            return table | {"adversaries": None, "people": people | {"count": count}}
        return table

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for end in ("start", "goal"):
            if getattr(self, end) is not None and getattr(self, f"{end}_xy") is not None:
                raise ValueError(f"give {end} or {end}_xy, not both")
            if end in self.places:
                raise ValueError(f"a place cannot be called {end}; set {end} or {end}_xy")
        return self

    @property
    def wall_margin(self) -> float:
        """The least distance from the robot's centre to a wall or keep-out zone along any route, in metres."""
        return self.robot_radius + self.sensing.position_error + _STEERING_ROOM

    @property
    def crowd(self) -> int:
        """How many people there are."""
        return self.people.count if self.adversaries is None else self.adversaries
