"""The export in IR-SIM, with that simulator's own kinematics, pedestrians and collision test.

IR-SIM changes a velocity at once, moves by Euler's steps, and has two models of pedestrians: reciprocal velocity
obstacles, and social forces. It has no latency and no detector, so this file delays each command by a period and adds
errors within the stated bounds. Pedestrians are reported through walls too.

Its velocity obstacles have no time horizon. Inside a closed wall every velocity is then forbidden, and a pedestrian
falls back on a rule that does not look at where anyone is heading. So that model runs with and without the outer wall.
"""

import math
from collections import Counter
from functools import partial
from typing import NamedTuple

import numpy as np
import yaml

import roomwise
from benchmarks._robot_export import exported, load_robot
from benchmarks._robot_runs import outcomes
from benchmarks._robot_sites import draw, places

TITLE = "In IR-SIM"
SIZE, PEOPLE, CHUNK = (14, 10), 5, 50
SHELVES = [(3.5, 2.5, 6.0, 3.3), (8.5, 2.5, 11.0, 3.3), (3.5, 6.7, 6.0, 7.5), (8.5, 6.7, 11.0, 7.5)]
PLACES = {"a": (1.5, 1.5), "b": (12.5, 1.5), "c": (12.5, 8.5), "d": (1.5, 8.5), "e": (7.2, 5.0)}
ROBOT, PERSON, WALKING = 0.3, 0.25, 1.2
"""Two radii in metres, and a speed in m/s."""
_RVO = {"behavior": {"name": "rvo"}, "vel_max": [1.1, 1.1], "vel_min": [-1.1, -1.1]}
_SFM = {"group_behavior": {"name": "sfm", "vmax": WALKING, "safety_radius": ROBOT}}


class Crowd(NamedTuple):
    model: dict
    """Neither is faster than 1.6 m/s."""
    walled: bool
    """Whether the pedestrians know of the hall's outer wall. Their goals are inside it either way."""
    trips: int


CROWDS = {
    "velocity obstacles": Crowd(_RVO, False, 300),
    "walled-in velocity obstacles": Crowd(_RVO, True, 100),
    "social forces": Crowd(_SFM, True, 300),
}


def _outlines(walled):
    boxes = [(0, 0, *SIZE)] * walled + SHELVES
    return [[[l, b], [r, b], [r, t], [l, t], [l, b]] for l, b, r, t in boxes]  # noqa: E741


def _scene(path, crowd):
    circle = {"kinematics": {"name": "omni"}, "shape": {"name": "circle", "radius": PERSON}}
    people = circle | {
        "number": PEOPLE,
        "distribution": {"name": "manual"},
        "vel_max": [1.6, 1.6],
        "vel_min": [-1.6, -1.6],
    }
    people |= crowd.model | {"goal_threshold": 0.3}
    robot = {"kinematics": {"name": "diff"}, "shape": {"name": "circle", "radius": ROBOT}}
    robot |= {"vel_min": [0, -1.5], "vel_max": [1.0, 1.5], "acce": [1.5, 3.0], "goal": [-9, -9, 0]}
    walls = [
        {"shape": {"name": "linestring", "vertices": each}, "state": [0, 0, 0]} for each in _outlines(crowd.walled)
    ]
    world = {"width": SIZE[0], "height": SIZE[1], "step_time": 0.1, "collision_mode": "unobstructed_obstacles"}
    path.write_text(yaml.safe_dump({"world": world, "robot": [robot], "obstacle": [people, *walls]}))
    return path


def _free_spot(random, away_from=None):
    while True:
        x, y = random.uniform(0.8, np.subtract(SIZE, 0.8))
        shelved = any(l - 0.7 < x < r + 0.7 and b - 0.7 < y < t + 0.7 for l, b, r, t in SHELVES)  # noqa: E741
        if not shelved and (away_from is None or math.dist((x, y), away_from) > 2):
            return [x, y, 0.0]


def _errors(random, count, bound):
    """[count, 2]: drawn evenly from a disc."""
    drawn = bound * np.sqrt(random.random(count)) * np.exp(1j * random.uniform(0, math.tau, count))
    return np.column_stack([drawn.real, drawn.imag])


def _contact(env, before, after, speed):
    """How the last step ended, if in a contact. `before` and `after` are the robot's pose and the people's places."""
    for share in np.linspace(0, 1, 11)[1:]:
        pose, people = (start + share * (end - start) for start, end in zip(before, after, strict=True))
        for dx, dy in people[np.hypot(*(people - pose[:2]).T) < ROBOT + PERSON] - pose[:2]:
            return (
                "at_fault" if speed > 0 and dx * math.cos(before[0][2]) + dy * math.sin(before[0][2]) >= 0 else "struck"
            )
    inside = min(*after[0][:2], *(SIZE - after[0][:2])) > ROBOT
    return None if inside and not any(other.shape == "linestring" for other in env.robot.collision_obj) else "at_fault"


def _trip(env, robot, world, random, speeds):
    """How a trip between two random places ends, its seconds, and the length of its shortest path.

    It appends the pedestrians' speeds in each period to `speeds`.
    """
    start = random.choice(world.graph.starts)
    origin, goal = (world.site.place_names[ends[start]] for ends in (world.site.origin, world.site.destination))
    journey, people = world.journeys()[start], env.obstacle_list[:PEOPLE]
    env.reset()
    env.robot.set_state([*PLACES[origin], random.uniform(-math.pi, math.pi)])
    for person in people:
        person.set_state(_free_spot(random, PLACES[origin]))
        person.set_goal(_free_spot(random))
    robot.go_to(goal)

    def true():
        return env.robot.state[:3, 0].copy(), np.array([person.state[:2, 0] for person in people])

    pending = (0.0, 0.0)
    for tick in range(math.ceil(journey.deadline / robot.period)):
        pose, at = before = true()
        if math.dist(pose[:2], PLACES[goal]) <= 0.4:
            return "arrived", tick * robot.period, journey.metres
        velocities = np.array([person.velocity_xy[:, 0] for person in people])
        speeds.append(np.hypot(*velocities.T))
        seen = np.column_stack(
            [at + _errors(random, PEOPLE, 0.05), velocities + _errors(random, PEOPLE, 0.2), [PERSON] * PEOPLE]
        )
        believed = pose + [*_errors(random, 1, 0.05)[0], random.uniform(-0.02, 0.02)]
        command = robot.step(believed, env.robot.velocity[:2, 0], seen[np.hypot(*(at - pose[:2]).T) <= 6 + PERSON])
        env.step(list(pending))
        pending = command
        if ending := _contact(env, before, true(), env.robot.velocity[0, 0]):
            return "struck at rest" if ending == "struck" and env.robot.velocity[0, 0] <= 0 else ending, 0.0, 0.0
        for person in people:
            if person.arrive_flag or random.random() < 0.01:  # the second frees those whom a shelf holds up
                person.set_goal(_free_spot(random))
                person.arrive_flag = False
    return "late", 0.0, 0.0


def _site(options):
    options.rows.mkdir(parents=True, exist_ok=True)
    world = {"places": places(PLACES), "people": {"count": PEOPLE}}
    return {"map": draw(options.rows / "hall.yaml", SIZE, SHELVES), "world": world}


def certified(options):
    result = exported(options, "hall", 20 if options.quick else 1000, **_site(options))[1]
    return outcomes(result.driving) | {"certified": round(result.certified.probability, 4)}


def driven(options, crowd, seed, trips):
    import irsim

    scene, model = _scene(options.rows / "irsim.yaml", crowd), options.rows / "exports/hall/robot.onnx"
    env = irsim.make(str(scene), headless=True, log_level="ERROR", seed=seed)
    world, random, speeds = roomwise.world(**_site(options)), np.random.default_rng(seed), []
    results = [_trip(env, load_robot(model), world, random, speeds) for _ in range(trips)]
    endings, seconds, metres = zip(*results, strict=True)
    counts = Counter(endings)
    counts["struck"] += counts["struck at rest"]
    shares = {ending: round(counts[ending] / trips, 5) for ending in ("struck", "late")}
    pace = round(sum(seconds) / sum(metres), 3) if sum(metres) else None
    others = {"struck_at_rest": counts["struck at rest"], "walking_speed": round(float(np.mean(speeds)), 2)}
    return {"trips": trips, "at_fault": counts["at_fault"], **shares, "seconds_per_metre": pace, **others}


def rows(options):
    yield "our simulator", partial(certified, options)
    for name, crowd in CROWDS.items():
        for seed in range(1 if options.quick else crowd.trips // CHUNK):
            yield f"{name}, seed {seed}", partial(driven, options, crowd, seed, 1 if options.quick else CHUNK)


def summary(rows):
    lines = []
    for crowd in CROWDS:
        own = [row for row in rows if row["row"].startswith(crowd)]
        trips, at_fault = (sum(row[key] for row in own) for key in ("trips", "at_fault"))
        arrived = trips - at_fault - round(sum(row["trips"] * (row["struck"] + row["late"]) for row in own))
        lines.append(f"{crowd}: {arrived} of {trips} trips arrived in time and untouched; {at_fault} ended at fault")
    return "\n".join(lines)
