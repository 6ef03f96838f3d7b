"""The result of `roomwise scenarios check`: which scenarios compile, and the faults of their product."""

from contextlib import closing
from dataclasses import dataclass

import numpy as np

import roomwise
from rooms.errors import InputError
from roomwise.formatting import printable, table
from roomwise.scenarios.compiler.product import RuleCheck, check
from roomwise.scenarios.compiler.tables import compile_rules
from roomwise.scenarios.language.program import Named, read_program
from roomwise.scenarios.runtime.referee import rules_for
from roomwise.scenarios.runtime.world import SIGNALS
from roomwise.scenarios.training.environments import make_batch


@dataclass(frozen=True)
class Inspection:
    events: tuple[str, ...]
    scenarios: list[dict[str, object]]
    check: RuleCheck

    def __str__(self) -> str:
        findings = [
            f"- {finding}{'' if finding.certain else ' (if that can happen)'}" for finding in self.check.findings
        ]
        searched = f"{'all' if self.check.complete else 'the first'} {self.check.states:,} joint states"
        compliance = f"Faults in {searched}:" if findings else f"No fault in {searched}."
        lines = [f"Events: {', '.join(self.events)}", "", compliance, *findings]
        return "\n".join([table(self.scenarios), "", *map(printable, lines)])


def inspect_rules(file: str, map: str | None = None, env: str | None = None, shielded: bool = False) -> Inspection:
    """Check `file` for the actions of a `map` or Gymnasium `env`. With neither: its own, or the default map's."""
    program = read_program(file)
    if map and env:
        raise InputError("give --map or --env, not both")
    if env:
        with closing(make_batch(env, 1)) as batch:
            rules = rules_for(program, batch.single_action_space)
    elif map or program.actions is None:
        rules = compile_rules(program, Named(tuple(roomwise.world(map).actions)), SIGNALS)
    else:
        rules = compile_rules(program)
    sizes = np.diff(rules.starts, append=len(rules.table.after)).tolist()
    rows: list[dict[str, object]] = [
        {"scenario": name, "states": None, "runs": f"as it is: it {rules.interpreted[index]}"}
        if index in rules.interpreted
        else {"scenario": name, "states": sizes[index], "runs": "as a table"}
        for index, name in enumerate(rules.names)
    ]
    return Inspection(rules.events, rows, check(rules, shielded=shielded))
