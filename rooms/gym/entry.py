"""The world type of graph maps."""

from rooms.checking import Check, check_world
from rooms.errors import InputError
from rooms.graph import OUTSIDE
from rooms.gym.reading import read_map
from rooms.gym.world import GymRules, GymWorld
from rooms.registry import Source, WorldType


def environment_entrances(world: GymWorld) -> dict[str, list[int]]:
    """For each environment, the entrances from which it can be played."""
    parts: dict[str, list[int]] = {}
    for index, exit in enumerate(world.graph.exits):
        if exit.to != OUTSIDE and any(other != index for other in world.wiring.exits[exit.to].values()):
            parts.setdefault(world.environments[world.environment_of[exit.to]].title, []).append(index)
    return parts


def quick_check(world: GymWorld) -> Check:
    """A check short enough to run whenever a map is loaded, so that no certificate rests on an untried environment."""
    return check_world(world, environment_entrances(world), episodes=6, steps=25, remarks=False)


def load_world(source: Source, rules: GymRules) -> GymWorld:
    if source.map is None:
        raise InputError("the world `gym` needs a map: a .toml, .json or .graphml file")
    return GymWorld(read_map(source.map), rules, source)


def build(source: Source, rules: GymRules) -> GymWorld:
    world = load_world(source, rules)
    if breaches := quick_check(world).breaches:
        raise breaches[0].of(str(source.map))
    return world


WORLD = WorldType(
    build,
    GymRules,
    # Environments written in Python take some 10,000 steps a second, a hundredth of what the grid world does.
    defaults={
        "training": {"steps": 300_000, "slots": 64, "batch": 256, "reuse": 8.0, "buffer": 100_000},
        "verify": {"per_leg": 100, "crossings": 4000},
        "planner": {"episodes": 300, "predict_episodes": 1000, "steps": 100_000},
    },
    describe=lambda world: {"environments": [environment.title for environment in world.environments]},
)
