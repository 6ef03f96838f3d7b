"""A batch of trips. A step is one decision of the policy, which lasts `control.hold` periods.

In each period the onboard driver turns what is sensed into a command, the traffic steers, everything moves, and the
sensors look again.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from rooms.chance import GAMMA, mix
from rooms.protocol import ALLOWED, NONE, Moment, Observation, Sprite, Step
from rooms.robot import driver, judging, observing, physics, piloting
from rooms.robot.driver import RobotTables
from rooms.robot.features import CAREFUL, HASTY, SIZE, VIEW
from rooms.robot.lookahead import WORK
from rooms.robot.manoeuvres import ACTIONS, FOLLOW
from rooms.robot.rules import rules_of
from rooms.robot.site import Site
from rooms.robot.traffic import SiteTraffic

REVISION = "robot 2"
"""Raised whenever an episode or an observation could change."""


def tables_of(site: Site) -> RobotTables:
    """All that the robot knows of itself and of `site`."""
    return RobotTables(rules_of(site.settings), site.floor, site.passages, site.chart, site.shield)


class RobotSimulator:
    """`size` slots in which a robot that knows `site` drives among `traffic`.

    `deadlines` [exit] are the seconds that the trip from each start may take. `destinations` [slot] are the places
    that navigation looks ahead to, or `NONE`; a caller may change them between steps.
    """

    def __init__(self, site: Site, traffic: SiteTraffic, size: int, deadlines: np.ndarray) -> None:
        self.site, self.traffic, self.size, self.deadlines = site, traffic, size, deadlines
        self.tables = tables_of(site)
        self.state = physics.new_state(traffic, size, site.settings.control.latency)
        self.memory = driver.new_memory(self.tables, size)
        self.destinations = np.full(size, NONE, np.int32)
        self._trips = np.zeros(size, judging.TRIP)
        self._trips["entrance"] = NONE
        self._work = np.zeros(1, WORK)
        self._starts = np.array(site.graph.starts, np.int32)
        self._chances = np.cumsum([site.graph.exits[start].chance for start in self._starts])
        self._teacher = teacher_for(traffic)
        self._advice: tuple[np.ndarray, np.ndarray] | None = None

    def reset(self, slots: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        draws = np.array([mix(word) >> 11 for word in np.asarray(seeds, np.int64).view(np.uint64) ^ GAMMA]) * 2.0**-53
        starts = self._starts[np.searchsorted(self._chances[:-1], draws, "right")]
        self._begin(slots, seeds, starts, scatter=False)
        self._trips["deadline"][slots], self._trips["renewal"][slots] = self.deadlines[starts], 0.0
        return starts

    def reset_at(self, slots: np.ndarray, seeds: np.ndarray, entrances: np.ndarray) -> None:
        """There is then no trip, so each crossing has `deadline.crossing` seconds."""
        self._begin(slots, seeds, np.asarray(entrances), scatter=True)
        self._trips["deadline"][slots] = self._trips["renewal"][slots] = self.site.settings.deadline.crossing

    def observe(self, targets: np.ndarray) -> Observation:
        targets, slots = self._look(targets)
        views, allowed = np.zeros((self.size, SIZE), np.float32), np.ones((self.size, ACTIONS), np.bool_)
        observing.observe(self.tables, self.memory, self.state, slots, self._work, views, allowed)
        observation = {VIEW: views, ALLOWED: allowed}
        self._advice = targets.copy(), self._teacher(observation, None)
        return observation

    def advise(self, targets: np.ndarray) -> np.ndarray:
        if self._advice is None or ((targets != self._advice[0]) & (targets != NONE)).any():
            self.observe(targets)
        assert self._advice is not None
        return np.where(targets == NONE, NONE, self._advice[1])

    def step(self, actions: np.ndarray, targets: np.ndarray) -> Step:
        (targets, slots), actions = self._look(targets), np.ascontiguousarray(actions, np.int64)
        if actions.shape != targets.shape or not ((actions[slots] >= 0) & (actions[slots] < ACTIONS)).all():
            raise ValueError(f"each slot needs an action from 0 to {ACTIONS - 1}")
        commands = np.zeros((self.size, 2))

        def command(slots: np.ndarray) -> np.ndarray:
            piloting.drive(self.tables, self.memory, self.state, slots, targets, actions, commands)
            return commands

        return self._run(command, slots, targets)

    def step_with(self, controller: Callable[[np.ndarray], np.ndarray], targets: np.ndarray) -> Step:
        """As `step`, with another controller in place of the policy. Its commands go through the shield, if that is on.

        In each period it is given the slots that are driving [n], reads `egos`, `seen` and `counts` in `state`, and
        returns a speed and a turn rate for each [n, 2].
        """
        (targets, slots), commands = self._checked(targets), np.zeros((self.size, 2))

        def command(slots: np.ndarray) -> np.ndarray:
            commands[slots] = controller(slots.copy())
            piloting.guard(self.tables, self.memory, self.state, slots, commands)
            return commands

        return self._run(command, slots, targets, rewarded=False)

    def steer_traffic(self, slots: np.ndarray) -> None:
        """Set the velocities in `state.bodies` and the `state.spins` of `slots`. Override it to script the traffic."""
        physics.steer_traffic(self.traffic, self.tables.rules, self.state, slots)

    def sense(self, slots: np.ndarray) -> None:
        """Fill `state.egos`, `state.seen` and `state.counts` for `slots`. Override it to script the errors."""
        physics.sense(self.traffic, self.tables.rules, self.state, slots)

    def close(self) -> None:
        """There is nothing to release."""

    def snapshot(self, slot: int) -> Moment:
        robot, bodies, vehicles = self.state.robots[slot], self.state.bodies[slot], len(self.traffic.models)
        motion = [bodies[name] for name in ("x", "y", "vx", "vy")]
        shapes = np.arctan2(bodies["sin"], bodies["cos"]), 2 * bodies["half_length"], 2 * bodies["half_width"]
        return Moment(
            float(robot["seconds"]),
            np.array([robot["x"], robot["y"], robot["yaw"]]),
            float(robot["speed"]),
            float(robot["metres"]),
            np.column_stack([*motion, bodies["radius"]])[vehicles:],
            self.state.walkers["attentive"][slot].copy(),
            np.column_stack([*motion, *shapes])[:vehicles],
            np.array([robot["contact_x"], robot["contact_y"]]),
        )

    def sprites(self, slot: int) -> list[Sprite]:
        moment = self.snapshot(slot)
        groups = ("vehicle", moment.vehicles), ("person", moment.people), ("agent", moment.pose[None])
        return [Sprite(kind, *at) for kind, rows in groups for at in self.site.to_backdrop(rows[:, :2]).tolist()]

    def _run(
        self, command: Callable[[np.ndarray], np.ndarray], slots: np.ndarray, targets: np.ndarray, rewarded: bool = True
    ) -> Step:
        tables, state, trips, step, self._advice = self.tables, self.state, self._trips, Step.quiet(self.size), None
        trips["from_x"], trips["from_y"], trips["began"] = state.robots["x"], state.robots["y"], state.robots["seconds"]
        going = slots.copy()
        for _ in range(self.site.settings.control.hold):
            commands = command(going)
            self.steer_traffic(going)
            physics.move(self.traffic, tables.rules, state, going, commands)
            self.sense(going)
            going = going[: judging.judge(tables, state, trips, going, targets, self.destinations, step)]
            if not len(going):
                break
        trips["entrance"] = np.where(step.exit == NONE, trips["entrance"], step.exit)
        if rewarded:
            judging.reward(tables, self.memory.nav, state, trips, slots, step.reward)
        return step

    def _look(self, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        targets, slots = self._checked(targets)
        piloting.look(self.tables, self.memory, self.state, slots, targets, self.destinations)
        return targets, slots

    # The kernels check no bounds, so their arguments are checked here.

    def _begin(self, slots: np.ndarray, seeds: np.ndarray, entrances: np.ndarray, scatter: bool) -> None:
        slots, seeds, exits = np.arange(self.size)[slots], np.ascontiguousarray(seeds, np.int64), self.site.chart.exits
        if not len(slots) == len(seeds) == len(entrances) or (entrances < 0).any():
            raise ValueError("each slot needs one seed and one entrance")
        xy = np.column_stack([exits["x"][entrances], exits["y"][entrances]])
        physics.begin_trips(self.traffic, self.tables.rules, self.state, slots, seeds, xy, scatter)
        self.sense(slots)
        piloting.begin(self.tables, self.memory, slots)
        self._trips["entrance"][slots], self.destinations[slots] = entrances, self.site.destination[entrances]
        self._advice = None

    def _checked(self, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The targets as the kernels take them, and the slots that are not idle."""
        targets, exits = np.ascontiguousarray(targets, np.int32), self.site.chart.exits
        if targets.shape == (self.size,):
            slots = np.flatnonzero(targets != NONE)
            aims, entrances, places = targets[slots], self._trips["entrance"][slots], self.destinations[slots]
            known = (
                (entrances >= 0)
                & (aims >= 0)
                & (aims < len(exits))
                & (places >= NONE)
                & (places < len(self.site.place_xy))
            )
            if known.all() and (exits["room"][aims] == exits["to"][entrances]).all():
                return targets, slots
        raise ValueError("each slot must have been reset, and its target must be an exit of its room")


def careful(observation: Observation, random: np.random.Generator | None = None) -> np.ndarray:
    """The teacher where someone may not give way: the action whose careful cost is least."""
    return _best(observation, CAREFUL)


def hasty(observation: Observation, random: np.random.Generator | None = None) -> np.ndarray:
    """The teacher where everyone gives way: the action whose hasty cost is least."""
    return _best(observation, HASTY)


def _best(observation: Observation, first: int) -> np.ndarray:
    return np.where(observation[ALLOWED], observation[VIEW][:, first : first + ACTIONS], -1).argmax(1)


def teacher_for(traffic: SiteTraffic) -> Callable[[Observation, Any], np.ndarray]:
    """The scripted policy that training starts from in this traffic."""
    heedless = traffic.people and traffic.crowd["attentive"].item() < 1
    return careful if heedless or ((traffic.models["speed"] > 0) & ~traffic.models["yields"]).any() else hasty


def follow(observation: Observation, random: np.random.Generator | None = None) -> np.ndarray:
    """Follow the route at top speed, whatever is on it."""
    return np.full(len(observation[VIEW]), FOLLOW)
