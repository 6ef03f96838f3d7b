"""Trained policies as one safetensors file. Everything but the weights is JSON in its metadata."""

import json
from typing import Any

import numpy as np
import safetensors.torch
import torch
from gymnasium import spaces
from torch import Tensor

from latent.crossings.model import CrossingModel
from latent.crossings.risk import RiskEncoder
from latent.dqn.networks import QNetwork
from latent.external.box import BoxNetwork, BoxPolicy
from latent.inputs import is_image
from latent.learned import LatentPolicy
from latent.networks import Veto
from latent.policies import NO_POLICIES, Policies, Trained
from latent.protocol import LearnerFactory, ModelFactory, Task
from latent.settings import LearningSettings
from latent.tabular import QTable
from latent.wae.model import WaeMdp


def describe(space: spaces.Dict) -> dict[str, list[Any]]:
    """All that a policy needs to know of an observation space: each key's kind and shape."""

    def kind(part: spaces.Space) -> str:
        return "bits" if isinstance(part, spaces.MultiBinary) else "image" if is_image(part) else "floats"

    return {key: [kind(part), *map(int, part.shape or ())] for key, part in space.items()}


def _space(described: dict[str, list[Any]]) -> spaces.Dict:
    def part(kind: str, *shape: int) -> spaces.Space:
        if kind == "bits":
            return spaces.MultiBinary(shape)
        return spaces.Box(0, 255, shape, np.uint8) if kind == "image" else spaces.Box(-np.inf, np.inf, shape)

    return spaces.Dict([(key, part(*description)) for key, description in described.items()])


def dump(trained: Trained, half: bool = False) -> bytes:
    """With `half`, the first layers and other large weights are rounded to 16 bits, which changes a few actions."""
    tensors: dict[str, Tensor] = {}
    members = []
    learned = {} if trained.policies.members == NO_POLICIES.members else trained.policies.members
    for number, (name, policy) in enumerate(learned.items()):
        if not isinstance(policy, LatentPolicy):
            raise TypeError(f"the policy {name!r} was not learned here, so it cannot be stored")
        tensors |= {f"{number}.{key}": tensor.contiguous() for key, tensor in policy.tensors().items()}
        task = policy.task
        members.append(
            {
                "name": name,
                "group": trained.policies.groups[name],
                "space": describe(task.space),
                "actions": task.actions,
                "advised": task.advised,
                "clocked": task.clocked,
                "choices": task.choices,
                "settings": task.settings.model_dump(mode="json", exclude={"training": {"device"}}),
                "width": policy.width,
                "on_bits": policy.on_bits,
                "control": [policy.control.size, policy.control.width] if isinstance(policy, BoxPolicy) else None,
                "classes": policy.risk.classes if policy.risk else 1,
            }
        )
    if half:
        tensors |= {key: one.half() for key, one in tensors.items() if one.is_floating_point() and one.numel() > 4096}
    if crossings := trained.policies.model:
        tensors["crossings"] = torch.frombuffer(bytearray(crossings.to_bytes()), dtype=torch.uint8)
    about = {"members": members, "steps": trained.steps, "seconds": trained.seconds, "curves": trained.curves}
    about |= {"inherited": trained.inherited} if trained.inherited else {}
    return safetensors.torch.save(tensors, {"roomwise": json.dumps(about)})


def load(data: bytes, *, learner: LearnerFactory | None = None, model: ModelFactory | None = None) -> Trained:
    """The inverse of `dump`. A learner or a latent model of the user's own needs its factory again."""
    tensors = safetensors.torch.load(data)
    # The file begins with the length of its JSON header. The library reads metadata from paths only.
    header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
    about = json.loads(header["__metadata__"]["roomwise"])
    if not about["members"]:
        return Trained(NO_POLICIES, 0, 0.0)
    members, groups = {}, {}
    for number, member in enumerate(about["members"]):
        settings = LearningSettings.model_validate(member["settings"])
        clocked, choices = member.get("clocked", False), tuple(member.get("choices", ()))
        task = Task(_space(member["space"]), member["actions"], settings, member["advised"], clocked, choices)
        actor = learner(task).actor if learner else QTable(task) if choices else QNetwork(task)
        latent = (model or WaeMdp)(task, member["width"])
        classes = member.get("classes", 1)
        risk = RiskEncoder(member["width"], classes).requires_grad_(False) if classes > 1 else None
        parts = {"actor": actor.eval(), "model": latent} | ({"risk": risk} if risk else {})
        for name, part in parts.items():
            prefix = f"{number}.{name}."
            part.load_state_dict({key.removeprefix(prefix): t for key, t in tensors.items() if key.startswith(prefix)})
        vetoes = (Veto(key, tensors[name]) for key in task.space.spaces if (name := f"{number}.veto.{key}") in tensors)
        policy = LatentPolicy(task, actor, latent, member["width"], member["on_bits"], risk, next(vetoes, None))
        members[member["name"]] = policy
        if member.get("control"):
            control, prefix = BoxNetwork(task.space, *member["control"]), f"{number}.control."
            control.load_state_dict({key: tensors[prefix + key] for key in control.state_dict()})
            members[member["name"]] = BoxPolicy.of(members[member["name"]], control)
        groups[member["name"]] = member["group"]
    crossings = CrossingModel.from_bytes(tensors["crossings"].numpy().tobytes()) if "crossings" in tensors else None
    policies, curves = Policies(members, groups, crossings), tuple(about["curves"])
    return Trained(policies, about["steps"], about["seconds"], curves, about.get("inherited", 0))
