"""Where something could be hidden behind a corner of the walls. An export ships this file, so it needs numpy alone.

Each corner that casts a shadow yields *phantoms*: stand-ins for the nearest hidden body, which the shield avoids as it
does a body that it sees. docs/shield.md proves that they cover every hidden body; its steps are cited here.

A corner's *ray* is the line of sight that grazes it. Positions in the ray's frame are `along` it, and `across` it
towards the shadow. The true ray passes through the corner too, and is turned by at most the `twist`.
"""

import math
from typing import NamedTuple

import numpy as np

from .floor import Floor
from .kinematics import Record, distance_to

CORNER = np.dtype(
    [(name, np.float64) for name in ("x", "y", "left", "right", "bottom", "top")]
    + [(name, np.int64) for name in ("row", "column", "inward_x", "inward_y", "wall")],
    align=True,
)
"""A convex corner of the wall pixel (`row`, `column`), which lies in the direction (`inward_x`, `inward_y`), each ±1.

`wall` numbers the connected wall that it belongs to, and `left` to `top` bound that wall.
"""

PHANTOM = np.dtype(
    [(name, np.float64) for name in ("x", "y", "cos", "sin", "half_length", "half_width", "radius", "twist")],
    align=True,
)
"""A shape as in `BODY`, which may be turned about the robot by up to `twist` radians."""

BUCKET = 1.0
"""The side in metres of the squares by which corners are indexed."""
ROOT_2 = math.sqrt(2.0)
_CHORD = 1.8
"""A body that touches a ray extends at least this many times its inner radius straight across it (step 5)."""
_STEP_X, _STEP_Y = (1, 1, 0, -1, -1, -1, 0, 1), (0, 1, 1, 1, 0, -1, -1, -1)


class Cover(NamedTuple):
    """The corners behind which something may hide, and the smallest things that may."""

    corners: np.ndarray
    """`CORNER`, sorted by the row and then the column of their buckets."""
    first: np.ndarray
    """int32 [bucket row, bucket column + 1]: where each bucket's corners begin."""
    person: float
    """The radius of the smallest disc."""
    vehicle: float
    """Half the width of the narrowest rectangle."""


class Ray(NamedTuple):
    """The line of sight past a corner, from where the robot believes that it is."""

    cos: float
    sin: float
    side: float
    """1 if the shadow lies to its left, and -1 if to its right."""
    least: float
    """A lower bound on the true distance to the corner."""
    error: float
    """The bound on the error in the robot's position."""
    stray: float
    """The sine of the largest angle between this ray and the true one."""


def span(cover: Cover) -> float:
    """The diameter of the largest part of a hidden body that the argument looks at."""
    return max(2 * cover.person, (1 + ROOT_2) * cover.vehicle)


def _buckets(floor: Floor, cover: Cover, x: float, y: float, reach: float) -> tuple[int, int, int, int]:
    """The ranges of bucket rows and of bucket columns that hold every corner within `reach` of (x, y)."""
    rows, columns = cover.first.shape[0], cover.first.shape[1] - 1
    x, y, reach = (x - floor.left) / BUCKET, (y - floor.bottom) / BUCKET, reach / BUCKET
    return (
        int(min(max(y - reach, 0.0), rows)),
        int(min(max(y + reach + 1, 0.0), rows)),
        int(min(max(x - reach, 0.0), columns)),
        int(min(max(x + reach + 1, 0.0), columns)),
    )


def _clearance(floor: Floor, row: int, column: int) -> float:
    """From a pixel's centre to the nearest wall. It is 0 in a wall, and off the map."""
    rows, columns = floor.clearance.shape
    return float(floor.clearance[row, column]) if 0 <= row < rows and 0 <= column < columns else 0.0


def _is_cut(floor: Floor, corner: Record, ray: Ray, length: float) -> bool:
    """Whether walls cut every possible true ray within `length` past the corner, or before it if that is negative.

    This is shadow casting from the corner: each wall pixel that an outermost ray meets narrows the fan of rays.
    """
    cos, sin = (ray.cos, ray.sin) if length > 0 else (-ray.cos, -ray.sin)
    steep = abs(sin) > abs(cos)
    major, minor = (sin, cos) if steep else (cos, sin)
    row, column = corner["row"] + (corner["inward_y"] < 0), corner["column"] + (corner["inward_x"] < 0)
    slope, spread = minor / abs(major), ray.stray / math.sqrt(1 - ray.stray * ray.stray) + 1e-9
    low, high = (slope - spread) / (1 + slope * spread), (slope + spread) / (1 - slope * spread)
    stretch = math.sqrt(1 + max(low * low, high * high)) * floor.resolution
    step, steps = 0, int(abs(length) / stretch)
    while step < steps:
        ahead, free = step if major > 0 else -1 - step, math.inf
        for probe in range(4):
            at = step + (0.999 if probe & 1 else 0.001)
            aside = math.floor((high if probe & 2 else low) * at)
            clear = _clearance(floor, row + (ahead if steep else aside), column + (aside if steep else ahead))
            free = min(free, clear)
            if clear == 0:
                if probe & 2:
                    high = min(aside / (step + 1e-9), aside / (step + 1)) - 1e-9
                else:
                    low = max((aside + 1) / (step + 1e-9), (aside + 1) / (step + 1)) + 1e-9
                if low > high:
                    return True
                break
        if free > 0:
            step += max(1, int((free - floor.resolution) / stretch))
    return False


def _room_behind(floor: Floor, corner: Record, ray: Ray, size: float, radius: float, limit: float) -> float:
    """How far past the corner the centre of a disc of radius `size` must be, if it touches the ray from the shadow.

    It follows the wall from the corner, always further along the ray and never far across it (step 6). The result
    is infinite if that wall cuts the ray. It stops at `limit`. `radius` is the robot's.
    """
    stride, first_row, first_column = floor.resolution, corner["row"], corner["column"]
    eighths = math.atan2(ray.sin, ray.cos) * 4 / math.pi
    best = math.floor(eighths + 0.5)
    lean = 1 if eighths > best else -1
    strip, straight = _CHORD * size - ROOT_2 * stride, math.sqrt(1 - ray.stray * ray.stray)
    cos, sin = ray.cos * stride, ray.sin * stride
    right, up, choice, least = 0, 0, 0, 0.0
    while choice < 4 and least < limit:
        way = (best + lean * ((choice + 1) // 2) * (1 if choice & 1 else -1)) % 8
        dx, dy = _STEP_X[way], _STEP_Y[way]
        choice += 1
        if dx * cos + dy * sin <= 1e-9 or _clearance(floor, first_row + up + dy, first_column + right + dx) > 0:
            continue
        along, across = (right + dx) * cos + (up + dy) * sin, ray.side * ((up + dy) * cos - (right + dx) * sin)
        sway, inner = along * ray.stray, across * straight
        nearest, widest = along * straight - abs(across) * ray.stray, max(across, inner) + sway
        if widest >= strip or nearest <= ROOT_2 * stride - 2 * radius:
            continue
        if widest < 0:
            return math.inf
        narrowest = min(across, inner) - sway
        overlap = min(widest * (2 * size - widest), narrowest * (2 * size - narrowest))
        least = max(least, nearest + math.sqrt(max(overlap, 0.0)))
        right, up, choice = right + dx, up + dy, 0
    return least


def _narrow_shadow(floor: Floor, cover: Cover, corner: Record, ray: Ray, size: float, limit: float) -> float:
    """How far from the robot a disc of radius `size` must be to fit in the shadow of a small wall (step 7)."""
    distance, angle = ray.least + ray.error, 0.0
    for vertex in range(4):
        dx = (corner["right"] if vertex & 1 else corner["left"]) - corner["x"]
        dy = (corner["top"] if vertex & 2 else corner["bottom"]) - corner["y"]
        along, across = distance + dx * ray.cos + dy * ray.sin, ray.side * (dy * ray.cos - dx * ray.sin)
        if along <= 4 * ray.error:
            return 0.0
        parallax = ray.error * math.hypot(dx, dy) / (ray.least * (math.hypot(along, across) - ray.error))
        angle = max(angle, math.atan2(across, along) + parallax)
    if angle >= math.pi / 2:
        return 0.0
    least, width = min(size / math.tan(angle / 2 + 1e-9), limit), (1 + ROOT_2) * size
    # Another wall may hide what sticks out of this shadow, but only if it has a corner in front of the body.
    x, y = corner["x"] - distance * ray.cos, corner["y"] - distance * ray.sin
    low, high, left, right = _buckets(floor, cover, x, y, least + size + width + ray.error)
    for row in range(low, high):
        for index in range(cover.first[row, left], cover.first[row, right]):
            other = cover.corners[index]
            if other["wall"] != corner["wall"]:
                dx, dy = other["x"] - corner["x"], other["y"] - corner["y"]
                along, across = dx * ray.cos + dy * ray.sin, ray.side * (dy * ray.cos - dx * ray.sin)
                sway = ray.stray * (abs(along) + abs(across))
                if -sway <= across <= width + sway and along + sway >= -distance - ray.error:
                    least = min(least, ray.least + along - ray.stray * abs(across) - sway * ray.stray - size)
    return least


def _body_on_ray(rules: Record, ego: Record, ray: Ray, bodies: np.ndarray, count: int, limit: float) -> float:
    """A lower bound on the distance from the robot at which the true ray meets a seen body, up to `limit`."""
    x, y, distance, first = ego["x"], ego["y"], ray.least + ray.error, limit + ray.error
    error, apart = rules["obstacle_error"] + ray.error, math.asin(ray.stray)
    fan = apart + rules["yaw_error"]
    for index in range(count):
        body = bodies[index]
        aside = abs((body["y"] - y) * ray.cos - (body["x"] - x) * ray.sin)
        if aside > body["half_length"] + body["half_width"] + body["radius"] + error + fan * (first + distance):
            continue
        along = -ray.error
        while along < first:
            slack = error + apart * abs(along - distance) + rules["yaw_error"] * (along + ray.error)
            gap = distance_to(body, x + along * ray.cos, y + along * ray.sin) - slack
            if gap < 0.02:
                first = along
            along += max(gap, 0.0) / (1 + fan)
    return first - ray.error


def _put(phantoms: np.ndarray, found: int, ego: Record, ray: Ray, along: float, across: float, radius: float) -> int:
    """Add a disc in the ray's frame, with `along` counted from the robot, and return the new count."""
    if found < len(phantoms):
        phantom = phantoms[found]
        phantom["x"] = ego["x"] + along * ray.cos - across * ray.side * ray.sin
        phantom["y"] = ego["y"] + along * ray.sin + across * ray.side * ray.cos
        phantom["cos"], phantom["sin"], phantom["twist"] = ray.cos, ray.sin, math.asin(ray.stray)
        phantom["half_length"], phantom["half_width"], phantom["radius"] = 0.0, 0.0, radius
    return found + 1


def find_phantoms(
    rules: Record,
    floor: Floor,
    cover: Cover,
    ego: Record,
    bodies: np.ndarray,
    count: int,
    reach: float,
    phantoms: np.ndarray,
) -> tuple[int, float]:
    """Fill `phantoms` for all that could hide within `reach` metres of the robot, which sees `bodies[:count]`.

    Returns their number, and how far the robot may travel before its body could enter a shadow (step 3). That is 0
    if nothing can be said: where a corner is within 2.5 position errors, or `phantoms` is too short.
    """
    x, y, error, radius = ego["x"], ego["y"], rules["pose_error"], rules["radius"]
    # A body that is this near may hide one part of something while a wall hides the rest (step 4).
    crowded, near = False, reach + span(cover)
    near += error + rules["obstacle_error"] + rules["yaw_error"] * near
    for index in range(count):
        crowded = crowded or distance_to(bodies[index], x, y) <= near
    smallest = min(cover.person, cover.vehicle)
    sight = reach + error + (ROOT_2 * smallest if crowded else max(cover.person, ROOT_2 * cover.vehicle))

    found, travel = 0, math.inf
    low, high, left, right = _buckets(floor, cover, x, y, sight)
    for row in range(low, high):
        for index in range(cover.first[row, left], cover.first[row, right]):
            corner = cover.corners[index]
            dx, dy = corner["x"] - x, corner["y"] - y
            into_x, into_y = dx * corner["inward_x"], dy * corner["inward_y"]
            if min(into_x, into_y) > error or max(into_x, into_y) < -error:
                continue  # no line of sight grazes it
            distance = math.sqrt(dx * dx + dy * dy)
            if distance > sight:
                continue
            if distance <= 2.5 * error + 1e-9:
                return 0, 0.0
            side = 1.0 if dx * corner["inward_y"] > dy * corner["inward_x"] else -1.0
            ray = Ray(dx / distance, dy / distance, side, distance - error, error, error / distance)
            if _is_cut(floor, corner, ray, -min(ray.least, 4 * floor.resolution)):
                continue
            travel = min(travel, math.hypot(max(ray.least, radius), radius))

            before = found
            for kind in range(2):
                size = smallest if crowded else cover.vehicle if kind else cover.person
                outer = size * ROOT_2 if crowded or kind else size
                limit = reach + outer
                if ray.least >= limit:
                    continue
                if crowded and kind:
                    along = max(ray.least, _body_on_ray(rules, ego, ray, bodies, count, limit + 0.01))
                    past = along - ray.least - 2 * error
                else:
                    along = ray.least + _room_behind(floor, corner, ray, size, radius, limit - ray.least)
                    past = along - ray.least - size
                    if along < limit:
                        along = max(along, _narrow_shadow(floor, cover, corner, ray, size, limit))
                if along < limit and not (past > 0 and _is_cut(floor, corner, ray, past)):
                    found = _put(phantoms, found, ego, ray, along, 0.0 if crowded and kind else size, outer)
                    if crowded and kind and found <= len(phantoms):
                        phantoms[found - 1]["half_width"] = size
            if found > before and _is_cut(floor, corner, ray, -ray.least):
                found = before
    return (found, travel) if found <= len(phantoms) else (0, 0.0)
