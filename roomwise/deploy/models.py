"""A user's Stable-Baselines3 model with continuous actions as a network that can be traced."""

from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from latent.external.box import BoxPolicy
from latent.external.models import Scale
from latent.external.policies import ExternalPolicy, FittedPolicy
from latent.learned import LatentPolicy
from latent.protocol import Inputs, RoomPolicy


class _ModelControl(nn.Module):
    """What `predict` does, from our inputs: undo their scaling, normalise as in training, act, and clip."""

    def __init__(self, external: ExternalPolicy, space: spaces.Dict, box: spaces.Box) -> None:
        super().__init__()
        assert external.native is not None
        self.policy, self.stages = external.function, external.stages
        units = external.native.native(
            {key: np.ones((1, *(part.shape or ())), np.float32) for key, part in space.items()}
        )
        units = units if isinstance(units, dict) else {None: units}
        self.units = {key: _floats(unit) for key, unit in units.items()}
        self.own, self.bounds = (
            _floats([each.low.ravel(), each.high.ravel()]) for each in (self.policy.action_space, box)
        )

    def forward(self, inputs: Inputs) -> Tensor:
        seen = {
            key: inputs["observation" if key is None else f"observation/{key}"].reshape(-1, *unit.shape[1:]) * unit
            for key, unit in self.units.items()
        }
        for stage in self.stages:
            assert isinstance(stage, Scale)
            seen[stage.key] = ((seen[stage.key] - _floats(stage.mean)) / _floats(stage.deviation)).clamp(
                -stage.clip, stage.clip
            )
        actions = self.policy._predict(seen.get(None, seen), deterministic=True).flatten(1)
        low, high = self.own
        actions = low + (actions + 1) / 2 * (high - low) if self.policy.squash_output else actions.clamp(low, high)
        return actions.clamp(*self.bounds)


def _floats(values: Any) -> Tensor:
    return torch.tensor(np.asarray(values), dtype=torch.float32)


def traceable(policy: RoomPolicy) -> LatentPolicy | None:
    """The policy as networks alone, or None if it is code that a trace cannot follow."""
    if isinstance(policy, LatentPolicy):
        return policy
    if not (isinstance(policy, FittedPolicy) and isinstance(policy.fitted, LatentPolicy)):
        return None
    external = policy.external
    if external.native is None or external.remembers or not hasattr(external.function, "squash_output"):
        return None
    native = external.native.native_space
    parts = native.values() if isinstance(native, spaces.Dict) else [native]
    if isinstance(external.actions, range) or not all(isinstance(p, spaces.Box) and p.dtype.kind == "f" for p in parts):
        return None
    return BoxPolicy.of(policy.fitted, _ModelControl(external, policy.fitted.task.space, external.actions))
