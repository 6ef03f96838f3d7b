"""Tracked velocities, against the true ones."""

import numpy as np

from rooms.robot.kinematics import BODY
from rooms.robot.rules import rules_of
from rooms.robot.settings import RobotSettings
from rooms.robot.tracking import MAX_TRACKS, TRACK, follow_bodies


def test_tracks_err_less_than_the_sensor_and_follow_a_sudden_turn():
    rules, tracks, random = rules_of(RobotSettings())[0], np.zeros((2, MAX_TRACKS), TRACK), np.random.default_rng(0)
    places, velocities, known, errors = np.array([0, 3j]), np.array([1, -1.2 + 0j]), 0, []

    def noise(bound):
        return bound * np.sqrt(random.random(2)) * np.exp(2j * np.pi * random.random(2))

    for step in range(200):
        velocities *= 1j if step == 100 else 1
        places += 0.3 * velocities
        order, bodies = random.permutation(2), np.zeros(2, BODY)
        seen, reported = places[order] + noise(0.05), velocities[order] + noise(0.2)
        bodies["x"], bodies["y"], bodies["vx"], bodies["vy"] = seen.real, seen.imag, reported.real, reported.imag
        _, known = follow_bodies(rules, tracks, known, bodies, 2, 0.3)
        errors.append(abs(tracks["vx"][0, :2] + 1j * tracks["vy"][0, :2] - velocities[order]))
    # Errors that fill a disc of 0.2 m/s have a mean of 0.133.
    assert known == 2 and np.mean(errors) < 0.07 and np.max(errors) <= 0.4


def test_a_person_who_goes_out_of_sight_is_taken_to_walk_on_for_two_seconds():
    rules, tracks, person = rules_of(RobotSettings())[0], np.zeros((2, MAX_TRACKS), TRACK), np.zeros(1, BODY)
    person["vx"], person["radius"] = 1.0, 0.25
    _, known = follow_bodies(rules, tracks, 0, person, 1, 0.3)
    assert follow_bodies(rules, tracks, known, person, 0, 1.5) == (0, 1) and tracks["x"][0, 0] == 1.5
    assert follow_bodies(rules, tracks, known, person, 0, 0.6) == (0, 0)
