"""Divides a teacher's cell into what the students see and what they must not, as nbgrader does."""

import re
from typing import NamedTuple

from nbformat import NotebookNode

VISIBLE, SOLUTION, HIDDEN, SCHEME = "", "SOLUTION", "HIDDEN TESTS", "MARK SCHEME"

_KINDS = {"S": SOLUTION, "H": HIDDEN, "M": SCHEME}
_MARKER = re.compile(
    r"(\s*)[\W_]*(BEGIN|END)\s+(SOLUTION|HIDDEN\s+TESTS?|MARK(?:ING)?\s+SCHEME)[\W_]*$",
    re.IGNORECASE,
)
_ROUGHLY = r"(BEGIN|END)[\s_-]*(SOL|HID|MARK(ING)?[\s_-]*SC)"
_MISTYPED = re.compile(rf"(?<![A-Za-z]){_ROUGHLY}|(?i:([#*-]|==)\s*{_ROUGHLY})")


class Region(NamedTuple):
    kind: str
    lines: list[str]  # without the markers
    indent: str = ""  # of its markers

    @property
    def text(self) -> str:
        return "\n".join(self.lines)


def has_role(cell: NotebookNode, role: str) -> bool:
    """Whether nbgrader's toolbar has made it a "solution", "grade", "task" or "locked" cell."""
    return bool(cell.metadata.get("nbgrader", {}).get(role))


def regions_of(cell: NotebookNode, number: int) -> list[Region]:
    """In a solution cell with no solution markers, all that is not hidden is the solution."""
    try:
        regions = _split(cell.source)
    except ValueError as error:
        raise ValueError(f"its cell {number} {error}") from None
    if has_role(cell, "solution") and all(x.kind != SOLUTION for x in regions):
        answer = [line for x in regions if x.kind == VISIBLE for line in x.lines]
        return [Region(SOLUTION, answer), *(x for x in regions if x.kind != VISIBLE)]
    return regions


def _split(source: str) -> list[Region]:
    regions = [Region(VISIBLE, [])]
    for line in source.split("\n"):
        marker = _MARKER.match(line)
        if marker is None:
            if _MISTYPED.search(line):  # it would leak an answer
                raise ValueError(
                    f"has {line.strip()!r}, which is not a marker on a line of its own."
                )
            regions[-1].lines.append(line)
            continue
        begins = marker[2].upper() == "BEGIN"
        kind = _KINDS[marker[3][0].upper()]
        if regions[-1].kind != (VISIBLE if begins else kind):
            raise ValueError(f"has {line.strip()!r} out of turn. Each BEGIN needs its own END.")
        regions.append(Region(kind, [], marker[1]) if begins else Region(VISIBLE, []))
    if regions[-1].kind != VISIBLE:
        raise ValueError(f"has a BEGIN {regions[-1].kind} with no END.")
    return regions


def joined(regions: list[Region]) -> str:
    """A cell's source, with the markers spelt in the one way that nbgrader knows."""
    lines = []
    for kind, inside, indent in regions:
        if kind == VISIBLE:
            lines += inside
        else:
            lines += [f"{indent}### BEGIN {kind}", *inside, f"{indent}### END {kind}"]
    return "\n".join(lines)


def with_answers(regions: list[Region]) -> str:
    """A cell's source as a student would have it, after answering as the teacher did."""
    return "\n".join(line for x in regions if x.kind in (VISIBLE, SOLUTION) for line in x.lines)
