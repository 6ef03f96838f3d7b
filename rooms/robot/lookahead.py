"""What each action would lead to over the next few seconds, if all that the robot sees kept its velocity.

Each action is rolled out twice: held briefly, and held long. After that the robot heads for its goal from wherever it
is. It is a rough model for the policy to read, the shield's braking included, and no guarantee rests on it.

This file needs numpy alone, so that a robot can run it as it is. Its loops are in single precision, which doubles
their speed when compiled; a plain Python number in one would undo that.
"""

import math
from typing import Any

import numpy as np

from .chart import NONE, REACH, SIDE, Chart
from .floor import Floor, leeway_at, speed_share
from .guidance import ROUTE_POINTS, project
from .kinematics import PERSON, POINT, VEHICLE, Record, distance_to, norm
from .lanes import add, choose, lanes, lower, rows, whole
from .manoeuvres import ACTIONS, ALIGNED, MISALIGNED, OFFSETS, SHARES, turn_gain

single = np.float32
_ZERO, _TINY, _ONE, _TWO = map(single, (0, 1e-6, 1, 2))

NEAREST = 10
"""How many bodies are looked at."""
ROLLOUTS = 2 * ACTIONS
_STEPS = (0.3, 0.3, 0.35, 0.4, 0.45, 0.5, 0.55, 0.65, 0.75)
"""The seconds of each step."""
_BRIEF, _LONG = 4, 6
"""The steps for which the two rollouts of an action hold it."""
_SPREAD, _SPREADING, _RISK_FADES = 0.47, 0.16, 1.7
"""A pass is risky within a gap of `_SPREAD` metres plus `_SPREADING` a second. Its weight fades over these seconds."""
_BLUR, _BLURRING, _CONTACT = 0.18, 0.12, single(0.4)
"""A pass that is a contact, to within `_BLUR` metres plus `_BLURRING` a second, adds this much more risk."""
_CROWDED, _LEAD, _CROWDING_FADES = 2.25, single(0.7), 4.4
"""A body crowds the robot within this gap of where it will be `_LEAD` seconds later, since it may turn or set off."""
_STANDING_THREAT, _STANDING, _VEHICLE = 0.04, 0.85, 0.3
"""As shares of a walker's: the risk from a person who stands, and the crowding by one and by a vehicle."""
_WALKING = 0.7
"""In m/s. A person who is slower, and does not stand, is taken to be setting off at this speed."""
_DELAY_FADES = 4.0
"""In seconds."""
_BERTH = single(0.35)
"""The metres more within which the robot hinders a vehicle that drives."""
_CRAWL, _PER_METRE, _PASSING = map(single, (0.06, 3.0, 1.08))
"""A rollout drives at up to `_CRAWL` m/s plus the lesser of: `_PER_METRE` for each metre of room, and `_PASSING` times
what hidden floor allows in the worst heading."""
_HELPLESS = single(1.3)
"""The share by which risk and crowding are worse at rest than at top speed."""
_DEARER, _DEAREST, _BUSIEST = map(single, (0.5, 1.8, 4.0))
"""The share of a route's extra cost, by walls and in traffic, that is charged for driving there to no gain; the most
that counts, past which the robot would rather stand than manoeuvre; and the most that counts for lingering there."""

_COS, _SIN, _SHARES = (np.tile(table, 2).astype(single) for table in (np.cos(OFFSETS), np.sin(OFFSETS), SHARES))
_IS_LONG = np.arange(ROLLOUTS) >= ACTIONS
_UP, _RIGHT = np.array(np.divmod(np.arange(SIDE * SIDE), SIDE)) - REACH
_LINK_X, _LINK_Y = ((axis / np.hypot(_UP, _RIGHT).clip(1)).astype(single) for axis in (_RIGHT, _UP))
_ALIGNED, _MISALIGNED, _BEND, _PERCENT = map(single, (ALIGNED - 0.25, MISALIGNED, 0.12, 0.01))
_SETTLED, _PASSED, _OBLIQUE = map(single, (0.4, 0.7, 0.05))
"""The metres within which a rollout slows for the end of its way and passes a point of it; and a divisor's floor."""

_OF_BODIES = ("away", "body_x", "body_y", "body_vx", "body_vy", "axis_x", "axis_y", "half", "girth")
_WEIGHTS = ("threat", "presence", "bulk")
_OF_ROBOTS = ("x", "y", "vx", "vy", "cos", "sin", "speed", "turn", "limit", "driving", "exposure")
_OF_FLOOR = ("room", "ahead", "percent", "cap", "held_x", "held_y", "flow_x", "flow_y", "pace", "urge")
_RESULTS = ("delay", "risk", "crowding", "hindrance", "lingering", "careful", "hasty")
WORK = np.dtype(
    [(name, single, NEAREST) for name in _OF_BODIES + _WEIGHTS]
    + [(name, single, ROLLOUTS) for name in _OF_ROBOTS + _OF_FLOOR + _RESULTS]
    + [(name, single, ROUTE_POINTS + 2) for name in ("way_x", "way_y")]
    + [("index", np.int64, NEAREST), ("way", np.int64, ROLLOUTS), ("last_way", np.int64)]
    + [("origin_x", np.float64), ("origin_y", np.float64)],
    align=True,
)
"""Scratch space, and the results of each rollout. Positions are from the `origin`, where the robot now is.

Bodies are capsules of radius `girth`, nearest first, with a segment of `half` each way along their axis. A rollout
drives in the `held` direction and then along the `flow`, which leads to its goal; its `urge` falls to 0 where it is to
wait. It has `room` metres to the walls. After `look_ahead`, `delay` is the seconds that it lost, `risk` counts close
passes of people and `hindrance` those of vehicles, `crowding` the seconds near either, and `lingering` those spent
slowly where routes are dear, as in a door or a lane.
"""


def _clip(value: Any, low: Any, high: Any) -> Any:
    return np.minimum(np.maximum(value, low), high)


def _rank(work: Record, kept: int, index: int, distance: float) -> int:
    """Insert a body among the `kept` nearest, and return how many there then are."""
    away, indices, row = work["away"], work["index"], kept
    while row > 0 and away[row - 1] > distance:
        if row < NEAREST:
            away[row], indices[row] = away[row - 1], indices[row - 1]
        row -= 1
    if row < NEAREST:
        away[row], indices[row] = distance, index
    return min(kept + 1, NEAREST)


def gather(
    rules: Record, ego: Record, bodies: np.ndarray, count: int, tracks: np.ndarray, tracked: int, work: Record
) -> int:
    """Put the nearest of `bodies[:count]` into `work`, and return how many. Only the nearest point is among them.

    `tracks` has the `TRACK` of each of the first `tracked` bodies, and then those of people who have gone out of sight.
    """
    kept, x, y, point, nearest = 0, ego["x"], ego["y"], -1, _CROWDED**2
    for index in range(count):
        body = bodies[index]
        if body["kind"] != POINT:
            kept = _rank(work, kept, index, distance_to(body, x, y))
        elif (body["x"] - x) ** 2 + (body["y"] - y) ** 2 < nearest:
            point, nearest = index, (body["x"] - x) ** 2 + (body["y"] - y) ** 2
    if point >= 0:
        kept = _rank(work, kept, point, math.sqrt(nearest))
    for index in range(tracked, len(tracks)):
        track = tracks[index]
        kept = _rank(work, kept, count + index, norm(track["x"] - x, track["y"] - y) - track["radius"])
    for row in range(kept):
        index, kind, axis_x, axis_y, half = work["index"][row], PERSON, 1.0, 0.0, 0.0
        if index < count:
            body = bodies[index]
            kind, at_x, at_y, vx, vy = body["kind"], body["x"], body["y"], body["vx"], body["vy"]
            long, short = max(body["half_length"], body["half_width"]), min(body["half_length"], body["half_width"])
            lengthwise = body["half_length"] >= body["half_width"]
            axis_x, axis_y = (body["cos"], body["sin"]) if lengthwise else (-body["sin"], body["cos"])
            half, girth = long - 0.6 * short, body["radius"] + short
        else:
            track = tracks[index - count]
            at_x, at_y, vx, vy, girth = track["x"], track["y"], track["vx"], track["vy"], track["radius"]
        # A velocity that the sensor's error could explain is taken as none.
        moves = 1.0 if norm(vx, vy) > rules["velocity_error"] + 0.01 else 0.0
        if index < tracked:
            vx, vy = tracks[index]["vx"], tracks[index]["vy"]
        scale = moves * (max(_WALKING / (norm(vx, vy) + 1e-9), 1.0) if kind == PERSON else 1.0)
        work["body_x"][row], work["body_y"][row] = at_x - x, at_y - y
        work["body_vx"][row], work["body_vy"][row] = vx * scale, vy * scale
        work["axis_x"][row], work["axis_y"][row], work["half"][row], work["girth"][row] = axis_x, axis_y, half, girth
        threat, presence, bulk = 0.0, 0.0, 0.0
        if kind == VEHICLE:
            presence, bulk = _VEHICLE, moves
        elif kind == PERSON:
            threat, presence = (1.0, 1.0) if moves else (_STANDING_THREAT, _STANDING)
        work["threat"][row], work["presence"][row], work["bulk"][row] = threat, presence, bulk
    return kept


def _meet(rules: Record, work: Record, kept: int, time: float, seconds: float) -> None:
    """For a step of these `seconds` about `time`: add how near bodies come, and lower `limit` as the shield would."""
    pace, delay = rules["obstacle_speed"] * rules["shielded"], (rules["latency"] + 1) * rules["period"]
    margin = single(rules["pose_error"] + rules["obstacle_error"] + 1.1 * pace * delay)
    slowness, own = single(pace / rules["braking"]), single(delay + rules["top_speed"] / (2.5 * rules["braking"]))
    radius, now, half_step = single(rules["radius"]), single(time), single(seconds / 2)
    spread, urgency = single(_SPREAD + _SPREADING * time), single(seconds * math.exp(-time / _RISK_FADES))
    weight, blur = single(seconds * math.exp(-time / _CROWDING_FADES)), single(_BLUR + _BLURRING * time)
    vx, vy, cos, sin, exposure = work["vx"], work["vy"], work["cos"], work["sin"], work["exposure"]
    x, y = work["x"], work["y"]
    for row in rows(kept):
        body_vx, body_vy, half = work["body_vx"][row], work["body_vy"][row], work["half"][row]
        body_x, body_y = work["body_x"][row] + now * body_vx, work["body_y"][row] + now * body_vy
        axis_x, axis_y, both = work["axis_x"][row], work["axis_y"][row], work["girth"][row] + radius
        threat, presence, bulk = work["threat"][row] * urgency, work["presence"][row] * weight, work["bulk"][row]
        narrow, wide, stand_off = both + spread + bulk * _BERTH, both + single(_CROWDED), both + margin
        narrow, wide, bulk = _ONE / (narrow * narrow), _ONE / (wide * wide), bulk * urgency
        grazing, steepness = (both + blur) * (both + blur), _CONTACT / (_TWO * _TWO * blur * both)
        lead_x, lead_y = _LEAD * body_vx, _LEAD * body_vy
        for lane in lanes(ROLLOUTS):
            dx, dy = body_x - (x[lane] + half_step * vx[lane]), body_y - (y[lane] + half_step * vy[lane])
            along = _clip(dx * axis_x + dy * axis_y, -half, half)
            dx, dy = dx - along * axis_x, dy - along * axis_y
            ux, uy = body_vx - vx[lane], body_vy - vy[lane]
            ago = _clip((dx * ux + dy * uy) / (ux * ux + uy * uy + _TINY), -half_step, half_step)
            miss_x, miss_y = dx - ago * ux, dy - ago * uy
            squared = miss_x * miss_x + miss_y * miss_y
            close = np.maximum(_ONE - squared * narrow, _ZERO)
            close, contact = close * close, _clip((grazing - squared) * steepness, _ZERO, _CONTACT)
            add(work["risk"], lane, threat * (close + contact) * exposure[lane])
            add(work["hindrance"], lane, bulk * close * exposure[lane])
            miss_x, miss_y = dx + lead_x, dy + lead_y
            close = np.maximum(_ONE - (miss_x * miss_x + miss_y * miss_y) * wide, _ZERO)
            add(work["crowding"], lane, presence * close * close * exposure[lane])
            # The shield acts on where things are as the step begins. Behind the robot it counts from the rim's ends.
            dx, dy = dx - half_step * ux, dy - half_step * uy
            ahead, aside = dx * cos[lane] + dy * sin[lane], np.abs(dy * cos[lane] - dx * sin[lane])
            back = choose(ahead < _ZERO, radius, _ZERO)
            aside = aside - back
            distance = np.sqrt(ahead * ahead + aside * aside + _TINY)
            closing = np.maximum(slowness * distance + own * ahead, _OBLIQUE * distance)
            lower(work["limit"], lane, (distance + back - stand_off) * distance / closing)


def _flow_on_field(chart: Chart, state: Record, work: Record) -> None:
    """Set each rollout's `flow` and `pace` from the field that navigation follows."""
    rules, home, door, goal = chart.rules[0], chart.home, int(state["door"]), int(state["goal"])
    room, first = NONE, 0
    if door != NONE:
        room, first = int(chart.exits[door]["room"]), int(chart.door_fields[door, state["place"]]["first"])
    left, bottom = single(work["origin_x"] - rules["left"]), single(work["origin_y"] - rules["bottom"])
    per_metre, last_row, last_column = single(1 / rules["cell"]), single(home.shape[0] - 1), single(home.shape[1] - 1)
    rooms, ranks, paces, links = chart.nodes["room"], chart.nodes["rank"], chart.nodes["pace"], chart.ways["link"]
    for lane in lanes(ROLLOUTS):
        row = whole(_clip((work["y"][lane] + bottom) * per_metre, _ZERO, last_row))
        node = np.maximum(home[row, whole(_clip((work["x"][lane] + left) * per_metre, _ZERO, last_column))], 0)
        link = links[choose(rooms[node] == room, first + ranks[node], goal * len(rooms) + node)]
        work["flow_x"][lane], work["flow_y"][lane] = _LINK_X[link], _LINK_Y[link]
        work["pace"][lane] = paces[node]


def _flow_on_path(work: Record) -> None:
    """Set each rollout's `flow` towards its point of the way, and move that point on."""
    way, last = work["way"], work["last_way"]
    for lane in lanes(ROLLOUTS):
        x, y, further = work["x"][lane], work["y"][lane], np.minimum(way[lane] + 2, last)
        dx, dy = work["way_x"][way[lane]] - x, work["way_y"][way[lane]] - y
        far_x, far_y = work["way_x"][further] - x, work["way_y"][further] - y
        passed = dx * dx + dy * dy < _PASSED * _PASSED
        passed = passed | (far_x * far_x + far_y * far_y < dx * dx + dy * dy)
        way[lane], dx, dy = choose(passed, further, way[lane]), choose(passed, far_x, dx), choose(passed, far_y, dy)
        distance = np.sqrt(dx * dx + dy * dy) + _TINY
        work["flow_x"][lane], work["flow_y"][lane] = dx / distance, dy / distance
        work["urge"][lane] = np.minimum(distance / _SETTLED, _ONE)


def _head_for_goal(rules: Record, work: Record, goal_x: float, goal_y: float) -> None:
    """Near the goal the flow leads straight to it, and a rollout that is there has ended."""
    near, there = single((rules["arrival_radius"] + 0.7) ** 2), single(rules["arrival_radius"] ** 2)
    to_x, to_y = single(goal_x), single(goal_y)
    for lane in lanes(ROLLOUTS):
        dx, dy = to_x - work["x"][lane], to_y - work["y"][lane]
        squared = dx * dx + dy * dy
        distance = np.sqrt(squared) + _TINY
        work["flow_x"][lane] = choose(squared < near, dx / distance, work["flow_x"][lane])
        work["flow_y"][lane] = choose(squared < near, dy / distance, work["flow_y"][lane])
        work["driving"][lane] = choose(squared < there, _ZERO, work["driving"][lane])


def _drive(rules: Record, work: Record, step: int, seconds: float, since: float) -> None:
    """Choose each rollout's velocity for a step, whose middle is `since` seconds after that of the last."""
    gain, top_turn = single(min(1.4 * turn_gain(rules), 1.1 / seconds)), single(rules["top_turn"])
    swing, top_speed = single(rules["turn_acceleration"] * since), single(rules["top_speed"])
    slower, faster, half_step = (
        single(rules["braking"] * since),
        single(rules["acceleration"] * since),
        single(seconds / 2),
    )
    brief, long = step < _BRIEF, step < _LONG
    vx, vy, cos, sin, speeds, turns = work["vx"], work["vy"], work["cos"], work["sin"], work["speed"], work["turn"]
    for lane in lanes(ROLLOUTS):
        held = brief | (long & _IS_LONG[lane])
        to_x = choose(held, work["held_x"][lane], work["flow_x"][lane])
        to_y = choose(held, work["held_y"][lane], work["flow_y"][lane])
        share = choose(held, _SHARES[lane] * choose(_COS[lane] < _ONE, _ONE, work["urge"][lane]), work["urge"][lane])
        was_cos, was_sin, speed, turn = cos[lane], sin[lane], speeds[lane], turns[lane]
        # The angle from its versine, and a rotation from the tangent of its half, take no sine or cosine.
        versine = np.maximum(_ONE - was_cos * to_x - was_sin * to_y, _ZERO)
        error = np.sqrt(_TWO * versine) * (_ONE + _BEND * versine * versine)
        error = np.copysign(error, was_cos * to_y - was_sin * to_x)
        next_turn = _clip(_clip(gain * error, -top_turn, top_turn), turn - swing, turn + swing)
        tangent = next_turn * half_step
        aligned = _clip(_ALIGNED - _MISALIGNED * np.abs(error - tangent), _ZERO, _ONE)
        wanted = np.minimum(share * top_speed * aligned, np.maximum(work["limit"][lane], _ZERO))
        next_speed = _clip(wanted, speed - slower, speed + faster)
        scale = _ONE / (_ONE + tangent * tangent)
        mid_cos, mid_sin = (was_cos - tangent * was_sin) * scale, (was_sin + tangent * was_cos) * scale
        # Interpreted, the values read above are views of these arrays, so they are written last.
        vx[lane], vy[lane] = next_speed * mid_cos, next_speed * mid_sin
        cos[lane], sin[lane] = _TWO * mid_cos - was_cos, _TWO * mid_sin - was_sin
        speeds[lane], turns[lane] = next_speed, next_turn


def _move(floor: Floor, passages: Floor, rules: Record, work: Record, seconds: float) -> None:
    """Move every rollout on by a step, unless a wall or a pocket is in its way."""
    x, y, vx, vy, speeds, rooms = work["x"], work["y"], work["vx"], work["vy"], work["speed"], work["room"]
    last_row, last_column = single(floor.leeway.shape[0] - 1), single(floor.leeway.shape[1] - 1)
    left, bottom = single(work["origin_x"] - floor.left), single(work["origin_y"] - floor.bottom)
    per_metre, tight = single(1 / floor.resolution), single(rules["radius"] + rules["pose_error"] + 0.03)
    span = single(seconds)
    for lane in lanes(ROLLOUTS):
        row = whole(_clip((y[lane] + span * vy[lane] + bottom) * per_metre, _ZERO, last_row))
        column = whole(_clip((x[lane] + span * vx[lane] + left) * per_metre, _ZERO, last_column))
        work["ahead"][lane], work["percent"][lane] = passages.leeway[row, column], floor.percent[row, column]
        work["cap"][lane] = passages.percent[row, column]
    for lane in lanes(ROLLOUTS):
        room = work["ahead"][lane]
        free = choose(room >= np.minimum(rooms[lane], tight), _ONE, _ZERO)
        vx[lane], vy[lane], speeds[lane] = vx[lane] * free, vy[lane] * free, speeds[lane] * free
        x[lane], y[lane] = x[lane] + span * vx[lane], y[lane] + span * vy[lane]
        rooms[lane] += (room - rooms[lane]) * free


def _charge(rules: Record, work: Record, time: float, seconds: float) -> None:
    """Add the time that each rollout lost in a step, and note what the walls about it mean for the next."""
    top_speed, per_speed, radius = single(rules["top_speed"]), single(1 / rules["top_speed"]), single(rules["radius"])
    weight = single(seconds * math.exp(-((time / _DELAY_FADES) ** 2)))
    vx, vy, speeds, flow_x, flow_y = work["vx"], work["vy"], work["speed"], work["flow_x"], work["flow_y"]
    urge, percent, pace, delay, driving = work["urge"], work["percent"], work["pace"], work["delay"], work["driving"]
    rooms, caps, limit, exposure = work["room"], work["cap"], work["limit"], work["exposure"]
    for lane in lanes(ROLLOUTS):
        slowness = _ONE / (np.maximum(percent[lane], _ONE) * _PERCENT)
        gained = (vx[lane] * flow_x[lane] + vy[lane] * flow_y[lane]) * urge[lane]
        extra, counted = _clip(pace[lane] - slowness, _ZERO, _BUSIEST), weight * driving[lane]
        dearer = _DEARER * np.minimum(extra, _DEAREST) * (speeds[lane] - gained)
        delay[lane] += counted * (_ONE + (dearer - gained * slowness) * per_speed)
        work["lingering"][lane] += counted * extra * (_ONE - speeds[lane] * slowness * per_speed)
    for lane in lanes(ROLLOUTS):
        by_walls = np.minimum(_PASSING * _PERCENT * top_speed * caps[lane], _PER_METRE * (rooms[lane] - radius))
        limit[lane] = np.minimum(percent[lane] * _PERCENT * top_speed, _CRAWL + by_walls)
        exposure[lane] = driving[lane] * (_ONE + _HELPLESS * (_ONE - speeds[lane] * per_speed))


def _lay_way(state: Record, route: np.ndarray, work: Record) -> None:
    """The points that rollouts pursue where there is no field: the aim, and the route beyond it."""
    x, y, last, length = work["origin_x"], work["origin_y"], 0, int(state["route_length"])
    work["way_x"][0], work["way_y"][0] = state["aim_x"] - x, state["aim_y"] - y
    if not state["off_route"]:
        for index in range(project(route, 0, length - 1, 1, state["aim_x"], state["aim_y"])[0] + 1, length):
            last += 1
            work["way_x"][last], work["way_y"][last] = route[index]["x"] - x, route[index]["y"] - y
    work["last_way"] = last


def look_ahead(
    floor: Floor, passages: Floor, chart: Chart, rules: Record, state: Record, route: np.ndarray, ego: Record,
    bearing: float, kept: int, work: Record,
) -> None:  # fmt: skip
    """Fill the results in `work`, for a `route` that leads off at `bearing` and `kept` bodies from `gather`.

    `state` is the robot's `NAVIGATOR`.
    """
    time = rules["latency"] * rules["period"]
    yaw, speed, turn = ego["yaw"] + time * ego["turn"], ego["speed"], ego["turn"]
    cos, sin, room = math.cos(yaw), math.sin(yaw), leeway_at(passages, ego["x"], ego["y"]) - floor.resolution
    ahead_x, ahead_y = single(math.cos(bearing)), single(math.sin(bearing))
    work["origin_x"], work["origin_y"] = ego["x"], ego["y"]
    limit = float(_CRAWL) + float(_PASSING) * rules["top_speed"] * speed_share(passages, ego["x"], ego["y"])
    for lane in lanes(ROLLOUTS):
        work["x"][lane], work["y"][lane] = time * speed * cos, time * speed * sin
        work["cos"][lane], work["sin"][lane], work["speed"][lane], work["turn"][lane] = cos, sin, speed, turn
        work["vx"][lane], work["vy"][lane] = speed * cos, speed * sin
        work["held_x"][lane] = ahead_x * _COS[lane] - ahead_y * _SIN[lane]
        work["held_y"][lane] = ahead_y * _COS[lane] + ahead_x * _SIN[lane]
        work["flow_x"][lane], work["flow_y"][lane] = ahead_x, ahead_y
        work["limit"][lane], work["room"][lane], work["way"][lane] = limit, room, 0
        work["driving"][lane] = work["exposure"][lane] = work["pace"][lane] = work["urge"][lane] = 1.0
        work["delay"][lane] = work["risk"][lane] = work["crowding"][lane] = work["hindrance"][lane] = 0.0
        work["lingering"][lane] = 0.0

    on_field, goal, last = state["from_field"] and not state["off_route"], chart.places[state["goal"]], 0.0
    arrives = state["place"] != NONE and state["remaining"] < 8.0 and not (state["yielding"] or state["off_route"])
    if not on_field:
        _lay_way(state, route, work)
    for step, seconds in enumerate(_STEPS):
        if not on_field:
            _flow_on_path(work)
        elif step >= 2:
            _flow_on_field(chart, state, work)
        if arrives:
            _head_for_goal(rules, work, goal["x"] - ego["x"], goal["y"] - ego["y"])
        _meet(rules, work, kept, time + seconds / 2, seconds)
        _drive(rules, work, step, seconds, (last + seconds) / 2)
        _move(floor, passages, rules, work, seconds)
        _charge(rules, work, time + seconds / 2, seconds)
        time, last = time + seconds, seconds
