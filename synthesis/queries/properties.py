"""A PCTL property in Storm's syntax: what it asks, its answer on a model, and what episodes say of it."""

import operator
import re
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from scipy import stats

from rooms.errors import InputError, suggestion
from synthesis.intervals import mean_interval, probability_interval
from synthesis.mdp import storm
from synthesis.mdp.models import LabelledModel

MAX_LENGTH = 1000
MAX_WORK = 10**10
"""The most that a step bound times a model's transitions may be: under a minute."""
_TOP = re.compile(
    r'\s*(?P<kind>P|R)(\{"steps"\})?(min|max)?\s*(=\s*\?|(?P<sign>[<>]=?)\s*(?P<level>\d*\.?\d+(e-?\d+)?))\s*(?P<path>\[.*\])\s*',
    re.DOTALL | re.ASCII,
)
_QUOTED = re.compile(r'"([^"]*)"')
_UNSUPPORTED = {
    # Storm ends the process on a division by zero, and a product would hide a step bound from `MAX_WORK`.
    r"[/*%^]|\b(mod|pow|log)\b": "write each bound as a plain number, with no arithmetic",
    r"\bG\s*[<>\[]": 'Storm takes no step bound on G. The chance of G<=9 !"bad" is 1 less that of F<=9 "bad"',
}
_SIGNS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


@dataclass(frozen=True)
class Property:
    kind: str
    """"P" for a probability, or "R" for expected steps."""
    path: str
    """What stands in the outer brackets, with them."""
    threshold: tuple[str, float] | None
    """The comparison, as in `P>=0.9`, or None for `P=?`."""

    @classmethod
    def parse(cls, text: str, labels: Collection[str]) -> "Property":
        """Raises `InputError` unless Storm reads it, and it names none but `labels`."""
        if len(text) > MAX_LENGTH:
            raise InputError(f"the property has {len(text):,} characters; the limit is {MAX_LENGTH:,}")
        if not (found := _TOP.fullmatch(text)):
            raise InputError(
                f"""write the property as P=? [F<=20 "goal"], P>=0.9 [...] or R=? [F "done"], not {text!r}"""
            )
        asked = cls(found["kind"], found["path"], (found["sign"], float(found["level"])) if found["sign"] else None)
        if unknown := sorted(asked.labels - set(labels)):
            raise InputError(f"the model has no label {unknown[0]!r}{suggestion(unknown[0], list(labels))}")
        for word in re.findall(r"\w+", asked._unquoted):
            if word in labels:
                raise InputError(
                    f'a label needs double quotes, as in "{word}"; in a shell, put single ones around it all'
                )
        if asked.kind == "P" and asked.threshold and asked.threshold[1] > 1:
            raise InputError(f"a probability is at most 1, so it cannot be compared with {found['level']}")
        for pattern, advice in _UNSUPPORTED.items():
            if re.search(pattern, asked._unquoted):
                raise InputError(advice)
        storm.parse(asked.text)
        return asked

    @property
    def text(self) -> str:
        return f"{self.kind}=? {self.path}"

    @property
    def labels(self) -> set[str]:
        return set(_QUOTED.findall(self.path.replace('{"steps"}', "")))

    @property
    def _unquoted(self) -> str:
        return _QUOTED.sub("", self.path)

    @property
    def _bounds(self) -> list[int]:
        """Its whole numbers, among which are its step bounds."""
        return [int(number) for number in re.findall(r"(?<![\d.])\d+(?![\d.])", self._unquoted)]

    @property
    def decidable(self) -> bool:
        """Whether one episode decides it: it has no inner probability, reward or condition."""
        return not re.search(r"\b(P|R|T|S|LRA)(min|max)?\b|\|\|", self._unquoted)

    def holds(self, answer: float) -> bool | None:
        return None if self.threshold is None else bool(_SIGNS[self.threshold[0]](answer, self.threshold[1]))

    def values(self, model: LabelledModel) -> np.ndarray:
        """[state]: the answer from each."""
        if (bound := max(self._bounds, default=0)) * model.matrix.nnz > MAX_WORK:
            limit = MAX_WORK // model.matrix.nnz
            raise InputError(f"a step bound of {bound:,} is over the limit of {limit:,} for this model; leave it out")
        return storm.check(model, self.text)

    def answer(self, model: LabelledModel) -> float:
        begins = model.initial > 0
        answer = float(self.values(model)[begins] @ model.initial[begins])
        return min(answer, 1.0) if self.kind == "P" else answer

    def interval(self, values: np.ndarray, delta: float) -> tuple[np.ndarray, bool]:
        """A confidence interval [2] on the truth from independent episodes' `values` [n], and whether it is exact.

        Steps with no bound get Student's interval, which is approximate.
        """
        count = len(values)
        if self.kind == "P":
            return probability_interval(round(values.sum()), count, delta), True
        if re.fullmatch(r"\[\s*C\s*<=\s*\d+\s*\]", self.path):
            most = max(*self._bounds, 1)
            return most * mean_interval(values.mean() / most, count, delta), True
        margin = stats.t.ppf(1 - delta / 2, count - 1) * values.std(ddof=1) / count**0.5
        return (values.mean() + np.array([-margin, margin])).clip(0), False
