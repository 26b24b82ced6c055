"""The tests that a teacher writes as plain code, such as asserts, beside `rlnb.exercise`."""

import ast
import re
import textwrap
from typing import NamedTuple

from IPython.core.inputtransformer2 import TransformerManager
from nbformat import NotebookNode

from rlnb.course.regions import HIDDEN, SOLUTION, VISIBLE, Region, has_role, joined, regions_of

_DEFINITIONS = ast.FunctionDef, ast.ClassDef, ast.Assign, ast.AnnAssign, ast.Import, ast.ImportFrom


class HiddenCode(NamedTuple):
    """What one of the teacher's cells runs after a student's answers."""

    cell: int  # counted from 1
    code: str
    is_test: bool  # or else it only defines what the tests use
    exercise: str | None  # the one whose points depend on it
    whole_cell: bool  # the code is all of the cell, and not just its hidden part


def hidden_tests(teacher: NotebookNode) -> list[HiddenCode]:
    """The teacher's tests and their helpers, in order. It is empty if there is no test.

    `rlnb.exercise` is left out, as it would take the student's answer for the reference.
    """
    found = []
    for number, cell in enumerate(teacher.cells, 1):
        if cell.cell_type == "code" and (code := _hidden_code(cell, number)):
            found.append(code)
    if not any(x.is_test for x in found):
        return []
    # An exercise's test runs with its mark, but a later test may use what it defines.
    with_helpers = []
    for hidden in found:
        if hidden.exercise and hidden is not found[-1] and (helpers := _definitions(hidden.code)):
            with_helpers.append(hidden._replace(code=helpers, is_test=False, exercise=None))
        with_helpers.append(hidden)
    return with_helpers


def _definitions(code: str) -> str:
    statements = ast.parse(_as_python(code)).body
    return "\n".join(ast.unparse(x) for x in statements if isinstance(x, _DEFINITIONS))


def _hidden_code(cell: NotebookNode, number: int) -> HiddenCode | None:
    regions = regions_of(cell, number)
    has_solution = any(x.kind == SOLUTION for x in regions)
    graded = has_role(cell, "grade") and not has_solution
    hidden = [x for x in regions if x.kind == HIDDEN]
    if not (hidden or graded):
        return None

    declared: list[str] = []
    kept = []
    for region in regions:
        if region.kind == HIDDEN:
            kept.append(_without_declarations(region, declared))
        elif region.kind == VISIBLE:
            kept.append(region)
    tests = [x for x in kept if x.kind == HIDDEN and x.text.strip()]
    nested = any(x.text.lstrip("\n")[0].isspace() for x in tests)
    if nested and has_solution:
        raise ValueError(
            f"its cell {number} has a solution and an indented hidden test, which could not run "
            "apart from that solution. Move the test to a cell of its own."
        )
    if graded or nested:
        return HiddenCode(number, joined(kept), True, None, whole_cell=True)
    if not tests:
        return None

    code = "\n".join(x.text for x in tests)
    checks = [x for x in ast.parse(_as_python(code)).body if not isinstance(x, _DEFINITIONS)]
    is_test = bool(checks) or "AUTOTEST" in code
    owned = is_test and len(declared) == 1 and re.search(rf"\b{declared[0]}\b", code)
    return HiddenCode(number, code, is_test, declared[0] if owned else None, whole_cell=False)


def _without_declarations(region: Region, declared: list[str]) -> Region:
    """Cuts out each `rlnb.exercise(...)`, and adds its exercise's name to `declared`."""
    if not re.search(r"\bexercise\(", region.text):
        return region
    python = _as_python(textwrap.dedent(region.text))
    tree = ast.parse(python)
    lines = python.encode().split(b"\n")  # ast counts columns in bytes
    calls = [x for x in ast.walk(tree) if isinstance(x, ast.Call) and _is_declaration(x)]
    statements = {x.value: x for x in ast.walk(tree) if isinstance(x, ast.Expr)}
    for call in sorted(calls, key=lambda x: (x.lineno, x.col_offset), reverse=True):
        declared += [x.id for x in call.args[:1] if isinstance(x, ast.Name)]
        before = lines[call.lineno - 1][: call.col_offset]
        after = lines[(call.end_lineno or 0) - 1][call.end_col_offset :]
        alone = statements.get(call) in tree.body and not before and b";" not in after
        lines[call.lineno - 1 : call.end_lineno] = [] if alone else [before + b"None" + after]
    first = next(line for line in region.lines if line.strip())
    indent = first[: len(first) - len(first.lstrip())]
    text = textwrap.indent(b"\n".join(lines).decode().strip("\n"), indent)
    return region._replace(lines=text.split("\n"))


def _is_declaration(call: ast.Call) -> bool:
    return ast.unparse(call.func).rpartition(".")[2] == "exercise"


def _as_python(code: str) -> str:
    return TransformerManager().transform_cell(code)
