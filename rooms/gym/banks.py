"""Plain and vector environments behind one interface: lanes that are reset and stepped only when asked."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from rooms.breach import Breach, raised
from rooms.native import row_of

Options = dict[str, Any]


class Outcome(NamedTuple):
    """One real transition. `observation` is its own, even where the environment has since reset itself."""

    observation: Any
    reward: float
    terminated: bool
    truncated: bool
    info: Mapping[str, Any]


def _reset(env: gymnasium.Env | VectorEnv, seed: Any, options: Options) -> Any:
    try:
        result = env.reset(seed=seed, options=dict(options))
    except Exception as error:
        mend = "Mend that line: reset(seed=..., options=...) must begin at options['entrance']"
        if isinstance(seed, list):
            mend += ", and a vector environment must take a list of seeds and options['reset_mask']"
        raise raised(error, f"reset at the entrance {options['entrance']!r}", mend) from error
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Mapping)):
        raise Breach("reset did not return a pair", "Return (observation, info), where info is a dict")
    return result[0]


def take_step(env: gymnasium.Env | VectorEnv, action: Any) -> Outcome:
    try:
        result = env.step(action)
    except Exception as error:
        if isinstance(env, VectorEnv):
            mend = "Mend that line. A vector environment that resets itself does so with options=None"
            raise raised(error, "step", mend) from error
        raise raised(error, f"step({action})") from error
    if not (isinstance(result, tuple) and len(result) == 5 and isinstance(result[4], dict)):
        raise Breach(
            "step did not return five values",
            "Return (observation, reward, terminated, truncated, info), where info is a dict",
        )
    return Outcome._make(result)


class PlainBank:
    """One environment, as one lane."""

    lanes = 1

    def __init__(self, env: gymnasium.Env) -> None:
        self.env = env
        self.observation_space, self.action_space = (
            getattr(env, name, None) for name in ("observation_space", "action_space")
        )

    def reset(self, lanes: Sequence[int], seeds: Sequence[int], options: Sequence[Options]) -> list[Any]:
        return [_reset(self.env, seeds[0], options[0])]

    def step(self, lanes: Sequence[int], actions: Sequence[int]) -> list[Outcome]:
        return [take_step(self.env, actions[0])]


def _lane_info(info: Mapping[str, Any], lane: int) -> dict[str, Any]:
    """One lane's part of a vector environment's info, in which the mask `_key` says who set `key`."""
    return {
        key: _lane_info(values, lane) if isinstance(values, Mapping) else values[lane]
        for key, values in info.items()
        if not key.startswith("_") and (f"_{key}" not in info or info[f"_{key}"][lane])
    }


class VectorBank:
    """A vector environment in any autoreset mode. Lanes that are not asked for move too, and are ignored."""

    def __init__(self, env: VectorEnv) -> None:
        self.env, self.lanes = env, env.num_envs
        self.observation_space = env.single_observation_space
        self.action_space: Any = env.single_action_space
        self.same_step = AutoresetMode(env.metadata.get("autoreset_mode", "NextStep")) == AutoresetMode.SAME_STEP
        self.unready = np.ones(self.lanes, np.bool_)
        """Lanes that must be reset before the environment takes another step."""
        self.options: Options = {}

    def _reset(self, seeds: Mapping[int, int], options: Options) -> Any:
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

    def reset(self, lanes: Sequence[int], seeds: Sequence[int], options: Sequence[Options]) -> list[Any]:
        if not self.options:
            self._ready(options[0])
        # One call has one set of options, so lanes are reset together where theirs are the same object.
        groups: dict[int, list[int]] = {}
        for index, each in enumerate(options):
            groups.setdefault(id(each), []).append(index)
        observations: list[Any] = [None] * len(lanes)
        for group in groups.values():
            batch = self._reset({lanes[index]: seeds[index] for index in group}, options[group[0]])
            for index in group:
                observations[index] = row_of(batch, lanes[index])
        return observations

    def step(self, lanes: Sequence[int], actions: Sequence[int]) -> list[Outcome]:
        self._ready(self.options)
        chosen = np.full(self.lanes, self.action_space.start)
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
    def _outcome(step: Any, lane: int, replaced: bool) -> Outcome:
        observation = step.info["final_obs"][lane] if replaced else row_of(step.observation, lane)
        info = step.info["final_info"] if replaced else step.info
        ours = {key: info[key] for key in _KEYS if key in info}
        return Outcome(
            observation, step.reward[lane], step.terminated[lane], step.truncated[lane], _lane_info(ours, lane)
        )


_KEYS = ("exit", "bad", "carry", "_exit", "_bad", "_carry")

Bank = PlainBank | VectorBank
