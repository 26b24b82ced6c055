"""Refuses a cell that seems to keep something from students in a way that rlnb does not follow.

There is no telling how far such a secret reaches, so it is never cut out on a guess.
"""

import re

from nbformat import NotebookNode

from rlnb.course.regions import SOLUTION, VISIBLE, Region

_SECRET = r"(SOLUTION|(MODEL[ _-]?)?ANSWER|HIDDEN|RUBRIC|MARK(ING)?[ _-]?SCHEME|CODE HERE)"
_EDGE = r"(BEGIN|START|END|STOP)"
_ALWAYS = [
    rf"\b{_EDGE}( OF)?[ :-]+(YOUR )?{_SECRET}|\b{_SECRET}S?[ :-]+{_EDGE}S?\b",  # amid other words
    rf"^\W*[#*=-]\s*({_EDGE}_{_SECRET}|{_SECRET}_{_EDGE})",
    r"^\W*BEGIN( [A-Z]+)+\W*$",  # a part of any other name
    r"^\W*START ([A-Z ]*[A-Z])\W*$(?=[\s\S]*^\W*(END|STOP) \1\W*$)",
    r"#\s*(SOLUTION|HIDDEN)\b",  # Otter's
    r"(?i)^\W*#\s*hidden tests?\W*$",
    r"#\s*to_remove\b",  # Neuromatch's
    r"(?i)<!--\s*((model )?answer|solution|rubric|mark(ing)? scheme)s?\s*:",
]
# Above a solution that is marked as one, these are only its heading.
_HEADINGS = [
    r"(?i)^\s*#+\s*(@title\s+)?(solution|model answer|rubric|mark(ing)? scheme)s?\W*$",
    r"(?i)^\s*(\*\*|__)(solution|model answer|rubric|mark(ing)? scheme)s?:?(\*\*|__)",
]
_REMOVING_TAG = re.compile(r"(?i)remove[_-]?(cell|input)|instructor|teacher|private")
_SECRET_TAG = re.compile(r"(?i)solution|answer|hidden|rubric|scheme")
_MEND = (
    "Put an answer between ### BEGIN SOLUTION and ### END SOLUTION, and likewise HIDDEN TESTS or a "
    "MARK SCHEME. If students may see it all, reword or delete that."
)


def refuse_leaks(cell: NotebookNode, regions: list[Region], number: int) -> None:
    """Looks only at what the students would get of the cell."""
    visible = "\n".join(x.text for x in regions if x.kind == VISIBLE)
    if not visible.strip():
        return
    has_secrets = any(x.kind != VISIBLE for x in regions)
    for tag in cell.metadata.get("tags", ()):
        if _REMOVING_TAG.search(tag) or (_SECRET_TAG.search(tag) and not has_secrets):
            raise ValueError(f"students would see its cell {number}, tagged {tag!r}. {_MEND}")

    has_answer = any(x.kind == SOLUTION for x in regions)
    only_a_heading = has_secrets and (has_answer or "\n" not in visible.strip())
    for pattern in _ALWAYS if only_a_heading else _ALWAYS + _HEADINGS:
        if found := re.search(pattern, visible, re.MULTILINE):
            raise ValueError(
                f"students would see its cell {number}, which has {found[0].strip()!r}. {_MEND}"
            )
