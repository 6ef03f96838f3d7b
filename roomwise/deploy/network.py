"""Room policies as one ONNX model."""

from collections.abc import Mapping, Sequence

import numpy as np
import onnxruntime
import torch
from gymnasium import spaces
from torch import Tensor, nn

from latent.external.box import BoxPolicy
from latent.inputs import is_image
from latent.learned import LatentPolicy
from rooms.errors import InputError
from rooms.protocol import ALLOWED, CLOCK, Observation
from roomwise.deploy.writer import to_onnx

SAMPLES = 256
AGREEMENT = 0.98
"""Two runtimes add in different orders, so a near tie may fall either way. A wrong trace is far below this."""


class _StackedPolicies(nn.Module):
    """From plain observations to every policy's actions and codes, each [n, policies].

    Continuous actions are [n, policies, size].
    """

    def __init__(self, policies: Sequence[LatentPolicy], keys: Sequence[str]) -> None:
        super().__init__()
        self.policies, self.keys = policies, keys
        self.parts = nn.ModuleList(
            part for policy in policies for part in (policy.actor, policy.model) if isinstance(part, nn.Module)
        )
        self.controls = nn.ModuleList(policy.control for policy in policies if isinstance(policy, BoxPolicy))

    def forward(self, *values: Tensor) -> tuple[Tensor, Tensor]:
        inputs = dict(zip(self.keys, values, strict=True))
        for key, part in self.policies[0].task.space.items():
            if isinstance(part, spaces.MultiBinary):
                bits = inputs[key].flatten(1)[:, : (size := spaces.flatdim(part))]
                bits = nn.functional.pad(bits.long(), (0, -size % 8))
                inputs[key] = (bits.reshape(-1, -(-size // 8), 8) * 2 ** torch.arange(8)).sum(2)
        codes, actions = zip(*(policy.choose(inputs) for policy in self.policies), strict=True)
        return torch.stack(actions, 1), torch.stack(codes, 1)


def policies_to_onnx(
    policies: Sequence[LatentPolicy], space: spaces.Dict, shielded: bool
) -> tuple[bytes, Mapping[str, np.ndarray]]:
    """The serialised model, and an example batch of each input that it reads from the world's `space`.

    `shielded` adds an action mask.
    """
    example = _random_observations(policies[0], space, shielded)
    model = to_onnx(_StackedPolicies(policies, list(example)), example, ["actions", "codes"])
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    used = {part.name: example[part.name] for part in session.get_inputs()}
    (actions,) = session.run(["actions"], used)
    expected = np.stack([policy.decide(example).actions for policy in policies], 1)
    if np.isclose(actions, expected, rtol=0, atol=1e-3).mean() < AGREEMENT:
        raise InputError("the ONNX model does not act as the policies do; their networks must be traceable by torch")
    return model, used


def _random_observations(policy: LatentPolicy, space: spaces.Dict, shielded: bool) -> Observation:
    random = np.random.default_rng(0)
    found: Observation = {}
    for key, part in policy.task.space.items():
        shape = (SAMPLES, *(space[key].shape or ()))
        if isinstance(part, spaces.MultiBinary):
            found[key] = (random.random(shape) < 0.1).astype(np.uint8)
            found[key].reshape(SAMPLES, -1)[:, spaces.flatdim(part) :] = 0
        elif is_image(part):
            found[key] = random.integers(256, size=shape, dtype=np.uint8)
        else:
            found[key] = random.standard_normal(shape, np.float32)
    if CLOCK not in found:  # left out of the model unless a policy reads it
        found[CLOCK] = random.integers(100, size=SAMPLES, dtype=np.int32)
    if shielded:
        found[ALLOWED] = random.random((SAMPLES, policy.task.actions)) < 0.8
    return found
