"""Instances of a room's environment, plain or vector, behind one interface. A *lane* is one sub-environment."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.wrappers import TimeLimit

from rooms.errors import Breach, breach_from
from rooms.gym.actions import checked
from rooms.gym.makers import Maker
from rooms.gym.observations import without_text
from rooms.gym.schema import EnvConfig
from rooms.protocol import row_of

Options = dict[str, Any]
First = tuple[Any, Mapping[str, Any]]
"""The observation and the info with which an episode begins."""

_INFO_KEYS = ("exit", "bad", "carry", "_exit", "_bad", "_carry", "labels", "_labels")


class EnvStep(NamedTuple):
    """One real transition. `observation` is its own, even where the environment has since reset itself."""

    observation: Any
    reward: float
    terminated: bool
    truncated: bool
    info: Mapping[str, Any]


def indices_by(keys: Iterable[Any]) -> dict[Any, list[int]]:
    groups: dict[Any, list[int]] = {}
    for index, key in enumerate(keys):
        groups.setdefault(key, []).append(index)
    return groups


def _reset(env: gymnasium.Env | VectorEnv, seed: Any, options: Options) -> First:
    try:
        result = env.reset(seed=seed, options=dict(options) or None)
    except Exception as error:
        if "entrance" not in options:
            raise breach_from(error, "reset") from error
        mend = "Mend that line: reset(seed=..., options=...) must begin at options['entrance']"
        if isinstance(seed, list):
            mend += ", and a vector environment must take a list of seeds and options['reset_mask']"
        raise breach_from(error, f"reset at the entrance {options['entrance']!r}", mend) from error
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Mapping)):
        raise Breach("reset did not return a pair", "Return (observation, info), where info is a dict")
    return result


def _time_limit(env: Any) -> int | None:
    """The steps after which the environment's `TimeLimit` wrappers, or those that its id registers, truncate."""
    if isinstance(env, VectorEnv):
        return env.spec.max_episode_steps if env.spec else None
    limits = []
    while isinstance(env, gymnasium.Wrapper):
        limits += [env._max_episode_steps] if isinstance(env, TimeLimit) else []
        env = env.env
    return min(limits, default=None)


def take_step(env: gymnasium.Env | VectorEnv, action: Any) -> EnvStep:
    """`env.step(action)`, with an exception or a malformed result turned into a `Breach`."""
    try:
        result = env.step(action)
    except Exception as error:
        if isinstance(env, VectorEnv):
            mend = "Mend that line. A vector environment that resets itself does so with options=None"
            raise breach_from(error, "step", mend) from error
        raise breach_from(error, f"step({action})") from error
    if not (isinstance(result, tuple) and len(result) == 5 and isinstance(result[4], dict)):
        mend = "Return (observation, reward, terminated, truncated, info), where info is a dict"
        raise Breach("step did not return five values", mend)
    return EnvStep._make(result)


class SingleAdapter:
    """A plain environment, as one lane."""

    lanes = 1

    def __init__(self, env: gymnasium.Env) -> None:
        self.env, self.time_limit = env, _time_limit(env)
        self.observation_space = getattr(env, "observation_space", None)
        self.action_space: Any = getattr(env, "action_space", None)

    def reset(self, lanes: Sequence[int], seeds: Sequence[int], options: Sequence[Options]) -> list[First]:
        return [_reset(self.env, seeds[0], options[0])]

    def step(self, lanes: Sequence[int], actions: Sequence[Any]) -> list[EnvStep]:
        return [take_step(self.env, actions[0])]


def _lane_info(info: Mapping[str, Any], lane: int) -> dict[str, Any]:
    """One lane's part of a vector environment's info, in which the mask `_key` says who set `key`."""
    return {
        key: _lane_info(values, lane) if isinstance(values, Mapping) else values[lane]
        for key, values in info.items()
        if not key.startswith("_") and (f"_{key}" not in info or info[f"_{key}"][lane])
    }


def _our_info(info: Mapping[str, Any], lane: int) -> dict[str, Any]:
    return _lane_info({key: info[key] for key in _INFO_KEYS if key in info}, lane)


class VectorAdapter:
    """A vector environment in any autoreset mode. Lanes that are not asked for move too, and are ignored."""

    def __init__(self, env: VectorEnv) -> None:
        self.env, self.lanes, self.time_limit = env, env.num_envs, _time_limit(env)
        self.observation_space = env.single_observation_space
        self.action_space: Any = env.single_action_space
        self.same_step = AutoresetMode(env.metadata.get("autoreset_mode", "NextStep")) == AutoresetMode.SAME_STEP
        self.unready = np.ones(self.lanes, np.bool_)
        """Lanes that must be reset before the environment takes another step."""
        self.options: Options = {}

    def _reset(self, seeds: Mapping[int, int], options: Options) -> First:
        mask = np.zeros(self.lanes, np.bool_)
        mask[list(seeds)] = True
        self.unready &= ~mask
        self.options = options
        if self.lanes == 1:
            return _reset(self.env, seeds[0], options)
        listed = [seeds.get(lane) for lane in range(self.lanes)]
        return _reset(self.env, listed, options if mask.all() else options | {"reset_mask": mask})

    def _ready(self, options: Options) -> None:
        if self.unready.any():
            self._reset(dict.fromkeys(np.flatnonzero(self.unready).tolist(), 0), options)

    def reset(self, lanes: Sequence[int], seeds: Sequence[int], options: Sequence[Options]) -> list[First]:
        if not self.options:
            self._ready(options[0])
        # One call has one set of options, so lanes are reset together where theirs are the same object.
        firsts: list[Any] = [None] * len(lanes)
        for group in indices_by(map(id, options)).values():
            batch, info = self._reset({lanes[index]: seeds[index] for index in group}, options[group[0]])
            for index in group:
                firsts[index] = row_of(batch, lanes[index]), _our_info(info, lanes[index])
        return firsts

    def step(self, lanes: Sequence[int], actions: Sequence[Any]) -> list[EnvStep]:
        self._ready(self.options)
        chosen = np.repeat(np.array(actions[:1]), self.lanes, 0)
        chosen[lanes] = actions
        step = take_step(self.env, chosen)
        ended = np.logical_or(step.terminated, step.truncated)
        if not self.same_step:
            self.unready = ended
        try:
            return [self._outcome(step, lane, self.same_step and ended[lane]) for lane in lanes]
        except (LookupError, TypeError) as error:
            raise Breach(
                f"the vector environment's step is not laid out as its autoreset mode says ({error!r})",
                "Set metadata['autoreset_mode'] to the mode that it has, and give each info key one value a lane",
            ) from error

    @staticmethod
    def _outcome(step: Any, lane: int, replaced: bool) -> EnvStep:
        observation = step.info["final_obs"][lane] if replaced else row_of(step.observation, lane)
        info = step.info["final_info"] if replaced else step.info
        ours = _our_info(info, lane)
        return EnvStep(observation, step.reward[lane], step.terminated[lane], step.truncated[lane], ours)


Adapter = SingleAdapter | VectorAdapter


class Spaces(NamedTuple):
    observations: Any
    actions: Any


class Lane(NamedTuple):
    adapter: Adapter
    number: int


def open_adapter(maker: Maker, config: EnvConfig) -> Adapter:
    env = maker(config.arguments)
    return VectorAdapter(env) if isinstance(env, VectorEnv) else SingleAdapter(env)


def spaces_of(adapter: Adapter) -> Spaces:
    """One lane's spaces, or a `Breach` if they are missing or no policy can act in them."""
    if not isinstance(adapter.observation_space, spaces.Space):
        raise Breach("it declares no observation_space", "Set it in __init__ to one of gymnasium.spaces")
    return Spaces(without_text(adapter.observation_space), checked(adapter.action_space))


class EnvPool:
    """Lends out lanes of one environment, and makes another instance whenever every lane is taken."""

    def __init__(self, maker: Maker, config: EnvConfig, expected: Spaces) -> None:
        self.maker, self.config, self.expected = maker, config, expected
        self.adapters: list[Adapter] = []
        self.free: list[Lane] = []
        self.instances: set[int] = set()

    @property
    def time_limit(self) -> int | None:
        """The environment's own, once a lane has been taken."""
        return self.adapters[0].time_limit

    def take(self) -> Lane:
        if not self.free:
            self._open()
        return self.free.pop()

    def _open(self) -> None:
        adapter = open_adapter(self.maker, self.config)
        self.adapters.append(adapter)
        if id(adapter.env.unwrapped) in self.instances:
            raise Breach("the factory returned the same environment twice", "Make a new one in every call")
        self.instances.add(id(adapter.env.unwrapped))
        if len(self.adapters) == 1 and (found := spaces_of(adapter)) != self.expected:
            raise Breach(
                f"its spaces {tuple(found)} differ from the first room's {tuple(self.expected)}",
                "Give every room the same observation_space and action_space, padding where one has less to say",
            )
        self.free += [Lane(adapter, number) for number in reversed(range(adapter.lanes))]

    def reset(self, lanes: Sequence[Lane], seeds: Sequence[int], options: Sequence[Options]) -> list[First]:
        firsts: dict[int, First] = {}
        for adapter, group in indices_by(lane.adapter for lane in lanes).items():
            numbers = [lanes[index].number for index in group]
            found = adapter.reset(numbers, [seeds[index] for index in group], [options[index] for index in group])
            firsts.update(zip(group, found, strict=True))
        return [firsts[index] for index in range(len(lanes))]

    def step(self, lanes: Sequence[Lane], actions: Sequence[Any]) -> list[EnvStep]:
        if isinstance(self.adapters[0], SingleAdapter):
            return [take_step(lane.adapter.env, action) for lane, action in zip(lanes, actions, strict=True)]
        outcomes: dict[int, EnvStep] = {}
        for adapter, group in indices_by(lane.adapter for lane in lanes).items():
            found = adapter.step([lanes[index].number for index in group], [actions[index] for index in group])
            outcomes.update(zip(group, found, strict=True))
        return [outcomes[index] for index in range(len(lanes))]

    def close(self) -> None:
        while self.adapters:
            self.adapters.pop().env.close()
