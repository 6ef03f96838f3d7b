"""The simulator's contract, its features compiled and interpreted, and what its teacher is good for."""

import numpy as np
import pytest

from rooms.checker import check_world
from rooms.protocol import ALLOWED, AT_FAULT, NONE
from rooms.robot.features import SIZE, VIEW, write_features
from rooms.robot.lookahead import WORK
from rooms.robot.manoeuvres import ACTIONS, FOLLOW
from rooms.robot.simulator import REVISION, careful, follow
from rooms.robot.traffic import build_traffic
from rooms.robot.world import RobotWorld
from tests.robot.drawn import pixels, site_of

CART = {"length": 1.2, "width": 0.8, "route": [{"xy": (2, 1)}, {"xy": (8, 1)}]}


def hall(folder, boxes=(), **settings):
    """One room of 9.5 by 7 m, and one trip of 7 m across it."""
    site = site_of(folder, pixels((9.5, 7), boxes), {}, start_xy=(1, 3.5), goal_xy=(8, 3.5), **settings)
    return RobotWorld(site, build_traffic(site))


def trips(world, script, count):
    """The simulator at the end, each trip's last step, and the sum of its rewards."""
    simulator, slots = world.simulator(count), np.arange(count)
    targets = world.site.place_exit[world.site.destination[simulator.reset(slots, slots)]]
    last, returns = None, np.zeros(count)
    while (going := targets != NONE).any():
        step = simulator.step(script(simulator.observe(targets)), targets)
        last = step if last is None else type(step)(*map(np.where, [going] * len(step), step, last))
        returns += step.reward
        targets = np.where(step.failed | (step.exit == targets), NONE, targets)
    return simulator, last, returns


def test_the_simulator_keeps_the_contract(tmp_path):
    world = hall(tmp_path, people={"count": 4, "attentive": 0.5}, vehicles={"cart": CART}, room_metres=5)
    assert len(world.graph.rooms) > 1
    check_world(world, episodes=8, steps=60)


def test_features_are_the_same_compiled_and_interpreted(tmp_path):
    world = hall(tmp_path, [(4, 5, 5, 6)], people={"count": 12}, vehicles={"cart": CART})
    simulator, slots = world.simulator(3), np.arange(3)
    targets = world.site.place_exit[world.site.destination[simulator.reset(slots, slots)]]
    tables, state, work = simulator.tables, simulator.state, np.zeros(1, WORK)[0]
    for _ in range(12):
        observation = simulator.observe(targets)
        for slot in slots:
            view, allowed = np.zeros(SIZE, np.float32), np.zeros(ACTIONS, bool)
            known = tables.floor, tables.passages, tables.chart, simulator.memory, slot, tables.rules[0]
            write_features(*known, state.egos[slot], state.seen[slot], state.counts[slot], work, view, allowed)
            assert view == pytest.approx(observation[VIEW][slot], abs=1e-4)  # both are in single precision
            assert (allowed == observation[ALLOWED][slot]).all()
        simulator.step(careful(observation), targets)


def test_alone_the_robot_can_only_follow_the_route_and_loses_no_time(tmp_path):
    def only(observation):
        assert (observation[ALLOWED] == (np.arange(ACTIONS) == FOLLOW)).all(1).any()
        return careful(observation)

    simulator, last, returns = trips(hall(tmp_path), only, 20)
    robots = simulator.state.robots
    assert not last.failed.any()
    assert (np.hypot(robots["x"] - 8, robots["y"] - 3.5) <= 0.4).all()
    # 6.6 m take 7.2 s with the latency and the speeding up, and an about-turn takes under 2.6 s.
    assert 7.2 - 1e-9 <= robots["seconds"].min() < 7.7 < robots["seconds"].max() < 9.8
    assert np.corrcoef(returns, robots["seconds"])[0, 1] < -0.9


def test_a_trip_that_is_not_over_by_its_deadline_is_late(tmp_path):
    simulator, last, _ = trips(hall(tmp_path, deadline={"limit": 15}), lambda seen: follow(seen) + ACTIONS - 1, 2)
    assert (last.timeout & last.failed & ~last.hit).all()
    assert simulator.state.robots["seconds"] == pytest.approx(15.1)


def test_without_the_shield_the_robot_is_at_fault_and_the_teacher_avoids_most_contacts(tmp_path):
    people = {"count": 4, "attentive": 0.0}
    _, bare, _ = trips(hall(tmp_path, people=people, shield={"enabled": False}), follow, 200)
    _, shielded, _ = trips(world := hall(tmp_path, people=people), follow, 200)
    _, taught, _ = trips(world, careful, 200)
    assert (bare.broken == AT_FAULT).sum() > 40
    assert not shielded.broken.any() and not taught.broken.any()
    assert taught.hit.sum() < 0.7 * shielded.hit.sum()


def test_bad_arguments_never_reach_the_kernels(tmp_path):
    world = hall(tmp_path)
    simulator, goal = world.simulator(1), world.site.place_exit[-1:]
    with pytest.raises(ValueError, match="must have been reset"):
        simulator.observe(goal)
    start = simulator.reset(np.arange(1), np.arange(1))
    for targets in (start, [99], [-2], [0, 0]):
        with pytest.raises(ValueError, match="exit of its room"):
            simulator.observe(np.array(targets))
    with pytest.raises(ValueError, match="needs an action"):
        simulator.step(np.array([ACTIONS]), goal)


def test_episodes_and_features_change_only_with_the_revision(tmp_path):
    """If this fails, raise the revision and add its new values."""
    world = hall(tmp_path, [(4, 4, 5, 6)], people={"count": 5, "attentive": 0.5}, vehicles={"cart": CART})
    simulator, last, _ = trips(world, careful, 8)
    robots, view = simulator.state.robots, simulator.observe(np.repeat(world.site.place_exit[-1], 8))[VIEW]
    found = int(last.hit.sum()), float(robots["seconds"].sum()), float(robots["metres"].sum()), float(view.sum())
    assert found == pytest.approx({"robot 2": (5, 125.213, 66.324, 836.868)}[REVISION], abs=0.01)
