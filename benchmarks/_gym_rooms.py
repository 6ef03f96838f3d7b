"""Rooms from one function: Taxi, and PointMaze_Large beside flat PPO and SAC in the same processor time.

The maze needs `pip install gymnasium-robotics`.
"""

import argparse
import time
import tomllib
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import torch
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.env_util import make_vec_env

import roomwise
from benchmarks import Rows
from benchmarks._gym_continuous import QUICK, figures

EXAMPLES = Path(__file__).parents[1] / "examples/uncut"
MAZE_EPISODES, PEER_EPISODES = 500, 20


class _Corners(gymnasium.Wrapper):
    """The example's maze, start and goal. An episode ends at the goal, which pays 1."""

    def __init__(self) -> None:
        map = tomllib.loads((EXAMPLES / "maze.toml").read_text())
        env = gymnasium.make(map["env"], continuing_task=False, disable_env_checker=True)
        super().__init__(gymnasium.wrappers.FlattenObservation(env))
        self.options = map["options"]

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        return self.env.reset(seed=seed, options=self.options)


def _peer(name: str, seed: int, seconds: float) -> dict[str, Any]:
    """Train on the uncut maze for `seconds` of processor time, and try the likeliest actions and the sampled ones."""
    torch.set_num_threads(1)
    began = time.process_time()
    envs = make_vec_env(_Corners, 8, seed=seed)
    model: BaseAlgorithm
    if name == "PPO":
        model = PPO("MlpPolicy", envs, n_steps=256, seed=seed, device="cpu")
    else:
        model = SAC("MlpPolicy", envs, seed=seed, device="cpu")
    arrivals = []

    def watch(step: dict[str, Any], _: Any) -> bool:
        arrivals.append(sum(info["success"] for info in step["infos"]))
        return time.process_time() - began < seconds

    model.learn(10**12, watch)
    envs, rates = make_vec_env(_Corners, PEER_EPISODES, seed=10**6), []
    for deterministic in (True, False):
        observations, (over, won) = envs.reset(), np.zeros((2, PEER_EPISODES), bool)
        while not over.all():
            observations, _, ended, infos = envs.step(model.predict(observations, deterministic=deterministic)[0])  # type: ignore[arg-type]
            won |= ~over & [info["success"] for info in infos]
            over |= ended
        rates.append(float(won.mean()))
    found = {"measured": max(rates), "episodes": PEER_EPISODES, "steps": model.num_timesteps, "cpu_seconds": seconds}
    return found | {"arrivals_in_training": int(sum(arrivals))}


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--uncut", nargs="*", choices=("taxi", "maze"), default=["taxi", "maze"], help="the uncut maps")
    parser.add_argument("--flat", nargs="*", choices=("PPO", "SAC"), default=["PPO", "SAC"], help="the maze's peers")


def measure(options: argparse.Namespace) -> dict[str, Any]:
    """Runs what is wanted and not yet kept, and returns every row that is kept."""
    rows = Rows(None if options.quick else options.rows / "rooms.json")
    for seed in [0] if options.quick else options.seeds:
        for name in ["taxi"] if options.quick else options.uncut:
            settings: dict[str, Any] = {"episodes": MAZE_EPISODES if name == "maze" else options.episodes}
            settings = QUICK | {"training": {"early_stop": False}} if options.quick else settings
            ours = rows.get(
                {"task": name, "learner": "roomwise", "seed": seed}, figures, EXAMPLES / f"{name}.toml", seed, settings
            )
            if name == "maze" and (options.peer_seeds is None or seed in options.peer_seeds):
                for peer in options.flat:
                    rows.get({"task": name, "learner": peer, "seed": seed}, _peer, peer, seed, ours["cpu_seconds"])
    return {"rows": list(rows)}


def show(figures: dict[str, Any]) -> str:
    columns = ("task", "learner", "seed", "measured", "certified", "episodes", "steps", "cpu_seconds")
    rows = [{column: row.get(column) for column in columns} for row in figures["rows"]]
    return roomwise.table(rows, "Rooms from one function. The flat learners have the processor time of our whole run")
