"""The same scenarios and actions in roomwise and in BPpy, for the Aurora benchmark."""

import numpy as np

from benchmarks import Clock
from roomwise import scenarios

EVENTS = ("Decrease", "Keep", "Increase")
BATCH = 1024


def limits(count):
    """Rule i allows an event only so many times in a row."""
    return [(EVENTS[index % 3], 2 + index // 3) for index in range(count)]


def our_rule(event, limit):
    def body():
        run = 0
        while True:
            happened = yield scenarios.sync(wait=EVENTS, block=event if run == limit else ())
            run = min(run + 1, limit) if happened == event else 0

    return scenarios.Scenario(f"{limit} {event}", body)


def ours(count, actions, tables=True):
    """Actions/s and the first slot's violations, for actions [step, slot]."""
    program = scenarios.Program([our_rule(*rule) for rule in limits(count)], actions=EVENTS)
    engine = scenarios.Engine(scenarios.compile_rules(program, tables=tables), actions.shape[1])
    engine.reset(engine.slots, engine.slots)
    with Clock() as clock:
        broken = [engine.act(engine.slots, row).broken.any(1)[0] for row in actions]
    return actions.size / clock.cpu, broken


def theirs(count, actions):
    import bppy

    events = [bppy.BEvent(name) for name in EVENTS]

    @bppy.thread
    def rule(event, limit):
        run = 0
        while True:
            happened = yield bppy.sync(waitFor=events, block=[event] if run == limit else [])
            run = min(run + 1, limit) if happened == event else 0

    threads = [rule(events[EVENTS.index(name)], limit) for name, limit in limits(count)]
    program = bppy.BProgram(threads, event_selection_strategy=bppy.SimpleEventSelectionStrategy())
    program.setup()
    broken = []
    with Clock() as clock:
        for action in actions:
            while (inner := program.next_event()) is not None:
                program.advance_bthreads(program.tickets, inner)
            broken.append(any(events[action] in ticket["block"] for ticket in program.tickets))
            program.advance_bthreads(program.tickets, events[action])
    return len(actions) / clock.cpu, broken


def engine_speeds(steps: int, with_peer: bool) -> list[dict]:
    actions, rows = np.random.default_rng(0).integers(len(EVENTS), size=(steps, BATCH)), []
    for count in (1, 10):
        runs = {
            f"compiled, {BATCH:,} episodes": ours(count, actions),
            "compiled, one episode": ours(count, actions[:, :1]),
            "as they are": ours(count, actions[:, :1], tables=False),
        }
        if with_peer:
            runs["BPpy"] = theirs(count, actions[:, 0].tolist())
        (speed, broken), *_ = runs.values()
        if any(other != broken for _, other in runs.values()):
            raise RuntimeError("the engines disagree on which actions are blocked")
        ratio = {"compiled / BPpy": speed / runs["BPpy"][0]} if with_peer else {}
        rows.append({"scenarios": count, **{name: speed for name, (speed, _) in runs.items()}, **ratio})
    return rows
