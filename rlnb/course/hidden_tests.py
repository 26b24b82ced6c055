"""The tests that a teacher writes as plain code, such as asserts, beside `rlnb.exercise`."""

import ast
import re
import textwrap
from collections.abc import Collection
from typing import NamedTuple

from IPython.core.inputtransformer2 import TransformerManager
from nbformat import NotebookNode

from rlnb.course.reach import CALLS_AN_ANSWER, CAN_FAIL, UNITTEST, Reach
from rlnb.course.reading import about
from rlnb.course.regions import (
    HIDDEN,
    SOLUTION,
    VISIBLE,
    Region,
    has_role,
    joined,
    regions_of,
    text_of,
)
from rlnb.course.slicing import names_in, single_statements

_NAMED = ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef
_DEFINITIONS = *_NAMED, ast.Assign, ast.AnnAssign, ast.Import, ast.ImportFrom
_RUN_TEST_CASE = (
    "import unittest\n"
    "assert unittest.defaultTestLoader.loadTestsFromTestCase({})"
    ".run(unittest.TestResult()).wasSuccessful()"
)


class HiddenCode(NamedTuple):
    """What one of the teacher's cells runs on a student's answers."""

    cell: int  # counted from 1
    code: str
    is_test: bool  # or else it only defines what the tests use
    exercise: str | None  # the one whose points depend on it
    whole_cell: bool  # the code is all of the cell, and not just its hidden part
    answers: frozenset[str]  # the student's names that it depends on
    setup: list[str]  # its statements that are no checks, which a later test may rely on


class Given(NamedTuple):
    """A statement that the students were given or, in place of a solution, a name of theirs."""

    code: str = ""
    answer: str = ""


class Tests(NamedTuple):
    hidden: list[HiddenCode]  # the tests and their helpers, in order; empty if there is no test
    given: dict[int, list[Given]]  # for each code cell, what runs before its hidden code
    exercises: tuple[str, ...]


def hidden_tests(teacher: NotebookNode, exercises: Collection[str]) -> Tests:
    """The teacher's notebook without its solutions. It refuses a test that could never fail.

    `rlnb.exercise` is left out, as it would take the student's answer for the reference.
    """
    cells = {n: x for n, x in enumerate(teacher.cells, 1) if x.cell_type == "code"}
    regions = {number: regions_of(cell, number) for number, cell in cells.items()}
    sources = {number: text_of(x, VISIBLE, SOLUTION, HIDDEN) for number, x in regions.items()}
    reach = Reach(exercises)
    found = []
    given = {}
    for number, cell in cells.items():
        kinds = {x.kind for x in regions[number]}
        graded = has_role(cell, "grade") and SOLUTION not in kinds
        whole_cell = graded or _has_indented_test(regions[number], number)
        given[number] = [] if whole_cell else _given(regions[number], exercises)
        for step in given[number]:
            if step.answer:
                reach.add_answer(step.answer)
            for statement in _parsed(step.code):
                reach.follow(statement)
        if graded or HIDDEN in kinds:
            onward = [source for n, source in sources.items() if n >= number]
            hidden = _hidden_code(regions[number], number, graded, whole_cell, reach, onward)
            if hidden.code.strip():
                found.append(hidden)
    has_test = any(x.is_test for x in found)
    return Tests(found if has_test else [], given, tuple(exercises))


def definitions(code: str) -> str:
    """The statements of this code that import or define something."""
    return "\n".join(ast.unparse(x) for x in _parsed(code) if isinstance(x, _DEFINITIONS))


def _has_indented_test(regions: list[Region], number: int) -> bool:
    hidden = [_without_declarations(x, []).text for x in regions if x.kind == HIDDEN]
    indented = any(text.lstrip("\n")[0].isspace() for text in hidden if text.strip())
    if indented and any(x.kind == SOLUTION for x in regions):
        raise ValueError(
            f"its cell {number} has a solution and an indented hidden test, which could not run "
            "apart from that solution. Move the test to a cell of its own."
        )
    return indented


def _given(regions: list[Region], exercises: Collection[str]) -> list[Given]:
    """A statement is the student's if a solution is part of it, or if it defines an exercise."""
    blanked = [x._replace(lines=[x.indent + "..."]) if x.kind == SOLUTION else x for x in regions]
    shown = single_statements([text_of(blanked, VISIBLE, SOLUTION)])
    found = []
    for statement in single_statements([text_of(regions, VISIBLE, SOLUTION)]):
        sets, _ = names_in(statement)
        is_an_exercises = any(name in sets or about(name, statement) for name in exercises)
        if statement in shown and not is_an_exercises:
            found.append(Given(code=statement))
            continue
        if statement not in shown and (method := re.match(r"(\w+)\.\w+\(", statement)):
            sets.add(method[1])  # `table.append(1)` may change it
        found += [Given(answer=name) for name in sorted(sets)]
    return found


def _hidden_code(
    regions: list[Region],
    number: int,
    graded: bool,
    whole_cell: bool,
    reach: Reach,
    onward: list[str],
) -> HiddenCode:
    """`onward` is the source of this cell and of each later one."""
    declared: list[str] = []
    kept = []
    for region in regions:
        if region.kind == HIDDEN:
            kept.append(_without_declarations(region, declared))
        elif region.kind == VISIBLE and whole_cell:
            kept.append(region)

    statements = _parsed(text_of(kept, VISIBLE, HIDDEN))
    followed = [(x, reach.follow(x)) for x in statements]
    if calls := _missing_calls(followed, number, onward):
        kept.append(Region(HIDDEN, calls))
        followed += [(x, reach.follow(x)) for x in _parsed("\n".join(calls))]
    code = text_of(kept, VISIBLE, HIDDEN).strip("\n")

    checks = [reached for statement, reached in followed if _is_check(statement, reached)]
    reached = set[str]().union(*checks)
    if CAN_FAIL not in reached and (CALLS_AN_ANSWER in reached or "doctest." in code):
        raise ValueError(
            f"the test in its cell {number} cannot fail, as a wrong result raises no error "
            "there. Check the result with assert, and do not catch the error."
        )
    is_test = bool(checks) or whole_cell or "AUTOTEST" in code
    answers = frozenset(reached & reach.answers)

    exercise = None
    if is_test and not graded:  # a graded cell has points of its own
        named = answers | set(re.findall(r"\w+", code))
        if len(declared) == 1 and declared[0] in named:
            exercise = declared[0]
        elif len(answers) == 1 and answers <= reach.exercises:
            (exercise,) = answers
    if whole_cell and not exercise:  # nbgrader gets it as it is, and must see the markers
        code = joined(kept)
    setup = [
        ast.unparse(statement)
        for statement, reached in followed
        if isinstance(statement, _DEFINITIONS) or CAN_FAIL not in reached
    ]
    return HiddenCode(number, code, is_test, exercise, whole_cell, answers, setup)


def _is_check(statement: ast.stmt, reached: set[str]) -> bool:
    if isinstance(statement, ast.Assign | ast.AnnAssign):  # such as `_ = test_ties()`
        return isinstance(statement.value, ast.Call) and {CAN_FAIL, CALLS_AN_ANSWER} <= reached
    return not isinstance(statement, _DEFINITIONS)


def _missing_calls(
    followed: list[tuple[ast.stmt, set[str]]], number: int, onward: list[str]
) -> list[str]:
    """Code to run each test that is only defined, or whose failure unittest would only print."""
    calls: list[str] = []
    for statement, reached in followed:
        if not isinstance(statement, _NAMED) or CAN_FAIL not in reached:
            continue
        name = statement.name
        if UNITTEST in reached and _has_test_methods(statement):
            call = _RUN_TEST_CASE.format(name)
        elif _is_used(name, onward):
            continue
        elif _is_plain_function(statement):
            call = f"{name}()"
        else:
            raise ValueError(
                f"the test {name} in its cell {number} cannot fail, as nothing runs it. "
                "Call it there, or delete it."
            )
        if call in calls:
            raise ValueError(f"its cell {number} has two tests named {name}. Rename one.")
        calls.append(call)
    return calls


def _has_test_methods(statement: ast.stmt) -> bool:
    members = statement.body if isinstance(statement, ast.ClassDef) else []
    return any(isinstance(x, _NAMED) and x.name.startswith("test") for x in members)


def _is_plain_function(statement: ast.stmt) -> bool:
    """Whether calling it with no argument runs its body."""
    if not isinstance(statement, ast.FunctionDef) or statement.decorator_list:
        return False
    yields = any(isinstance(x, ast.Yield | ast.YieldFrom) for x in ast.walk(statement))
    return not yields and not ast.unparse(statement.args)


def _is_used(name: str, cells: list[str]) -> bool:
    """Whether these cells use what the first defines by that name, before another takes it."""
    for number, cell in enumerate(cells):
        sets, uses = names_in(cell)
        if number > 0 and name in sets:
            return False
        if name in uses:
            return True
    return False


def _parsed(code: str) -> list[ast.stmt]:
    try:
        return ast.parse(_as_python(code)).body
    except SyntaxError:  # running the teacher's notebook reports it
        return []


def _without_declarations(region: Region, declared: list[str]) -> Region:
    """Cuts out each `rlnb.exercise(...)`, and adds its exercise's name to `declared`.

    A bare `unittest.main(...)` goes too, as each test case is run where it is defined.
    """
    if not re.search(r"\b(exercise|unittest\.main)\(", region.text):
        return region
    python = _as_python(textwrap.dedent(region.text))
    tree = ast.parse(python)
    lines = python.encode().split(b"\n")  # ast counts columns in bytes
    calls = [x for x in ast.walk(tree) if isinstance(x, ast.Call) and _is_declaration(x)]
    statements = {x.value: x for x in ast.walk(tree) if isinstance(x, ast.Expr)}
    declared += [x.id for call in calls for x in call.args[:1] if isinstance(x, ast.Name)]
    bare_calls = [x for x in statements if isinstance(x, ast.Call)]
    calls += [x for x in bare_calls if ast.unparse(x.func) == "unittest.main"]
    for call in sorted(calls, key=lambda x: (x.lineno, x.col_offset), reverse=True):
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
