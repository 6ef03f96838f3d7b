"""Onboard navigation: which way to go, round what stands, and whether there is a way at all. It needs numpy alone.

The robot follows a cost-to-go field towards the planner's target. When something stands on the next few metres of
that route, it searches for a detour. It takes a short one at once, and a long one when the thing has stood for a while.
With none, it is blocked until one opens. A vehicle that has stopped for it is no reason for a detour: the robot steps
out of its lane, lets it pass and goes on. Once its trip is late, it also doubts its memory and its map: see `_recover`.
"""

import math
import sys
from typing import NamedTuple

import numpy as np

from . import chart as _chart
from . import detour, guidance, kinematics, standing, yielding
from . import floor as _floor
from .chart import NONE, Chart, node_at, place_cost
from .detour import BERTH, EXHAUSTED, FOUND, HEEDED, MAX_PATH, MAX_VISITS, QUEUED, SEARCH, SLACK, VISIT, WAYPOINT
from .floor import Floor
from .guidance import ROUTE_METRES, ROUTE_POINTS, cost_near, extend_route, find_aim, node_before, project
from .kinematics import PERSON, POINT, Record, norm
from .standing import MAX_THINGS, THING, distance_from_line, gap_to, is_standing, nearest_standing
from .yielding import drives, is_in_the_way, is_refuge

MODULES = (sys.modules[__name__], _floor, _chart, kinematics, standing, yielding, detour, guidance)
"""All the code that navigation runs."""

DRIVING, WAITING, BLOCKED = range(3)

ON_FIELD, ON_DETOUR, GIVING_WAY = range(3)
"""What the route is taken from."""
IDLE, WANTED, RUNNING = range(3)
"""The phases of a search."""

SHORT_DETOUR = 5.0
"""The extra metres that are not worth any wait."""
SMALL_REGRET, REGRET_SHARE = 1.5, 0.06
"""What a door of the planner's may add to the cost to go: so much, and that share. Its predicted times err by more."""
RETRY = 1.0
"""The seconds between two searches."""
LONG_SEARCH = 30.0
"""The seconds after which a search that still runs counts as `BLOCKED` for the time being."""
STUCK = 40.0
"""The seconds without progress, beyond its patience and its detours, after which the robot is stuck."""
SQUEEZING = 30.0
"""The seconds without progress for which it goes on trying the only gap, though the shield has refused it there."""
PAUSE = 1.4
"""The seconds for which a person must have stood, to be worth a detour."""
REFUGE_WAIT = 2.5
"""The seconds after which a vehicle that still stands is taken not to be waiting for a robot in its refuge."""
GRACE = 5.0
"""The seconds by which a trip must be overdue to count as late. They cover the error in the robot's own estimate."""
RECHECK = 20.0
"""The seconds for which a late robot stays blocked, or tries at one spot, before it tries something else."""
SPOT = 1.5
"""The radius of such a spot, in metres."""

NAVIGATOR = np.dtype(
    [
        (name, np.float64)
        for name in ("now", "x", "y", "aim_x", "aim_y", "remaining", "regret", "pace", "stood_since", "searched")
        + ("mark_x", "mark_y", "marked", "heading", "stalled", "nearest", "neared", "allowance", "due", "to_go")
        + ("late_at", "had_way", "spot_x", "spot_y", "spot_since", "tried_since")
    ]
    + [
        (name, np.int64)
        for name in ("door", "place", "goal", "mode", "phase", "culprit", "no_way", "held", "rerouted", "yielding")
        + ("route_length", "path_length", "along", "used", "next_point", "next_thing", "calls", "from_field")
        + ("off_route",)
    ]
)
"""One robot's navigation.

`door` and `place` select the field in use, and `goal` is the place that detours lead to. `remaining` is the cost to go
from the robot at (`x`, `y`), of which `regret` is due to the planner's door. `culprit` is the thing in the way, which
has `stood_since` then. `no_way` says that the last search failed, `held` that its detour was too long to take yet, and
`rerouted` that the planner's doors are set aside. It is `yielding` from when it looks for a refuge.
`heading` is the last bearing of the route, and the mark is where and when the robot last made
progress. It has `stalled` for the seconds since then, unless it means to stand. The aim is `off_route` while it waits
short of a thing, or escapes. `nearest` is the least cost
to the goal so far, when it `neared` it last, and `allowance` the most that a way round has since had to add to that.
The trip is `due` at that second, and its rest would take `to_go` seconds at the speed limit. It is late from
`late_at`. The robot last `had_way` at that second, and has been at the spot since `spot_since`.
It has tried its present way from there, without waiting, since `tried_since`.
"""


class Navigators(NamedTuple):
    """The navigation of a batch of robots. The first axis of every array is the slot."""

    state: np.ndarray
    route: np.ndarray
    """The next few metres, of `route_length` points."""
    things: np.ndarray
    path: np.ndarray
    """The detour, of `path_length` points, of which `along` are behind."""
    search: np.ndarray
    visits: np.ndarray
    queue: np.ndarray


def navigators(chart: Chart, slots: int) -> Navigators:
    """Memory for `slots` robots, each of which must be restarted before use."""
    visits = min(len(chart.nodes), MAX_VISITS)
    return Navigators(
        np.zeros(slots, NAVIGATOR),
        np.zeros((slots, ROUTE_POINTS), WAYPOINT),
        np.zeros((slots, MAX_THINGS), THING),
        np.zeros((slots, MAX_PATH), WAYPOINT),
        np.zeros(slots, SEARCH),
        np.zeros((slots, visits), VISIT),
        np.zeros((slots, visits + 32), QUEUED),
    )


def restart(nav: Navigators, slot: int) -> None:
    """Forget everything, for a new trip."""
    state = nav.state[slot]
    state["now"], state["used"], state["next_point"], state["next_thing"], state["calls"] = 0.0, 0, 0, 0, 0
    state["goal"], state["door"], state["place"], state["route_length"], state["remaining"] = NONE, NONE, NONE, 0, 0.0
    state["mark_x"], state["mark_y"], state["stood_since"] = math.inf, math.inf, 0.0
    state["heading"], state["stalled"], state["off_route"] = 0.0, 0.0, 0
    state["nearest"], state["neared"], state["allowance"] = math.inf, 0.0, 0.0
    state["due"], state["to_go"], state["late_at"], state["had_way"] = 0.0, 0.0, math.inf, 0.0
    state["spot_x"], state["spot_y"], state["spot_since"], state["tried_since"] = math.inf, math.inf, 0.0, 0.0
    _drop_plans(state)


def _drop_plans(state: Record) -> None:
    state["mode"], state["phase"], state["culprit"] = ON_FIELD, IDLE, NONE
    state["no_way"], state["held"], state["rerouted"], state["yielding"] = 0, 0, 0, 0
    state["searched"] = -math.inf


def navigate(
    floor: Floor, chart: Chart, nav: Navigators, slot: int, x: float, y: float, target: int, destination: int,
    bodies: np.ndarray, count: int, elapsed: float,
) -> int:  # fmt: skip
    """Update the route, `aim_x`, `aim_y` and `remaining` of one robot, and return `DRIVING`, `WAITING` or `BLOCKED`.

    Args:
        floor: the site's passages.
        x, y: where it believes that it is, in metres.
        target: the planner's exit, or `NONE` for the shortest route.
        destination: the place that the trip is for, or `NONE` if only the target is known.
        bodies: `BODY` records, of which it sees the first `count`.
        elapsed: the seconds since the last call. With 0 it only aims again, as for a new target.
    """
    state, rules, things = nav.state[slot], chart.rules[0], nav.things[slot]
    state["now"], state["x"], state["y"] = state["now"] + elapsed, x, y
    if elapsed > 0:
        standing.remember(floor, rules, state, things, x, y, bodies, count)
    node = node_at(chart, x, y)
    if node == NONE or (target == NONE and destination == NONE):
        state["aim_x"], state["aim_y"], state["route_length"], state["stalled"] = x, y, 0, 0.0
        return BLOCKED
    _review(state, nav.path[slot], things)
    node = _choose_field(chart, state, node, target, destination)
    route = nav.route[slot]
    if state["used"] or state["yielding"]:
        _give_way(chart, state, nav.path[slot], things, route, node)
    length = _lay_route(chart, state, nav.path[slot], route, node)
    state["route_length"], state["from_field"] = length, state["mode"] == ON_FIELD
    state["aim_x"], state["aim_y"] = find_aim(floor, rules, things, route, length, x, y)
    if norm(state["aim_x"] - x, state["aim_y"] - y) > 2 * SLACK:
        state["heading"] = math.atan2(state["aim_y"] - y, state["aim_x"] - x)
    if elapsed > 0 and state["used"]:
        _check_route(rules, state, things, route)
    _wait_short(rules, state, things)
    _note_progress(chart, state, node)
    _recover(rules, state, things, route)
    waited = state["now"] - state["stood_since"]
    searching = state["now"] - state["searched"] if state["phase"] == RUNNING else 0.0
    if state["yielding"]:
        return WAITING
    if (state["no_way"] and waited >= rules["patience"]) or searching > LONG_SEARCH:
        return BLOCKED
    return WAITING if state["no_way"] or state["held"] or searching > 2 * RETRY else DRIVING


def is_stuck(chart: Chart, state: Record) -> bool:
    """Whether the robot has long come no nearer to its goal, for whatever reason. It goes on trying."""
    rules = chart.rules[0]
    # A way round excuses only a robot that has set out on it.
    excused = min(
        state["neared"] + 2 * state["allowance"] / rules["top_speed"], max(state["neared"], state["spot_since"])
    )
    return state["now"] - excused > STUCK + rules["patience"]


def _note_progress(chart: Chart, state: Record, node: int) -> None:
    cost, state["to_go"] = place_cost(chart, state["goal"], node), float(chart.seconds[state["goal"], node])
    if state["now"] > state["due"]:
        # Once a trip is late, hurrying gains nothing, so its rest counts as a new one.
        state["due"] = state["now"] + chart.rules[0]["due_after"] + chart.rules[0]["due_factor"] * state["to_go"]
        state["late_at"] = min(state["late_at"], state["due"] + GRACE)
    if cost < state["nearest"] - 0.5:
        state["nearest"], state["neared"], state["allowance"] = cost, state["now"], 0.0
    elif state["mode"] == ON_DETOUR:
        state["allowance"] = max(state["allowance"], state["remaining"] - state["nearest"])
    elif state["mode"] == ON_FIELD:
        state["allowance"] = max(state["allowance"], state["regret"])


def _recover(rules: Record, state: Record, things: np.ndarray, route: np.ndarray) -> None:
    """On a late trip, go to look at what blocks the robot unseen, and give up a way that it keeps failing to pass."""
    x, y, now = state["x"], state["y"], state["now"]
    if state["no_way"] or state["held"] or state["yielding"]:
        state["tried_since"] = now
    if norm(state["spot_x"] - x, state["spot_y"] - y) > SPOT:
        state["spot_x"], state["spot_y"], state["spot_since"] = x, y, now
    if not state["no_way"]:
        state["had_way"] = now
    if now < state["late_at"]:
        return
    if now - state["had_way"] > RECHECK:
        standing.forget_unseen(state, things)
        state["had_way"] = now
    elif now - max(state["spot_since"], state["tried_since"], state["neared"]) > RECHECK:
        state["tried_since"] = now
        for index in range(state["route_length"]):
            ahead = route[index]
            if norm(ahead["x"] - x, ahead["y"] - y) > rules["body_margin"]:
                standing.note_impasse(state, things, ahead["x"], ahead["y"])
                break


def cost_to_go(chart: Chart, nav: Navigators, slot: int, x: float, y: float) -> float:
    """The cost from a point within a few metres of the robot, comparable with `remaining`.

    It holds until the next `navigate`, and does not test whether the robot can be there.
    """
    state = nav.state[slot]
    if state["route_length"] == 0:
        return state["remaining"]
    if state["from_field"]:
        return guidance.field_cost(chart, state, x, y)
    return guidance.cost_along(nav.route[slot], state["route_length"], x, y)


def think(floor: Floor, chart: Chart, nav: Navigators, slot: int) -> None:
    """Do one tick's share of the search for a detour, if there is one to do. Call it between two `navigate`."""
    state, search, things = nav.state[slot], nav.search[slot], nav.things[slot]
    if state["phase"] == IDLE or state["route_length"] == 0:
        return
    visits, queue = nav.visits[slot], nav.queue[slot]
    search["used"] = state["used"]
    x, y = state["x"], state["y"]
    if state["phase"] == WANTED:
        state["phase"], state["searched"] = RUNNING, state["now"]
        search["place"], search["refuge"] = state["goal"], state["yielding"]
        detour.begin_search(floor, chart, search, visits, queue, things, x, y, state["heading"])
    else:
        search["work"] = 0
    outcome = detour.continue_search(floor, chart, search, visits, queue, things)
    if outcome == EXHAUSTED and state["yielding"]:
        _give_up_on(things, state["used"], True)
        _drop_plans(state)
    elif outcome == EXHAUSTED and state["now"] - state["neared"] < SQUEEZING and _narrow_berths(things, state["used"]):
        state["phase"] = WANTED
    elif outcome == EXHAUSTED:
        state["phase"], state["searched"], state["no_way"], state["mode"] = IDLE, state["now"], 1, ON_FIELD
    elif outcome == FOUND:
        state["phase"], state["searched"], state["no_way"], state["held"] = IDLE, state["now"], 0, 0
        state["path_length"] = detour.trace_path(floor, chart, search, visits, nav.path[slot])
        if state["mode"] == ON_FIELD and state["culprit"] != NONE and things[state["culprit"]]["kind"] != POINT:
            extra = nav.path[slot, 0]["cost"] - place_cost(chart, search["place"], node_at(chart, x, y))
            # Waiting for as long as the detour would take is never more than twice as slow as the best choice.
            state["held"] = state["now"] - state["stood_since"] < min(extra - SHORT_DETOUR, chart.rules[0]["patience"])
        if not state["held"]:
            state["mode"] = GIVING_WAY if state["yielding"] else ON_DETOUR
            state["along"], state["rerouted"], state["marked"] = 0, not state["yielding"], state["now"]


def _review(state: Record, path: np.ndarray, things: np.ndarray) -> None:
    """Move along the path, and drop what no longer holds: the reason for a detour or a wait, or the path itself."""
    x, y, culprit = state["x"], state["y"], state["culprit"]
    if culprit != NONE and not (culprit < state["used"] and is_standing(things[culprit])):
        _drop_plans(state)
    if state["mode"] == ON_FIELD:
        return
    last = int(state["path_length"]) - 1
    index, share, distance = project(path, state["along"], min(state["along"] + 8, last), 1, x, y)
    state["along"] = index
    there = norm(path[last]["x"] - x, path[last]["y"] - y) < 0.3 or (index + 1 == last and share == 1.0)
    if distance > ROUTE_METRES:
        _drop_plans(state)
    elif state["mode"] == ON_DETOUR and there:
        state["mode"], state["rerouted"] = ON_FIELD, state["culprit"] != NONE
    elif distance > 0.9 and state["phase"] == IDLE:
        state["phase"] = WANTED


def _give_way(chart: Chart, state: Record, path: np.ndarray, things: np.ndarray, route: np.ndarray, node: int) -> None:
    """Look for a refuge while a vehicle that drives is in the way of the route, and go on when none is."""
    rules, x, y, used = chart.rules[0], state["x"], state["y"], int(state["used"])
    length, moved, in_the_way = 0, -math.inf, False
    for index in range(used):
        # While a vehicle still moves, keeping out of its way is the policy's job.
        if drives(things[index], x, y) and (state["yielding"] or is_standing(things[index])):
            if length == 0 and state["mode"] == ON_DETOUR:
                length = _lay_route(chart, state, path, route, node)
            elif length == 0:
                length = extend_route(chart, int(state["door"]), int(state["place"]), node, route, 0)
            # A robot that has backed away stays there until the vehicle has taken its chance.
            far = state["yielding"] != 0 and things[index]["since"] < state["now"]
            if is_in_the_way(rules, things[index], route, length, x, y, far):
                in_the_way, moved = True, max(moved, things[index]["since"])
    if in_the_way != (state["yielding"] != 0):
        _drop_plans(state)
        if in_the_way:
            # Until a refuge is found, the path ends just ahead, so that the robot brakes.
            state["yielding"], state["phase"], state["mode"] = 1, WANTED, GIVING_WAY
            end = path[0]
            end["x"], end["y"] = x + BERTH * math.cos(state["heading"]), y + BERTH * math.sin(state["heading"])
            end["cost"], end["leeway"], end["thing"], state["path_length"], state["along"] = 0.0, 0.0, NONE, 1, 0
    elif in_the_way and state["phase"] == IDLE:
        end = path[state["path_length"] - 1]
        there = norm(end["x"] - x, end["y"] - y) < 0.3
        if not is_refuge(rules, things, used, end["x"], end["y"], 2 * SLACK):
            state["phase"] = WANTED
        elif state["now"] - max(state["marked"], moved) > (REFUGE_WAIT if there else 1.5 * rules["stall"]):
            _give_up_on(things, used, False)
            state["phase"] = WANTED


def _give_up_on(things: np.ndarray, used: int, wholly: bool) -> None:
    """Count a failure against each vehicle that stands. After its last, it counts as parked."""
    for index in range(used):
        if things[index]["tries"] and is_standing(things[index]):
            things[index]["tries"] = 0 if wholly else things[index]["tries"] - 1


def _choose_field(chart: Chart, state: Record, node: int, target: int, destination: int) -> int:
    """Set `door`, `place` and `goal` for a target and a destination, and return the node that the route begins at."""
    door, place, first, obeys = NONE, destination, node, chart.rules[0]["obeys"] != 0
    if target != NONE and chart.exits[target]["place"] != NONE:
        place = int(chart.exits[target]["place"]) if obeys or destination == NONE else destination
    elif target != NONE:
        door = target
    goal = place
    if goal == NONE:
        goal = state["goal"] if state["mode"] != ON_FIELD else _place_beyond(chart, door, node)
    if goal != state["goal"]:
        _drop_plans(state)
        state["nearest"], state["due"], state["late_at"] = math.inf, -math.inf, math.inf
    if door != NONE and place != NONE and state["rerouted"]:
        door = NONE
    if door != NONE:
        through = chart.door_fields[door, place]["onward"] and chart.exits[door]["to"] == chart.nodes[node]["room"]
        first = node if through else node_before(chart, door, node, state["x"], state["y"])
    if door != NONE and place != NONE and first != NONE and not obeys:
        cheapest = place_cost(chart, place, first)
        regret = guidance.way_of(chart, door, place, first)[0] - cheapest
        first = NONE if regret > SMALL_REGRET + REGRET_SHARE * cheapest else first
    if first == NONE:
        door, place, first = NONE, goal, node
    state["door"], state["place"], state["goal"] = door, place, goal
    return first


def _place_beyond(chart: Chart, door: int, node: int) -> int:
    """The place for which going through `door` loses least. It stands in for a destination that is not known."""
    past, found, least = node_at(chart, chart.exits[door]["x"], chart.exits[door]["y"]), 0, math.inf
    for place in range(len(chart.places)):
        loss = place_cost(chart, place, past) - place_cost(chart, place, node)
        if loss < least:
            found, least = place, loss
    return found


def _lay_route(chart: Chart, state: Record, path: np.ndarray, route: np.ndarray, node: int) -> int:
    x, y, door, place = state["x"], state["y"], int(state["door"]), int(state["place"])
    state["pace"] = chart.nodes[node]["pace"]
    if state["mode"] == ON_FIELD:
        cost = cost_near(chart, door, place, node, x, y)
        state["remaining"], state["regret"] = cost, 0.0
        if door != NONE and place != NONE:
            state["regret"] = max(cost - cost_near(chart, NONE, place, node, x, y), 0.0)
        return extend_route(chart, door, place, node, route, 0)
    length = min(int(state["path_length"] - state["along"]), len(route))
    for index in range(length):
        route[index] = path[state["along"] + index]
    if state["mode"] == ON_DETOUR and length < len(route):
        end = node_at(chart, route[length - 1]["x"], route[length - 1]["y"])
        if end != NONE:
            length = extend_route(chart, NONE, state["goal"], end, route, max(length - 1, 1))
    state["remaining"] = guidance.cost_along(route, length, x, y)
    return length


def _check_route(rules: Record, state: Record, things: np.ndarray, route: np.ndarray) -> None:
    """Ask for a search if something stands on the route, or if the last one gave no way to take."""
    state["calls"] += 1
    if state["phase"] != IDLE or state["yielding"] or state["now"] < state["searched"] + RETRY:
        return
    if state["no_way"]:
        state["phase"] = WANTED
        return
    least = rules["body_margin"] + (BERTH if state["mode"] == ON_FIELD else -2 * SLACK)
    x, y, last, turns = state["x"], state["y"], int(state["route_length"]) - 1, 1 + state["used"] // 24
    stride = 1 if last < 8 else 2
    for index in range(state["used"]):
        thing = things[index]
        # Of many points, a share is looked at in each call.
        if (thing["kind"] == POINT and (index + state["calls"]) % turns) or thing["tries"] or not is_standing(thing):
            continue
        if thing["kind"] == PERSON and thing["seen"] - thing["since"] < PAUSE:
            continue
        if norm(thing["x"] - x, thing["y"] - y) > ROUTE_METRES + 2 * thing["half_length"] + 2:
            continue
        at, _, _ = project(route, 0, last, stride, thing["x"], thing["y"])
        for near in range(max(at - stride, 0), min(at + 2 * stride, last)):
            one, other = route[near], route[near + 1]
            if distance_from_line(thing, one["x"], one["y"], other["x"], other["y"]) - thing["extra"] < least:
                state["phase"], state["culprit"], state["stood_since"] = WANTED, index, thing["since"]
                return
    state["held"] = 0


def _wait_short(rules: Record, state: Record, things: np.ndarray) -> None:
    """Stop short of a standing thing that the robot is waiting for, and count how long it has `stalled` otherwise."""
    x, y, now, heading = state["x"], state["y"], state["now"], state["heading"]
    state["off_route"] = 0
    searching = state["phase"] == RUNNING and now - state["searched"] > RETRY
    waiting = state["mode"] == ON_FIELD and state["culprit"] != NONE and (state["no_way"] or state["held"] or searching)
    if waiting and gap_to(things[state["culprit"]], x, y) < rules["body_margin"] + 2 * BERTH:
        state["aim_x"], state["aim_y"] = x + 1e-3 * math.cos(heading), y + 1e-3 * math.sin(heading)
        state["off_route"] = 1
    if waiting or norm(state["mark_x"] - x, state["mark_y"] - y) > 3 * SLACK:
        state["mark_x"], state["mark_y"], state["marked"] = x, y, now
    there = state["yielding"] and norm(state["aim_x"] - x, state["aim_y"] - y) < 3 * SLACK
    state["stalled"] = 0.0 if there else now - state["marked"]


def _narrow_berths(things: np.ndarray, used: int) -> bool:
    """Take back some of what `widen_berth` added, and say whether there was any."""
    widened = False
    for index in range(used):
        thing = things[index]
        widened, thing["extra"] = widened or thing["extra"] > 0, max(thing["extra"] / 2 - 0.1, 0.0)
    return widened


def widen_berth(rules: Record, state: Record, things: np.ndarray, repeats: int) -> None:
    """For a robot that is refused at the same spot again: keep further from what stands there, and search anew."""
    index, _ = nearest_standing(things, state["used"], state["x"], state["y"], rules["body_margin"] + HEEDED)
    if index != NONE and not state["yielding"]:
        thing = things[index]
        thing["extra"] = min(thing["extra"] + 0.2 * repeats, 0.8)
        if state["phase"] == IDLE:
            state["phase"], state["culprit"], state["stood_since"] = WANTED, index, thing["since"]
