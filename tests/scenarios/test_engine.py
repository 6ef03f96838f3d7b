import os
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

import roomwise.scenarios.language.scenario as threads_module
from roomwise.scenarios import (
    Engine,
    Program,
    Scenario,
    ScenarioError,
    all_except,
    automaton,
    check,
    compile_rules,
    every_event,
    play,
    read_program,
    scenario,
    sync,
)

both = pytest.mark.parametrize("tables", [True, False], ids=["compiled", "interpreted"])


def blocked_along(rules, events):
    engine = Engine(rules, 1)
    engine.reset(engine.slots, np.zeros(1, int))
    return [int(engine.act(engine.slots, np.array([rules.events.index(event)])).broken.any()) for event in events]


def requester(name, events, priority=0):
    def body():
        yield sync(request=events, priority=priority)

    return Scenario(name, body)


@both
def test_water_tank_log(tables):
    refill = ["WaterLow", "AddHot", "AddCold", "AddHot", "AddCold", "AddHot", "AddCold"]
    assert play(read_program("water-tank"), ["WaterLow"], tables=tables) == refill
    assert play(read_program("water-tank"), ["WaterLow"] * 2, tables=tables) == refill * 2


@both
def test_third_increase_is_blocked(tables):
    names = {"I": "Increase", "D": "Decrease", "K": "Keep"}
    rules = compile_rules(read_program("aurora"), tables=tables)
    assert blocked_along(rules, [names[letter] for letter in "IIIIIIDIIIIKI"]) == [
        0,
        0,
        1,
        1,
        1,
        1,
        0,
        0,
        0,
        1,
        1,
        0,
        0,
    ]


@both
def test_selection_by_priority_and_by_order(tables):
    parts = [requester("low", ["b", "a"]), requester("high", "c", 2), requester("tie", "d", 2)]
    assert play(Program(parts), tables=tables) == ["c", "d", "b"]
    assert play(Program(parts, selection="order"), tables=tables) == ["b", "c", "d"]


@both
def test_event_sets(tables):
    @scenario
    def gate():
        yield sync(wait=lambda event: event.startswith("open"), block=all_except("opening"))
        yield sync(wait=every_event, block={"a", "b"})

    parts = [requester(event, event) for event in ("a", "b", "c", "opening")]
    assert play(Program([*parts, gate]), tables=tables) == ["opening", "c", "a", "b"]


def test_random_selection_is_even_and_follows_the_seed():
    rules = compile_rules(Program([requester("one", ["a", "b"]), requester("two", ["a", "c"])], selection="random"))

    def first_events(seeds):
        log = []
        engine = Engine(rules, len(seeds), lambda slots, events: log.append(events))
        engine.reset(engine.slots, seeds)
        return log[0]

    seeds = np.arange(3000)
    assert (first_events(seeds)[::-1] == first_events(seeds[::-1])).all()
    counts = Counter(first_events(seeds).tolist())
    assert len(counts) == 3 and all(abs(count - 1000) < 100 for count in counts.values())


def test_the_log_and_the_fingerprint_do_not_depend_on_the_hash_seed(tmp_path):
    (tmp_path / "rules.py").write_text(
        "from roomwise.scenarios import scenario, sync\n"
        "@scenario\ndef spell():\n    left = set('abcdef')\n"
        "    for _ in range(3):\n        left.remove((yield sync(request=left)))\n"
    )
    script = (
        "from roomwise import scenarios as s; p = s.read_program('rules.py'); "
        "print(s.play(p), s.compile_rules(p).fingerprint)"
    )
    outputs = {
        subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    }
    assert len(outputs) == 1 and outputs.pop().startswith(b"['a', 'b', 'c']")


@both
def test_an_error_names_its_scenario_and_line(tables):
    @scenario
    def look_up():
        while True:
            event = yield sync(wait=["a", "b"])
            {"a": 1}[event]

    rules = compile_rules(Program([look_up], actions=["a", "b"]), tables=tables)
    assert blocked_along(rules, "aa") == [0, 0]
    line = look_up.body.__code__.co_firstlineno + 4
    with pytest.raises(ScenarioError, match=f"line {line}: scenario look_up failed: KeyError: 'b'"):
        blocked_along(rules, "ab")
    assert [(finding.kind, finding.events) for finding in check(rules).findings] == [("error", ("b",))]


@both
def test_an_endless_super_step_is_stopped(tables):
    @scenario
    def chatter():
        yield sync(wait="go")
        while True:
            yield sync(request="ping")
            yield sync(request="pong")

    program = Program([chatter], actions=["go"], super_step_limit=50)
    rules = compile_rules(program, tables=tables)
    with pytest.raises(ScenarioError, match="did not end within 50 events.*ping, pong.*chatter"):
        blocked_along(rules, ["go"])
    assert [(finding.kind, finding.events[0]) for finding in check(rules).findings] == [("endless", "go")]


def test_a_super_step_may_use_its_whole_limit():
    assert play(Program([requester("one", "a"), requester("two", "b")], super_step_limit=2)) == ["a", "b"]


def test_a_loop_without_a_yield_is_stopped(monkeypatch):
    monkeypatch.setattr(threads_module, "MAX_LINES", 1000)

    @scenario
    def spin():
        yield sync(request="a")
        while True:
            pass

    with pytest.raises(ScenarioError, match="scenario spin failed: it ran 1,000 lines without a yield"):
        play(Program([spin]))


@pytest.mark.parametrize(
    ("point", "message"),
    [
        (sync(block="Increse"), "blocks 'Increse'.*did you mean 'Increase'"),
        (sync(block="Hot"), "which only the world causes"),
        (sync(wait=[1]), "an event is a string, not 1"),
        (sync(priority=float("nan")), "must be finite"),
        ({"block": "Increase"}, "must yield sync"),
        (sync(wait=lambda event: 1 / 0), "ZeroDivisionError"),
    ],
)
def test_a_bad_statement_is_refused(point, message):
    @scenario
    def faulty():
        yield point

    with pytest.raises(ScenarioError, match=f"scenario faulty.*{message}"):
        compile_rules(Program([faulty], actions=["Increase"]), signals=["Hot"])


def two_guards():
    def guard(event):
        def body():
            yield sync(wait=event)
            yield sync(block=event)

        return Scenario(f"once_{event}", body)

    return compile_rules(Program([guard("a"), guard("b")], actions=["a", "b"]))


def test_the_check_finds_where_every_action_is_blocked():
    found = check(two_guards())
    assert found.complete and found.states == 4
    assert list(map(str, found.findings)) == ["after a, b: every action is blocked, by once_a and once_b"]


def test_a_shield_keeps_the_check_from_states_behind_a_violation():
    @scenario
    def unforgiving():
        yield sync(wait="a", block="a")
        yield sync(block=every_event)

    rules = compile_rules(Program([unforgiving], actions=["a", "b"]))
    assert check(rules).findings and not check(rules, shielded=True).findings


@pytest.mark.parametrize("name", ["aurora", "water-tank"])
def test_shipped_rules_compile_and_have_no_fault(name):
    rules = compile_rules(read_program(name))
    assert not rules.interpreted and check(rules).complete and not check(rules).findings


def test_the_automaton_folds_in_super_steps():
    @scenario
    def relay():
        yield sync(request="ready")
        while True:
            yield sync(wait="a")
            yield sync(request="tick")

    @scenario
    def count():
        while True:
            yield sync(wait="tick")
            yield sync(wait="tick", block="b")

    table = automaton(compile_rules(Program([relay, count], actions=["a", "b"])))
    assert table.start == 0 and table.after.tolist() == [[1, 0], [0, 1]]
    assert table.blocked.tolist() == [[False, False], [False, True]]


def test_a_random_choice_has_no_automaton():
    with pytest.raises(ScenarioError, match="at random"):
        automaton(compile_rules(Program([requester("one", ["a", "b"])], selection="random")))


def test_a_scenario_that_never_wakes_is_named():
    def sleeper():
        yield sync(request="Ready")
        while True:
            yield sync(block="Left")

    def blocker(until):
        def body():
            yield sync(block="Ready", wait=until)

        return Scenario("blocker", body)

    def findings(until):
        program = Program([Scenario("sleeper", sleeper), blocker(until)], actions=("Left", "Right"))
        return check(compile_rules(program)).findings

    (finding,) = findings(until=())
    assert finding.kind == "asleep" and "sleeper never wakes" in str(finding)
    assert findings(until="Right") == ()
