"""The shield against answers worked out on paper, and against a brute-force search for a hidden body."""

import math

import numpy as np
import pytest
from scipy import ndimage
from skimage.draw import line
from skimage.graph import MCP_Geometric

from rooms.robot.floor import Floor
from rooms.robot.hiding import PHANTOM
from rooms.robot.kinematics import BODY, PERSON, VEHICLE
from rooms.robot.settings import RobotSettings
from rooms.robot.shield import PHANTOMS, safe_command
from rooms.robot.shielding import assumptions, broken_assumptions, build_shield, range_needed

PIXEL = 0.05


def distances(blocked):
    """From each pixel's centre to the nearest blocked square, on a lattice of half pixels."""
    fine = np.zeros(2 * np.array(blocked.shape) + 1, bool)
    fine[1::2, 1::2] = blocked
    found = ndimage.distance_transform_edt(~ndimage.maximum_filter(fine, 3))[1::2, 1::2] * PIXEL / 2
    return (found * (1 - 1e-6)).clip(max=4).astype(np.float32)


def floor_of(blocked, keepout=False, percent=100):
    blocked[[0, -1]] = blocked[:, [0, -1]] = True
    clearance = distances(blocked)
    leeway = distances(blocked | keepout) if np.any(keepout) else clearance
    return Floor(0.0, 0.0, PIXEL, clearance, leeway, np.broadcast_to(percent, blocked.shape).astype(np.uint8))


def hall():
    return np.zeros((160, 240), bool)


def person(x, y, radius=0.25):
    return x, y, 0, 0, 1, 0, 0, 0, radius, PERSON


class Drive:
    """A robot that drives straight along x, as fast as the shield lets it."""

    def __init__(self, floor, **settings):
        self.floor, self.settings = floor, RobotSettings(**settings)
        self.shield, self.phantoms = build_shield(self.settings, floor), np.zeros(PHANTOMS, PHANTOM)

    def command(self, x, y, speed, bodies=(), yaw=0.0, turn=0.0, wanted=(1.0, 0.0), pending=None):
        ego = {"x": x, "y": y, "yaw": yaw, "speed": speed, "turn": turn}
        pending = np.array([(speed, turn)] * self.settings.control.latency if pending is None else pending)
        bodies = np.array(list(bodies), BODY)
        return safe_command(self.shield, self.floor, ego, pending, bodies, len(bodies), self.phantoms, *wanted)

    def run(self, x, y, until, bodies=(), ticks=200):
        """The x and the speed in each period."""
        speed, pending, log = 0.0, 0.0, []
        while x < until and len(log) < ticks:
            command = self.command(x, y, speed, bodies, pending=[(pending, 0.0)])[0]
            reached = min(max(pending, speed - 0.15), speed + 0.1)
            x, speed, pending = x + (0.05 * (speed + reached) if reached else speed**2 / 3), reached, command
            log.append((x, speed))
        return np.array(log)


@pytest.fixture(scope="module")
def empty():
    return Drive(floor_of(hall()))


@pytest.mark.parametrize("speed", [0.2, 0.6, 1.0])
def test_it_keeps_a_speed_exactly_when_it_could_stop_before_a_person_arrives(empty, speed):
    seconds, travel = 0.2 + speed / 1.5, 0.2 * speed + speed**2 / 3
    gap = 1.6 * seconds + travel + 0.05 + 0.05 + 0.02 * travel
    for extra, kept in ((0.005, True), (-0.005, False)):
        ahead = [person(4 + 0.55 + gap + extra, 4)]
        assert (empty.command(4, 4, speed, ahead, wanted=(speed, 0))[0] == speed) == kept


def test_a_vehicle_counts_by_its_outline(empty):
    def side_on(gap):
        return empty.command(4, 4, 0, [(4, 4.8 + gap, 0, 0, 1, 0, 1.0, 0.5, 0, VEHICLE)])[0]

    assert side_on(0.42) == 0 < side_on(0.5) < side_on(0.7)


def test_it_may_drive_away_from_what_is_behind_it_and_always_turn_on_the_spot(empty):
    close = [person(4.75, 4)]
    assert empty.command(4, 4, 0, close, wanted=(1, 1)) == (0, pytest.approx(0.3))
    assert empty.command(4, 4, 0, close, yaw=math.pi)[0] > 0


def test_a_large_disc_right_behind_counts_from_the_ends_of_the_leading_rim(empty):
    seconds, travel = 0.2 + 0.5 / 1.5, 0.2 * 0.5 + 0.5**2 / 3
    reach = 0.26 + 1.6 * seconds + 0.05 + 0.05 + 0.02 * (travel + 0.3)
    for extra, kept in ((0.005, True), (-0.005, False)):
        behind = [person(4 + travel - math.sqrt(reach**2 - 0.3**2) - extra, 4, 0.26)]
        assert (empty.command(4, 4, 0.5, behind, wanted=(0.5, 0))[0] == 0.5) == kept


def test_a_corner_beyond_the_danger_zone_does_not_freeze_the_robot():
    blocked = hall()
    blocked[:80, 120:124] = True
    drive = Drive(floor_of(blocked))
    for yaw in np.linspace(0, math.tau, 12):
        assert drive.command(5.25, 3.95, 0, yaw=yaw)[0] > 0
    assert drive.command(5.56, 3.8, 0, yaw=math.pi)[0] > 0, "it can leave one that is right behind it"


def test_it_stops_short_of_a_wall_and_can_leave_one_that_it_nearly_touches(empty):
    log = empty.run(10, 4, 12, ticks=50)
    assert 11.95 - 0.37 < log[-1, 0] < 11.95 - 0.35
    assert empty.command(4, 0.355, 0, yaw=0.0)[0] == 0
    assert empty.command(4, 0.355, 0, yaw=0.8)[0] > 0


@pytest.mark.parametrize("wanted", [(math.nan, 0), (1, math.inf)])
def test_a_wish_that_is_not_finite_is_a_stop(empty, wanted):
    assert empty.command(4, 4, 0.5, wanted=wanted) == (0, 0)


def test_it_keeps_out_of_a_keep_out_zone_and_to_the_speed_mask():
    keepout, percent = hall(), np.full(hall().shape, 100)
    keepout[:, 160:], percent[:, 100:120] = True, 40
    log = Drive(floor_of(hall(), keepout, percent)).run(2, 4, 12, ticks=100)
    assert log[:, 1].max() == 1
    assert log[(log[:, 0] >= 5) & (log[:, 0] < 6), 1].max() == pytest.approx(0.4)
    assert 7.6 < log[-1, 0] < 7.65


@pytest.mark.parametrize("thickness", [1, 6])
def test_a_door_of_90_centimetres_is_passed_slowly_and_costs_under_five_seconds(thickness):
    blocked = hall()
    blocked[:71, 120 : 120 + thickness] = blocked[89:, 120 : 120 + thickness] = True
    log = Drive(floor_of(blocked)).run(3, 4, 9)
    assert 0.15 < log[15:, 1].min() < 0.28  # with no errors, a disc in the jamb's shadow allows 0.27 m/s
    assert len(log) / 10 - 6.6 < 5


def test_a_thin_diagonal_wall_hides_nothing_that_could_reach_the_robot():
    blocked = hall()
    blocked[line(0, 40, 159, 199)] = True
    drive = Drive(floor_of(blocked))
    assert drive.command(6.45, 3.55, 0.8, yaw=math.pi / 4, wanted=(0.8, 0))[0] == 0.8


def test_the_range_that_is_needed_is_the_least_that_allows_top_speed():
    floor, needed = floor_of(hall()), range_needed(RobotSettings())
    assert Drive(floor, sensing={"range": needed}).command(4, 4, 1.0)[0] == 1
    assert Drive(floor, sensing={"range": needed - 0.02}).command(4, 4, 1.0)[0] < 1


def cluttered(random):
    """A square of 6 m with posts, blocks, walls at any angle, and specks."""
    blocked = np.zeros((120, 120), bool)
    for _ in range(random.integers(3, 9)):
        row, column, height, width = *random.integers(20, 95, 2), *random.choice([1, 2, 4, 8, 20, 50], 2)
        blocked[row : row + height, column : column + width] = True
    for _ in range(random.integers(3)):
        blocked[line(*random.integers(120, size=4))] = True
    return blocked | (ndimage.binary_dilation(blocked) & (random.random(blocked.shape) < random.choice([0, 0.1])))


def visible_points(blocked, people, x, y):
    """[2, n]: samples of what can be seen from (x, y), in pixels."""
    angles, ranges = np.linspace(0, math.tau, 1200)[:, None], np.arange(0, 3.2, 0.01)
    xs, ys = x + ranges * np.cos(angles), y + ranges * np.sin(angles)
    solid = blocked[(ys / PIXEL).astype(int).clip(0, 119), (xs / PIXEL).astype(int).clip(0, 119)]
    for body in people:
        solid |= (xs - body[0]) ** 2 + (ys - body[1]) ** 2 < body[8] ** 2
    seen = ~np.logical_or.accumulate(solid, 1)
    return np.array([ys[seen], xs[seen]]) / PIXEL


def true_path(x, y, yaw, speed, turn, commands):
    """The time, position and yaw while the robot moves, by small Euler steps, until it is at rest."""
    path, time = [], 0.0
    for wanted_speed, wanted_turn in [*commands, *[(0, 0)] * 8]:
        slope = -1.5 if wanted_speed == 0 else np.clip((wanted_speed - speed) / 0.1, -1.5, 1.0)
        swing = np.clip((wanted_turn - turn) / 0.1, -3, 3)
        for _ in range(25):
            last, speed, turn, time = speed, max(speed + slope * 0.004, 0), turn + swing * 0.004, time + 0.004
            x, y = x + 0.002 * (last + speed) * math.cos(yaw), y + 0.002 * (last + speed) * math.sin(yaw)
            yaw += 0.004 * turn
            if speed > 1e-9 and time > 0.1:
                path.append((time, x, y, yaw))
    return np.array(path[::-4])


def least_slack(seed, **settings):
    """The metres by which the best-placed hidden person misses the leading half, in a random scene; or None."""
    random, radius = np.random.default_rng(seed), 0.2749  # a person on a pixel's centre can then touch a wall
    blocked = cluttered(random)
    floor = floor_of(blocked)
    drive = Drive(floor, people={"radius": radius}, **settings)
    spots = np.argwhere((floor.clearance > 0.38) & (floor.clearance < 0.9) & np.pad(np.ones((60, 60), bool), 30))
    if not len(spots):
        return None
    (y, x), yaw, error = (random.choice(spots) + random.random(2)) * PIXEL, *random.uniform(0, math.tau, 2)
    offsets = random.uniform(0.9, 2.0, random.choice([0, 3])) * np.exp(1j * random.uniform(0, math.tau))
    people = [person(x + at.real, y + at.imag) for at in offsets * np.exp(0.7j * np.arange(len(offsets)))]
    believed = {
        "x": x + 0.05 * math.cos(error),
        "y": y + 0.05 * math.sin(error),
        "yaw": yaw + random.choice([-0.02, 0.02]),
    }
    turn = random.uniform(-1, 1)
    for speed in np.arange(1.0, 0.05, -0.07):
        command = drive.command(**believed, speed=speed, turn=turn, bodies=people, wanted=(1, turn))
        if command[0] > 0:
            break
    else:
        return None

    lit = np.zeros((600, 600), bool)
    lit[tuple((5 * visible_points(blocked, people, x, y)).astype(int).clip(0, 599))] = True
    fits = floor.clearance > radius
    hidden = fits & (ndimage.distance_transform_edt(~lit)[2::5, 2::5] * PIXEL / 5 > radius + 0.008)
    if not hidden.any():
        return None
    walk = MCP_Geometric(np.where(fits, PIXEL, np.inf)).find_costs(np.argwhere(hidden))[0]
    rows, columns = np.nonzero(walk < 2)
    time, xs, ys, yaws = true_path(x, y, yaw, speed, turn, [(speed, turn), command]).T[:, :, None]
    at = ((columns + 0.5) * PIXEL - xs + 1j * ((rows + 0.5) * PIXEL - ys)) * np.exp(-1j * yaws)
    gaps = np.where(at.real > 0, abs(at) - 0.3, np.hypot(at.real, (abs(at.imag) - 0.3).clip(0))) - radius
    # The rest of the way counts only where it is too short for a wall to be in it.
    return np.where(gaps < 0.04, walk[rows, columns] + gaps - 1.6 * time, np.inf).min()


def test_no_hidden_person_can_reach_the_leading_half_in_time():
    slacks = [slack for seed in range(24) if (slack := least_slack(seed)) is not None]
    assert len(slacks) > 10
    assert 0 < min(slacks) < 0.35


def test_that_search_catches_a_shield_that_ignores_hidden_floor():
    assert any((least_slack(seed, shield={"ignore": ["hidden_floor"]}) or 0) < 0 for seed in range(24))


def slack_behind(drive, seed):
    """The metres by which the leading rim is missed by a person close behind, and by the worst body behind them."""
    random = np.random.default_rng(seed)
    yaw, turn = random.choice([-0.02, 0.02]), random.uniform(-1.5, 1.5)
    at = random.uniform(0.56, 1.2) * np.exp(1j * random.uniform(2.2, 4.1))
    told = 4 + 4j + at + 0.1 * np.exp(1j * (np.angle(at) + random.normal(0, 0.5)))  # both errors, mostly away
    for speed in np.arange(1.0, -0.01, -0.05).clip(0):
        command = drive.command(4, 4, speed, [person(told.real, told.imag)], yaw, turn, (1, turn))
        if command[0] > 0:
            break
    else:
        return math.inf, math.inf
    time, xs, ys, yaws = true_path(0, 0, 0, speed, turn, [(speed, turn), command]).T[:, :, None]

    def slack(points, radius):
        seen = (points - xs - 1j * ys) * np.exp(-1j * yaws)
        gaps = np.where(seen.real > 0, abs(abs(seen) - radius), np.hypot(seen.real, abs(seen.imag) - radius))
        return (gaps - 1.6 * time).min()

    # Discs that touch the person, and are wholly in their shadow. A rectangle's corner may reach 0.35 m from one.
    cone = math.asin(0.25 / abs(at))
    hidden = at + 0.5 * np.exp(1j * (np.angle(at) + np.linspace(-cone, cone, 9)))
    return slack(at, 0.55), slack(hidden, 0.3) - 0.25 * math.sqrt(2)


def test_neither_a_person_close_behind_nor_what_they_hide_can_reach_the_leading_rim(empty):
    least = np.min([slack_behind(empty, seed) for seed in range(150)], 0)
    assert (least > 0).all() and (least < 0.15).all()


FORKLIFT = {"length": 2, "width": 1}


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"shield": {"enabled": False}}, "shield is off"),
        ({"shield": {"ignore": ["latency"]}}, "latency"),
        ({"people": {"count": 1, "top_speed": 1.7}}, "people.top_speed"),
        ({"adversaries": 1, "shield": {"obstacle_speed": 1.5}}, "people.top_speed"),
        ({"vehicles": {"lifts": FORKLIFT | {"speed": 2}}}, "vehicles.lifts.speed"),
        ({"vehicles": {"lifts": FORKLIFT | {"corner_speed": 2}}}, "vehicles.lifts.corner_speed"),
    ],
)
def test_a_setting_that_breaks_an_assumption_is_named(settings, cause):
    (reason,) = broken_assumptions(RobotSettings(**settings))
    assert cause in reason


def test_settings_that_the_shield_allows_for_break_nothing_and_are_stated():
    settings = RobotSettings(
        people={"top_speed": 3},
        vehicles={"carts": {"length": 1, "width": 0.4}, "none": FORKLIFT | {"count": 0, "speed": 5}},
        control={"latency": 3},
        sensing={"position_error": 0.08},
    )
    assert broken_assumptions(settings) == ()
    assert all(figure in " ".join(assumptions(settings)) for figure in ("0.4 m wide", "0.3 s later", "0.08 m"))
