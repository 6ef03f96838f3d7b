"""Learning to cross rooms with continuous actions, by Stable-Baselines3's PPO. One crossing is one episode to it."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

from latent.external.box import BoxNetwork
from latent.inputs import flat_size, flatten, pack, to_inputs
from latent.policies import Point
from latent.settings import LearningSettings
from latent.training.collecting import Curriculum, Focus, toward_goal
from rooms.graph import Exit
from rooms.protocol import NONE, Enterable, World, slots_for
from rooms.seeds import Purpose, draw_seeds

_ROLLOUT, _MINIBATCH, _EPOCHS = 4096, 1024, 5
_NOISE_STEPS = 16
"""The steps for which exploration noise is held (gSDE, Raffin et al., 2021). White noise finds no rare exit."""
_WINDOW = 1000
"""The crossings over which success is measured."""
_SOLVED = 0.98
"""Training crossings have noisy actions, so the policy itself does better than this."""
_GAIN = 0.005
"""A rise in success that counts as an improvement."""
_PATIENCE = 250_000
"""The fewest steps without improvement that end training."""
_COOLING = 0.25
"""At the end the learning rate falls to 0, over this share of the steps taken until then."""


class CrossingEnv(VecEnv):
    """A world's slots as Stable-Baselines3 sees them. It keeps the standardisation of `network` up to date.

    The target pays 1. A failure costs the current rate of success: nothing at first, so that standing still never looks
    best, and later enough that haste does not pay for risk.
    """

    def __init__(
        self,
        world: World,
        curriculum: Curriculum,
        network: BoxNetwork,
        settings: LearningSettings,
        random: np.random.Generator,
    ) -> None:
        self.space, self.curriculum, self.network, self.random = world.observation_space, curriculum, network, random
        self.settings, size = settings, slots_for(world, settings.training.slots)
        self.simulator: Any = world.simulator(size)
        self.enterable = isinstance(self.simulator, Enterable)
        inputs = flat_size(self.space)
        super().__init__(size, spaces.Box(-np.inf, np.inf, (inputs,)), spaces.Box(-1, 1, (network.size,)))
        sizes = [flat_size(spaces.Dict(part=part)) for part in self.space.values()]
        # Standardising a bit that is seldom set would make it drown every other input.
        self.scaled = np.repeat([not isinstance(part, spaces.MultiBinary) for part in self.space.values()], sizes)
        self.moments: RunningMeanStd | None = RunningMeanStd(shape=(inputs,))
        self.targets, self.crossings = np.full(size, NONE, np.int32), np.zeros(size, np.int64)
        self.success = 0.0
        self.outcomes: list[bool] = []
        """Whether each crossing reached its target, since the trainer last emptied it."""
        self.failures = np.zeros(2, np.int64)
        """How many crossings have ended in a bad state, and how many in a time-out."""
        self.arrivals = np.zeros(len(world.graph.exits), np.int64)

    def reset(self) -> np.ndarray:
        while (idle := np.flatnonzero(self.targets == NONE)).size:
            seeds = draw_seeds(self.random, Purpose.TRAIN, len(idle))
            if self.enterable and self.random.random() < 0.7:
                self.simulator.reset_at(idle, seeds, entrances := self.curriculum.entrances(len(idle), self.random))
            else:
                entrances = self.simulator.reset(idle, seeds)
            self.targets[idle], self.crossings[idle] = self.curriculum.targets(entrances, self.random), 0
        flat = flatten(to_inputs(pack(self.simulator.observe(self.targets), self.space)), self.space)
        if self.moments:
            self.moments.update(flat.numpy())
            self.network.mean[:] = torch.from_numpy(self.moments.mean * self.scaled)
            self.network.deviation[:] = torch.from_numpy(np.where(self.scaled, np.sqrt(self.moments.var + 1e-8), 1))
        return self.network.standardise(flat).numpy()

    def step_async(self, actions: np.ndarray) -> None:
        self.actions = self.network.actions(torch.from_numpy(actions)).numpy()

    def step_wait(self) -> Any:
        step = self.simulator.step(self.actions, self.targets)
        passed, lost = step.exit != NONE, step.hit | step.timeout | step.failed
        over, reached = passed | lost, (step.exit == self.targets) & ~lost
        self.outcomes += reached[over].tolist()
        self.failures += step.hit.sum(), step.timeout.sum()
        np.add.at(self.arrivals, self.targets[reached], 1)
        if passed.any():
            self.crossings += passed
            self.targets[passed] = self.curriculum.targets(step.exit[passed], self.random)
        self.targets[step.failed | (self.crossings >= self.settings.training.crossings)] = NONE
        rewards = step.reward + over * np.where(reached, 1, -self.success)
        return self.reset(), rewards.astype(np.float32), over, [{}] * self.num_envs

    def close(self) -> None:
        self.simulator.close()

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        """There are no environments behind the slots. The base class asks only for their `render_mode`."""
        return [None] * self.num_envs

    set_attr, env_method, env_is_wrapped = DummyVecEnv.set_attr, DummyVecEnv.env_method, DummyVecEnv.env_is_wrapped  # type: ignore[assignment]


def learn(
    world: World,
    serves: Callable[[Exit], bool],
    network: BoxNetwork,
    settings: LearningSettings,
    *,
    seed: int,
    steps: int,
    seconds: float | None,
    focus: Focus,
    warm: bool,
) -> Iterator[Point]:
    """Train `network` in place for the exits that it `serves`, and yield the points of its learning curve.

    It stops within about `steps` steps and `seconds`, or once it has stopped improving. A `warm` network has been
    trained before, and keeps its standardisation.
    """
    random, began = np.random.default_rng(seed), time.monotonic()
    curriculum = Curriculum(world.graph, serves, focus or (toward_goal(world.graph) if settings.training.route else {}))
    with closing(CrossingEnv(world, curriculum, network, settings, random)) as env:
        rate = [settings.sb3.rate]
        model = _algorithm(env, settings, lambda _: rate[0], int(random.integers(2**31)))
        ours = network.hidden, network.out
        theirs = model.policy.mlp_extractor.policy_net, model.policy.action_net
        if warm:
            env.moments = None
            for source, copy in zip(ours, theirs, strict=True):
                copy.load_state_dict(source.state_dict())
        goals = [index for index, exit in enumerate(world.graph.exits) if "goal" in exit.labels and serves(exit)]
        best, known, improved_at, cooling_at, end = 0.0, 0, 0, steps / (1 + _COOLING), float(steps)
        while (done := model.num_timesteps) < end:
            rate[0] = settings.sb3.rate * min(1, (end - done) / (end - cooling_at))
            model.learn(1, reset_num_timesteps=not done, log_interval=None)  # type: ignore[arg-type]
            done, elapsed = model.num_timesteps, time.monotonic() - began
            late = seconds is not None and elapsed >= seconds / (1 + _COOLING)
            due = len(env.outcomes) >= _WINDOW or done >= end
            if due:
                env.success, env.outcomes = float(np.mean(env.outcomes or [0])), []
                if env.success > best + _GAIN or np.count_nonzero(env.arrivals) > known:
                    best, known, improved_at = max(best, env.success), np.count_nonzero(env.arrivals), done
                failure = {} if best or env.success else {"failure": ("bad", "timeout")[env.failures.argmax()]}
                yield {"steps": done, "seconds": elapsed, "success": env.success, **failure}
            solved = env.success >= _SOLVED and (not goals or env.arrivals[goals].sum() >= _WINDOW / 10)
            stalled = best > 0 and done - improved_at >= max(_PATIENCE, done / 3)
            if done < cooling_at and (late or (settings.training.early_stop and (solved or stalled))):
                cooling_at, end = done, done * (1 + _COOLING)
        for source, copy in zip(theirs, ours, strict=True):
            copy.load_state_dict(source.state_dict())


def _algorithm(env: CrossingEnv, settings: LearningSettings, rate: Callable[[float], float], seed: int) -> PPO:
    ppo, length = settings.sb3, max(min(_ROLLOUT, settings.training.steps) // env.num_envs, 2)
    model = PPO(
        "MlpPolicy",
        env,
        rate,
        n_steps=length,
        batch_size=min(_MINIBATCH // env.num_envs or 1, length) * env.num_envs,
        n_epochs=_EPOCHS,
        gamma=ppo.discount,
        gae_lambda=0.9,
        use_sde=True,
        sde_sample_freq=_NOISE_STEPS,
        policy_kwargs={
            "log_std_init": -1.5,
            "net_arch": [ppo.width] * 2,
            "optimizer_kwargs": {"eps": 1e-5, "fused": True},
        },
        seed=seed,
        device="cpu",
    )
    model.set_logger(Logger(None, []))
    return model
