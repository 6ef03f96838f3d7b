"""Gymnasium wrappers that put any environment under rules, for any learner.

Each step's info has `violation`, `broken` (for each rule), `shielded`, the `action` executed and the `raw_reward`.
"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array

from roomwise.scenarios.runtime.referee import AnyRules, Penalty, Referee, Ruling
from roomwise.scenarios.settings import ScenarioSettings


def batch_of(space: gymnasium.Space, items: list) -> Any:
    empty: Any = create_empty_array(space, len(items))
    return concatenate(space, items, empty)


def _step_info(ruling: Ruling, raw: np.ndarray) -> dict[str, Any]:
    actions, shielded, (broken, _) = ruling
    return {"violation": broken.any(1), "broken": broken, "shielded": shielded, "action": actions, "raw_reward": raw}


class ScenarioWrapper(gymnasium.Wrapper, gymnasium.utils.RecordConstructorArgs):
    """`rules` is a file, a shipped name or a `Program`. `settings` are those of `ScenarioSettings`."""

    def __init__(self, env: gymnasium.Env, rules: AnyRules, penalty: Penalty | None = None, **settings: Any) -> None:
        gymnasium.utils.RecordConstructorArgs.__init__(
            self, rules=rules, penalty=penalty, _disable_deepcopy=True, **settings
        )
        gymnasium.Wrapper.__init__(self, env)
        self.penalty = penalty or Penalty(ScenarioSettings(**settings))
        self.referee = Referee(rules, self.penalty.settings, env.observation_space, env.action_space, 1)
        self.observation_space = self.referee.observation_space
        self._slots = self.referee.engine.slots

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        observation, info = self.env.reset(seed=seed, options=options)
        self.referee.reset(self._slots, seed)
        return self._observe(observation), info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        ruling = self.referee.judge(self._slots, np.asarray(action).reshape(1, *self.action_space.shape or ()))
        observation, reward, terminated, truncated, info = self.env.step(ruling.actions[0])
        rewards = np.array([float(reward)])
        shaped = self.penalty.shape(rewards, ruling.compliance, self.referee.rules).item()
        extra = {key: values[0] for key, values in _step_info(ruling, rewards).items()}
        return self._observe(observation), shaped, terminated, truncated, info | extra

    def action_masks(self) -> np.ndarray:
        return self.referee.action_masks()[0]

    def _observe(self, observation: Any) -> Any:
        if self.referee.rules.program.sensors:
            self.referee.engine.sense(self._slots, batch_of(self.env.observation_space, [observation]))
        return self.referee.augment(observation, 0)


class VectorScenarioWrapper(VectorWrapper):
    """As `ScenarioWrapper`, in any of the three autoreset modes."""

    def __init__(self, env: VectorEnv, rules: AnyRules, penalty: Penalty | None = None, **settings: Any) -> None:
        super().__init__(env)
        self.penalty = penalty or Penalty(ScenarioSettings(**settings))
        spaces = env.single_observation_space, env.single_action_space
        self.referee = Referee(rules, self.penalty.settings, *spaces, env.num_envs)
        self.single_observation_space = self.referee.observation_space
        self.observation_space = batch_space(self.single_observation_space, env.num_envs)
        self._mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        self._restarting = np.zeros(env.num_envs, np.bool_)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        # The inner environment may take the mask out of the options.
        slots = np.flatnonzero((options or {}).get("reset_mask", np.ones(self.num_envs)))
        observations, infos = self.env.reset(seed=seed, options=options)
        self._restarting[slots] = False
        self.referee.reset(slots, seed)
        self.referee.engine.sense(slots, observations)
        return self.referee.augment(observations), infos

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict]:
        referee, acting = self.referee, ~self._restarting
        slots, actions = np.flatnonzero(acting), np.asarray(actions)
        ruling = referee.judge(slots, actions[slots])
        actions = actions.astype(ruling.actions.dtype)
        actions[slots] = ruling.actions
        observations, raw, terminated, truncated, infos = self.env.step(actions)
        rewards = np.array(raw, np.float64)
        for key, values in _step_info(ruling, rewards[slots]).items():
            infos[key], infos[f"_{key}"] = np.zeros((self.num_envs, *values.shape[1:]), values.dtype), acting
            infos[key][slots] = values
        rewards[slots] = self.penalty.shape(rewards[slots], ruling.compliance, referee.rules)

        ended = np.logical_or(terminated, truncated)
        if self._mode == AutoresetMode.SAME_STEP and ended.any():
            infos["final_obs"] = self._final_observations(np.flatnonzero(ended), infos["final_obs"])
            referee.reset(np.flatnonzero(ended))
        elif self._mode == AutoresetMode.NEXT_STEP:
            referee.reset(np.flatnonzero(self._restarting))
            self._restarting = ended
        referee.engine.sense(referee.engine.slots, observations)
        return referee.augment(observations), rewards, terminated, truncated, infos

    def action_masks(self) -> np.ndarray:
        return self.referee.action_masks()

    def _final_observations(self, slots: np.ndarray, last: np.ndarray) -> np.ndarray:
        """The last observations of ended episodes, with the rules' state before they restart."""
        engine = self.referee.engine
        if self.referee.rules.program.sensors:
            batch = batch_of(self.env.single_observation_space, [last[slot] for slot in slots])
            engine.sense(slots, batch, only_slots=True)
        shown, bits = np.full(self.num_envs, None, object), engine.features()
        for slot in slots:
            shown[slot] = self.referee.augment(last[slot], slot, bits)
        return shown
