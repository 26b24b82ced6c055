"""What `check` returns: a line of evidence for each probe."""

from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from rlnb.views.markup import BAD, DIM, GOOD, text


class Result(NamedTuple):
    probe: str
    passed: bool | None  # None if it was not run
    evidence: str


@dataclass(frozen=True, repr=False)
class Report:
    """`idea` is the key of the first thing that is wrong, or None; `explanation` is in words."""

    name: str
    idea: str | None
    explanation: str
    _results: tuple[Result, ...]

    @property
    def passed(self) -> bool:
        return self.idea is None

    @property
    def results(self) -> pd.DataFrame:
        return pd.DataFrame(self._results).set_index("probe")

    def __bool__(self) -> bool:
        return self.passed

    def _lines(self) -> list[tuple[str, str]]:
        marks = {True: ("✓", GOOD), False: ("✗", BAD), None: ("·", DIM)}
        verdict = "passes" if self.passed else f"fails on {self.idea}"
        return [(f"{self.name} {verdict}. {self.explanation}", "")] + [
            (f"{marks[r.passed][0]} {r.probe}: {r.evidence}", marks[r.passed][1])
            for r in self._results
        ]

    def __repr__(self) -> str:
        return "\n".join(line for line, _ in self._lines())

    def _repr_html_(self) -> str:
        return "".join(
            text(line, f"white-space:pre-wrap;color:{colour}" if colour else "font-weight:600")
            for line, colour in self._lines()
        )
