"""Divides a teacher's cell into what the students see and what they must not, as nbgrader does."""

import re
from typing import NamedTuple

from nbformat import NotebookNode

VISIBLE, SOLUTION, HIDDEN, SCHEME = "", "SOLUTION", "HIDDEN TESTS", "MARK SCHEME"

_SPELLINGS = {
    SOLUTION: r"SOLUTIONS?|(MODEL\s+)?ANSWERS?|(YOUR\s+)?CODE\s+HERE",
    HIDDEN: r"HIDDEN\s+TESTS?",
    SCHEME: r"MARK(ING)?\s+SCHEME|RUBRIC",
}
_EDGE = "(?P<edge>BEGIN|START|END|STOP)"
_MARKERS = [
    (kind, re.compile(rf"(?P<indent>\s*)[\W_]*{words}[\W_]*$", re.IGNORECASE))
    for kind, name in _SPELLINGS.items()
    for words in (rf"{_EDGE}\s+({name})", rf"({name})\s+{_EDGE}")
]
_ANSWER_TAGS = {"solution", "answer"}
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


def is_answer_cell(cell: NotebookNode) -> bool:
    """Whether nbgrader's toolbar, or a tag, says that the cell holds an answer."""
    tags = {tag.lower() for tag in cell.metadata.get("tags", ())}
    return has_role(cell, "solution") or bool(tags & _ANSWER_TAGS)


def regions_of(cell: NotebookNode, number: int) -> list[Region]:
    """In an answer cell with no solution markers, all that is not hidden is the solution."""
    try:
        regions = _split(cell.source)
    except ValueError as error:
        raise ValueError(f"its cell {number} {error}") from None
    if is_answer_cell(cell) and all(x.kind != SOLUTION for x in regions):
        answer = [line for x in regions if x.kind == VISIBLE for line in x.lines]
        return [Region(SOLUTION, answer), *(x for x in regions if x.kind != VISIBLE)]
    return regions


def _split(source: str) -> list[Region]:
    regions = [Region(VISIBLE, [])]
    for line in source.split("\n"):
        markers = [(kind, found) for kind, pattern in _MARKERS if (found := pattern.match(line))]
        if not markers:
            if _MISTYPED.search(line):  # it would leak an answer
                raise ValueError(
                    f"has {line.strip()!r}, which is not a marker on a line of its own."
                )
            regions[-1].lines.append(line)
            continue
        kind, marker = markers[0]
        begins = marker["edge"].upper() in ("BEGIN", "START")
        if regions[-1].kind != (VISIBLE if begins else kind):
            raise ValueError(f"has {line.strip()!r} out of turn. Each BEGIN needs its own END.")
        regions.append(Region(kind, [], marker["indent"]) if begins else Region(VISIBLE, []))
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


def solved_cells(teacher: NotebookNode) -> list[str]:
    """The code cells as a student would have them, after answering as the teacher did."""
    return [
        text_of(regions_of(cell, number), VISIBLE, SOLUTION)
        for number, cell in enumerate(teacher.cells, 1)
        if cell.cell_type == "code"
    ]


def text_of(regions: list[Region], *kinds: str) -> str:
    """The lines of the regions of these kinds, with no markers."""
    return "\n".join(line for x in regions if x.kind in kinds for line in x.lines)
