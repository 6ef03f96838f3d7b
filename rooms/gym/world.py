"""A graph of Gymnasium environments as a world."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from typing import Any

from gymnasium import spaces

from rooms.checker import require_sound
from rooms.errors import InputError, attributed_to, refusing_exit
from rooms.gym.makers import Maker, find_maker
from rooms.gym.observations import Codec
from rooms.gym.pool import SingleAdapter, open_adapter, spaces_of
from rooms.gym.reading import read_map
from rooms.gym.rewards import check_rewards
from rooms.gym.schema import GraphMap
from rooms.gym.simulator import Environment, FilmingSimulator, GymRules, GymSimulator
from rooms.gym.wiring import title, wire
from rooms.plugins import watch_for_hangs
from rooms.protocol import Kind, Observation, World
from rooms.registry import Source, WorldType

_NAMED = 4


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


class GymWorld:
    """The world of a graph `map`. Its `env` names are looked up in `factories`, and then through `source`."""

    def __init__(
        self,
        map: GraphMap,
        rules: GymRules | None = None,
        source: Source | None = None,
        factories: Mapping[str, Callable[..., Any]] | None = None,
    ) -> None:
        watch_for_hangs()
        source = source or Source()
        self.rules, self.sharing, self.independent = rules or GymRules(), map.sharing, map.independent
        self.wiring = wire(map, str(source.map or ""))
        self.graph = self.wiring.graph
        makers = {name: Maker(factory) for name, factory in (factories or {}).items()}
        for name in dict.fromkeys(str(config.env) for config in self.wiring.configs):
            makers[name] = makers.get(name) or find_maker(name, source)
        self.environments = [Environment(title(each), each, makers[str(each.env)]) for each in self.wiring.configs]
        self._read_spaces(self.environments[0])

    @refusing_exit("an environment")
    def _read_spaces(self, first: Environment) -> None:
        with attributed_to(first.title):
            adapter = open_adapter(first.maker, first.config)
            with closing(adapter.env):
                self.spaces = spaces_of(adapter)
                self.codec = Codec(self.spaces.observations)
                self._renders = isinstance(adapter, SingleAdapter) and adapter.env.render_mode == "rgb_array"

    @property
    def observation_space(self) -> spaces.Dict:
        return self.codec.space

    @property
    def actions(self) -> tuple[str, ...]:
        return tuple(str(self.first_action + action) for action in range(self.spaces.actions.n))

    @property
    def first_action(self) -> int:
        return int(self.spaces.actions.start)

    @property
    def max_slots(self) -> int:
        return self.rules.slots

    def simulator(self, size: int) -> GymSimulator:
        simulator = FilmingSimulator if self._renders else GymSimulator
        return simulator(self.wiring, self.environments, self.spaces, self.rules, size)

    def observation(self, observations: Sequence[Any]) -> Observation:
        """What a controller takes, for a list of the environments' own observations."""
        return self.codec.encode(observations)

    def native(self, observation: Observation) -> Any:
        return self.codec.decode(observation)

    def choices(self) -> dict[str, tuple[int, ...]]:
        return {part.key: tuple(part.counts.tolist()) for part in self.codec.parts if part.form == "choice"}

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
        return name, maker.digest, config.outcome, sorted(exits), self.rules.lives, self.rules.room_steps

    def kind(self, room: int) -> Kind:
        entrances = {exit: self.wiring.entrances[exit] for exit in self.graph.entrances_of[room]}
        exits = {exit: name for name, exit in self.wiring.exits[room].items()}
        return Kind(_digest(self._rules(room)), entrances, exits)

    def fingerprint(self) -> str:
        exits = [(exit.name, exit.room, exit.to, sorted(exit.labels), exit.chance) for exit in self.graph.exits]
        return _digest(exits, self.wiring.entrances, [self._rules(room) for room in range(len(self.graph.rooms))])


def build(source: Source, rules: GymRules) -> World:
    if source.map is None:
        raise InputError("the world `gym` needs a map: a .toml, .json or .graphml file")
    return require_sound(GymWorld(read_map(source.map), rules, source), source.map)


def conditions(world: GymWorld) -> dict[str, str]:
    titles = list(dict.fromkeys(environment.title for environment in world.environments))
    stated = {
        "environments": ", ".join(titles[:_NAMED]) + (f" and {len(titles) - _NAMED:,} more" if titles[_NAMED:] else ""),
        "lives": f"{world.rules.lives} in each room; a bad state or a time-out costs one",
        "time limit": f"{world.rules.room_steps:,} steps for each life, unless the environment truncates sooner",
    }
    if any(environment.config.outcome == "reward" for environment in world.environments):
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
            "novelty": 0.1,
            "early_stop": True,
        },
        "rainbow": {
            "normalise": True,
            "rate": 3e-3,
            "n_step": 4,
            "atoms": 4,
            "values": (-1.0, 2.0),
            "temperature": 0.005,
            "gap": 0.5,
        },
        "latent": {"every": 32},
        "verify": {"per_leg": 100, "crossings": 4000},
        "planner": {"episodes": 300, "predict_episodes": 1000, "steps": 100_000},
    },
    describe=lambda world: {"environments": [environment.title for environment in world.environments]},
    revision="gym 1",
    conditions=conditions,
)
