"""Where hidden floor lets the robot drive, and how fast: the shield's rule, worked out for the whole empty site.

Beside a corner that may hide someone there are *pockets*, which the shield lets the robot leave but not cross.
Navigation steers round them as it does round walls. No guarantee rests on this file.
"""

import math

import numpy as np

from rooms.robot import floor as floor_module
from rooms.robot import hiding, kinematics, zone
from rooms.robot.compiling import helper, kernel, share
from rooms.robot.floor import Floor
from rooms.robot.hiding import PHANTOM, find_phantoms
from rooms.robot.kinematics import BODY, MOTION, Record, distance_to
from rooms.robot.rasters import distances_to
from rooms.robot.settings import RobotSettings
from rooms.robot.shield import PHANTOMS, Shield
from rooms.robot.zone import ROUNDING, Zone

share(floor_module, hiding, kinematics, zone)

_CREEP = 0.03
"""In m/s. Floor on which the shield allows less than this in some heading is a pocket."""
_SLOW = 0.3
"""In m/s. Where the shield allows more, four pixels share one answer."""


def find_passages(floor: Floor, shield: Shield, settings: RobotSettings) -> Floor:
    """`floor` as navigation takes it.

    Its `leeway` is at most `settings.wall_margin` plus the distance to a pocket, which is negative inside one. Its
    `percent` is at most the share of the top speed that hidden floor allows in the worst heading.
    """
    if not (settings.shield.enabled and settings.shield.obstacle_speed):
        return floor
    speeds = np.zeros(floor.leeway.shape, np.float32)
    _survey(shield, floor, np.zeros(1, MOTION), np.zeros(0, BODY), np.zeros(PHANTOMS, PHANTOM), speeds)
    pockets = (speeds < min(_CREEP, settings.robot.speed / 2)) & (floor.leeway >= settings.robot_radius)
    leeway = floor.leeway
    if pockets.any():
        roomy = ~pockets & (floor.leeway >= settings.wall_margin)
        outside, inside = distances_to(pockets, floor.resolution), distances_to(roomy, floor.resolution)
        beyond = np.where(pockets, -inside, outside) + np.float32(settings.wall_margin)
        leeway = np.minimum(leeway, beyond.clip(floor.resolution))
    percent = np.ceil(speeds * (100 / settings.robot.speed)).clip(0, 100).astype(np.uint8)
    return floor._replace(leeway=leeway, percent=np.minimum(floor.percent, percent))


def open_width(settings: RobotSettings, resolution: float) -> float:
    """The metres between walls at which no pocket reaches the middle, whatever the corners hide. Less often does."""
    reaction = (settings.control.latency + 1) * settings.control.period
    others = settings.shield.obstacle_speed
    gap = others * reaction + _CREEP * (others / settings.robot.braking + reaction)
    return math.ceil(20 * (settings.robot_radius + settings.sensing.position_error + gap + resolution)) / 10


@helper
def _speed_at(
    shield: Shield, floor: Floor, ego: Record, clearance: float, most: float, nobody: np.ndarray, phantoms: np.ndarray
) -> float:
    """About the speed, up to `most`, at which the robot could drive straight at the nearest phantom."""
    rules = shield.rules[0]
    radius, reaction = rules["radius"], (rules["latency"] + 1) * rules["period"]
    least, per_speed = rules["obstacle_speed"] * reaction, rules["obstacle_speed"] / rules["braking"] + reaction
    gap, to_corners = least + per_speed * most, clearance - radius - rules["pose_error"]
    if to_corners < gap:
        all_round = Zone(ego["x"], ego["y"], 0.0, 0.0, radius, 0.0, gap, gap, rules["yaw_error"] + ROUNDING)
        count, travel, _ = find_phantoms(rules, floor, shield.cover, all_round, ego, nobody, 0, phantoms)
        for index in range(count):
            gap = min(gap, distance_to(phantoms[index], ego["x"], ego["y"]) - radius)
        gap = max(gap if travel else 0.0, to_corners)
    return (gap - least) / per_speed


@kernel
def _survey(
    shield: Shield, floor: Floor, egos: np.ndarray, nobody: np.ndarray, phantoms: np.ndarray, speeds: np.ndarray
) -> None:
    rules, ego = shield.rules[0], egos[0]
    for row in range(speeds.shape[0]):
        for column in range(speeds.shape[1]):
            if floor.leeway[row, column] < rules["radius"]:
                continue
            first_row, first_column = row - row % 2, column - column % 2
            most, shared = rules["top_speed"], speeds[first_row, first_column]
            if shared < _SLOW:
                ego["x"] = floor.left + (column + 0.5) * floor.resolution
                ego["y"] = floor.bottom + (row + 0.5) * floor.resolution
                most = min(most, 2 * _SLOW) if shared else most
                shared = _speed_at(shield, floor, ego, floor.clearance[row, column], most, nobody, phantoms)
            speeds[row, column] = shared
