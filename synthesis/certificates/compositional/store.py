"""The store of certified room kinds: how every sampled crossing ended, counted by kind, and tied to the policies."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from pydantic import Field, TypeAdapter, ValidationError

from rooms.errors import InputError

SAMPLE_SIZES = tuple(128 * 2**power for power in range(16))
"""The sample sizes at which a tally may stop. Its error budget is split among them, so it may stop at any."""
MAX_STEPS = 10**6
"""A crossing that takes longer counts as failed."""


class Choice(NamedTuple):
    """A leg in the terms of its room's kind. Its crossings have one distribution, whatever the room and the map."""

    kind: str
    entrance: str
    target: str
    policy: str


class CrossingOutcome(NamedTuple):
    exit: str | None
    """None for a failed crossing."""
    steps: Annotated[int, Field(ge=0, le=MAX_STEPS)]
    """Forced steps included; 0 for a failed crossing."""
    hit: bool = False
    broke_rule: bool = False


FAILED = CrossingOutcome(None, 0)


@dataclass
class Tally:
    """The outcome counts of one choice."""

    exits: tuple[str, ...]
    """Every exit of the kind, seen or not."""
    share: float
    """Its part of the store's error budget, fixed before its first crossing."""
    counts: Counter[CrossingOutcome] = field(default_factory=Counter)
    spent: int = 0
    """Simulator steps."""

    @property
    def crossings(self) -> int:
        return self.counts.total()

    @property
    def wanted(self) -> int:
        """The crossings that take it to its next sample size; 0 at the largest."""
        return next((size - self.crossings for size in SAMPLE_SIZES if size > self.crossings), 0)


@dataclass
class KindStore:
    policies: str
    """The fingerprint of the policies that were sampled."""
    attempt: int
    """The attempt that began it. It never has a larger error budget than that attempt had."""
    batches: list[dict[Choice, Tally]] = field(default_factory=list)
    """The choices in the order in which maps brought them. Batch b has 1 / (b (b + 1)) of the error budget."""

    @property
    def tallies(self) -> dict[Choice, Tally]:
        return {choice: tally for batch in self.batches for choice, tally in batch.items()}

    def admit(self, choices: Iterable[tuple[Choice, tuple[str, ...]]]) -> None:
        """Give an empty tally to each choice that has none. Each comes with its kind's exits."""
        known, number = self.tallies, len(self.batches) + 1
        new = {choice: exits for choice, exits in choices if choice not in known}
        if new:
            share = 1 / (number * (number + 1) * len(new))
            self.batches.append({choice: Tally(exits, share) for choice, exits in new.items()})

    def to_json(self) -> str:
        batches = [
            [_Entry(choice, tally.exits, tally.spent, list(tally.counts.items())) for choice, tally in batch.items()]
            for batch in self.batches
        ]
        return TypeAdapter(_File).dump_json(_File(1, self.policies, self.attempt, batches)).decode()

    @classmethod
    def from_json(cls, text: str | bytes, path: str | Path | None = None) -> "KindStore":
        try:
            file = TypeAdapter(_File).validate_json(text)
        except ValidationError as error:
            problem = error.errors()[0]
            place = ".".join(map(str, problem["loc"]))
            raise InputError(f"this is not a store of room kinds: {place} {problem['msg']}", path) from None
        store = cls(file.policies, file.attempt)
        for entries in file.batches:
            store.admit((entry.choice, entry.exits) for entry in entries)
            tallies = store.tallies
            for entry in entries:
                tally = tallies[entry.choice]
                tally.counts, tally.spent = Counter(dict(entry.counts)), entry.spent
                unknown = {outcome.exit for outcome in tally.counts} - {None, *tally.exits}
                if unknown or tally.crossings not in (0, *SAMPLE_SIZES):
                    cause = f"the counts for {entry.choice.entrance} to {entry.choice.target} were changed"
                    raise InputError(f"the store of room kinds is damaged: {cause}", path)
        return store


@dataclass
class _Entry:
    choice: Choice
    exits: tuple[str, ...]
    spent: Annotated[int, Field(ge=0)]
    counts: list[tuple[CrossingOutcome, Annotated[int, Field(ge=1)]]]


@dataclass
class _File:
    format: Literal[1]
    policies: str
    attempt: Annotated[int, Field(ge=1)]
    batches: list[list[_Entry]]
