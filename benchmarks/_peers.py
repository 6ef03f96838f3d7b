"""The learners that the grid-world benchmarks compare against."""

import hashlib
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import networkx as nx
import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3 import DQN
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnv

import roomwise
from benchmarks._grid import ALONE

ENVIRONMENTS = 256
FINAL_EPSILON, EXPLORING = 0.02, 0.1
PPO_SLOTS, PPO_HORIZON, PPO_EPOCHS, PPO_MINIBATCHES = 512, 32, 2, 8
PPO_DISCOUNT, PPO_LAMBDA, PPO_RATE, PPO_ENTROPY = 0.97, 0.8, 3e-3, 0.02


@cache
def default_training():
    """The grid world's default [training] table, as a run records it."""
    with TemporaryDirectory() as scratch:
        return roomwise.train("rooms-9", Path(scratch, "run"), steps=1, **ALONE).config.training


class PracticeEnv(VecEnv):
    """The worlds, features and rewards that roomwise trains on, for Stable-Baselines3."""

    render_mode = None

    def __init__(self, world, seed):
        settings = default_training().model_copy(update={"slots": ENVIRONMENTS})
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

    network: torch.nn.Sequential
    columns: torch.Tensor
    """The first layer's weights, a row for each bit."""
    bits = 2
    on_bits = False

    @torch.inference_mode()
    def decide(self, observation):
        # The first layer as a sum over the set bits gives the same values, and shortens the measuring.
        first, view = self.network[0], observation["view"]
        rows, bits = np.divmod(np.flatnonzero(view.view(np.bool_)), view.shape[1])
        starts = torch.from_numpy(np.searchsorted(rows, np.arange(len(view))))
        sums = torch.nn.functional.embedding_bag(torch.from_numpy(bits), self.columns, starts, mode="sum")
        actions = self.network[1:](sums + first.bias).max(1).indices.numpy()
        return roomwise.Decision(actions, actions)

    def predict(self, codes):
        return None

    def fingerprint(self):
        return hashlib.sha256(b"".join(w.detach().numpy().tobytes() for w in self.network.parameters())).hexdigest()


def sb3_model(world, seed, buffer):
    """Stable-Baselines3's DQN, tuned for this simulator."""
    return DQN(
        "MlpPolicy",
        PracticeEnv(world, seed),
        policy_kwargs={"net_arch": [128, 128]},
        batch_size=768,
        train_freq=2,
        learning_rate=1e-3,
        gamma=0.95,
        n_steps=2,
        target_update_interval=20_000,
        buffer_size=buffer,
        learning_starts=4 * ENVIRONMENTS,
        seed=seed,
        device="cpu",
    )


def train_sb3(world, seed, *, steps=None, cpu_seconds=None, threads=1):
    """Train for a number of steps or of processor seconds. Returns the policies and the steps taken."""
    torch.set_num_threads(threads)
    model = sb3_model(world, seed, min(500_000, steps or 500_000))
    began = time.process_time()

    def share():
        return model.num_timesteps / steps if steps else (time.process_time() - began) / cpu_seconds

    model.exploration_schedule = lambda _: max(FINAL_EPSILON, 1 - (1 - FINAL_EPSILON) * share() / EXPLORING)
    model.learn(10**12, _Until(share))
    network = model.q_net.q_net
    return roomwise.Policies.single(
        GreedyPolicy(network, network[0].weight.detach().T.contiguous())
    ), model.num_timesteps


@dataclass(frozen=True, eq=False)
class PpoPolicy:
    """The likeliest action of a PPO actor, as a room policy."""

    trunk: torch.nn.Module
    head: torch.nn.Linear
    bits = 2
    on_bits = False

    def outputs(self, packed):
        """The four actions' logits and the state's value, as [n, 5]."""
        return self.head(self.trunk({"view": torch.from_numpy(packed)}))

    @torch.inference_mode()
    def decide(self, observation):
        actions = self.outputs(np.packbits(observation["view"], axis=1, bitorder="little"))[:, :-1].argmax(1).numpy()
        return roomwise.Decision(actions, actions)

    def predict(self, codes):
        return None

    def fingerprint(self):
        return hashlib.sha256(b"".join(w.detach().numpy().tobytes() for w in self.trunk.parameters())).hexdigest()


def _collect(policy, practice):
    """A batch of steps with their generalised advantage estimates. A truncated episode bootstraps."""
    steps, packed = [], practice.observe()["view"]
    for _ in range(PPO_HORIZON):
        outputs = policy.outputs(packed)
        choice = torch.distributions.Categorical(logits=outputs[:, :-1], validate_args=False)
        actions = choice.sample()
        records = practice.step(actions.numpy())
        flags = [
            torch.from_numpy(part.copy()) for part in (records["reward"], records["terminal"], records["action"] < 0)
        ]
        steps.append((packed, actions, choice.log_prob(actions), outputs[:, -1], *flags))
        packed = practice.observe()["view"]
    later, advantage, advantages = policy.outputs(packed)[:, -1], 0, []
    for *_, value, reward, terminal, cut in reversed(steps):
        advantage = (reward + PPO_DISCOUNT * ~terminal * (later + PPO_LAMBDA * advantage) - value) * ~cut
        later = value
        advantages.append(advantage)
    views, *columns = zip(*steps, strict=True)
    actions, logs, values, _, _, cut = map(torch.cat, columns)
    return np.concatenate(views)[~cut], actions[~cut], logs[~cut], values[~cut], torch.cat(advantages[::-1])[~cut]


def train_ppo(world, seed, *, steps=None, cpu_seconds=None, threads=1):
    """PPO (Schulman et al., 2017) with our sparse first layer. Its arguments and results are as for `train_sb3`."""
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    torch.manual_seed(seed)
    settings = default_training().model_copy(update={"slots": PPO_SLOTS})
    practice = roomwise.Practice(world, settings, np.random.default_rng(seed))
    policy = PpoPolicy(roomwise.Trunk(world.observation_space, 128), torch.nn.Linear(128, len(world.actions) + 1))
    policy.head.weight.data *= 0.1
    weights = [*policy.trunk.parameters(), *policy.head.parameters()]
    optimiser, began, taken = torch.optim.Adam(weights, eps=1e-5, fused=True), time.process_time(), 0
    while (left := 1 - (taken / steps if steps else (time.process_time() - began) / cpu_seconds)) > 0:
        with torch.no_grad():
            views, actions, logs, values, advantages = _collect(policy, practice)
        taken, optimiser.param_groups[0]["lr"] = taken + len(views), PPO_RATE * left
        returns, advantages = values + advantages, (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        for rows in (rows for _ in range(PPO_EPOCHS) for rows in torch.randperm(len(views)).chunk(PPO_MINIBATCHES)):
            outputs = policy.outputs(views[rows.numpy()])
            choice = torch.distributions.Categorical(logits=outputs[:, :-1], validate_args=False)
            ratio = (choice.log_prob(actions[rows]) - logs[rows]).exp()
            gain = torch.minimum(ratio * advantages[rows], ratio.clamp(0.8, 1.2) * advantages[rows])
            loss = (outputs[:, -1] - returns[rows]).square() - gain - PPO_ENTROPY * left * choice.entropy()
            optimiser.zero_grad()
            loss.mean().backward()
            torch.nn.utils.clip_grad_norm_(weights, 1.0)
            optimiser.step()
    practice.close()
    torch.set_flush_denormal(False)
    return roomwise.Policies.single(policy), taken


LEARNERS = {"ppo": train_ppo, "sb3": train_sb3}


def flattened(world):
    """The world as one room, so that there is nothing to plan. It has the step limits of a shortest route's rooms."""
    graph, cells = world.graph, world.layout.cells.copy()
    cells[cells == ord("X")] = ord(" ")
    goal = next(exit.room for exit in graph.exits if "goal" in exit.labels)
    rooms = nx.shortest_path_length(graph.network(), graph.exits[graph.starts[0]].to, goal) + 1
    rules = world.rules.model_copy(update={"room_steps": rooms * world.rules.room_steps})
    return roomwise.GridWorld(roomwise.Layout(cells), rules)
