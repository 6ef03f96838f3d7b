"""Models as PRISM or DRN text. The initial state is 0, and success is labelled "goal"."""

import json
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
from scipy import sparse

from rooms.errors import InputError
from rooms.graph import RoomGraph
from synthesis.mdp.models import LabelledModel, MarkovModel
from synthesis.plan import Plan
from synthesis.planning.product import product_mdp
from synthesis.queries.latent_mdp import LatentMdp
from synthesis.results import Leg
from synthesis.settings import PlannerSettings
from synthesis.simulation.records import spread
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
    return _write_closed(model, format, title, ["before the start", *states], ["", *choices])


def latent_chain(
    leg_models: LegModels,
    graph: RoomGraph,
    leg: Leg | int,
    format: Format,
    policies: Sequence[str] = (),
    discount: float = 1.0,
) -> str:
    """A leg's counted chain, for runs with no crossing model. `policies` is the plan's, if several serve the leg."""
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
    return _write_closed(model, format, f"The latent chain {ends}", ["before the entrance", *states], [""] * (size + 1))


def stepwise(chain: LabelledModel, format: Format, subject: str) -> str:
    """A chain of `synthesis.queries`, in which a transition is one step of the simulator."""
    return write(chain.rooted(), format, f"The learned model, step by step, of {_quoted(subject)}")


def with_actions(mdp: LatentMdp, table: np.ndarray, names: Sequence[str], format: Format, policy: str) -> str:
    """A policy's learned MDP, in which it takes the action `table[code]`. `names` are the user's labels."""

    def about(code: int, labels: int) -> str:
        held = "".join(f", {_quoted(name)}" for bit, name in enumerate(names) if labels >> bit & 1)
        return f"code {code}{held}, where the policy takes a{table[code]}"

    states = ["before the entrance", *map(about, mdp.codes.tolist(), mdp.labels.tolist())]
    assert mdp.model.first is not None
    state, action = spread(np.diff(mdp.model.first))
    actions = [f"a{one}" if 0 < at < len(states) else "" for at, one in zip(state, action, strict=True)]
    states += [""] * (len(mdp.model.initial) - len(states))
    return write(mdp.model, format, f"The learned MDP of the policy {_quoted(policy)}", states, actions=actions)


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


def _write_closed(model: MarkovModel, format: Format, title: str, states: Sequence[str], choices: Sequence[str]) -> str:
    return write(LabelledModel.of(model), format, title, [*states, "failure", "success"], [*choices, "", ""])


class _PrismCommand(NamedTuple):
    action: str
    about: str
    row: list[tuple[int, float]]


def write(
    model: LabelledModel,
    format: Format,
    title: str,
    states: Sequence[str] = (),
    choices: Sequence[str] = (),
    actions: Sequence[str] = (),
) -> str:
    """A model that begins in state 0. `actions` name its choices, and the other texts become comments.

    Storm's own writer keeps only 10 digits, and drops a label that is on no state.
    """
    writers = {"prism": _prism, "drn": _drn}
    if format not in writers:
        raise InputError(f"there is no model format {format!r}; choose prism or drn")
    model.check()
    matrix, (count, size) = model.matrix.sorted_indices(), model.matrix.shape
    bounds, columns, chances = matrix.indptr.tolist(), matrix.indices.tolist(), matrix.data.tolist()
    rows = [list(zip(columns[low:high], chances[low:high], strict=True)) for low, high in pairwise(bounds)]
    listed = list(map(_PrismCommand, actions or [""] * count, choices or [""] * count, rows))
    by_state = [listed[low:high] for low, high in pairwise(range(size + 1) if model.first is None else model.first)]
    lines = writers[format]("dtmc" if model.first is None else "mdp", model, by_state, states or [""] * size)
    return "\n".join([f"// {title}", *lines, ""])


def _ranges(held: np.ndarray) -> str:
    """The states in which `held` [state] is true, as a PRISM expression."""
    edges = np.flatnonzero(np.diff(held, prepend=False, append=False)).reshape(-1, 2).tolist()
    return " | ".join(f"s={low}" if high == low + 1 else f"(s>={low} & s<{high})" for low, high in edges) or "false"


def _prism(kind: str, model: LabelledModel, choices: list[list[_PrismCommand]], states: Sequence[str]) -> Iterator[str]:
    yield from (kind, "", "module roomwise", f"  s : [0..{len(states) - 1}] init 0;")
    for state, about in enumerate(states):
        if about:
            yield f"  // {about}"
        for choice in choices[state]:
            updates = " + ".join(f"{chance!r}:(s'={to})" for to, chance in choice.row)
            yield f"  [{choice.action}] s={state} -> {updates};" + (f" // {choice.about}" if choice.about else "")
    yield from ("endmodule", "", *(f'label "{name}" = {_ranges(held)};' for name, held in model.labels.items()))
    if model.steps is not None:
        yield from ("", 'rewards "steps"', f"  {_ranges(model.steps)} : 1;", "endrewards")


def _drn(kind: str, model: LabelledModel, choices: list[list[_PrismCommand]], states: Sequence[str]) -> Iterator[str]:
    """DRN knows a label only from a state that has it, so one more state, which cannot be reached, has them all."""
    spare, steps = not all(held.any() for held in model.labels.values()), model.steps
    yield from (f"@type: {kind.upper()}", "@parameters", "", "@reward_models", "" if steps is None else "steps")
    yield from ("@nr_states", str(len(states) + spare), "@nr_choices", str(model.matrix.shape[0] + spare), "@model")
    for state, about in enumerate(states):
        if about:
            yield f"// {about}"
        reward = "" if steps is None else f" [{int(steps[state])}]"
        labels = "".join(f" {name}" for name, held in model.labels.items() if held[state])
        yield f"state {state}{reward}{' init' * (state == 0)}{labels}"
        for number, choice in enumerate(choices[state]):
            if choice.about:
                yield f"// {choice.about}"
            yield f"\taction {choice.action or number}"
            yield from (f"\t\t{to} : {chance!r}" for to, chance in choice.row)
    if spare:
        reward = "" if steps is None else " [0]"
        yield from (f"state {len(states)}{reward} {' '.join(model.labels)}", "\taction 0", f"\t\t{len(states)} : 1.0")
