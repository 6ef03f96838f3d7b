"""What every world of Gymnasium environments has: their spaces, and the conversions between theirs and ours."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any

from gymnasium import spaces

from rooms.errors import attributed_to, refusing_exit
from rooms.gym import actions
from rooms.gym.observations import Codec
from rooms.gym.pool import SingleAdapter, open_adapter, spaces_of
from rooms.gym.schema import Common
from rooms.gym.simulator import Environment, GymRules
from rooms.plugins import watch_for_hangs
from rooms.protocol import Observation


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


class EnvWorld:
    """The spaces are those of the first of `environments`."""

    @refusing_exit("an environment")
    def __init__(self, map: Common, rules: GymRules, environments: Sequence[Environment]) -> None:
        watch_for_hangs()
        self.rules, self.environments, self.label_names = rules, environments, map.labels
        first = environments[0]
        with attributed_to(first.title), closing((adapter := open_adapter(first.maker, first.config)).env):
            self.spaces = spaces_of(adapter)
            self.codec = Codec(self.spaces.observations)
            self.actions = actions.names(self.spaces.actions, map.actions)
            self.plain = isinstance(adapter, SingleAdapter)
            self.renders = self.plain and adapter.env.render_mode == "rgb_array"
            self._time_limits, self._dropped = {first.title: adapter.time_limit}, self.codec.dropped
        if rules.frames > 1:  # stacking has filtered the text out
            with closing((adapter := open_adapter(first.maker.stacking(1), first.config)).env):
                self._dropped = Codec(spaces_of(adapter).observations).dropped

    @property
    def observation_space(self) -> spaces.Dict:
        return self.codec.space

    @property
    def native_space(self) -> spaces.Space:
        return self.spaces.observations

    @property
    def action_box(self) -> spaces.Box | None:
        return self.spaces.actions if isinstance(self.spaces.actions, spaces.Box) else None

    @property
    def first_action(self) -> int:
        return int(getattr(self.spaces.actions, "start", 0))

    @property
    def max_slots(self) -> int:
        return self.rules.slots

    def native(self, observation: Observation) -> Any:
        return self.codec.decode(observation)

    def choices(self) -> Mapping[str, Sequence[int]]:
        return {part.key: tuple(part.counts.tolist()) for part in self.codec.parts if part.form == "choice"}

    @refusing_exit("an environment")
    def time_limit(self, environment: Environment) -> int | None:
        """The steps after which an environment's own `TimeLimit` truncates, if it has one."""
        if environment.title not in self._time_limits:
            with closing((adapter := open_adapter(environment.maker, environment.config)).env):
                self._time_limits[environment.title] = adapter.time_limit
        return self._time_limits[environment.title]

    def notes(self) -> list[str]:
        """What the user should know of how the environment was read."""
        return [f"{name} is text, which no policy is given" for name in self._dropped]
