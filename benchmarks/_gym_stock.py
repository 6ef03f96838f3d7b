"""Stock environments under one set of defaults, beside their exact optima and Stable-Baselines3 in the same time."""

import argparse
import json
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import gymnasium
import numpy as np
import torch
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.env_util import make_vec_env

import roomwise
from benchmarks import Clock, Rows
from benchmarks.stock import environments

PEER_ENVIRONMENTS, PEER_EPISODES = 8, 400
_QUICK = {"steps": 3000, "verify": {"per_leg": 4}, "planner": {"episodes": 20, "predict_episodes": 20}, "episodes": 50}


class Task(NamedTuple):
    env: str
    """A Gymnasium id, whose positive last reward is the exit, or a class of `environments`."""
    limit: int
    """The registered time limit, or else 200."""
    arguments: dict[str, Any] = {}  # noqa: RUF012
    same_rewards: bool = False
    """Whether the native reward is already 1 at the exit and else 0."""

    @property
    def wrapped(self) -> bool:
        return hasattr(environments, self.env)

    def make(self) -> gymnasium.Env:
        make = getattr(environments, self.env) if self.wrapped else lambda **given: gymnasium.make(self.env, **given)
        return gymnasium.wrappers.TimeLimit(make(**self.arguments), self.limit)

    def map(self) -> dict[str, Any]:
        env = {"env": f"{environments.__file__}:{self.env}"} if self.wrapped else {"env": self.env, "outcome": "reward"}
        door = {"from": "room", "exit": "goal", "name": "out"}
        return env | {"arguments": self.arguments, "rooms": ["room"], "doors": [door], "start": "room", "goal": "out"}


TASKS = {
    "lake-4": Task("FrozenLake-v1", 100, same_rewards=True),
    "lake-8": Task("FrozenLake-v1", 100, {"map_name": "8x8"}, same_rewards=True),
    "lake-8-long": Task("FrozenLake8x8-v1", 200, same_rewards=True),
    "cliff": Task("Ending", 200, {"id": "CliffWalkingSlippery-v1", "bad_reward": -100}),
    "taxi": Task("Taxi-v4", 200),
    "acrobot": Task("Ending", 500, {"id": "Acrobot-v1"}),
    "mountain-car": Task("Ending", 200, {"id": "MountainCar-v0"}),
    "wind": Task("Wind", 100),
    "four-rooms": Task("minigrid:MiniGrid-FourRooms-v0", 100),
}


def exact_value(task: Task, policy: Callable[[np.ndarray, int], np.ndarray] | None = None) -> float | None:
    """The chance of success by backward induction on the environment's own table, or None if it has none.

    It is the optimum, or that of a `policy` from states [n] and the steps taken to actions [n].
    """
    env: Any = task.make().unwrapped
    if not hasattr(env, "P"):
        return None
    states = np.arange(env.observation_space.n)
    onward, wins = np.zeros((len(states), env.action_space.n, len(states))), np.zeros((len(states), env.action_space.n))
    for state, action in np.ndindex(wins.shape):
        for chance, successor, reward, terminated in env.P[state][action]:
            if reward == task.arguments.get("bad_reward"):
                continue
            if terminated:
                wins[state, action] += chance * (task.wrapped or reward > 0)
            else:
                onward[state, action, successor] += chance
    values = np.zeros(len(states))
    for clock in reversed(range(task.limit)):
        scores = wins + onward @ values
        values = scores[states, policy(states, clock)] if policy else scores.max(1)
    return round(float(env.initial_state_distrib @ values), 5)


def _ours(task: Task, seed: int, settings: dict[str, Any]) -> dict[str, Any]:
    with TemporaryDirectory() as folder:
        (path := Path(folder, "map.json")).write_text(json.dumps(task.map()))
        with Clock() as clock:
            result = roomwise.run(path, seed=seed, room_steps=task.limit, workers=1, progress=False, **settings)
        world: Any = roomwise.world(path)
    (policy,) = result.policies.members.values()

    def act(states: np.ndarray, clock: int) -> np.ndarray:
        return policy.decide(world.observation(states) | {"clock": np.full(len(states), clock)}).actions

    assert result.measured is not None
    return {
        "measured": result.measured.probability,
        "episodes": result.measured.episodes,
        "certified": result.certified.probability,
        "exact": exact_value(task, act),
        "steps": result.training.steps,
        "cpu_seconds": round(clock.cpu, 1),
    }


class _ForPeer(gymnasium.Wrapper):
    """Says in `info` whether the episode has succeeded, and pays that if not `native`. Minigrid's view is flattened."""

    def __init__(self, task: Task, native: bool) -> None:
        env = task.make()
        if isinstance(env.observation_space, gymnasium.spaces.Dict):
            env = gymnasium.wrappers.FlattenObservation(
                gymnasium.wrappers.FilterObservation(env, ["image", "direction"])
            )
        super().__init__(env)
        self.task, self.native = task, native

    def step(self, action: Any) -> environments.EnvStep:
        observation, reward, terminated, truncated, info = self.env.step(int(action))
        success = bool(info["exit"] and not info["bad"] if self.task.wrapped else terminated and float(reward) > 0)
        return observation, reward if self.native else float(success), terminated, truncated, {"success": success}


def _success_rate(model: BaseAlgorithm, task: Task, episodes: int, deterministic: bool) -> float:
    """Each of a batch of environments plays the same number of episodes, so that short ones are not favoured."""
    count = min(episodes, 50)
    envs = make_vec_env(lambda: _ForPeer(task, True), count, seed=10**6)
    observations, left, successes = envs.reset(), np.full(count, episodes // count), 0
    while left.any():
        observations, _, ended, infos = envs.step(model.predict(observations, deterministic=deterministic)[0])  # type: ignore[arg-type]
        successes += sum(infos[slot]["success"] for slot in np.flatnonzero(ended & (left > 0)))
        left -= ended & (left > 0)
    return successes / (episodes // count * count)


def _peer(task: Task, name: str, native: bool, seed: int, seconds: float, episodes: int) -> dict[str, Any]:
    """Train for `seconds` of processor time. PPO gets the better of its sampled and its likeliest actions."""
    torch.set_num_threads(1)
    envs, began = make_vec_env(lambda: _ForPeer(task, native), PEER_ENVIRONMENTS, seed=seed), time.process_time()

    def share() -> float:
        return (time.process_time() - began) / seconds

    model: BaseAlgorithm
    if name == "PPO":
        model = PPO("MlpPolicy", envs, n_steps=2048 // PEER_ENVIRONMENTS, seed=seed, device="cpu")
    else:
        tuned: dict[str, Any] = {"learning_rate": 1e-3, "batch_size": 128, "train_freq": 2, "n_steps": 3}
        tuned |= {"target_update_interval": 1000, "buffer_size": 100_000, "policy_kwargs": {"net_arch": [128, 128]}}
        model = DQN("MlpPolicy", envs, seed=seed, device="cpu", **tuned)
        model.exploration_schedule = lambda _: max(0.05, 1 - share() / 0.2)
    model.learn(10**12, lambda *_: share() < 1)
    modes = (True, False) if name == "PPO" else (True,)
    measured = max(_success_rate(model, task, episodes, mode) for mode in modes)
    return {"measured": measured, "episodes": episodes, "steps": model.num_timesteps, "cpu_seconds": seconds}


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--tasks", nargs="*", choices=TASKS, default=list(TASKS), help="the stock environments to run")
    parser.add_argument("--peer-seeds", nargs="*", type=int, help="the seeds, among --seeds, on which the peers run")
    parser.add_argument("--episodes", type=int, help="the certificate's episodes, in place of the default")


def _wanted(options: argparse.Namespace) -> Iterator[tuple[str, int]]:
    if options.quick:
        return iter([("lake-4", 0)])
    return ((name, seed) for seed in options.seeds for name in options.tasks)


def measure(options: argparse.Namespace) -> dict[str, Any]:
    """Runs what is wanted and not yet kept, and returns every row that is kept."""
    rows = Rows(None if options.quick else options.rows / "stock.json")
    settings = _QUICK if options.quick else {"episodes": options.episodes}
    for name, seed in _wanted(options):
        task = TASKS[name]
        ours = rows.get({"task": name, "learner": "roomwise", "seed": seed}, _ours, task, seed, settings)
        if options.peer_seeds is not None and seed not in options.peer_seeds:
            continue
        budget = (0.2, 4) if options.quick else (ours["cpu_seconds"], PEER_EPISODES)
        for reward in ("native",) if task.same_rewards else ("native", "success"):
            for peer in ("PPO", "DQN"):
                key = {"task": name, "learner": peer, "reward": reward, "seed": seed}
                rows.get(key, _peer, task, peer, reward == "native", seed, *budget)
    return {"optima": {name: exact_value(TASKS[name]) for name in {row["task"]: 0 for row in rows}}, "rows": list(rows)}


def _summary(name: str, optimum: float | None, rows: list[dict[str, Any]]) -> dict[str, Any]:
    ours = [row for row in rows if row["learner"] == "roomwise"]
    summary = {
        "task": name,
        "optimum": optimum,
        "seeds": len(ours),
        "episodes": min(row["episodes"] for row in ours),
        "measured": statistics.mean(row["measured"] for row in ours),
        "worst seed": min(row["measured"] for row in ours),
        "worst exact": optimum and min(row["exact"] for row in ours),
        "worst certified": min(row["certified"] for row in ours),
        "most cpu seconds": round(max(row["cpu_seconds"] for row in ours)),
    }
    for peer in ("PPO", "DQN"):
        theirs = [row for row in rows if row["learner"] == peer]
        rewards = {row["reward"] for row in theirs}
        means = [statistics.mean(row["measured"] for row in theirs if row["reward"] == reward) for reward in rewards]
        summary[peer] = max(means, default=None)
    return summary | {"their seeds": len({row["seed"] for row in rows if row["learner"] != "roomwise"})}


def show(figures: dict[str, Any]) -> str:
    optima, rows = figures["optima"], figures["rows"]
    table = [
        _summary(name, optima[name], [row for row in rows if row["task"] == name]) for name in TASKS if name in optima
    ]
    return roomwise.table(
        table, "Stock environments. PPO and DQN have the same processor time, and their better reward"
    )
