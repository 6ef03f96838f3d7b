"""The world type of graph maps."""

from rooms.checking import admit
from rooms.errors import InputError
from rooms.gym.reading import read_map
from rooms.gym.simulator import GymRules
from rooms.gym.world import GymWorld
from rooms.protocol import World
from rooms.registry import Source, WorldType

_NAMED = 4


def build(source: Source, rules: GymRules) -> World:
    if source.map is None:
        raise InputError("the world `gym` needs a map: a .toml, .json or .graphml file")
    return admit(GymWorld(read_map(source.map), rules, source), source.map)


def conditions(world: GymWorld) -> dict[str, str]:
    titles = list(dict.fromkeys(environment.title for environment in world.environments))
    stated = {
        "environments": ", ".join(titles[:_NAMED]) + (f" and {len(titles) - _NAMED:,} more" if titles[_NAMED:] else ""),
        "lives": f"{world.rules.lives} in each room; a bad state or a time-out costs one",
        "time limit": f"{world.rules.room_steps:,} steps for each life, unless the environment truncates sooner",
    }
    if any(environment.recipe.outcome == "reward" for environment in world.environments):
        stated["outcome"] = 'where it is "reward", a termination with a positive reward is a success, any other is bad'
    if world.independent:
        stated["rooms"] = "independent, as the map declares: a crossing depends only on its environment and entrance"
    return stated


WORLD = WorldType(
    build,
    GymRules,
    # Environments written in Python take some 10,000 steps a second, a hundredth of what the grid world does.
    defaults={
        # A value that ran on through doors would pay for any exit, since the next room's shaping starts afresh.
        "training": {
            "steps": 300_000,
            "slots": 64,
            "batch": 256,
            "reuse": 8.0,
            "buffer": 100_000,
            "through_doors": False,
            "truncate": True,
        },
        "verify": {"per_leg": 100, "crossings": 4000},
        "planner": {"episodes": 300, "predict_episodes": 1000, "steps": 100_000},
    },
    describe=lambda world: {"environments": [environment.title for environment in world.environments]},
    revision="gym 1",
    conditions=conditions,
)
