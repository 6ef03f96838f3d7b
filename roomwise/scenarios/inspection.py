"""What `roomwise scenarios check` says of a file of rules."""

from contextlib import closing
from dataclasses import dataclass

import numpy as np

import roomwise
from rooms.errors import InputError
from roomwise.formatting import printable, table
from roomwise.scenarios.compiler.product import RuleCheck, check
from roomwise.scenarios.compiler.tables import CompiledRules, compile_rules
from roomwise.scenarios.language.program import Named, Program, read_program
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
        verdict = f"Faults in {searched}:" if findings else f"No fault in {searched}."
        lines = [f"Events: {', '.join(self.events)}", "", verdict, *findings]
        return "\n".join([table(self.scenarios), "", *map(printable, lines)])


def inspect_rules(file: str, map: str | None = None, env: str | None = None, shielded: bool = False) -> Inspection:
    rules = _compile(read_program(file), map, env)
    sizes = np.diff(rules.starts, append=len(rules.points.after)).tolist()
    rows: list[dict[str, object]] = [
        {"scenario": name, "states": None, "runs": f"as it is: it {rules.doubts[index]}"}
        if index in rules.doubts
        else {"scenario": name, "states": sizes[index], "runs": "as a table"}
        for index, name in enumerate(rules.names)
    ]
    return Inspection(rules.events, rows, check(rules, shielded=shielded))


def _compile(program: Program, map: str | None, env: str | None) -> CompiledRules:
    """Rules that name no actions are taken to be for the default map."""
    if map and env:
        raise InputError("give --map or --env, not both")
    if env:
        with closing(make_batch(env, 1)) as batch:
            return rules_for(program, batch.single_action_space)
    if map or program.actions is None:
        return compile_rules(program, Named(tuple(roomwise.world(map).actions)), SIGNALS)
    return compile_rules(program)
