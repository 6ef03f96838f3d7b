"""Making a site's shield, and saying what its proof assumes and which settings break that."""

import math

import numpy as np
from scipy import ndimage

from rooms.robot import floor as floor_module
from rooms.robot import hiding, kinematics
from rooms.robot.compiling import kernel, share
from rooms.robot.floor import Floor
from rooms.robot.hiding import BUCKET, CORNER, KINDS, SECTORS, Cover, first_past, span
from rooms.robot.rules import rules_of
from rooms.robot.settings import RobotSettings
from rooms.robot.shield import Shield
from rooms.robot.zone import ROUNDING

share(floor_module, hiding, kinematics)

VEHICLE_WIDTH = 1.0
"""The shield allows for hidden vehicles this many metres wide, or as narrow as the narrowest in the settings."""


def build_shield(settings: RobotSettings, floor: Floor) -> Shield:
    """The shield for a robot with these `settings` among the walls of `floor`."""
    blocked = np.pad(floor.clearance == 0, 1, constant_values=True)
    walls, _ = ndimage.label(blocked, np.ones((3, 3)))
    boxes = np.array([(x.start, x.stop, y.start, y.stop) for y, x in ndimage.find_objects(walls)]) - 1
    parts = []
    for inward_x, inward_y in ((1, 1), (1, -1), (-1, 1), (-1, -1)):
        neighbours = (np.roll(blocked, shift, (0, 1)) for shift in ((inward_y, 0), (0, inward_x), (inward_y, inward_x)))
        rows, columns = np.nonzero(blocked & ~np.logical_or.reduce(list(neighbours)))
        part = np.zeros(len(rows), CORNER)
        part["row"], part["column"] = rows - 1, columns - 1
        part["inward_x"], part["inward_y"] = inward_x, inward_y
        parts.append(part)
    ignored, size = settings.shield.ignore, floor.resolution
    corners = np.zeros(0, CORNER) if "hidden_floor" in ignored else np.concatenate(parts)
    across, up = (
        (corners["column"] + (corners["inward_x"] < 0)) * size,
        (corners["row"] + (corners["inward_y"] < 0)) * size,
    )
    corners["x"], corners["y"] = floor.left + across, floor.bottom + up
    edges = boxes[walls[corners["row"] + 1, corners["column"] + 1] - 1] * size + (
        floor.left,
        floor.left,
        floor.bottom,
        floor.bottom,
    )
    corners["left"], corners["right"], corners["bottom"], corners["top"] = edges.T

    height, width = (int(pixels * size / BUCKET) + 1 for pixels in floor.clearance.shape)
    buckets = (up / BUCKET).astype(int) * width + (across / BUCKET).astype(int)
    margins, sizes = np.zeros((len(corners), SECTORS, KINDS), np.float32), _smallest(settings)
    _survey(floor, Cover(corners, np.zeros((0, 0), np.int32), margins, *sizes), settings.robot_radius)
    order = np.argsort(buckets, kind="stable")
    order = order[(margins[order] < np.inf).any((1, 2))]
    first = np.searchsorted(buckets[order], np.arange(height)[:, None] * width + np.arange(width + 1))
    rules = rules_of(settings)
    if "latency" in ignored:
        rules["latency"] = 0
    if "sensing_error" in ignored:
        rules["pose_error"] = rules["yaw_error"] = rules["obstacle_error"] = 0
    return Shield(rules, Cover(corners[order], first.astype(np.int32), margins[order], *sizes))


@kernel
def _survey(floor: Floor, cover: Cover, radius: float) -> None:
    for index in range(len(cover.corners)):
        for sector in range(SECTORS):
            for kind in range(KINDS):
                past = first_past(floor, cover, cover.corners[index], sector, kind, radius)
                cover.margins[index, sector, kind] = max(past - ROUNDING, 0.0)


def _smallest(settings: RobotSettings) -> tuple[float, float]:
    """The radius of a hidden person, and half the width of a hidden vehicle."""
    fleets = [fleet for fleet in settings.vehicles.values() if fleet.count]
    sides = [min(fleet.length, fleet.width) for fleet in fleets] + [
        min(one.length, one.width) for one in settings.parked
    ]
    return float(settings.people.radius), min([VEHICLE_WIDTH, *sides]) / 2


def range_needed(settings: RobotSettings) -> float:
    """The sensor range, in metres, that lets the shield pass top speed on a straight, empty floor."""
    drive, control = settings.robot, settings.control
    reacting, braking = (control.latency + 1) * control.period, drive.speed / drive.braking
    travel = drive.speed * (reacting + braking / 2)
    growth = max(settings.shield.obstacle_speed, drive.speed) * (reacting + braking)
    hidden = span(*_smallest(settings))
    return math.ceil(100 * (travel + settings.robot_radius + growth + hidden + ROUNDING * (1 + travel))) / 100


def assumptions(settings: RobotSettings) -> tuple[str, ...]:
    """What must hold for the proof that the robot is never at fault, as sentences for the certificate."""
    drive, control, sensing, (person, vehicle) = settings.robot, settings.control, settings.sensing, _smallest(settings)
    return (
        f"No point of any body is faster than {settings.shield.obstacle_speed:g} m/s, and none enters a wall. "
        "Every wall of the map is there, and stands still.",
        f"Nothing in sight within {sensing.range:g} m is missed. The errors are at most {sensing.position_error:g} m "
        f"and {sensing.yaw_error:g} rad in the robot's pose and {sensing.obstacle_error:g} m in an obstacle's outline, "
        "and the robot knows its own velocity.",
        f"What is hidden is a disc of radius {person:g} m or more, or a rectangle at least {2 * vehicle:g} m wide, "
        "wholly out of sight of the robot's centre. It does not overlap what hides it. "
        f"A person who is reported with a radius of at most {person:g} m is a rigid disc.",
        f"The robot starts at rest, and is commanded every {control.period:g} s. It follows each command "
        f"{control.latency * control.period:g} s later, at {drive.acceleration:g} m/s² speeding up, "
        f"{drive.braking:g} m/s² braking and {drive.turn_acceleration:g} rad/s².",
    )


def broken_assumptions(settings: RobotSettings) -> tuple[str, ...]:
    """Each reason why the proof does not hold in the world of these `settings`. With none, it is never at fault.

    The shield takes the drive, the latency, the errors and the sizes from the same settings, so those break nothing.
    """
    if not settings.shield.enabled:
        return ("the shield is off",)
    speeds = {"people.top_speed": settings.people.top_speed} if settings.crowd else {}
    for name, fleet in settings.vehicles.items():
        if fleet.count and (fleet.speed or settings.hunt):
            speeds |= {f"vehicles.{name}.speed": fleet.speed, f"vehicles.{name}.corner_speed": fleet.corner_speed}
    limit = settings.shield.obstacle_speed
    return tuple(f"the shield ignores {part.replace('_', ' ')}" for part in settings.shield.ignore) + tuple(
        f"{key} is {speed:g} m/s, above shield.obstacle_speed ({limit:g} m/s)"
        for key, speed in speeds.items()
        if speed > limit
    )
