"""What `diagnose` returns: each fault with its evidence and what to try."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from rlnb.views.markup import BAD, DIM, GOOD, text


class Finding(NamedTuple):
    fault: str
    evidence: str
    advice: str


class LastingFault(Finding):
    """One that further training will not mend, so that its advice is a new agent."""

    __slots__ = ()


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """`summary` says how well the agent plays, or why that could not be judged."""

    title: str
    findings: tuple[Finding, ...]
    summary: str

    @property
    def healthy(self) -> bool:
        return not self.findings

    @property
    def faults(self) -> list[str]:
        return [finding.fault for finding in self.findings]

    def __iter__(self) -> Iterator[Finding]:
        return iter(self.findings)

    def __len__(self) -> int:
        return len(self.findings)

    def _lines(self) -> Iterator[tuple[str, str]]:
        yield self.title, "font-weight:600"
        if self.summary:
            yield self.summary, ""
        for fault, evidence, advice in self.findings:
            yield (
                f"✗ {fault[0].upper()}{fault[1:]}",
                f"font-weight:600;color:{BAD};margin-top:0.4em",
            )
            yield f"  {evidence}", "margin-left:1.2em"
            yield f"  Try: {advice}", "margin-left:1.2em"
        if self.healthy:
            yield "✓ None of the usual faults shows in the history.", f"color:{GOOD}"
        else:
            yield (
                "To find by experiment which change helps, run rlnb.advise(agent).",
                f"color:{DIM};margin-top:0.4em",
            )

    def __repr__(self) -> str:
        return "\n".join(line for line, _ in self._lines())

    def _repr_html_(self) -> str:
        return "".join(text(*line) for line in self._lines())
