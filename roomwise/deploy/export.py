"""Exporting a controller: the ONNX model, the plan, the map's arrays and the package that runs them."""

import io
import json
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from rooms.errors import InputError
from rooms.protocol import Deployable, Driven, Physical
from roomwise.scenarios.runtime.world import RuledWorld
from roomwise.storage.folder import digest
from roomwise.storage.outputs import PACKAGE, export_hashes, write_output
from roomwise.storage.run import Run
from synthesis.simulation.records import stack
from synthesis.simulation.rollouts import crossing_limit


def export_onnx(run: Run, out: str | Path, force: bool = False) -> list[Path]:
    """Write the policies to `out` and the other files beside it, and return all paths. `force` replaces them."""
    if not (find_spec("onnx") and find_spec("onnxruntime")):
        raise InputError("the export needs onnx and onnxruntime: in the checkout, run pip install '.[onnx]'")
    out = Path(out)
    if out.suffix.lower() != ".onnx":
        raise InputError("--out needs a file that ends in .onnx; the plan and the code go beside it", out)
    files = _files(run, out)
    beside = {path: data for path, data in files.items() if path != out}
    write_output(out, files[out], force=force, inputs=run.code, beside=beside, outdated=_earlier_files(out))
    return list(files)


def _earlier_files(out: Path) -> set[Path]:
    """The side files that an earlier export to `out` wrote, less those since changed or that another export needs."""
    hashes = export_hashes(out)
    if not hashes:
        return set()
    paths = {name: out.parent / PACKAGE / name for name in hashes.keys() - {"model", "arrays"}}
    found = {out.with_suffix(".json")}
    if any(export_hashes(other) for other in out.parent.glob("*.onnx") if other.name != out.name):
        paths = {}
    elif "__init__.py" not in hashes:  # release 0.1 recorded no hash of it
        found.add(out.parent / PACKAGE / "__init__.py")
    paths["arrays"] = out.with_suffix(".npz")
    return found | {
        path for name, path in paths.items() if path.is_file() and digest(path.read_bytes()) == hashes.get(name)
    }


def _files(run: Run, out: Path) -> dict[Path, bytes]:
    from roomwise.deploy import pilot
    from roomwise.deploy.models import traceable
    from roomwise.deploy.network import policies_to_onnx

    controller, plan, result = run.controller(), run.plan, run.outcome
    if reasons := run.stale():
        raise InputError(f"the plan is stale ({'; '.join(reasons)}); run roomwise certify first", run.path)
    assert plan is not None
    world = run.job().world
    if isinstance(world, Driven):
        raise InputError(f"this run certifies the controller {world.controller}, and has no policy to export", run.path)
    rules = stack(plan.tables)
    names = [plan.policies[index] for index in sorted(set(rules.policy.tolist()))] or list(plan.policies[:1])
    policies = []
    for name in names:
        if (policy := traceable(controller.policies.members[name])) is None:
            raise InputError(f"the policy {name!r} is your own code; set distil = true to export it", run.path)
        policies.append(policy)
    shielded = isinstance(world, RuledWorld) and world.settings.mode == "shield"
    wheeled = isinstance(world, Physical)
    if wheeled and isinstance(world, RuledWorld) and (world.settings.visible or shielded):
        raise InputError("a wheeled robot's export cannot follow rules of conduct; train it without them", run.path)
    if wheeled and plan.reactions is not None:
        raise InputError("a wheeled robot's export needs a plan made with planner.classes = false", run.path)
    model, inputs = policies_to_onnx(policies, world.observation_space, shielded or wheeled)

    package = out.parent / PACKAGE
    files = {out: model, package / "__init__.py": Path(pilot.__file__).read_bytes()}
    hashes = {"model": digest(model), "__init__.py": digest(files[package / "__init__.py"])}
    if isinstance(world, Deployable):
        arrays, modules = world.deployment(sorted(set(rules.target.tolist())))
        np.savez_compressed(packed := io.BytesIO(), **arrays)  # type: ignore[arg-type]
        files[out.with_suffix(".npz")], hashes["arrays"] = packed.getvalue(), digest(packed.getvalue())
        for module in modules:
            name = f"{pilot.ONBOARD}/{module.name}" if wheeled else module.name
            files[package / name] = module.read_bytes()
            hashes[name] = digest(files[package / name])
    conduct = None  # the scenarios as one automaton, where the policies depend on it
    if isinstance(world, RuledWorld) and (world.settings.visible or shielded):
        conduct = {key: np.asarray(value).tolist() for key, value in asdict(world.automaton()).items()}
    about = {
        "format": pilot.FORMAT,
        "runner": "Robot" if wheeled else "Pilot",
        "certified": result and asdict(result.certified),
        "identity": run.identity(),
        "conditions": result and result.conditions,
        "max_crossings": crossing_limit(plan),
        "actions": list(world.actions),
        "inputs": {key: {"type": value.dtype.name, "shape": value.shape[1:]} for key, value in inputs.items()},
        "policies": names,
        "hashes": hashes,
        "plan": json.loads(plan.to_json()),
        "conduct": conduct,
    }
    return files | {out.with_suffix(".json"): json.dumps(about).encode()}
