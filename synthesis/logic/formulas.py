"""Reading a formula of co-safe LTL into negation normal form."""

import difflib
import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from rooms.errors import InputError

MAX_LENGTH = 20_000
MAX_DEPTH = 200

_NAME = re.compile(r"\w+(?:[.-]\w+)*")
_TOKEN = re.compile(rf'"[^"]*"|{_NAME.pattern}|->|&&|\|\||\S')
_SPELLINGS = {"&&": "&", "||": "|", "~": "!", "True": "true", "TRUE": "true", "False": "false", "FALSE": "false"}
_PREFIX = ("!", "F", "G", "X")
_BINDING = {"->": 1, "|": 2, "&": 3, "U": 4, "W": 4, "R": 4}
_TIGHTEST = 5
_RESERVED = {*_SPELLINGS, *_PREFIX, *_BINDING, "true", "false"}
_DUALS = {"&": "|", "|": "&", "true": "false", "false": "true", "F": "G", "G": "F", "U": "R", "R": "U", "X": "X"}
_DUALS |= {"label": "not", "not": "label", "W": "W"}


@dataclass(frozen=True, eq=False)
class Formula:
    """Equal subformulas of one parse are one object, so they compare and hash by identity."""

    operator: str
    """One of true, false, label, not, &, |, X, F and U."""
    parts: tuple["Formula", ...] = ()
    label: str = ""

    def __str__(self) -> str:
        if self.label:
            return self.label if self.operator == "label" else f"!{self.label}"
        parts = [f"({part})" if len(part.parts) > 1 else str(part) for part in self.parts]
        return f" {self.operator} ".join(parts) if len(parts) > 1 else " ".join([self.operator, *parts])

    def bracketed(self) -> str:
        """Text that means the same whichever way the operators bind. Storm's F and X bind more loosely than ours."""
        if self.label:
            name = self.label if _NAME.fullmatch(self.label) and self.label not in _RESERVED else f'"{self.label}"'
            return name if self.operator == "label" else f"!{name}"
        parts = [f"({part.bracketed()})" if part.parts else part.bracketed() for part in self.parts]
        return f" {self.operator} ".join(parts) if len(parts) > 1 else " ".join([self.operator, *parts])


class _Written(NamedTuple):
    """A formula as it was written, with its negations anywhere."""

    operator: str
    offset: int
    parts: tuple["_Written", ...] = ()
    label: str = ""


def parse(text: str, labels: Collection[str]) -> tuple[Formula, frozenset[str]]:
    """The formula, and which of `labels` it names."""
    if len(text) > MAX_LENGTH:
        raise InputError(f"the goal is longer than the limit of {MAX_LENGTH:,} characters")
    parser = _Parser(text, labels)
    written = parser.expression(0, 0)
    if parser.token:
        unmatched = parser.token == ")"
        raise parser.error(
            "this ')' closes nothing" if unmatched else f"expected &, |, -> or U before {parser.token!r}"
        )
    return parser.normal(written, negated=False), frozenset(parser.named)


def reading(text: str, labels: Collection[str]) -> str | None:
    """The formula with brackets that show how it is read, or None if it was written so."""
    bracketed = parse(text, labels)[0].bracketed()
    return None if "".join(bracketed.split()) == "".join(text.split()) else bracketed


class _Parser:
    def __init__(self, text: str, labels: Collection[str]) -> None:
        self.text, self.labels = text, labels
        self.named: set[str] = set()
        self.formulas: dict[tuple[str, tuple[Formula, ...], str], Formula] = {}
        self.tokens = _TOKEN.finditer(text)
        self.advance()

    def advance(self) -> None:
        match = next(self.tokens, None)
        self.token = _SPELLINGS.get(match[0], match[0]) if match else ""
        self.offset = match.start() if match else len(self.text)

    def error(self, cause: str, offset: int | None = None) -> InputError:
        offset = self.offset if offset is None else offset
        left = max(0, offset - 40)
        excerpt = re.sub(r"\s", " ", self.text[left : offset + 40])
        return InputError(f"{cause}\n  {excerpt}\n  {' ' * (offset - left)}^", "the goal", column=offset + 1)

    def expression(self, binding: int, depth: int) -> _Written:
        """What follows, up to an operator that binds less tightly than `binding`."""
        if depth > MAX_DEPTH:
            raise self.error(f"the formula nests deeper than the limit of {MAX_DEPTH}")
        left = self.operand(depth)
        while _BINDING.get(self.token, -1) >= binding:
            operator, offset, parts = self.token, self.offset, [left]
            while self.token == operator:
                self.advance()
                # & and | gather all their operands at once, and the others group to the right.
                parts.append(self.expression(_BINDING[operator] + (operator in "&|"), depth + 1))
            if operator == "->":
                operator, parts[0] = "|", _Written("!", offset, (left,))
            left = _Written(operator, offset, tuple(parts))
            depth += 1
        return left

    def operand(self, depth: int) -> _Written:
        token, offset = self.token, self.offset
        if token in _PREFIX:
            self.advance()
            if self.token == "(":
                return _Written(token, offset, (self.operand(depth),))
            return _Written(token, offset, (self.expression(_TIGHTEST, depth + 1),))
        if token == "(":
            self.advance()
            inner = self.expression(0, depth + 1)
            if not self.token:
                raise self.error("this '(' is never closed", offset)
            if self.token != ")":
                raise self.error(f"expected &, |, ->, U or ')' before {self.token!r}")
        elif token in ("true", "false"):
            inner = _Written(token, offset)
        else:
            inner = _Written("label", offset, label=self.label())
        self.advance()
        return inner

    def label(self) -> str:
        if self.token in _BINDING or not re.match(r'\w|".', self.token):
            raise self.error(f"expected a place, found {self.token!r}" if self.token else "a place is missing here")
        name = self.token.strip('"')
        if name not in self.labels:
            raise self.error(f"there is no place {name!r}; {self.hint(name)}")
        self.named.add(name)
        return name

    def hint(self, name: str) -> str:
        known = sorted(self.labels)
        if name[:1] in _PREFIX and name[1:] in self.labels:
            return f"did you mean '{name[0]} {name[1:]}'?"
        if name.upper() in _PREFIX:
            return f"the operator {name.upper()} is written as a capital"
        if close := difflib.get_close_matches(name.lower(), known, 1):
            return f"did you mean {close[0]!r}?"
        return f"the map has {', '.join(known[:30]) or 'none'}{', ...' if len(known) > 30 else ''}"

    def normal(self, written: _Written, negated: bool) -> Formula:
        if written.operator == "!":
            return self.normal(written.parts[0], not negated)
        operator = _DUALS[written.operator] if negated else written.operator
        if operator in ("G", "R", "W"):
            what = f"a negated {written.operator}" if negated else written.operator
            cause = (
                f"the formula is not co-safe: {what} can need an endless run. To avoid c on the way, write !c U goal"
            )
            raise self.error(cause, written.offset)
        key = (operator, tuple([self.normal(part, negated) for part in written.parts]), written.label)
        return self.formulas.setdefault(key, Formula(*key))
