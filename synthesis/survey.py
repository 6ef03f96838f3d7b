"""The latent chains of a map's legs with what Storm found in them, and their file."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import safetensors.numpy

from synthesis.chains import Chains, Links, States
from synthesis.crossings import Sample
from synthesis.estimates import Estimates, Evidence
from synthesis.legs import Legs
from synthesis.plan import Plan


@dataclass(frozen=True, eq=False)
class Survey:
    choices: np.ndarray
    """[3, leg]: the entrance, target and policy."""
    estimates: Estimates
    crossings: np.ndarray
    """For each leg, how many crossings its chain was refitted to."""
    chains: Chains

    @classmethod
    def fit(cls, legs: Legs, sample: Sample, discount: float) -> "Survey":
        assert sample.traces is not None
        chains, counted = (
            Chains.fit(legs, sample.crossings, sample.traces),
            Evidence.of(legs, sample.crossings, discount),
        )
        # A chain knows nothing of the steps that a trace leaves out, and so would overstate the value.
        estimates = counted.estimates if sample.shortened.any() else chains.estimates(counted, discount)
        return cls(_choices(legs), estimates, counted.crossings, chains)

    @classmethod
    def unsampled(cls, legs: Legs, estimates: Estimates) -> "Survey":
        """Estimates with no chains behind them."""
        empty = np.zeros(0, np.int64)
        chains = Chains(States(*[empty] * 5), Links(*[empty] * 3), Links(*[empty] * 3))
        return cls(_choices(legs), estimates, np.zeros(len(legs), np.int64), chains)

    def over(self, older: "Survey") -> "Survey":
        """This survey, with the older one's chains for the legs that this one did not sample."""
        crossings = np.where(self.crossings > 0, self.crossings, older.crossings)
        return replace(self, crossings=crossings, chains=self.chains.over(older.chains))

    def legs(self, plan: Plan) -> Legs:
        return Legs(plan.graph, plan.policies, *self.choices)


def _choices(legs: Legs) -> np.ndarray:
    return np.array([legs.entrance, legs.target, legs.policy])


def dump(survey: Survey) -> bytes:
    chains = survey.chains
    tables: dict[str, Any] = {
        "estimates": survey.estimates,
        "states": chains.states,
        "inner": chains.inner,
        "ends": chains.ends,
    }
    arrays = {"choices": survey.choices, "crossings": survey.crossings}
    for name, table in tables.items():
        arrays |= {f"{name}.{field}": column for field, column in table._asdict().items()}
    return safetensors.numpy.save(
        {
            name: np.ascontiguousarray(array, np.int32 if array.dtype.kind == "i" else None)
            for name, array in arrays.items()
        }
    )


def load(data: bytes) -> Survey:
    """Raises ValueError where the data is not a survey."""
    try:
        stored = safetensors.numpy.load(data)
        arrays = {name: array.astype(np.int64) if array.dtype.kind == "i" else array for name, array in stored.items()}

        def table(kind: Any, name: str) -> Any:
            return kind(*(arrays[f"{name}.{field}"] for field in kind._fields))

        chains = Chains(table(States, "states"), table(Links, "inner"), table(Links, "ends"))
        return Survey(arrays["choices"], table(Estimates, "estimates"), arrays["crossings"], chains)
    except (KeyError, safetensors.SafetensorError) as error:
        raise ValueError(f"not a survey ({error})") from None
