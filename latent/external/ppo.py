"""Learning to cross rooms with continuous actions, by Stable-Baselines3's PPO. One crossing is one episode to it."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from random import getstate, setstate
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
_WINDOW, _WINDOW_STEPS = 1000, 50_000
"""Success is measured over this many crossings, or over this many steps where crossings are long."""
_ARRIVALS = 100
"""How often the goal must have been reached before the task counts as solved."""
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


class _Schedule:
    """A constant learning rate until the policy is good, stalls or runs out of budget, and then a linear fall to 0."""

    def __init__(self, steps: int, seconds: float | None, early_stop: bool) -> None:
        self.seconds, self.early_stop = seconds, early_stop
        self.cooling_at, self.end = steps / (1 + _COOLING), float(steps)
        self.best, self.targets, self.improved_at = 0.0, 0, 0

    def share(self, steps: int) -> float:
        """Of the initial learning rate."""
        return min(1, (self.end - steps) / (self.end - self.cooling_at))

    def record(self, steps: int, success: float, targets: int, arrivals: float) -> None:
        """Take note of a window's `success`, how many `targets` were ever reached, and the `arrivals` at the goal."""
        if success > self.best + _GAIN or targets > self.targets:
            self.best, self.targets, self.improved_at = max(self.best, success), targets, steps
        solved = success >= _SOLVED and arrivals >= _ARRIVALS
        stalled = steps - self.improved_at >= max(_PATIENCE, steps / 3)
        if self.early_stop and not targets and steps >= self.end / 2:
            self.end = steps
        elif self.early_stop and targets and (solved or stalled):
            self.cool(steps)

    def watch_clock(self, steps: int, seconds: float) -> None:
        if self.seconds is not None and seconds >= self.seconds / (1 + _COOLING):
            self.cool(steps)

    def cool(self, steps: int) -> None:
        if steps < self.cooling_at:
            self.cooling_at, self.end = steps, steps * (1 + _COOLING)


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
    random, began, graph = np.random.default_rng(seed), time.monotonic(), world.graph
    curriculum = Curriculum(graph, serves, focus or (toward_goal(graph) if settings.training.route else {}))
    goals = [index for index, exit in enumerate(graph.exits) if "goal" in exit.labels and serves(exit)]
    schedule, done, logged = _Schedule(steps, seconds, settings.training.early_stop), 0, 0
    with closing(CrossingEnv(world, curriculum, network, settings, random)) as env, _own_global_generators():
        model = _algorithm(env, settings, lambda _: settings.sb3.rate * schedule.share(done), seed)
        ours, theirs = (network.hidden, network.out), (model.policy.mlp_extractor.policy_net, model.policy.action_net)
        if warm:
            env.moments = None
            _copy_weights(ours, theirs)
        while done < schedule.end:
            model.learn(1, reset_num_timesteps=not done, log_interval=None)  # type: ignore[arg-type]
            done, elapsed = model.num_timesteps, time.monotonic() - began
            schedule.watch_clock(done, elapsed)
            if len(env.outcomes) >= _WINDOW or done >= min(logged + _WINDOW_STEPS, schedule.end):
                env.success, env.outcomes, logged = float(np.mean(env.outcomes or [False])), [], done
                arrivals = env.arrivals[goals].sum() if goals else env.arrivals.sum()
                schedule.record(done, env.success, int(np.count_nonzero(env.arrivals)), arrivals)
                failure = {} if env.arrivals.any() else {"failure": ("bad", "timeout")[env.failures.argmax()]}
                yield {"steps": done, "seconds": elapsed, "success": env.success, **failure}
        _copy_weights(theirs, ours)


def _copy_weights(sources: Sequence[torch.nn.Module], copies: Sequence[torch.nn.Module]) -> None:
    for source, copy in zip(sources, copies, strict=True):
        copy.load_state_dict(source.state_dict())


@contextmanager
def _own_global_generators() -> Iterator[None]:
    """Stable-Baselines3 seeds and uses the global generators, which belong to the caller."""
    python, numpy = getstate(), np.random.get_state()
    try:
        yield
    finally:
        setstate(python)
        np.random.set_state(numpy)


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
