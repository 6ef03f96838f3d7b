"""The learners that the grid-world benchmarks compare against."""

import hashlib
import time
from dataclasses import dataclass

import numpy as np
import torch
from stable_baselines3 import DQN
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnv

import roomwise

ENVIRONMENTS = 256
FINAL_EPSILON, EXPLORING = 0.02, 0.1


class PracticeEnv(VecEnv):
    """The worlds, features and rewards that roomwise trains on, for Stable-Baselines3."""

    render_mode = None

    def __init__(self, world, seed):
        from gymnasium import spaces

        settings = roomwise.LearningSettings(training={"slots": ENVIRONMENTS}).training
        self.practice = roomwise.Practice(world, settings, np.random.default_rng(seed))
        super().__init__(self.practice.slots, world.observation_space["view"], spaces.Discrete(len(world.actions)))

    def reset(self):
        packed = self.practice.observe()["view"]
        return np.unpackbits(packed, axis=1, count=self.observation_space.n, bitorder="little").view(np.int8)

    def step_async(self, actions):
        self.actions = actions

    def step_wait(self):
        records = self.practice.step(self.actions)
        last, cut = self.reset(), self.practice.cut_now()
        done = records["terminal"] | cut
        infos = [{}] * self.num_envs
        for slot in np.flatnonzero(done):
            infos[slot] = {"terminal_observation": last[slot], "TimeLimit.truncated": not records["terminal"][slot]}
        return self.reset() if cut.any() else last, records["reward"].copy(), done, infos

    def close(self):
        self.practice.close()

    def get_attr(self, name, indices=None):
        return [getattr(self, name)] * self.num_envs

    def env_is_wrapped(self, wrapper, indices=None):
        return [False] * self.num_envs

    def set_attr(self, name, value, indices=None):
        raise NotImplementedError

    def env_method(self, name, *arguments, indices=None, **keywords):
        raise NotImplementedError


class _Until(BaseCallback):
    """Stops training when `share()` reaches 1."""

    def __init__(self, share):
        super().__init__()
        self.share = share

    def _on_step(self):
        return self.share() < 1


@dataclass(frozen=True)
class GreedyPolicy:
    """A Q-network as a room policy. Its only latent state is its action."""

    network: torch.nn.Module
    bits = 2
    on_bits = False

    @torch.inference_mode()
    def decide(self, observation):
        actions = self.network(torch.from_numpy(observation["view"]).float()).max(1).indices.numpy()
        return roomwise.Decision(actions, actions)

    def predict(self, codes):
        return None

    def fingerprint(self):
        return hashlib.sha256(b"".join(w.detach().numpy().tobytes() for w in self.network.parameters())).hexdigest()


def train_sb3(world, seed, *, steps=None, cpu_seconds=None, threads=1):
    """Tuned Stable-Baselines3 DQN, for a number of steps or of processor seconds. Returns its policies and steps."""
    torch.set_num_threads(threads)
    began = time.process_time()
    model = DQN(
        "MlpPolicy",
        PracticeEnv(world, seed),
        policy_kwargs={"net_arch": [128, 128]},
        batch_size=768,
        train_freq=2,
        learning_rate=1e-3,
        gamma=0.95,
        n_steps=2,
        target_update_interval=20_000,
        buffer_size=min(500_000, steps or 500_000),
        learning_starts=4 * ENVIRONMENTS,
        seed=seed,
        device="cpu",
    )

    def share():
        return model.num_timesteps / steps if steps else (time.process_time() - began) / cpu_seconds

    model.exploration_schedule = lambda _: max(FINAL_EPSILON, 1 - (1 - FINAL_EPSILON) * share() / EXPLORING)
    model.learn(10**12, _Until(share))
    return roomwise.Policies.single(GreedyPolicy(model.q_net.q_net)), model.num_timesteps


def flattened(world):
    """The world as one room, so that there is nothing to plan. It has the step limits of a shortest route's rooms."""
    import networkx as nx

    graph, cells = world.graph, world.layout.cells.copy()
    cells[cells == ord("X")] = ord(" ")
    goal = next(exit.room for exit in graph.exits if "goal" in exit.labels)
    rooms = nx.shortest_path_length(graph.network(), graph.exits[graph.starts[0]].to, goal) + 1
    rules = world.rules.model_copy(update={"room_steps": rooms * world.rules.room_steps})
    return roomwise.GridWorld(roomwise.Layout(cells), rules)
