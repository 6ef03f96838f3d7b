"""Partial pooling: a logistic model with random effects, which corrects a prior's log-odds by counts.

Each *level* sorts the cases into groups, such as the legs of one kind or of one room, and each group has an effect. An
effect's prior is normal near 0, so that noise moves nothing far, and has exponential tails, so that a few failures
more than expected overrule a prior that is badly wrong.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse
from scipy.special import expit

_TAIL = 2.0
"""The slope of the log prior in its tails: the most events by which the fit can differ from a group's count."""
_USUAL_GROUPS = 2.0
"""As how many well-sampled groups the first guess at a dispersion counts."""


class Grouping(NamedTuple):
    groups: np.ndarray
    """[case]: its group, or -1 for none."""
    deviation: float
    """Of the effects' prior, in log-odds."""


class PooledOdds:
    """The posterior of an event's chance in each case, by its mode and a diagonal Laplace approximation.

    `prior` (log-odds), `trials` and `events` are [case].
    """

    def __init__(self, prior: np.ndarray, levels: Sequence[Grouping], trials: np.ndarray, events: np.ndarray) -> None:
        self._design = sparse.hstack([_indicators(level.groups) for level in levels], format="csr")
        deviations = np.concatenate([np.full(level.groups.max() + 1, level.deviation) for level in levels])
        seen = np.flatnonzero(trials)
        design = self._design[seen]
        used = np.unique(design.indices)
        effects = np.zeros(len(deviations))
        if len(used):
            effects[used] = _mode(design[:, used], prior[seen], deviations[used], trials[seen], events[seen])
        self._logits = prior + self._design @ effects
        self.chances = expit(self._logits)
        # The levels explain the same counts, so each gets a share of the uncertainty that those leave.
        information = len(levels) * (self._design.T @ (trials * self.chances * (1 - self.chances)))
        self._variances = 1 / (deviations**-2 + information)

    def draw(self, random: np.random.Generator) -> np.ndarray:
        """[case]: chances drawn from the posterior."""
        return expit(self._logits + self._design @ random.normal(0, np.sqrt(self._variances)))

    def doubt(self) -> np.ndarray:
        """[case]: about the standard deviation of the chance."""
        return np.sqrt(self._design @ self._variances) * self.chances * (1 - self.chances)


def dispersion(chances: np.ndarray, groups: np.ndarray, trials: np.ndarray, events: np.ndarray) -> float:
    """The standard deviation, in log-odds, of the groups' departures from `chances`, less what sampling explains.

    All arguments are [case]. It is a moment estimate (DerSimonian and Laird, 1986), which is 1 with no trials.
    """
    excess = np.bincount(groups, events - trials * chances)
    variance = np.bincount(groups, trials * chances * (1 - chances))
    weights = (1 + variance) ** -2
    squares = (weights * (excess**2 - variance)).sum() + _USUAL_GROUPS
    return float(np.sqrt(max(squares, 0) / ((weights * variance**2).sum() + _USUAL_GROUPS)))


def _indicators(groups: np.ndarray) -> sparse.csr_array:
    cases = np.flatnonzero(groups >= 0)
    return sparse.csr_array((np.ones(len(cases)), (cases, groups[cases])), shape=(len(groups), groups.max() + 1))


def _mode(
    design: sparse.csr_array, prior: np.ndarray, deviations: np.ndarray, trials: np.ndarray, events: np.ndarray
) -> np.ndarray:
    """The effects that minimise the binomial deviance plus a pseudo-Huber penalty, which is convex."""
    transposed, knee = design.T.tocsr(), _TAIL * deviations**2
    typical = (events / trials + expit(prior)) / 2
    scale = (deviations**-2 + transposed @ (trials * typical * (1 - typical))) ** -0.5

    def loss(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        effects = scaled * scale
        logits, sizes = prior + design @ effects, np.hypot(effects, knee)
        value = (trials * np.logaddexp(0, logits) - events * logits).sum() + _TAIL * (sizes - knee).sum()
        return value, (transposed @ (trials * expit(logits) - events) + _TAIL * effects / sizes) * scale

    options = {"maxiter": 300, "ftol": 1e-10, "gtol": 1e-3}
    return optimize.minimize(loss, np.zeros(len(scale)), jac=True, method="L-BFGS-B", options=options).x * scale
