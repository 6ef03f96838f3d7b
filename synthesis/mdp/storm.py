"""The model checker Storm. No other module imports stormpy."""

import io
import json
import tarfile
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from scipy import sparse

from rooms.errors import InputError
from synthesis.mdp.models import LabelledModel, MarkovModel

PRECISION = 1e-10
"""Relative, and guaranteed by a sound solver."""
SWEEPS = 1000
"""The iteration limit of value iteration. Nearly closed cycles need millions, and are solved directly instead."""


def reach(model: MarkovModel) -> np.ndarray:
    """[state]: the maximal probability of winning, `Pmax=? [F "goal"]`, to the relative error `PRECISION`."""
    if not model.win.any():
        model.check()
        return np.zeros(model.size)
    values, converged = _solve(model)
    if converged:
        return values
    return _solve(model, direct=True)[0] if model.first is None else _iterate_policies(model)


def parse(query: str) -> None:
    """Raises `InputError` unless Storm can read the property."""
    with _refusals(query):
        _stormpy().parse_property(query)


def check(model: LabelledModel, query: str) -> np.ndarray:
    """[state]: the answer to a `P=?` or `R=?` query. The reward is the model's `steps`."""
    model.check()
    labels = {name: np.flatnonzero(held) for name, held in model.labels.items()}
    built = _build(model.matrix.sorted_indices(), model.first, labels, model.steps)
    # A chain that can circle for long is beyond value iteration, and a direct solver is quick on these sparse ones.
    with _refusals(query):
        result = _model_check(built, query, _environment(direct=True))
        return np.array(result.get_finite_value_vector(), np.float64)


@contextmanager
def _refusals(query: str) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, _stormpy().exceptions.StormError) as error:
        cause = " ".join(str(error).partition("Note that")[0].rpartition("Exception: ")[2].replace("^", "").split())
        raise InputError(f"Storm cannot check {query!r}: {cause}") from None


def _solve(model: MarkovModel, direct: bool = False) -> tuple[np.ndarray, bool]:
    """The values, and whether Storm reached `PRECISION`."""
    # The won state is last: Storm takes ten times as long on a large MDP in which it is first.
    matrix, first = model.closed()
    built = _build(matrix, None if model.first is None else first, {"goal": [model.size + 1]})
    result = _model_check(built, 'Pmax=? [F "goal"]', _environment(SWEEPS, direct))
    # Storm gives up in silence, but then leaves out the bounds.
    return np.array(result.get_finite_value_vector()[: model.size]).clip(0, 1), result.has_upper_bounds()


def _iterate_policies(model: MarkovModel) -> np.ndarray:
    """Storm's own policy iteration crashes when given its direct solver, so here it only evaluates each policy."""
    # With a discount, no first choice is a loop that ties with arriving.
    discounted = model.discounted(0.9999)
    chosen = discounted.best(discounted.q_values(_solve(discounted)[0]))
    while True:
        values = _solve(MarkovModel(model.matrix[chosen], model.win[chosen]), direct=True)[0]
        q_values = model.q_values(values)
        best = model.best(q_values)
        better = q_values[best] > q_values[chosen] * (1 + PRECISION / 10) + 1e-300
        if not better.any():
            return values
        chosen = np.where(better, best, chosen)


@cache
def _stormpy() -> Any:
    import stormpy

    # Storm logs to stdout, where a command's JSON goes.
    stormpy.developer.set_log_level(stormpy.developer.LogLevel.OFF)
    return stormpy


def _build(
    matrix: sparse.csr_array,
    first: np.ndarray | None,
    labels: Mapping[str, Sequence[int] | np.ndarray],
    steps: np.ndarray | None = None,
) -> Any:
    """Through a file in Storm's binary UMB format, which loads seven times as fast as Python lists."""
    choices, size = matrix.shape

    def bits(states: Sequence[int] | np.ndarray) -> bytes:
        held = np.zeros(-(-size // 64) * 64, np.bool_)
        held[np.asarray(states, np.int64)] = True
        return np.packbits(held, bitorder="little").tobytes()

    counts = {"states": size, "choices": choices, "branches": matrix.nnz, "players": int(first is not None)}
    counts |= {"initial-states": 1, "observations": 0, "choice-actions": 0, "branch-actions": 0}
    index: dict[str, Any] = {
        "format-version": 1,
        "format-revision": 0,
        "transition-system": {f"#{name}": count for name, count in counts.items()}
        | {"time": "discrete", "branch-probability-type": {"type": "double", "size": 64}},
        "annotations": {
            "aps": {name: {"alias": name, "applies-to": ["states"], "type": {"type": "bool"}} for name in labels}
        },
    }
    if steps is not None:
        reward = {"alias": "steps", "applies-to": ["states"], "type": {"type": "double", "size": 64}}
        index["annotations"]["rewards"] = {"steps": reward}
    files = {
        "index.json": json.dumps(index).encode(),
        "state-to-choices.bin": (np.arange(size + 1) if first is None else first).astype("<u8").tobytes(),
        "state-is-initial.bin": bits([0]),
        "choice-to-branches.bin": matrix.indptr.astype("<u8").tobytes(),
        "branch-to-target.bin": matrix.indices.astype("<u8").tobytes(),
        "branch-to-probability.bin": matrix.data.astype("<f8").tobytes(),
    } | {f"annotations/aps/{name}/states/values.bin": bits(states) for name, states in labels.items()}
    if steps is not None:
        files["annotations/rewards/steps/states/values.bin"] = steps.astype("<f8").tobytes()
    with tempfile.NamedTemporaryFile(suffix=".umb") as file:
        with tarfile.open(fileobj=file, mode="w") as archive:
            for name, data in files.items():
                entry = tarfile.TarInfo(name)
                entry.size = len(data)
                archive.addfile(entry, io.BytesIO(data))
        file.flush()
        return _stormpy().build_model_from_umb(file.name)


def _environment(sweeps: int | None = None, direct: bool = False) -> Any:
    stormpy = _stormpy()
    # A bare Environment() stops when values change little, which can be far from the answer.
    environment = stormpy.environments.sound()
    solver = environment.solver()
    for method in (solver.min_max(), solver.native()):
        method.precision = stormpy.Rational(PRECISION)
        if sweeps:
            method.maximal_number_of_iterations = sweeps
    if direct:
        solver.set_linear_equation_solver_type(stormpy.environments.EquationSolverType.EIGEN)
    return environment


def _model_check(model: Any, query: str, environment: Any) -> Any:
    stormpy = _stormpy()
    return stormpy.model_checking(model, stormpy.parse_property(query), environment=environment)
