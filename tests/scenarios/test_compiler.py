"""Tables against the generators that they came from, and both against a plain reading of the method."""

import itertools
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roomwise.scenarios import Engine, Program, Scenario, Sensor, compile_rules, scenario, sync
from roomwise.scenarios.compiler import tables as explorer

ACTIONS, INNER = ("a", "b", "c"), ("x", "y")


def names(pool):
    return st.lists(st.sampled_from(pool), max_size=2, unique=True).map(tuple)


points = st.builds(
    lambda *parts: "sync(request={}, wait={}, block={}, priority={})".format(*parts),
    names(ACTIONS + INNER),
    names(ACTIONS + INNER),
    names(ACTIONS + INNER),
    st.integers(0, 1),
)


def indented(lines):
    return [f"    {line}" for line in lines]


def nestings(block):
    return st.one_of(
        st.builds(lambda first, second: first + second, block, block),
        block.map(lambda body: body + body),
        block.map(lambda body: ["for _ in (0, 0):", *indented(body)]),
        block.map(
            lambda body: ["def part(event):", *indented(body), "yield from part(event)", "yield from part(event)"]
        ),
        st.builds(lambda yes, no: ["if event in 'ax':", *indented(yes), "else:", *indented(no)], block, block),
    )


blocks = st.recursive(points.map(lambda point: [f"event = yield {point}"]), nestings, max_leaves=4)


def build(index, body, forever):
    """Each turn of a loop waits for an action, so that every super step ends."""
    lines = ["while True:", *indented([*body, f"event = yield sync(wait={ACTIONS})"])] if forever else body
    scope = {"sync": sync}
    exec("\n".join(["def body():", "    event = 'a'", *indented(lines)]), scope)
    return Scenario(f"s{index}", scope["body"])


def reference(program, actions):
    """For each action: the scenarios that blocked it, and the events of the super step before it."""
    generators = [one() for one in program.scenarios]
    at = [next(generator) for generator in generators]

    def trigger(event):
        for index, point in enumerate(at):
            if event in point.request + point.wait:
                try:
                    at[index] = generators[index].send(event)
                except StopIteration:
                    at[index] = sync()

    for action in actions:
        log = []
        while enabled := [
            (point.priority, event)
            for point in at
            for event in point.request
            if event in INNER and not any(event in other.block for other in at)
        ]:
            log.append(max(enabled, key=lambda pair: pair[0])[1])
            trigger(log[-1])
        yield [action in point.block for point in at], [action in point.request for point in at], log
        trigger(action)


def observed(rules, runs):
    logs = [[] for _ in runs]

    def listen(slots, events):
        for slot, event in zip(slots, events, strict=True):
            logs[slot] += [rules.events[event]] * int(event >= rules.external)

    engine, seen = Engine(rules, len(runs), listen), [[] for _ in runs]
    engine.reset(engine.slots, engine.slots)
    for actions in zip(*runs, strict=True):
        before, logs[:] = logs[:], [[] for _ in runs]
        compliance = engine.act(engine.slots, np.array([rules.events.index(action) for action in actions]))
        for slot, own in enumerate(seen):
            own.append((compliance.broken[slot].tolist(), compliance.followed[slot].tolist(), before[slot]))
    return seen


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.tuples(blocks, st.booleans()), min_size=1, max_size=3), st.randoms(use_true_random=True))
def test_compiled_and_interpreted_programs_agree(bodies, chance):
    program = Program([build(index, *body) for index, body in enumerate(bodies)], actions=ACTIONS, events=INNER)
    runs = [chance.choices(ACTIONS, k=25) for _ in range(4)]
    compiled = compile_rules(program)
    assert not compiled.interpreted
    expected = [list(reference(program, run)) for run in runs]
    assert observed(compiled, runs) == expected
    assert observed(compile_rules(program, tables=False), runs) == expected


def equal_waits():
    yield sync(wait="a")
    yield sync(wait="a")
    yield sync(block="a")


def once():
    yield sync(wait="a")


def delegating():
    yield from once()
    yield from once()
    yield sync(block="a")


def equal_items():
    for event in ["a", "a"]:
        yield sync(wait=event)
    yield sync(block="a")


def on_the_value_stack():
    count = 1 + len((yield sync(wait="a")))
    total = len((yield sync(wait="a"))) + count
    yield sync(block="a" if total == 3 else ())


def in_a_cell():
    count = 0

    def bump():
        nonlocal count
        count = min(count + 1, 2)
        return count

    yield sync(wait="a")
    while True:
        yield sync(wait="a", block="a" if bump() == 2 else ())


def only_in_the_statement():
    pending = ["a", (), ()]
    while True:
        yield sync(wait="a", block=pending.pop() if pending else "a")


def in_an_iterator():
    for blocked in itertools.chain([(), ()], itertools.repeat("a")):
        yield sync(wait="a", block=blocked)


def blocks_of(rules, count=4):
    return [broken[0] for broken, _, _ in observed(rules, ["a" * count])[0]]


@pytest.mark.parametrize(
    "body", [equal_waits, delegating, equal_items, on_the_value_stack, in_a_cell, only_in_the_statement, in_an_iterator]
)
def test_state_outside_the_locals_is_compiled(body):
    rules = compile_rules(Program([scenario(body)], actions=["a"]))
    assert blocks_of(rules) == [False, False, True, True]
    assert not rules.interpreted or body is in_an_iterator  # Python 3.14 hides the state of itertools.


def test_a_pending_operand_tells_states_apart():
    @scenario
    def pair():
        same = (yield sync(wait=["a", "b"])) == (yield sync(wait=["a", "b"]))
        yield sync(block="a" if same else ())

    rules = compile_rules(Program([pair], actions=["a", "b"]))
    assert not rules.interpreted
    assert [run[-1][0] for run in observed(rules, ["aaa", "baa", "aba", "bba"])] == [[True], [False], [False], [True]]


def test_equivalent_states_are_merged():
    @scenario
    def parity():
        count = 0
        while True:
            yield sync(wait="a", block="a" if count % 2 else ())
            count = (count + 1) % 6

    assert compile_rules(Program([parity], actions=["a"])).memory.shape[1] == 2


def test_an_endless_counter_runs_as_it_is_beside_a_table(monkeypatch):
    monkeypatch.setattr(explorer, "MAX_STATES", 20)

    @scenario
    def late():
        count = 0
        while True:
            yield sync(wait="a", block="a" if count == 30 else ())
            count += 1

    rules = compile_rules(Program([late, scenario(equal_waits)], actions=["a"]))
    assert list(rules.interpreted) == [0]
    assert np.flatnonzero(blocks_of(rules, 40)).tolist() == [30]


def test_a_scenario_that_changes_outside_data_runs_as_it_is_and_trials_leave_no_trace():
    seen = []

    @scenario
    def logger():
        while True:
            seen.append((yield sync(wait="a")))

    @scenario
    def reader():
        while True:
            yield sync(wait="a", block="a" if len(seen) == 2 else ())

    rules = compile_rules(Program([logger, reader], actions=["a"]))
    assert seen == [] and list(rules.interpreted) == [0, 1]
    assert [broken[1] for broken, _, _ in observed(rules, ["aaaa"])[0]] == [False, False, True, False]


def test_a_scenario_that_reads_what_a_sensor_sets_runs_as_it_is():
    level = 0

    def record(observations):
        nonlocal level
        level = observations[0]

    @scenario
    def reader():
        while True:
            yield sync(wait="a", block="a" if level else ())

    assert not compile_rules(Program([reader], actions=["a"])).interpreted
    assert "sensor" in compile_rules(Program([reader], [Sensor("seen", record)], actions=["a"])).interpreted[0]


def test_a_scenario_that_draws_random_numbers_runs_as_it_is():
    @scenario
    def coin():
        while True:
            yield sync(wait="a", block="a" if random.random() < 0.5 else ())

    rules = compile_rules(Program([coin], actions=["a"]))
    assert rules.interpreted == {0: "uses random"}
    assert 20 < sum(blocks_of(rules, 100)) < 80
