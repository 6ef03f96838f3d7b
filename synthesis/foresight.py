"""How much a policy's bits foretell about the end of a crossing."""

import numpy as np

from synthesis.attempts import Steps
from synthesis.crossings import locate
from synthesis.results import Foresight

_SHRINKAGES = (1, 4, 16, 64, 256, 1024, 4096)
"""How many steps the overall mean is worth in a code's mean. The best is found on the fitting half."""


def foresight(fitting: Steps, held_out: Steps, discount: float, random: np.random.Generator) -> Foresight:
    """How well a table of means, by code or by action, predicts the discounted outcome of held-out steps.

    The random code has the real codes' frequencies, dealt out by chance.
    """
    known, truth = fitting.values(discount), held_out.values(discount)
    return Foresight(
        bits=_error(fitting.code, known, held_out.code, truth),
        action=_error(fitting.action, known, held_out.action, truth),
        random_code=_error(random.permutation(fitting.code), known, random.permutation(held_out.code), truth),
        constant=float(np.mean((truth - known.mean()) ** 2)),
    )


def _error(keys: np.ndarray, known: np.ndarray, asked: np.ndarray, truth: np.ndarray) -> float:
    names = np.unique(keys)
    rows, size = np.searchsorted(names, keys), len(names) + 1

    def tables(rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        """[shrinkage, key], where the last key stands for those never seen."""
        shrinkage = np.array(_SHRINKAGES)[:, None]
        sums = np.bincount(rows, values, size) + shrinkage * values.mean()
        return sums / (np.bincount(rows, minlength=size) + shrinkage)

    half = (len(rows) + 1) // 2
    errors = [np.sum((table[rows[half:]] - known[half:]) ** 2) for table in tables(rows[:half], known[:half])]
    return float(np.mean((tables(rows, known)[np.argmin(errors)][locate(names, asked)] - truth) ** 2))
