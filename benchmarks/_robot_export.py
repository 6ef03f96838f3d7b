"""The export, `roomwise_pilot.Robot`, at the wheel of the simulated robot, whose own shield is switched off."""

import importlib.util
import math
import sys
import time
from collections import Counter
from functools import cache, partial
from pathlib import Path

import numpy as np
from scipy import ndimage

import roomwise
from benchmarks._robot_runs import config_of
from benchmarks._robot_sites import draw, next_exits, places

TITLE = "The export"
PERSON, VEHICLE = 0, 1
GROUND = {
    "size": (24, 18),
    "boxes": [
        (7, 0, 17, 2.1),
        (7, 3.9, 17, 7),
        (17, 6.8, 24, 7),
        (5, 6.8, 7, 7),
        (11, 7, 11.1, 9.55),
        (11, 10.45, 11.1, 18),
    ]
    + [(16, 14, 24, 14.8)],
}
"""An aisle of 1.8 m lies after `west`, a door of 0.9 m after `before`, and a shelf between `under` and `over`."""
GROUND_PLACES = {"west": (4.5, 1.0), "east": (19.5, 1.0), "before": (7.0, 10.0), "after": (15.0, 10.0)}
GROUND_PLACES |= {"under": (20.0, 12.8), "over": (20.0, 16.2), "open": (7.0, 15.0)}
FORKLIFT = {"length": 2.0, "width": 1.0}
EMPTY = {"people": {"count": 0}, "vehicles": {"forklifts": {"count": 0}}}
WAY, WALL_ROOM = 0.5, 0.1
"""A way past a vehicle counts if the robot's body keeps this many metres from it, and from walls."""


def load_robot(model):
    """The `Robot` of the package that lies beside `model`, whatever other exports have been loaded."""
    file, name = Path(model).with_name("roomwise_pilot") / "__init__.py", f"roomwise_pilot_{abs(hash(Path(model)))}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, file)
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return sys.modules[name].Robot(model)


def exported(options, name, episodes=20, **site):
    """Plan a site with the benchmark's policies, and return its export's model and its result."""
    folder = options.rows / "exports" / name
    small = {"verify": {"per_leg": 4, "crossings": 200}, "planner": {"rounds": 0, "predict_episodes": 10}}
    how = {"policies": options.policy, "episodes": episodes, "workers": 1, "progress": False, "force": True}
    result = roomwise.synthesize(**site, out=folder / "run", **small, **how)
    roomwise.export(folder / "run", "onnx", folder / "robot.onnx", force=True)
    return folder / "robot.onnx", result


def sensed(state):
    """What the robot in the simulator's first slot senses, as `Robot.step` takes it."""
    ego, seen = state.egos[0], state.seen[0, : state.counts[0]]
    motion = [seen[name] for name in ("x", "y", "vx", "vy")]
    shapes = np.arctan2(seen["sin"], seen["cos"]), 2 * seen["half_length"], 2 * seen["half_width"]
    return {
        "pose": ego[["x", "y", "yaw"]].tolist(),
        "velocity": ego[["speed", "turn"]].tolist(),
        "people": np.column_stack([*motion, seen["radius"]])[seen["kind"] == PERSON],
        "vehicles": np.column_stack([*motion, *shapes])[seen["kind"] == VEHICLE],
        "points": np.zeros((0, 2)),
    }


class Course:
    """An export, and a world on its site in which to drive it."""

    def __init__(self, model, site, **changes):
        changes |= {"shield": {"enabled": False}, "deadline": {"crossing": 600}}
        self.world = roomwise.world(**site | {"world": site.get("world", {}) | changes})
        self.model, self.site, self.table = model, self.world.site, next_exits(self.world.graph)
        self.step_seconds = []

    def trip(self, origin, goal, seed=0, standing=None, yaw=None):
        """How a trip ends, its seconds, and each period's true state. `standing` is the body's x, y and yaw."""
        simulator, robot, names = self.world.simulator(1), load_robot(self.model), self.site.place_names
        state, slot, log = simulator.state, np.array([0]), []
        entrance, last = (self.site.place_exit[names.index(name)] for name in (origin, goal))
        simulator.reset_at(slot, np.array([seed]), np.array([entrance]))
        if standing is not None:
            simulator.steer_traffic = lambda slots: None
            state.robots[["x", "y"]][0] = tuple(self.site.place_xy[names.index(origin)])
            pose = *standing[:2], math.cos(standing[2]), math.sin(standing[2]), 0, 0
            state.bodies[["x", "y", "cos", "sin", "vx", "vy"]][0, 0] = pose
        if yaw is not None:
            state.robots["yaw"] = yaw
        simulator.sense(slot)
        robot.go_to(goal)

        def command(slots):
            given, began = sensed(state), time.thread_time()
            found = robot.step(**given)
            self.step_seconds.append(time.thread_time() - began)
            log.append((robot.status, state.robots[0].copy(), state.bodies[0].copy()))
            return [found]

        while robot.status not in ("arrived", "blocked") and len(log) * robot.period < 180:
            step = simulator.step_with(command, self.table[[entrance], last])
            entrance = step.exit[0] if step.exit[0] >= 0 else entrance
            if step.hit[0]:
                return "at fault" if step.broken[0] else "struck", len(log) * robot.period, log
        ends = [index for index, (status, *_) in enumerate(log) if status in ("arrived", "blocked")]
        log = log[: ends[0] + 1] if ends else log
        return log[-1][0] if ends else "late", len(log) * robot.period, log

    def shortest(self, origin, goal):
        return self.site.metres[self.site.place_names.index(origin), self.site.place_names.index(goal)]

    def gaps(self, x, y, yaw):
        """From each pixel's centre to a forklift's outline."""
        floor, (rows, columns) = self.site.floor, np.indices(self.site.blocked.shape) + 0.5
        at = (floor.left - x + columns * floor.resolution + 1j * (floor.bottom - y + rows * floor.resolution)) * np.exp(
            -1j * yaw
        )
        return np.hypot((abs(at.real) - FORKLIFT["length"] / 2).clip(0), (abs(at.imag) - FORKLIFT["width"] / 2).clip(0))

    def has_way(self, origin, goal, gaps):
        floor, radius = self.site.floor, self.site.settings.robot_radius
        parts, _ = ndimage.label((floor.leeway >= radius + WALL_ROOM) & (gaps >= radius + WAY), np.ones((3, 3)))
        ends = self.site.place_xy[[self.site.place_names.index(name) for name in (origin, goal)]]
        first, second = parts[tuple(((ends - (floor.left, floor.bottom)) / floor.resolution).astype(int).T[::-1])]
        return first == second != 0


class Trials:
    """The rows of this section, which share one export for each site."""

    def __init__(self, options):
        self.options, self.models, self.main = options, {}, options.sites[0]
        self.seeds = range(1 if options.quick else 10)

    def course(self, name, traffic=False, **changes):
        self.options.rows.mkdir(parents=True, exist_ok=True)
        if name == "ground":
            site = {
                "map": draw(self.options.rows / "ground.yaml", **GROUND),
                "world": {"places": places(GROUND_PLACES)},
            }
        else:
            site = {"config": config_of(self.options, name)}
            changes = changes if traffic else EMPTY | changes
        if name == "ground" and name not in self.models:
            self.models[name] = exported(self.options, name, **site)[0]
        elif name not in self.models:
            self.models[name] = self.options.rows / "exports" / name / "robot.onnx"
            roomwise.export(self.options.policy, "onnx", self.models[name], force=True)
        return Course(self.models[name], site, **changes)

    def pairs(self, course):
        names = course.site.place_names
        return [(one, other) for one in names for other in names if one != other][: 1 if self.options.quick else None]

    def empty(self, replanned):
        """Unless it is `replanned` for the empty site, the export keeps the routes that avoid the usual traffic."""
        course, endings, ratios = self.course(self.main), Counter(), []
        if replanned:
            course.model = exported(self.options, "empty", config=config_of(self.options, self.main), world=EMPTY)[0]
        for seed, (origin, goal) in enumerate(self.pairs(course)):
            ending, _, log = course.trip(origin, goal, seed)
            robot, place = log[-1][1], course.site.place_xy[course.site.place_names.index(goal)]
            endings[ending] += 1
            ratios.append(
                (robot["metres"] + math.dist((robot["x"], robot["y"]), place)) / course.shortest(origin, goal)
            )
        return _row(endings, f"{np.mean(ratios):.3f} times the shortest path, at worst {max(ratios):.3f}")

    def parked(self, name, spots):
        """The forklift stands on the path that the robot drives when the site is empty, at any angle that fits."""
        empty, random = self.course(name), np.random.default_rng(0)
        anywhere = max(empty.site.chart.nodes[["x", "y"]].tolist()[::20], key=partial(_room, empty.site))
        course = self.course(name, parked=[{"xy": list(anywhere), **FORKLIFT}])
        pairs = [("west", "east"), ("before", "after")] if name == "ground" else self.pairs(course)
        paths, endings, waits = cache(lambda pair: empty.trip(*pair)[2]), Counter(), [0.0]
        while endings.total() < spots:
            origin, goal = pair = pairs[random.integers(len(pairs))]
            robot = paths(pair)[random.integers(len(paths(pair)))][1]
            spot = robot["x"], robot["y"], robot["yaw"] + random.choice([0, math.pi / 2, random.uniform(0, math.pi)])
            ends = course.site.place_xy[[course.site.place_names.index(end) for end in pair]]
            gaps = course.gaps(*spot)
            if np.hypot(*(ends - spot[:2]).T).min() > 2.2 and gaps[course.site.blocked].min() > 0.04:
                ending, seconds, _ = course.trip(origin, goal, endings.total(), spot)
                endings[f"{ending} ({'a' if course.has_way(origin, goal, gaps) else 'no'} way)"] += 1
                waits.append(seconds if ending == "blocked" else 0.0)
        return _row(endings, f"blocked after at most {max(waits):.0f} s of the trip" if max(waits) else "")

    def person(self):
        """The person stands 0.05 m from one side of the aisle. One in its middle leaves 0.65 m, which is no way."""
        course = self.course("ground", people={"count": 1})
        trips = [
            course.trip("west", "east", seed, (9 + 0.6 * seed, 3.6 if seed % 2 else 2.4, 0)) for seed in self.seeds
        ]
        return _row(Counter(ending for ending, *_ in trips), f"at most {max(trip[1] for trip in trips):.0f} s")

    def head_on(self):
        """The forklift drives up and down the aisle, which is the robot's only way. Only meetings in it count."""
        forklift = FORKLIFT | {"speed": 1.2, "route": [{"xy": [2.0, 3.0]}, {"xy": [22.0, 3.0]}]}
        course, endings, times = self.course("ground", vehicles={"forklift": forklift}), Counter(), [0.0]
        for seed in range(4 * len(self.seeds)):
            ending, seconds, log = course.trip("west", "east", seed)
            if any(7 < robot["x"] < body["x"] < robot["x"] + 6.5 < 23 and body["vx"] < 0 for _, robot, (body,) in log):
                endings[ending] += 1
                times.append(seconds)
        return _row(endings, f"at most {max(times):.0f} s")

    def cost(self, origin, goal, yaw):
        """The seconds over the shortest path at top speed, less those of a straight trip over open floor."""
        course = self.course("ground")

        def excess(origin, goal, yaw):
            trips = [course.trip(origin, goal, seed, yaw=yaw) for seed in self.seeds]
            return trips, np.array([trip[1] for trip in trips]) - course.shortest(origin, goal)

        trips, costs = excess(origin, goal, yaw)
        costs -= excess("before", "open", math.pi / 2)[1].mean()
        return _row(
            Counter(ending for ending, *_ in trips), f"costs {costs.mean():.1f} s, at worst {costs.max():.1f} s"
        )

    def timing(self):
        course = self.course(self.main, traffic=True)
        endings = Counter(course.trip(*pair, seed)[0] for seed, pair in enumerate(self.pairs(course)))
        times = 1000 * np.array(course.step_seconds)
        shown = (
            f"{times.mean():.2f} ms of CPU, 99% under {np.quantile(times, 0.99):.2f} ms, at worst {times.max():.1f} ms"
        )
        return _row(endings, shown)


def _room(site, xy):
    """The metres from a point to the nearest wall or place."""
    column, row = (np.subtract(xy, (site.floor.left, site.floor.bottom)) / site.floor.resolution).astype(int)
    return min(site.floor.clearance[row, column], np.hypot(*(site.place_xy - xy).T).min())


def _row(endings, figure):
    return {"trips": ", ".join(f"{count} {ending}" for ending, count in sorted(endings.items())), "figure": figure}


def rows(options):
    trials, site = Trials(options), options.sites[0]
    yield f"the empty {site}", partial(trials.empty, True)
    yield f"the empty {site}, on routes for its traffic", partial(trials.empty, False)
    yield f"a vehicle parked in the {site}", partial(trials.parked, site, 1 if options.quick else 30)
    yield "a vehicle parked in an aisle or at a door", partial(trials.parked, "ground", len(trials.seeds))
    yield "a person standing in a 1.8 m aisle", trials.person
    yield "head-on with a forklift", trials.head_on
    yield "a 0.9 m door", partial(trials.cost, "before", "after", 0.0)
    yield "a shelf's end", partial(trials.cost, "under", "over", math.pi)
    yield f"Robot.step in the {site}'s traffic", trials.timing
