"""Where something could be hidden behind a corner of the walls. An export ships this file, so it needs numpy alone.

Each corner that casts a shadow yields *phantoms*: stand-ins for the nearest hidden body, which the shield avoids as it
does a body that it sees. docs/shield.md proves that they cover every hidden body; its steps are cited here.

A corner's *ray* is the line of sight that grazes it. Positions in the ray's frame are `along` it, and `across` it
towards the shadow. The true ray passes through the corner too, and is turned by at most the `twist`.
"""

import math
from typing import NamedTuple

import numpy as np

from .floor import FAR_WALL, Floor, wall_distance
from .kinematics import Record, distance_to, norm, wrap
from .zone import Zone, meets, reach_of

CORNER = np.dtype(
    [(name, np.float64) for name in ("x", "y", "left", "right", "bottom", "top")]
    + [(name, np.int64) for name in ("row", "column", "inward_x", "inward_y")],
    align=True,
)
"""A convex corner of the wall pixel (`row`, `column`), which lies in the direction (`inward_x`, `inward_y`), each ±1.

`left` to `top` bound the connected wall that it belongs to.
"""

PHANTOM = np.dtype(
    [(name, np.float64) for name in ("x", "y", "cos", "sin", "half_length", "half_width", "radius", "twist")],
    align=True,
)
"""A shape as in `BODY`, which may be turned about the robot by up to `twist` radians."""

BUCKET = 1.0
"""The side in metres of the squares by which corners are indexed."""
SECTORS = 32
"""The directions of rays for which each corner's `margins` are worked out beforehand."""
KINDS = 3
PERSON_SIZED, VEHICLE_SIZED, EITHER = range(KINDS)
"""The kinds of hidden body (step 4)."""
_SPARE = 0.06
"""The twist in radians that the `margins` allow for."""
_CREEPING = 0.6
"""The growth of a zone, in metres, up to which it is worth testing whether the bodies near it lie on any ray."""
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
    margins: np.ndarray
    """float32 [corner, SECTORS, KINDS]: from `first_past`, to pass quickly over the many corners of a noisy map."""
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
    twist: float
    """The largest angle between this ray and the true one, of which `stray` is the sine."""


def span(person: float, vehicle: float) -> float:
    """The diameter of the largest part of a hidden body that the argument looks at."""
    return max(2 * person, (1 + ROOT_2) * vehicle)


def _sizes(cover: Cover, kind: int) -> tuple[float, float]:
    """The radius of the disc that a kind of body holds, and how far from its centre it can touch the robot."""
    if kind == PERSON_SIZED:
        return cover.person, cover.person
    size = cover.vehicle if kind == VEHICLE_SIZED else min(cover.person, cover.vehicle)
    return size, ROOT_2 * size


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


def _past_own_wall(floor: Floor, corner: Record, ray: Ray, size: float, radius: float, limit: float) -> float:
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


def _sight(floor: Floor, ego: Record, error: float, x: float, y: float, limit: float) -> float:
    """How far, up to `limit`, the line of sight through (x, y) is surely clear, counted from the believed place."""
    from_x, from_y, gone, scale = ego["x"], ego["y"], 0.0, 1 / floor.resolution
    distance = norm(x - from_x, y - from_y) + 1e-9
    cos, sin, fan = (x - from_x) / distance, (y - from_y) / distance, 1.1 * error / distance
    while gone < limit and fan < 0.5:
        x, y = from_x + gone * cos, from_y + gone * sin
        room = _clearance(floor, int((y - floor.bottom) * scale), int((x - floor.left) * scale)) - floor.resolution
        room = (room if room > 0.2 else wall_distance(floor, x, y)) - fan * abs(gone - distance)
        if room < 0.008:
            break
        gone += room / (1 + fan)
    return min(gone, limit)


def _first_fit(
    floor: Floor, ego: Record, corner: Record, ray: Ray, size: float, outer: float, past: float, limit: float
) -> float:
    """The first distance past the corner, from `past` on, at which a disc of radius `size` may be hidden (step 7).

    Its centre lies `size` to `outer` across the ray. It can hold neither a wall nor a point that is in sight.
    """
    across, pixel, least = (size + outer) / 2, floor.resolution, past
    if outer > size:  # it may be a rectangle's corner that touches the ray, up to `size` ahead of the centre
        past = max(past - 2 * size, -size)
    while past < limit:
        x = corner["x"] + past * ray.cos - across * ray.side * ray.sin
        y = corner["y"] + past * ray.sin + across * ray.side * ray.cos
        inner = size - (outer - size) / 2 - ray.twist * norm(past, across)
        column, row = (x - floor.left) / pixel, (y - floor.bottom) / pixel
        clear = _clearance(floor, math.floor(row), math.floor(column))
        if clear > 0:
            clear += pixel * norm(row % 1 - 0.5, column % 1 - 0.5) + 1e-5
        if inner - clear < 0.02:
            distance = norm(x - ego["x"], y - ego["y"])
            if inner < 0.02 or _sight(floor, ego, ray.error, x, y, distance + 1e-6) <= distance:
                break
            clear = 0.0
        past += (inner - clear) / (1 + ray.twist)
    return max(past, least)


def _shadow_fit(
    floor: Floor, ego: Record, corner: Record, ray: Ray, size: float, outer: float, past: float, limit: float
) -> float:
    """How far along the ray a disc of radius `size` must be to fit in the shadow of a pillar, up to `limit` (step 8).

    The wall's box only suggests a line of sight past its other side. The result rests on that line being clear.
    It is 0 if it would not exceed what is known, which is `past` the corner.
    """
    distance, along, across = ray.least + ray.error, 1.0, 0.0
    berth = 0.03 + ray.stray * (corner["right"] - corner["left"] + corner["top"] - corner["bottom"]) / 4
    for vertex in range(4):
        dx = (corner["right"] if vertex & 1 else corner["left"]) - corner["x"]
        dy = (corner["top"] if vertex & 2 else corner["bottom"]) - corner["y"]
        ahead, aside = distance + dx * ray.cos + dy * ray.sin, ray.side * (dy * ray.cos - dx * ray.sin) + berth
        if ahead <= 2.5 * ray.error or aside > ahead:
            return 0.0
        if aside * along > across * ahead:
            along, across = ahead, aside
    angle = math.atan2(across, along)
    parallax = ray.error * norm(along - distance, across) / (ray.least * (norm(along, across) - ray.error))
    if parallax >= angle:
        return 0.0
    fit, extra = min(size / math.tan((angle + parallax) / 2), limit), ray.error + (outer if outer > size else 0.0)
    if fit <= ray.least + past:
        return 0.0
    x = ego["x"] + along * ray.cos - across * ray.side * ray.sin
    y = ego["y"] + along * ray.sin + across * ray.side * ray.cos
    clear = _sight(floor, ego, ray.error, x, y, fit + extra + 1e-6) - extra
    return min(fit, clear) if clear > size else 0.0


def _sector(dx: float, dy: float) -> int:
    """The sector of a direction. Sectors are equal parts of the outline |x| + |y| = 1, which takes no arc tangent."""
    up = dy / (abs(dx) + abs(dy))
    return math.floor((up if dx >= 0 else 2 - up) * (SECTORS / 4)) & (SECTORS - 1)


def _sector_start(sector: int) -> float:
    """The angle at which a sector begins."""
    quadrant, up = sector * 4 // SECTORS, sector * 4 / SECTORS % 1
    return quadrant * math.pi / 2 + math.atan2(up, 1 - up)


def first_past(floor: Floor, cover: Cover, corner: Record, sector: int, kind: int, radius: float) -> float:
    """How far past a corner a kind's phantom lies at least, for any ray in a sector, by the walls (steps 6 and 7).

    It is infinite if a robot of this `radius` can have no such ray.
    """
    first, width = _sector_start(sector), wrap(_sector_start(sector + 1) - _sector_start(sector))
    angle, twist = first + width / 2, width / 2 + _SPARE
    cos, sin, (size, outer) = math.cos(angle), math.sin(angle), _sizes(cover, kind)
    side = 1.0 if cos * corner["inward_y"] > sin * corner["inward_x"] else -1.0
    ray = Ray(cos, sin, side, 0.0, math.inf, math.sin(twist), twist)
    if _is_cut(floor, corner, ray, -2 * radius):
        return math.inf
    past = min(_past_own_wall(floor, corner, ray, size, radius, FAR_WALL), FAR_WALL)
    past = _first_fit(floor, corner, corner, ray, size, outer, past, FAR_WALL)
    return FAR_WALL if past > size and _is_cut(floor, corner, ray, past - size) else past


def _body_on_ray(rules: Record, ego: Record, ray: Ray, bodies: np.ndarray, count: int, limit: float) -> float:
    """A lower bound on the distance from the robot at which the true ray meets a seen body, up to `limit`."""
    x, y, distance, first = ego["x"], ego["y"], ray.least + ray.error, limit + ray.error
    error, fan = rules["obstacle_error"] + ray.error, ray.twist + rules["yaw_error"]
    for index in range(count):
        body = bodies[index]
        aside = abs((body["y"] - y) * ray.cos - (body["x"] - x) * ray.sin)
        if aside > body["half_length"] + body["half_width"] + body["radius"] + error + fan * (first + distance):
            continue
        along = -ray.error
        while along < first:
            slack = error + ray.twist * abs(along - distance) + rules["yaw_error"] * (along + ray.error)
            gap = distance_to(body, x + along * ray.cos, y + along * ray.sin) - slack
            if gap < 0.02:
                first = along
            along += max(gap, 0.0) / (1 + fan)
    return first - ray.error


def _threatens(zone: Zone, phantom: Record, ego: Record, ray: Ray, along: float, across: float) -> bool:
    """Move a phantom to a point of the ray's frame, with `along` counted from the robot, and test it."""
    phantom["x"] = ego["x"] + along * ray.cos - across * ray.side * ray.sin
    phantom["y"] = ego["y"] + along * ray.sin + across * ray.side * ray.cos
    phantom["cos"], phantom["sin"], phantom["twist"] = ray.cos, ray.sin, ray.twist
    return meets(zone, phantom, 0.0, ray.twist)


def _lurks(
    floor: Floor,
    zone: Zone,
    ego: Record,
    corner: Record,
    ray: Ray,
    size: float,
    outer: float,
    past: float,
    phantom: Record,
) -> bool:
    """Place the phantom for a body that leaves the shadow over this ray, and say whether it is in the zone.

    The body holds a disc of radius `size`, and what could touch the robot is within `outer` of that disc's centre,
    which is known to be `past` the corner. Each bound pushes the phantom further along the ray,
    and the dearer ones are tried only while it matters.
    """
    phantom["half_width"], phantom["radius"], limit = 0.0, outer, reach_of(zone) + outer + 0.01
    along = ray.least + past
    if not _threatens(zone, phantom, ego, ray, along, size):
        return False
    for bound in range(3):
        if bound == 0:
            past = max(past, _past_own_wall(floor, corner, ray, size, zone.radius, limit - ray.least))
        elif bound == 1:
            along = _shadow_fit(floor, ego, corner, ray, size, outer, past, limit)
        else:
            past = _first_fit(floor, ego, corner, ray, size, outer, past, limit - ray.least)
        along = max(along, ray.least + past)
        if along >= limit or not _threatens(zone, phantom, ego, ray, along, size):
            return False
    return not (past > size and _is_cut(floor, corner, ray, past - size))


def _straddles(
    rules: Record,
    floor: Floor,
    zone: Zone,
    ego: Record,
    corner: Record,
    ray: Ray,
    bodies: np.ndarray,
    count: int,
    gap: float,
    size: float,
    phantom: Record,
) -> bool:
    """As `_lurks`, for a body that lies across the ray, hidden partly by the wall and partly by a seen body.

    No seen body is nearer than `gap`.
    """
    phantom["half_width"], phantom["radius"], limit = size, ROOT_2 * size, reach_of(zone) + ROOT_2 * size + 0.01
    if not _threatens(zone, phantom, ego, ray, max(ray.least, gap), 0.0):
        return False
    along = max(ray.least, _body_on_ray(rules, ego, ray, bodies, count, limit))
    past = along - ray.least - 2 * ray.error
    if along + 1e-6 >= limit or (past > 0 and _is_cut(floor, corner, ray, past)):
        return False
    return _threatens(zone, phantom, ego, ray, along, 0.0)


def find_phantoms(
    rules: Record,
    floor: Floor,
    cover: Cover,
    zone: Zone,
    ego: Record,
    bodies: np.ndarray,
    count: int,
    phantoms: np.ndarray,
) -> tuple[int, float, float]:
    """Fill `phantoms` with all that are in `zone`, for a robot that sees `bodies[:count]`.

    Returns their number; how far the robot may travel before its body could enter a shadow (step 3); and how near to
    its leading rim a ray may come. Those are 0 if nothing can be said: where a corner is within 2.5 position
    errors, or `phantoms` is too short.
    """
    # A body that is this near may hide one part of something while a wall hides the rest (step 4).
    near, gap = reach_of(zone) + span(cover.person, cover.vehicle), math.inf
    errors = rules["pose_error"] + rules["obstacle_error"] + rules["yaw_error"] * near
    for index in range(count):
        gap = min(gap, distance_to(bodies[index], ego["x"], ego["y"]) - errors)
    gap = gap if gap <= near else math.inf
    crowded, found = gap <= near and zone.growth > _CREEPING, (-1, 0.0, 0.0)
    while found[0] < 0:
        found, crowded = _scan(rules, floor, cover, zone, ego, bodies, count, gap, crowded, phantoms), True
    return found


def _scan(
    rules: Record, floor: Floor, cover: Cover, zone: Zone, ego: Record, bodies: np.ndarray, count: int, gap: float,
    crowded: bool, phantoms: np.ndarray,
) -> tuple[int, float, float]:  # fmt: skip
    """As `find_phantoms`, where no seen body that matters is nearer than `gap`.

    Unless `crowded`, people and vehicles are treated apart, and the number is -1 if either might lie across a ray.
    """
    x, y, error, reach = ego["x"], ego["y"], rules["pose_error"], reach_of(zone)
    largest, wary = max(cover.person, cover.vehicle), gap < math.inf and not crowded
    kind, wider, surveyed = EITHER if crowded else PERSON_SIZED, ROOT_2 * cover.vehicle, math.sin(_SPARE)
    size, outer = _sizes(cover, kind)
    sight = reach + error + (outer if crowded else ROOT_2 * largest)

    found, travel, nearest = 0, math.inf, sight - error - zone.radius
    cos, sin, slack = math.cos(ego["yaw"]), math.sin(ego["yaw"]), error + zone.twist * zone.radius
    rows, columns = cover.first.shape[0], cover.first.shape[1] - 1
    left = int(min(max((x - sight - floor.left) / BUCKET, 0.0), columns))
    right = int(min(max((x + sight - floor.left) / BUCKET + 1, 0.0), columns))
    low = int(min(max((y - sight - floor.bottom) / BUCKET, 0.0), rows))
    for row in range(low, int(min(max((y + sight - floor.bottom) / BUCKET + 1, 0.0), rows))):
        for index in range(cover.first[row, left], cover.first[row, right]):
            corner = cover.corners[index]
            dx, dy = corner["x"] - x, corner["y"] - y
            if dx * dx + dy * dy > sight * sight:
                continue
            into_x, into_y = dx * corner["inward_x"], dy * corner["inward_y"]
            if (into_x > error and into_y > error) or (into_x < -error and into_y < -error):
                continue  # no line of sight grazes it
            distance = math.sqrt(dx * dx + dy * dy)
            if distance <= 2.5 * error + 1e-9 or found + 2 > len(phantoms):
                return 0, 0.0, 0.0
            past, other = 0.0, 0.0
            if error < surveyed * distance:
                sector = _sector(dx, dy)
                past, other = cover.margins[index, sector, kind], cover.margins[index, sector, VEHICLE_SIZED]
                if past == math.inf:
                    continue
            least, stray = distance - error, error / distance
            ahead, aside = dx * cos + dy * sin, abs(dy * cos - dx * sin) - zone.radius
            nearest = min(nearest, (distance - zone.radius if ahead >= 0 else norm(ahead, aside)) - slack)
            if least < zone.travel + zone.radius:
                travel = min(travel, norm(max(least, zone.radius), zone.radius))
            first = least + past <= reach + outer
            second = gap <= reach + outer if crowded else least + other <= reach + wider
            if not (first or second or wary):
                continue
            side = 1.0 if dx * corner["inward_y"] > dy * corner["inward_x"] else -1.0
            ray, before = Ray(dx / distance, dy / distance, side, least, error, stray, math.asin(stray)), found
            if wary and _straddles(rules, floor, zone, ego, corner, ray, bodies, count, gap, largest, phantoms[found]):
                return -1, 0.0, 0.0
            if first:
                found += _lurks(floor, zone, ego, corner, ray, size, outer, float(past), phantoms[found])
            if second and crowded:
                found += _straddles(rules, floor, zone, ego, corner, ray, bodies, count, gap, size, phantoms[found])
            elif second:
                found += _lurks(floor, zone, ego, corner, ray, cover.vehicle, wider, float(other), phantoms[found])
            if found > before and _is_cut(floor, corner, ray, -least):
                found = before
    return found, travel, nearest
