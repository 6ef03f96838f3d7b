"""A graph of Gymnasium environments as a world, and the type of world that builds it or an uncut one."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from typing import Any

from rooms.checker import require_sound
from rooms.errors import InputError
from rooms.gym.base import EnvWorld, digest
from rooms.gym.makers import Maker, find_maker
from rooms.gym.pool import open_adapter
from rooms.gym.reading import read_map
from rooms.gym.rewards import check_rewards
from rooms.gym.schema import GraphMap
from rooms.gym.simulator import Environment, FilmingSimulator, GymRules, GymSimulator
from rooms.gym.uncut.world import UncutWorld
from rooms.gym.wiring import title, wire
from rooms.protocol import Kind, Observation, World
from rooms.registry import Source, WorldType

_NAMED = 4


class GymWorld(EnvWorld):
    """The world of a graph `map`. Its `env` names are looked up in `factories`, and then through `source`."""

    def __init__(
        self,
        map: GraphMap,
        rules: GymRules | None = None,
        source: Source | None = None,
        factories: Mapping[str, Callable[..., Any]] | None = None,
    ) -> None:
        source, rules = source or Source(), rules or GymRules()
        self.sharing, self.independent = map.sharing, map.independent
        self.wiring = wire(map, str(source.map or ""))
        self.graph = self.wiring.graph
        makers = {name: Maker(factory) for name, factory in (factories or {}).items()}
        for name in dict.fromkeys(str(config.env) for config in self.wiring.configs):
            makers[name] = makers.get(name) or find_maker(name, source)
        stacking = {name: maker.stacking(rules.frames) for name, maker in makers.items()}
        super().__init__(
            map, rules, [Environment(title(each), each, stacking[str(each.env)]) for each in self.wiring.configs]
        )

    def simulator(self, size: int) -> GymSimulator:
        simulator = FilmingSimulator if self.renders else GymSimulator
        return simulator(self.wiring, self.environments, self.spaces, self.rules, size, self.label_names)

    def observation(self, observations: Sequence[Any]) -> Observation:
        """What a controller takes, for a list of the environments' own observations."""
        return self.codec.encode(observations)

    def parts(self) -> dict[str, list[int]]:
        parts: dict[str, list[int]] = {}
        for room, entrances in enumerate(self.graph.entrances_of):
            exits = set(self.wiring.exits[room].values())
            if playable := [entrance for entrance in entrances if exits and exits != {entrance}]:
                parts.setdefault(self.environments[self.wiring.config_of[room]].title, []).extend(playable)
        return parts

    def check_part(self, name: str) -> None:
        for number, (called, config, maker) in enumerate(self.environments):
            if called != name or config.outcome != "reward":
                continue
            for room, entrances in enumerate(self.graph.entrances_of):
                if entrances and (exits := tuple(self.wiring.exits[room])) and self.wiring.config_of[room] == number:
                    options = {"entrance": self.wiring.entrances[entrances[0]], "target": exits[0], "exits": exits}
                    adapter = open_adapter(maker, config)
                    with closing(adapter.env):
                        check_rewards(adapter, options)
                    break

    def dependence(self) -> str | None:
        if self.independent:
            return None
        return "the map does not declare `independent = true`, so its environments may carry state from room to room"

    def _rules(self, room: int) -> tuple[object, ...]:
        """All that a crossing depends on besides its entrance."""
        if not (exits := self.wiring.exits[room]):
            return ()
        name, config, maker = self.environments[self.wiring.config_of[room]]
        stacking = [self.rules.frames] if self.rules.frames > 1 else []
        return name, maker.digest, config.outcome, sorted(exits), self.rules.lives, self.rules.room_steps, *stacking

    def kind(self, room: int) -> Kind:
        entrances = {exit: self.wiring.entrances[exit] for exit in self.graph.entrances_of[room]}
        exits = {exit: name for name, exit in self.wiring.exits[room].items()}
        return Kind(digest(self._rules(room)), entrances, exits)

    def fingerprint(self) -> str:
        exits = [(exit.name, exit.room, exit.to, sorted(exit.labels), exit.chance) for exit in self.graph.exits]
        return digest(exits, self.wiring.entrances, [self._rules(room) for room in range(len(self.graph.rooms))])


def build(source: Source, rules: GymRules) -> World:
    if source.map is None:
        raise InputError("the world `gym` needs a map: a .toml, .json or .graphml file")
    map = read_map(source.map)
    world = GymWorld(map, rules, source) if isinstance(map, GraphMap) else UncutWorld(map, rules, source)
    return require_sound(world, source.map)


def _time_limit(world: GymWorld | UncutWorld) -> str:
    """The limits that bind, in words."""
    rules, environments = world.rules, world.environments
    if isinstance(world, UncutWorld):
        own = world.time_limit(environments[0])
        if not own:
            return f"{rules.limit(own):,} steps in each room, unless the environment truncates sooner"
        whole = f"{own:,} steps for the whole episode"
        return whole if rules.limit(own) == own else f"{rules.limit(own):,} steps in each room, and {whole}"
    owns = {each.title: world.time_limit(each) for each in environments[:_NAMED]}
    limits = {name: rules.limit(own) for name, own in owns.items()}
    if len(environments) > _NAMED and rules.room_steps is None:
        return f"each environment's own TimeLimit for each life, or else {rules.limit(None)} steps"
    if len(environments) > _NAMED or not any(owns.values()):
        return f"{rules.limit(None):,} steps for each life, unless the environment truncates sooner"
    if len(set(limits.values())) > 1:
        return "for each life, " + ", ".join(f"{limit:,} steps in {name}" for name, limit in limits.items())
    return f"{min(limits.values()):,} steps for each life" + (", the environment's own limit" if limits == owns else "")


def conditions(world: GymWorld | UncutWorld) -> dict[str, str]:
    titles = list(dict.fromkeys(environment.title for environment in world.environments))
    stated = {
        "environments": ", ".join(titles[:_NAMED]) + (f" and {len(titles) - _NAMED:,} more" if titles[_NAMED:] else ""),
        "lives": f"{world.rules.lives} in each room; a bad state or a time-out costs one",
        "time limit": _time_limit(world),
    }
    if any(environment.config.outcome == "reward" for environment in world.environments):
        stated["outcome"] = 'where it is "reward", a termination with a positive reward is a success, any other is bad'
    if isinstance(world, UncutWorld):
        stated["lives"] = "1, for a whole episode of the uncut environment"
        stated["starts"] = "as the environment's reset draws them. Every figure is an average over those"
    elif world.independent:
        stated["rooms"] = "independent, as the map declares: a crossing depends only on its environment and entrance"
    return stated


def _describe(world: GymWorld | UncutWorld) -> dict[str, Any]:
    notes = {"notes": world.notes()} if world.notes() else {}
    return {"environments": [environment.title for environment in world.environments], **notes}


def _defaults_for(world: GymWorld | UncutWorld) -> dict[str, dict[str, Any]]:
    tables: dict[str, dict[str, Any]] = {"training": {}}
    if world.action_box:
        tables["training"]["steps"] = 2_000_000  # PPO's steps are cheaper than Rainbow's, and it needs more
    elif any(environment.config.reward_scale for environment in world.environments):
        # Shaping may charge for each step, and ending an episode early must not pay.
        tables["training"]["life_cost"] = 1.0
        tables["rainbow"] = {"atoms": 16, "values": (-2.0, 2.5)}
    if isinstance(world, UncutWorld):
        # Every episode begins at the start, so it must last until the far rooms, and half head straight for them.
        tables["training"] |= {"crossings": 10 + 2 * len(world.graph.rooms), "route": 0.5 * bool(world.map.goal_rooms)}
        # Each chunk makes its own instances, which for a whole simulator can cost as much as a thousand steps.
        tables["sampling"] = {"slots": 16}
        # Random walks stay near the start, and each sample of a far leg costs the whole way there.
        tables |= {"latent": {"walks": 0.1}, "verify": {"crossings": 1000}, "planner": {"rounds": 3, "steps": 40_000}}
    return tables


WORLD = WorldType(
    build,
    GymRules,
    # Environments written in Python take some 10,000 steps a second, a hundredth of what the grid world does.
    defaults={
        # A value that ran on through doors would pay for any exit, since the next room's shaping starts afresh.
        "training": {
            "steps": 1_000_000,
            "slots": 64,
            "batch": 512,
            "reuse": 8.0,
            "buffer": 100_000,
            "discount": 0.99,
            "exit_reward": 1.0,
            "life_cost": 0.0,
            "through_doors": False,
            "clock": True,
            "table": 32_768,
            "hold": 64,
            "novelty": 0.05,
            "hint_after": 40_000,
            "early_stop": True,
        },
        "rainbow": {
            "normalise": True,
            "rate": 3e-3,
            "n_step": 4,
            "atoms": 4,
            "values": (-1.0, 2.0),
            "temperature": 0.002,
            "gap": 0.3,
        },
        "latent": {"every": 32},
        "verify": {"per_leg": 100, "crossings": 4000},
        "planner": {"episodes": 300, "predict_episodes": 1000, "steps": 100_000},
    },
    defaults_for=_defaults_for,
    describe=_describe,
    revision="gym 1",
    conditions=conditions,
    step_limit=_time_limit,
)
