"""Runs a notebook's cells once, and says what mark that run gives to each exercise."""

import re
from dataclasses import replace

from rlnb.course.exercises import UNANSWERED, WRONG, Mark, Record
from rlnb.course.reading import about
from rlnb.course.slicing import needed_code, single_statements
from rlnb.course.supervising import FATAL, Limits, Outcome, run_cells

NOT_DEFINED = "It is not defined."
SYNTAX_ERRORS = "SyntaxError", "IndentationError", "TabError"
_ASK = "__import__('sys').modules['rlnb.course.notebook_process'].mark_at_the_end"  # sets no name


def run_from_the_top(
    cells: list[str], records: dict[str, Record], whole: bool, limits: Limits
) -> tuple[dict[str, Mark], Outcome]:
    """As a kernel would. An error stops its cell, and the next cell runs."""
    code = "\n".join(cells)
    cells = list(cells if whole else needed_code(cells, records))
    for name in records:
        lost = not re.search(rf"(?m)^[^#\n]*\bmark\(\s*{name}\s*\)", code)
        cells.append(_last_chance(name, if_unmarked=lost))
    outcome = run_cells(cells, records, limits)

    marks = {}
    for name in records:
        mark = _verdict(name, outcome, cells, range(len(cells)))
        trouble = _earlier_trouble(mark, outcome, cells, limits)
        marks[name] = replace(mark, hint=mark.hint + trouble) if trouble else mark
    return marks, outcome


def run_forgivingly(
    cells: list[str], records: dict[str, Record], whole: bool, limits: Limits
) -> tuple[dict[str, Mark], Outcome]:
    """An error stops only its own statement, and what the answers use is run a second time.

    So a failed import does not take the next ones with it, and an import may be in a lower cell.
    """
    statements = single_statements(cells)
    needed = needed_code(statements, records)
    ending = [_last_chance(name, if_unmarked=True) for name in records]
    first = (statements if whole else needed) + ending
    both = first + needed + ending
    outcome = run_cells(both, records, limits)

    marks = {}
    for name in records:
        first_mark = _verdict(name, outcome, both, range(len(first)))
        marks[name] = first_mark or _verdict(name, outcome, both, range(len(first), len(both)))
    return marks, outcome


def code_up_to(mark: Mark, outcome: Outcome) -> list[str]:
    """The cells that led to this very mark of a run. The last of them marks the answer."""
    last = next(cell for cell, x in outcome.marks if x is mark)
    fatal = {cell for cell, (error, _) in outcome.errors.items() if error == FATAL}
    before = ["" if cell in fatal else code for cell, code in enumerate(outcome.cells[:last])]
    if _is_last_chance(outcome.cells[last]):
        return [*before, f"__import__('rlnb').mark({mark.exercise})"]
    return [*before, outcome.cells[last]]


def corrected_below(mark: Mark, outcome: Outcome) -> bool:
    """Whether it is right only at the notebook's end, after a last `rlnb.mark` that was wrong."""
    own = [x for cell, x in outcome.marks if not _is_last_chance(outcome.cells[cell])]
    results = [x.result for x in own if x.exercise == mark.exercise]
    return bool(mark) and results[-1:] == [WRONG]


def _is_last_chance(cell: str) -> bool:
    return cell.startswith(_ASK)


def _last_chance(name: str, if_unmarked: bool) -> str:
    return f"{_ASK}({name!r}, globals(), {if_unmarked})  # mark({name})"


def _verdict(name: str, outcome: Outcome, cells: list[str], span: range) -> Mark:
    """The last mark that those cells showed, or else the error that came in its place."""
    shown = None
    for cell, mark in outcome.marks:
        if cell not in span or mark.exercise != name:
            continue
        was_wrong = shown is not None and shown.result == WRONG
        if mark or not (was_wrong and _is_last_chance(cells[cell])):  # keep the hint that was seen
            shown = mark
    if shown is not None and shown.result != UNANSWERED:
        return shown
    errors = {cell: error for cell, error in sorted(outcome.errors.items()) if cell in span}
    for cell, (error, words) in errors.items():
        if not about(name, cells[cell]):
            continue
        if error in (FATAL, "KeyboardInterrupt") and (shown is None or name in outcome.cut_short):
            return Mark(name, WRONG, words if error == FATAL else "It took too long.")
        if error in SYNTAX_ERRORS or shown is None:
            words = re.sub(r"\(\S+, (line \d+)\)$", r"(\1)", words)  # the file is made up
            return Mark(name, WRONG, f"Its cell stops with {error}: {words}")
    if shown is not None:
        return shown
    for error, words in errors.values():
        if error == FATAL:
            return Mark(name, WRONG, words)
    return Mark(name, UNANSWERED, NOT_DEFINED)


def _earlier_trouble(mark: Mark, outcome: Outcome, cells: list[str], limits: Limits) -> str:
    """What happened in other cells that may explain this mark."""
    hint = ""
    if outcome.errors and "' is not defined" in mark.hint:  # often after a failed import
        cell = min(outcome.errors)
        if not about(mark.exercise, cells[cell]):
            error, words = outcome.errors[cell]
            hint += f"\nBefore that, code cell {cell + 1} stopped with {error}: {words}"
    if outcome.interrupted and not mark:  # the student may have waited for that cell
        hint += f"\nA cell was interrupted after {limits.seconds:g} s. --timeout allows it more."
    return hint
