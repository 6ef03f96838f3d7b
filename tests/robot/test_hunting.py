"""The shield against traffic that hunts the robot. The benchmark does the same for 200,000 trips."""

import numpy as np
import pytest

from benchmarks._robot_hunt import PARTS, at_random, endings, full_speed, hunted


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"control": {"latency": 0, "period": 0.2}, "robot": {"speed": 2.0, "turn_rate": 3.0}, "sensing": {"range": 9}},
        {"control": {"latency": 2}, "sensing": {"position_error": 0.0, "yaw_error": 0.1}, "robot_radius": 0.2},
    ],
)
def test_the_hunt_finds_no_contact_at_fault(tmp_path, changes):
    world = hunted(tmp_path, **changes)
    assert not world.fault_proof().broken
    for drive in (full_speed, at_random):
        counts = endings(world, drive, 150, seed=1)
        assert counts["at_fault"] == 0
        assert counts["struck"] > 20 < counts["metres"]


@pytest.mark.parametrize("part", PARTS)
def test_the_hunt_catches_a_shield_with_a_part_left_out(tmp_path, part):
    world = hunted(tmp_path, [part])
    assert world.fault_proof().broken
    assert endings(world, full_speed, 100, seed=1)["at_fault"] > 3


def test_hunters_keep_the_assumptions(tmp_path):
    world = hunted(tmp_path)
    simulator, slots = world.simulator(24), np.arange(24)
    simulator.reset(slots, slots)
    simulator.hunters["running"], state, floor = True, simulator.state, world.site.floor
    rows, columns = np.nonzero(world.site.blocked[4:-4, 4:-4])
    walls = floor.left + (columns + 4.5) * 0.05 + 1j * (floor.bottom + (rows + 4.5) * 0.05)
    for _ in range(12):
        simulator.steer_traffic(slots)
        assert np.hypot(state.bodies["vx"], state.bodies["vy"]).max() == pytest.approx(1.6)
        state.bodies["x"] += 0.1 * state.bodies["vx"]
        state.bodies["y"] += 0.1 * state.bodies["vy"]
        bodies = state.bodies.reshape(-1, 1)
        at = (walls - bodies["x"] - 1j * bodies["y"]) * (bodies["cos"] - 1j * bodies["sin"])
        outside = np.hypot(
            (abs(at.real) - bodies["half_length"]).clip(0), (abs(at.imag) - bodies["half_width"]).clip(0)
        )
        assert (outside - bodies["radius"]).min() > 0.05 / np.sqrt(2)
    simulator.sense(slots)
    errors = np.hypot(state.egos["x"] - state.robots["x"], state.egos["y"] - state.robots["y"])
    assert errors == pytest.approx(0.05)
    seen = state.seen[state.counts > 0, 0], state.bodies[state.counts > 0]
    assert all(
        np.hypot(true["x"] - body["x"], true["y"] - body["y"]).min() < 0.05 + 1e-9
        for body, true in zip(*seen, strict=True)
    )
