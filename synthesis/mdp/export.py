"""Models as PRISM or DRN text. The initial state is 0, and success is labelled "goal"."""

import json
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Literal

import numpy as np
from scipy import sparse

from rooms.errors import InputError
from rooms.graph import RoomGraph
from synthesis.mdp.models import MarkovModel
from synthesis.plan import Plan
from synthesis.planning.product import product_mdp
from synthesis.results import Leg
from synthesis.settings import PlannerSettings
from synthesis.verification.chains import LegModels

Format = Literal["prism", "drn"]


def stitched(
    plan: Plan,
    leg_models: LegModels,
    settings: PlannerSettings,
    format: Format,
    planned: bool = False,
    discounted: bool = False,
) -> str:
    """The stitched MDP, whose `Pmax=? [F "goal"]` is the predicted optimum.

    With `planned`, it is the plan's chain, which gives the predicted probability, or with `discounted` too the value.
    """
    legs, goal = leg_models.legs(plan), plan.goal
    product = product_mdp(legs, leg_models.estimates, goal, settings)
    product = product.follow(plan) if planned else product
    model = product.model(product.transitions.value if discounted else product.transitions.chance)
    names = [_quoted(exit.name) for exit in plan.graph.exits]
    states = [
        f"entrance {names[entrance]}, goal state {state}" + (f", step {elapsed}" if product.tick else "")
        for entrance, state, elapsed in np.column_stack([product.entrance, product.state, product.elapsed])[1:].tolist()
    ]
    choices = [
        f"target {names[legs.target[leg]]}, policy {_quoted(plan.policies[legs.policy[leg]])}"
        for leg in product.leg[1:]
    ]
    title = f"The {'chain of the plan' if planned else 'stitched MDP'} for the goal {_quoted(goal.spec)}"
    model = MarkovModel(model.matrix, model.win) if planned else model
    return write(model, format, title, ["before the start", *states], ["", *choices])


def latent_chain(
    leg_models: LegModels,
    graph: RoomGraph,
    leg: Leg | int,
    format: Format,
    policies: Sequence[str] = (),
    discount: float = 1.0,
) -> str:
    """A leg's chain, in which "goal" is its target. `policies` is the plan's, and is needed where several serve it."""
    index = leg if isinstance(leg, int) else _number(leg_models, graph, leg, policies)
    entrance, target, _ = leg_models.choices[:, index].tolist()
    ends = f"from {_quoted(graph.exits[entrance].name)} to {_quoted(graph.exits[target].name)}"
    chain = leg_models.chains.chain(index)
    if not len(chain.codes):
        raise InputError(f"no crossing {ends} was sampled, so it has no latent chain")
    size = len(chain.codes)
    steps = sparse.vstack([sparse.csr_array(chain.entrance[None]), chain.matrix * discount])
    matrix = sparse.hstack([sparse.csr_array((size + 1, 1)), steps], format="csr")
    model = MarkovModel(matrix, np.append(0, chain.outcomes[:, chain.exits == target].sum(axis=1) * discount))
    states = [f"code {code}, phase {phase}" for code, phase in zip(chain.codes, chain.phases, strict=True)]
    return write(model, format, f"The latent chain {ends}", ["before the entrance", *states], [""] * (size + 1))


def _number(leg_models: LegModels, graph: RoomGraph, leg: Leg, policies: Sequence[str]) -> int:
    numbers = {exit.name: index for index, exit in enumerate(graph.exits)}
    entrance, target, policy = leg_models.choices
    found = (entrance == numbers.get(leg.entrance, -1)) & (target == numbers.get(leg.target, -1))
    if leg.policy in policies:
        found &= policy == policies.index(leg.policy)
    if found.sum() != 1:
        cause = "several policies serve" if found.any() else "the map has no crossing"
        raise InputError(f"{cause} from {leg.entrance!r} to {leg.target!r}")
    return int(found.argmax())


def _quoted(name: str) -> str:
    """On one line and in ASCII, so that a name cannot leave its comment."""
    return json.dumps(name)


def write(model: MarkovModel, format: Format, title: str, states: Sequence[str], choices: Sequence[str]) -> str:
    """The texts become comments. Storm's own writer keeps only 10 digits, and drops a label that is on no state."""
    writers = {"prism": _prism, "drn": _drn}
    if format not in writers:
        raise InputError(f"there is no model format {format!r}; choose prism or drn")
    matrix, first = model.closed()
    bounds, columns, chances = matrix.indptr.tolist(), matrix.indices.tolist(), matrix.data.tolist()
    rows = [list(zip(columns[low:high], chances[low:high], strict=True)) for low, high in pairwise(bounds)]
    kind = "dtmc" if model.first is None else "mdp"
    lines = writers[format](kind, rows, first.tolist(), [*states, "failure", "success"], [*choices, "", ""])
    return "\n".join([f"// {title}", *lines, ""])


_Rows = list[list[tuple[int, float]]]


def _prism(kind: str, rows: _Rows, first: list[int], states: list[str], choices: list[str]) -> Iterator[str]:
    yield from (kind, "", "module roomwise", f"  s : [0..{len(states) - 1}] init 0;")
    for state, about in enumerate(states):
        yield f"  // {about}"
        for choice in range(first[state], first[state + 1]):
            updates = " + ".join(f"{chance!r}:(s'={to})" for to, chance in rows[choice])
            yield f"  [] s={state} -> {updates};" + (f" // {choices[choice]}" if choices[choice] else "")
    yield from ("endmodule", "", f'label "goal" = s={len(states) - 1};', f'label "fail" = s={len(states) - 2};')


def _drn(kind: str, rows: _Rows, first: list[int], states: list[str], choices: list[str]) -> Iterator[str]:
    yield from (f"@type: {kind.upper()}", "@parameters", "", "@reward_models", "")
    yield from ("@nr_states", str(len(states)), "@nr_choices", str(len(rows)), "@model")
    labels = {0: " init", len(states) - 2: " fail", len(states) - 1: " goal"}
    for state, about in enumerate(states):
        yield from (f"// {about}", f"state {state}{labels.get(state, '')}")
        for action, choice in enumerate(range(first[state], first[state + 1])):
            if choices[choice]:
                yield f"// {choices[choice]}"
            yield f"\taction {action}"
            yield from (f"\t\t{to} : {chance!r}" for to, chance in rows[choice])
