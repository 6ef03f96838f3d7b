"""The model checker Storm. No other module imports stormpy."""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from synthesis.models import Model

PRECISION = 1e-10
"""Relative, and guaranteed by a sound solver."""


def reach(model: Model) -> np.ndarray:
    """For each state, the greatest probability of winning."""
    if not model.win.any():
        model.check()
        return np.zeros(model.size)
    # The won state is last: Storm takes ten times as long on a large MDP in which it is first.
    matrix, first = model.closed()
    built = _build(matrix, None if model.first is None else first, {"goal": [model.size + 1]})
    return _check(built, f'P{"" if model.first is None else "max"}=? [F "goal"]')[: model.size].clip(0, 1)


def check(
    matrix: sparse.csr_array, first: np.ndarray | None, labels: Mapping[str, Sequence[int]], query: str
) -> np.ndarray:
    """Each state's answer to a query in Storm's own logic, on a labelled stochastic matrix."""
    Model(matrix, np.zeros(matrix.shape[0]), first).check()
    return _check(_build(matrix, first, labels), query)


def check_file(path: Path, query: str) -> float:
    """The initial state's answer to a query, on a model in a DRN file or, with any other ending, a PRISM file."""
    stormpy = _stormpy()
    if path.suffix == ".drn":
        model = stormpy.build_model_from_drn(str(path))
    else:
        model = stormpy.build_model(stormpy.parse_prism_program(str(path)))
    return float(_check(model, query)[model.initial_states[0]])


@cache
def _stormpy() -> Any:
    import stormpy

    # Storm logs to stdout, where a command's JSON goes.
    stormpy.developer.set_log_level(stormpy.developer.LogLevel.OFF)
    return stormpy


def _build(matrix: sparse.csr_array, first: np.ndarray | None, labels: Mapping[str, Sequence[int]]) -> Any:
    stormpy = _stormpy()
    choices, size = matrix.shape
    grouped = first is not None
    builder = stormpy.datastructures.SparseMatrixBuilder[float](
        choices, size, matrix.nnz, True, grouped, size * grouped
    )
    rows = np.repeat(np.arange(choices), np.diff(matrix.indptr))
    groups = [] if first is None else first[:-1].tolist()
    builder.add_next_values(rows.tolist(), matrix.indices.tolist(), matrix.data.tolist(), groups)
    labelling = stormpy.models.StateLabeling(size)
    for label, states in {"init": [0], **labels}.items():
        labelling.add_label(label)
        labelling.set_states(label, stormpy.datastructures.BitVector(size, list(states)))
    components = stormpy.models.SparseModelComponents[float](builder.build(), labelling)
    return (stormpy.models.SparseMdp if grouped else stormpy.models.SparseDtmc)[float](components)


def _environment() -> Any:
    stormpy = _stormpy()
    # A bare Environment() stops when values change little, which can be far from the answer.
    environment = stormpy.environments.sound()
    solver = environment.solver()
    for method in (solver.min_max(), solver.native()):
        method.precision = stormpy.Rational(PRECISION)
    return environment


def _check(model: Any, query: str) -> np.ndarray:
    stormpy = _stormpy()
    result = stormpy.model_checking(model, stormpy.parse_property(query), environment=_environment())
    return np.array(result.get_finite_value_vector(), np.float64)
