"""Three classical controllers, which are plugged in exactly as a user's own: a path follower, DWA and MPPI.

The two planners score candidate commands with one model. It takes people and vehicles to keep their velocity, and
knows how the shield slows the robot near them. They plan as often as a learned policy decides.
"""

import math
from typing import Annotated

import numpy as np
from pydantic import Field, validate_call

from rooms.robot import floor, kinematics
from rooms.robot.compiling import helper, kernel, share
from rooms.robot.floor import Floor, leeway_at, speed_share
from rooms.robot.guide import TripGuide
from rooms.robot.kinematics import BODY, PERSON, POINT, VEHICLE, Record, wrap

share(floor, kinematics)

Pose = tuple[float, float, float]
Velocity = tuple[float, float]

_Positive = Annotated[float, Field(gt=0, le=1000)]
_Weight = Annotated[float, Field(ge=0, le=1000)]
_Share = Annotated[float, Field(ge=0, le=1)]
_Horizon = Annotated[float, Field(gt=0, le=10)]
_Count = Annotated[int, Field(ge=2, le=10_000)]
_checked = validate_call(config={"arbitrary_types_allowed": True})

MODEL = np.dtype(
    [
        (name, np.float64)
        for name in ("seconds", "delay", "radius", "wall_margin", "top_speed", "acceleration", "braking", "top_turn")
        + ("turn_acceleration", "stand_off", "closing", "arrival_radius", "caution", "berth", "fading", "wall_cost")
    ]
)
"""A rollout's step lasts `seconds`, and its first begins after `delay`. The shield stops the robot at a gap of
`stand_off` to a body, which it takes to come at the speed `closing`. The last four are as in `_LocalPlanner`."""

_FAR = 2.5
"""The gap in metres from which a body adds no cost and slows nothing."""
_CRAWL, _PATIENCE, _RECOVERY = 0.1, 3.0, 0.6
"""The model does not know all that the shield stops for. So a planner that has been under this share of its top speed
for so many seconds hands over to the path follower, until it has been faster for so many."""
_NOSE = 0.3
"""A rollout ends this many metres ahead of the robot, so that facing the right way counts."""


class Follower:
    """Steers for the route's aim at top speed, and leaves all traffic to the shield.

    Args:
        gain: rad/s of turn for each radian of error in heading.
        cone: the error in radians at which it stops, and turns on the spot.
    """

    @_checked
    def __init__(self, guide: TripGuide, gain: _Positive = 2.2, cone: _Positive = 1.6) -> None:
        self.guide, self.gain, self.cone, self.drive = guide, gain, cone, guide.settings.robot

    def step(
        self, pose: Pose, velocity: Velocity, people: np.ndarray, vehicles: np.ndarray, points: np.ndarray
    ) -> Velocity:
        (x, y, yaw), (aim_x, aim_y) = pose, self.guide.aim
        if self.guide.status == "blocked":
            return 0.0, 0.0
        error = wrap(math.atan2(aim_y - y, aim_x - x) - yaw)
        speed = self.drive.speed * min(max(1.6 * (1 - abs(error) / self.cone), 0.0), 1.0)
        tightest = self.drive.turn_rate * math.hypot(aim_x - x, aim_y - y) / max(3 * abs(math.sin(error)), 0.7)
        return min(speed, tightest), self.gain * error


class _LocalPlanner:
    """A local planner that scores sequences of commands in seconds.

    A second spent at a gap g from a body costs `caution` * exp(-g / `berth`), and that fades by the share `fading` for
    each second ahead. A second spent right beside a wall costs `wall_cost`.
    """

    def __init__(
        self, guide: TripGuide, horizon: float, caution: float, berth: float, fading: float, wall_cost: float
    ) -> None:
        settings = guide.settings
        drive, control, shield, sensing = settings.robot, settings.control, settings.shield, settings.sensing
        closing = shield.obstacle_speed * shield.enabled
        stand_off = closing * (control.latency + 1) * control.period + sensing.position_error + sensing.obstacle_error
        seconds, delay = control.hold * control.period, control.latency * control.period
        self.model = np.array(
            [
                (seconds, delay, settings.robot_radius, settings.wall_margin - 0.02, drive.speed, drive.acceleration)
                + (drive.braking, drive.turn_rate, drive.turn_acceleration, stand_off, closing)
                + (settings.navigation.arrival_radius, caution, berth, fading, wall_cost)
            ],
            MODEL,
        )
        self.guide, self.steps, self.limits = guide, max(round(horizon / seconds), 1), (drive.speed, drive.turn_rate)
        self.periods, self.command, self.stalled, self.recovering = 0, (0.0, 0.0), 0.0, 0.0
        self.follower, self.patience = Follower(guide), _PATIENCE if shield.enabled else math.inf

    def step(
        self, pose: Pose, velocity: Velocity, people: np.ndarray, vehicles: np.ndarray, points: np.ndarray
    ) -> Velocity:
        control = self.guide.settings.control
        self.stalled = self.stalled + control.period if velocity[0] < _CRAWL * self.limits[0] else 0.0
        self.recovering = _RECOVERY if self.stalled > self.patience else self.recovering - control.period
        if self.recovering > 0:
            self.command = self.follower.step(pose, velocity, people, vehicles, points)
        elif self.periods % control.hold == 0:
            commands = self.propose()
            ends, costs = np.empty((len(commands), 2)), np.empty(len(commands))
            start = np.array([*pose, *velocity, *self.guide.goal, *self.guide.aim])
            near = np.empty(len(people) + len(vehicles) + len(points), BODY)
            _roll_out(self.guide.floor, self.model, start, people, vehicles, points, near, commands, ends, costs)
            costs += self.guide.cost_to_go(ends) / self.limits[0]
            self.command = (0.0, 0.0) if self.guide.status == "blocked" else self.choose(commands, costs)
        self.periods += 1
        return self.command

    def propose(self) -> np.ndarray:
        """[n, steps, 2]: the speeds and turn rates to try. The first row is overwritten with the path follower's."""
        raise NotImplementedError

    def choose(self, commands: np.ndarray, costs: np.ndarray) -> Velocity:
        raise NotImplementedError


class DynamicWindow(_LocalPlanner):
    """The dynamic window approach (Fox, Burgard and Thrun, 1997): the best of a grid of constant commands.

    Args:
        horizon: the seconds to look ahead.
        speeds, turns: the size of the grid.
        caution, berth, fading, wall_cost: the weights of its cost.
    """

    @_checked
    def __init__(
        self,
        guide: TripGuide,
        horizon: _Horizon = 2.1,
        speeds: _Count = 4,
        turns: _Count = 15,
        caution: _Weight = 8.0,
        berth: _Positive = 0.25,
        fading: _Share = 0.3,
        wall_cost: _Weight = 2.0,
    ) -> None:
        super().__init__(guide, horizon, caution, berth, fading, wall_cost)
        sides = np.linspace(-1, 1, turns)
        grid = np.stack(np.meshgrid(np.linspace(0, 1, speeds), sides * np.abs(sides)), -1).reshape(-1, 1, 2)
        self.commands = np.concatenate([grid[:1], grid]).repeat(self.steps, 1) * self.limits

    def propose(self) -> np.ndarray:
        return self.commands

    def choose(self, commands: np.ndarray, costs: np.ndarray) -> Velocity:
        speed, turn = commands[costs.argmin(), 0].tolist()
        return speed, turn


class Mppi(_LocalPlanner):
    """Model predictive path integral control (Williams, Aldrich and Theodorou, 2017).

    Args:
        horizon: the seconds to look ahead.
        samples: how many perturbed sequences each plan tries.
        temperature: the seconds of cost over which a sample's weight falls by a factor of e.
        noise: the perturbations' standard deviation, as a share of the top speed and turn rate.
        caution, berth, fading, wall_cost: the weights of its cost.
    """

    @_checked
    def __init__(
        self,
        guide: TripGuide,
        horizon: _Horizon = 3.0,
        samples: _Count = 128,
        temperature: _Positive = 0.1,
        noise: _Positive = 0.5,
        caution: _Weight = 8.0,
        berth: _Positive = 0.25,
        fading: _Share = 0.3,
        wall_cost: _Weight = 2.0,
    ) -> None:
        super().__init__(guide, horizon, caution, berth, fading, wall_cost)
        self.samples, self.temperature, self.plan = samples, temperature, np.zeros((self.steps, 2))
        # Perturbations are correlated in time and of mixed size, so that both swerves and fine changes are tried.
        bank = guide.random.standard_normal((4 * samples, self.steps, 2))
        for step in range(1, self.steps):
            bank[:, step] = 0.7 * bank[:, step - 1] + math.sqrt(1 - 0.7**2) * bank[:, step]
        self.bank = bank * noise * self.limits * guide.random.uniform(0.2, 1.8, (len(bank), 1, 1))

    def propose(self) -> np.ndarray:
        first = self.guide.random.integers(len(self.bank) - self.samples)
        commands = self.plan + self.bank[first : first + self.samples]
        commands[-1] = self.plan
        return commands

    def choose(self, commands: np.ndarray, costs: np.ndarray) -> Velocity:
        weights = np.exp((costs.min() - costs) / self.temperature)
        plan = (weights @ commands.reshape(len(commands), -1)).reshape(-1, 2) / weights.sum()
        self.plan[:-1], self.plan[-1] = plan[1:], plan[-1]
        speed, turn = plan[0].tolist()
        return speed, turn


CONTROLLERS = {"follower": Follower, "dwa": DynamicWindow, "mppi": Mppi}


@helper
def _gather(
    model: Record, x: float, y: float, seconds: float, rows: np.ndarray, kind: int, near: np.ndarray, count: int
) -> int:
    """Add to `near` those of one kind of `step`'s inputs that can matter within `seconds`; return the new count."""
    for row in rows:
        body = near[count]
        body.kind, body.x, body.y, body.cos, body.sin = kind, row[0], row[1], 1.0, 0.0
        body.vx = body.vy = body.half_length = body.half_width = body.radius = 0.0
        if kind != POINT:
            body.vx, body.vy = row[2], row[3]
        if kind == PERSON:
            body.radius = row[4]
        elif kind == VEHICLE:
            body.cos, body.sin, body.half_length, body.half_width = (
                math.cos(row[4]),
                math.sin(row[4]),
                row[5] / 2,
                row[6] / 2,
            )
        later = min(
            math.hypot(body.x - x, body.y - y),
            math.hypot(body.x + seconds * body.vx - x, body.y + seconds * body.vy - y),
        )
        count += later < model.top_speed * seconds + _FAR + body.half_length
    return count


@helper
def _traffic(
    model: Record, near: np.ndarray, count: int, time: float, x: float, y: float, cos: float, sin: float, speed: float
) -> tuple[float, float]:
    """At a pose and a time: the cost a second over the coming step, and the least gap that the shield heeds."""
    cost, least = 0.0, _FAR
    for index in range(count):
        body = near[index]
        dx, dy = body.x + time * body.vx - x, body.y + time * body.vy - y
        if body.kind == VEHICLE:
            along = min(max(-dx * body.cos - dy * body.sin, -body.half_length), body.half_length)
            across = min(max(dx * body.sin - dy * body.cos, -body.half_width), body.half_width)
            dx, dy = dx + along * body.cos - across * body.sin, dy + along * body.sin + across * body.cos
        squared = dx * dx + dy * dy
        if squared < _FAR * _FAR:
            ahead = dx * cos + dy * sin
            if ahead > 0:
                least = min(least, math.sqrt(squared) - model.radius - body.radius)
            else:
                aside = max(abs(dy * cos - dx * sin) - model.radius, 0.0)
                least = min(least, math.sqrt(ahead * ahead + aside * aside) - body.radius)
            vx, vy = body.vx - speed * cos, body.vy - speed * sin
            soon = min(max(-(dx * vx + dy * vy) / (vx * vx + vy * vy + 1e-9), 0.0), model.seconds)
            gap = math.sqrt((dx + soon * vx) ** 2 + (dy + soon * vy) ** 2) - model.radius - body.radius
            # With the shield on, only a person who walks can touch the robot, or a vehicle that does not yield.
            moving = 1.0 if model.closing == 0 else min(body.vx * body.vx + body.vy * body.vy, 0.5) / 0.5
            cost += moving * math.exp(-max(gap, -0.3) / model.berth)
    return model.caution * cost, least


@kernel
def _roll_out(
    floor: Floor, models: np.ndarray, start: np.ndarray, people: np.ndarray, vehicles: np.ndarray, points: np.ndarray,
    near: np.ndarray, commands: np.ndarray, ends: np.ndarray, costs: np.ndarray,
) -> None:  # fmt: skip
    """Fill `ends` [n, 2] and `costs` [n] for `commands` [n, steps, 2], which are clipped to the drive's limits.

    `start` holds the pose, the velocity, the goal and the aim. `near` is room for the bodies.
    """
    model, (from_x, from_y, from_yaw, from_speed, from_turn, goal_x, goal_y, aim_x, aim_y) = models[0], start
    seconds, steps, count = model.seconds, commands.shape[1], 0
    for kind, rows in enumerate((people, vehicles, points)):
        count = _gather(model, from_x, from_y, steps * seconds, rows, kind, near, count)
    from_x += model.delay * from_speed * math.cos(from_yaw)
    from_y += model.delay * from_speed * math.sin(from_yaw)
    margin = min(model.wall_margin, leeway_at(floor, from_x, from_y))
    reaction = model.closing + model.braking * (model.delay + seconds / 3)
    for sample in range(len(commands)):
        x, y, yaw, speed, turn = from_x, from_y, from_yaw + model.delay * from_turn, from_speed, from_turn
        cos, sin, cost, weight, nose, aiming = math.cos(yaw), math.sin(yaw), 0.0, seconds, _NOSE, True
        for step in range(steps):
            command = commands[sample, step]
            if sample == 0:
                aiming = aiming and math.hypot(aim_x - x, aim_y - y) > 0.15 + speed * seconds or step == 0
                error = wrap(math.atan2(aim_y - y, aim_x - x) - yaw) if aiming else 0.0
                command[0], command[1] = model.top_speed * (1.6 - abs(error)), 1.8 * error
            command[0] = min(max(command[0], 0.0), model.top_speed)
            command[1] = min(max(command[1], -model.top_turn), model.top_turn)
            danger, gap = _traffic(model, near, count, model.delay + step * seconds, x, y, cos, sin, speed)
            shielded = math.sqrt(reaction**2 + 2 * model.braking * max(gap - model.stand_off, 0.0)) - reaction
            wanted = min(command[0], shielded, model.top_speed * speed_share(floor, x, y))
            wanted = min(max(wanted, speed - model.braking * seconds), speed + model.acceleration * seconds)
            change = model.turn_acceleration * seconds
            turned = min(max(command[1], turn - change), turn + change)
            yaw += seconds * (turn + 3 * turned) / 4
            next_cos, next_sin, length = math.cos(yaw), math.sin(yaw), seconds * (speed + wanted) / 2
            to_x, to_y = x + length * (cos + next_cos) / 2, y + length * (sin + next_sin) / 2
            leeway = leeway_at(floor, to_x, to_y)
            if leeway < margin:
                cost, wanted = cost + (seconds * speed if model.closing else 20 * speed * weight), 0.0
            else:
                x, y = to_x, to_y
            cos, sin, speed, turn = next_cos, next_sin, wanted, turned
            cost += weight * danger + seconds * model.wall_cost * max(1 - (leeway - margin) / 0.7, 0.0) ** 2
            weight *= 1 - model.fading * seconds
            if (x - goal_x) ** 2 + (y - goal_y) ** 2 < (0.8 * model.arrival_radius) ** 2:
                cost, nose = cost - (steps - 1 - step) * seconds, 0.0
                break
        if leeway_at(floor, x + nose * cos, y + nose * sin) < model.radius / 2:
            nose = 0.0
        ends[sample, 0], ends[sample, 1], costs[sample] = x + nose * cos, y + nose * sin, cost
