"""Latent Markov chains estimated from counts: one for each leg, over whole crossings, all checked at once in Storm."""

import json
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import safetensors.numpy
from scipy import sparse

from rooms.protocol import NONE
from synthesis.mdp import storm
from synthesis.mdp.models import MarkovModel
from synthesis.plan import Plan
from synthesis.simulation.estimates import Estimates, Evidence
from synthesis.simulation.legs import Legs
from synthesis.simulation.records import Crossings, Rollouts, Traces, distinct, locate, offsets, select, spread
from synthesis.verification.labels import CodeCounts, LabelCounts

if TYPE_CHECKING:
    from latent.crossings.model import CrossingModel

PHASE = 8
"""A chain's state is a code and a phase, which counts these many steps. With codes alone a chain forgets how long a
crossing has lasted, spreads its durations too widely, and so overstates the discounted value."""

_CODE_BITS = 32


class States(NamedTuple):
    """The states of all chains, as columns sorted by leg, phase and code."""

    leg: np.ndarray
    phase: np.ndarray
    code: np.ndarray
    entrance: np.ndarray
    """The chance that a crossing of the leg begins here."""
    visits: np.ndarray


class Links(NamedTuple):
    """Transitions, as columns sorted by `state` and `to`."""

    state: np.ndarray
    to: np.ndarray
    chance: np.ndarray


@dataclass(frozen=True, eq=False)
class LatentChain:
    """One leg's chain."""

    codes: np.ndarray
    phases: np.ndarray
    entrance: np.ndarray
    visits: np.ndarray
    matrix: sparse.csr_array
    exits: np.ndarray
    """The exits that it can end in, and `NONE` for the loss of the last life."""
    outcomes: np.ndarray
    """[state, one of those exits]: the chance of ending there in one step."""


@dataclass(frozen=True, eq=False)
class Chains:
    states: States
    inner: Links
    """From state to state."""
    ends: Links
    """From a state to an exit, or to `NONE`."""

    @classmethod
    def fit(cls, legs: Legs, crossings: Crossings, traces: Traces) -> "Chains":
        """The maximum-likelihood chains of the legs that `crossings` took, from their `traces`."""
        taken = legs.taken(crossings)
        crossing, step = spread(crossings.traced)
        columns = (taken[crossing], step // PHASE, traces.code)
        rows, state = distinct(*columns)
        visits = np.bincount(state)
        leg, phase, code = (column[rows] for column in columns)
        entrance = np.bincount(state[step == 0], minlength=len(rows)) / np.bincount(taken)[leg]

        def links(sources: np.ndarray, ends: np.ndarray) -> Links:
            rows, group = distinct(sources, ends)
            return Links(sources[rows], ends[rows], np.bincount(group) / visits[sources[rows]])

        goes_on = step[1:] > 0
        inner = links(state[:-1][goes_on], state[1:][goes_on])
        ends = links(state[offsets(crossings.traced)[1:] - 1], crossings.exit)
        return cls(States(leg, phase, code, entrance, visits), inner, ends)

    def chain(self, leg: int) -> LatentChain:
        """The chain of the leg with this index. It has no states if the leg was never sampled."""
        low, high = np.searchsorted(self.states.leg, [leg, leg + 1])
        states, size = select(self.states, np.arange(low, high)), high - low
        inner, ends = (
            select(links, np.arange(*np.searchsorted(links.state, [low, high]))) for links in (self.inner, self.ends)
        )
        matrix = sparse.csr_array((inner.chance, (inner.state - low, inner.to - low)), shape=(size, size))
        exits, column = np.unique(ends.to, return_inverse=True)
        outcomes = np.zeros((size, len(exits)))
        outcomes[ends.state - low, column] = ends.chance
        return LatentChain(states.code, states.phase, states.entrance, states.visits, matrix, exits, outcomes)

    def estimates(self, counted: Evidence, discount: float) -> Estimates:
        """Each leg's chance and value of each exit, from Storm. The durations are shared out as in `counted`."""
        states, size = self.states, len(self.states.leg)
        ends = select(self.ends, self.ends.to != NONE)
        rows, outcome = distinct(states.leg[ends.state], ends.to)
        leg = states.leg[ends.state[rows]]
        # One query asks every leg about its first exit, the next about its second, and so on.
        rank = np.arange(len(leg)) - np.searchsorted(leg, leg)
        matrix = sparse.csr_array((self.inner.chance, (self.inner.state, self.inner.to)), shape=(size, size))
        chance, value = np.zeros((2, len(leg)))
        for turn in range(rank.max(initial=-1) + 1):
            asked = rank[outcome] == turn
            live = np.flatnonzero(np.isin(states.leg, leg[rank == turn]))
            win = np.bincount(ends.state[asked], ends.chance[asked], size)
            model = MarkovModel(matrix[live][:, live], win[live])
            for answers, version in ((chance, model), (value, model.discounted(discount))):
                weighted = storm.reach(version) * states.entrance[live]
                answers[rank == turn] = np.bincount(states.leg[live], weighted)[leg[rank == turn]]
        chance /= np.maximum(np.bincount(leg, chance), 1)[leg]
        seen = counted.estimates
        group = distinct(seen.leg, seen.exit)[1]
        return seen._replace(
            chance=seen.chance / np.bincount(group, seen.chance)[group] * chance[group],
            value=np.minimum(value, chance)[group] * seen.value / np.bincount(group, seen.value).clip(1e-300)[group],
        )

    def likelihoods(self, legs: Legs, crossings: Crossings, traces: Traces) -> tuple[np.ndarray, np.ndarray]:
        """The chance that the chains give to each crossing's first state, and to where each step led."""
        crossing, step = spread(crossings.traced)
        states, width = self.states, max(len(self.states.leg), len(legs.graph.exits)) + 2
        phases = int(max(states.phase.max(initial=0), step.max(initial=0) // PHASE)) + 1

        def look_up(keys: np.ndarray, chances: np.ndarray, wanted: np.ndarray) -> np.ndarray:
            return np.append(chances, 0)[locate(keys, wanted)]

        def key(leg: np.ndarray, phase: np.ndarray, code: np.ndarray) -> np.ndarray:
            return ((leg * phases + phase) << _CODE_BITS) + code

        wanted = key(legs.taken(crossings)[crossing], step // PHASE, traces.code)
        state = locate(key(states.leg, states.phase, states.code), wanted)
        steps = look_up(self.inner.state * width + self.inner.to, self.inner.chance, state * width + np.roll(state, -1))
        last = offsets(crossings.traced)[1:] - 1
        ends = self.ends
        steps[last] = look_up(ends.state * width + ends.to, ends.chance, state[last] * width + crossings.exit)
        return np.append(states.entrance, 0)[state[step == 0]], steps


@dataclass(frozen=True, eq=False)
class LegModels:
    """All that is known of each leg: its latent chain, and its estimated distribution of exits and durations."""

    choices: np.ndarray
    """[3, leg]: the entrance, target and policy."""
    estimates: Estimates
    crossings: np.ndarray
    """For each leg, how many crossings its chain was refitted to."""
    chains: Chains
    model: "CrossingModel | None" = None
    """The crossing model, refined on this map if it was sampled. None in a run of 0.1.0, and for a recalled plan."""
    sample: Crossings | None = None
    """The crossings that it was refined on. They are not stored."""
    label_names: tuple[str, ...] = ()
    labels: LabelCounts | None = None
    """Of the world's own labels, where it has any and was sampled."""
    codes: CodeCounts | None = None
    """Where the map was sampled, unless by 0.1.0."""

    @classmethod
    def fit(cls, legs: Legs, sample: Rollouts, discount: float) -> "LegModels":
        """From a sample with traces. Values are discounted by `discount` per step."""
        assert sample.traces is not None
        chains = Chains.fit(legs, sample.crossings, sample.traces)
        counted = Evidence.of(legs, sample.crossings, discount)
        # A chain knows nothing of the steps that a trace leaves out, and so would overstate the value.
        estimates = counted.estimates if sample.shortened.any() else chains.estimates(counted, discount)
        return cls(legs.columns, estimates, counted.crossings, chains, codes=CodeCounts.of(sample))

    @classmethod
    def unsampled(cls, legs: Legs, estimates: Estimates) -> "LegModels":
        """Estimates with no chains behind them."""
        empty = np.zeros(0, np.int64)
        chains = Chains(States(*[empty] * 5), Links(*[empty] * 3), Links(*[empty] * 3))
        return cls(legs.columns, estimates, np.zeros(len(legs), np.int64), chains)

    def legs(self, plan: Plan) -> Legs:
        return Legs(plan.graph, plan.policies, *self.choices)


def dump(models: LegModels) -> bytes:
    """The models as a safetensors file."""
    tables: dict[str, Any] = {"estimates": models.estimates, **vars(models.chains)}
    arrays = {"choices": models.choices, "crossings": models.crossings}
    if models.codes:
        tables["codes"] = models.codes
    if models.labels:
        tables["labels"], arrays["label_names"] = (
            models.labels,
            np.frombuffer(json.dumps(models.label_names).encode(), np.uint8),
        )
    for name, table in tables.items():
        arrays |= {f"{name}.{field}": column for field, column in table._asdict().items()}
    narrow = {name: np.ascontiguousarray(a, np.int32 if a.dtype.kind == "i" else None) for name, a in arrays.items()}
    if models.model:
        narrow["model"] = np.frombuffer(models.model.to_bytes(), np.uint8)
    return safetensors.numpy.save(narrow)


def load(data: bytes) -> LegModels:
    """The inverse of `dump`. Raises ValueError for any other data."""
    try:
        stored = safetensors.numpy.load(data)
        arrays = {name: array.astype(np.int64) if array.dtype.kind == "i" else array for name, array in stored.items()}

        # Release 0.1.0 had no contexts.
        arrays = dict.fromkeys(("estimates.before", "estimates.after"), 0 * arrays["estimates.leg"]) | arrays

        def table(kind: Any, name: str) -> Any:
            return kind(*(arrays[f"{name}.{field}"] for field in kind._fields))

        chains = Chains(table(States, "states"), table(Links, "inner"), table(Links, "ends"))
        model = None
        if "model" in arrays:
            from latent.crossings.model import CrossingModel

            model = CrossingModel.from_bytes(arrays["model"].tobytes())
        models = LegModels(arrays["choices"], table(Estimates, "estimates"), arrays["crossings"], chains, model)
        if "codes.code" in arrays:
            models = replace(models, codes=table(CodeCounts, "codes"))
        if "label_names" not in arrays:
            return models
        names = tuple(json.loads(arrays["label_names"].tobytes()))
        return replace(models, label_names=names, labels=table(LabelCounts, "labels"))
    except (KeyError, safetensors.SafetensorError) as error:
        raise ValueError(f"not a survey ({error})") from None
