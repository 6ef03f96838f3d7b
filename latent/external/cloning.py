"""Distilling a policy with continuous actions into a network, by DAgger (Ross et al., 2011)."""

from contextlib import closing

import numpy as np
import torch
from torch.nn import functional

from latent.adam import Adam
from latent.external.box import BoxNetwork
from latent.external.teaching import TaughtSimulator, TaughtWorld
from latent.inputs import flatten, to_inputs
from latent.settings import TrainingSettings
from latent.training.collecting import Practice

_ROUNDS, _UPDATES, _BATCH, _RATE = 8, 400, 256, 3e-3
_MOST_STEPS = 100_000


def clone(world: TaughtWorld, network: BoxNetwork, settings: TrainingSettings, seed: int) -> None:
    """Fit `network` to the world's teacher, who acts in the first round and labels the network's states in the rest."""
    assert settings.sharing is not None
    random, group = np.random.default_rng(seed), "all" if settings.sharing == "all" else "direction:own"
    optimiser = Adam(network.parameters())
    seen, wanted = [], []
    with closing(
        Practice(world, settings.model_copy(update={"route": 0.0}), random, settings.sharing, group)
    ) as practice:
        (collector,) = practice.collectors
        simulator: TaughtSimulator = collector.simulator  # type: ignore[assignment]
        for number in range(_ROUNDS):
            for _ in range(-(-min(settings.steps, _MOST_STEPS) // (_ROUNDS * practice.slots))):
                inputs = to_inputs(practice.observe())
                taught = torch.tensor(simulator.teach(simulator.targets), dtype=torch.float32)
                seen.append(flatten(inputs, network.space))
                wanted.append(taught.clamp(network.low, network.high))
                if number:
                    simulator.wanted = network(inputs).detach().numpy()
                practice.step(np.zeros(practice.slots, np.int64))
            flat, actions = torch.cat(seen), torch.cat(wanted)
            if not number:
                network.mean, network.deviation = flat.mean(0), torch.where(flat.std(0) > 1e-6, flat.std(0), 1)
            for update in range(_UPDATES):
                rows = torch.from_numpy(random.integers(len(flat), size=_BATCH))
                optimiser.anneal(_RATE, (number * _UPDATES + update) / (_ROUNDS * _UPDATES))
                outputs = network.out(network.hidden(network.standardise(flat[rows])))
                functional.mse_loss(network.stretch(outputs), actions[rows]).backward()
                optimiser.step()
