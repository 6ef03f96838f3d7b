"""A policy's own latent chain, which knows no room and ends at the first label, and how much its bits foretell."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from latent.protocol import Label, RoomPolicy
from rooms.protocol import NONE
from synthesis import storm
from synthesis.attempts import Steps
from synthesis.crossings import locate
from synthesis.models import Model
from synthesis.results import Foresight

_NEGLIGIBLE = 1e-6
_SHRINKAGES = (1, 4, 16, 64, 256, 1024, 4096)
"""How many steps the overall mean is worth in a code's mean. The best is found on the fitting half."""


@dataclass(frozen=True, eq=False)
class PolicyChain:
    codes: np.ndarray
    chances: np.ndarray
    """[code, each code and then each `Label`], given that the next code is a listed one."""
    learned: bool

    @classmethod
    def of(cls, policy: RoomPolicy, steps: Steps, most_codes: int) -> "PolicyChain":
        """Over the commonest codes in `steps`: from the policy's network, or from counts if it has none."""
        seen, counts = np.unique(steps.code, return_counts=True)
        codes = np.sort(seen[np.argsort(-counts, kind="stable")[:most_codes]]).astype(np.int64)
        predicted = policy.predict(codes)
        if predicted is None:
            chances = np.zeros((len(codes), len(codes) + len(Label)))
            rows, columns = _cells(codes, steps)
            listed = (rows >= 0) & (columns >= 0)
            np.add.at(chances, (rows[listed], columns[listed]), 1.0)
        else:
            chances = np.where(predicted > _NEGLIGIBLE, predicted, 0).astype(np.float64)
        return cls(codes, chances / chances.sum(axis=1, keepdims=True).clip(_NEGLIGIBLE), predicted is not None)

    def model(self) -> Model:
        size = len(self.codes)
        return Model(sparse.csr_array(self.chances[:, :size]), self.chances[:, size + Label.GOAL])

    def figures(self, codes: np.ndarray, discount: float) -> np.ndarray:
        """[2, code]: the chance of the target and its discounted value, by Storm; 0 for a code that is not listed."""
        model, rows = self.model(), locate(self.codes, codes)
        return np.array([np.append(storm.reach(version), 0)[rows] for version in (model, model.discounted(discount))])

    def losses(self, steps: Steps) -> np.ndarray:
        """For each step, 1 less the chance that the chain gave to what followed."""
        rows, columns = _cells(self.codes, steps)
        return 1 - np.where((rows >= 0) & (columns >= 0), self.chances[rows, columns], 0)


def _cells(codes: np.ndarray, steps: Steps) -> tuple[np.ndarray, np.ndarray]:
    rows = locate(codes, steps.code)
    return rows, np.where(steps.label == NONE, np.roll(rows, -1), len(codes) + steps.label.astype(np.int64))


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
