"""Runs a teacher's hidden tests on a student's answers.

The tests have processes of their own, so that the values in them cannot help an answer elsewhere.
Each runs the student's code, and then, in a new namespace, the teacher's without its solutions.
"""

import re
from collections.abc import Mapping

from rlnb.course.hidden_tests import HiddenCode, Tests
from rlnb.course.slicing import needed_code, single_statements
from rlnb.course.supervising import Limits, run_cells

SOMETHING_MISSING = re.compile(r"NotFoundError|ImportError|OSError")
_HANDOVER = "__import__('importlib').import_module('rlnb.course.handover')"  # sets no name

Failure = tuple[HiddenCode, str]  # a test, and the name of its error


def failed_tests(
    tests: Tests,
    cells: list[str],
    up_to_marks: Mapping[str, list[str] | None],
    whole: bool,
    limits: Limits,
) -> list[Failure]:
    """The tests that these cells fail. An exercise's tests run only if it is in `up_to_marks`.

    That holds the code which led to each right answer's mark, or None if it is not known.
    """
    failures = []
    for exercise in *up_to_marks, None:
        group = [x for x in tests.hidden if x.is_test and x.exercise == exercise]
        if not group:
            continue
        up_to_mark = up_to_marks[exercise] if exercise else None
        if any(x.answers - {exercise} for x in group):  # another answer may be below that mark
            up_to_mark = None
        failed = _run_group(tests, group, cells, up_to_mark, whole, limits)
        if not whole and any(SOMETHING_MISSING.search(error) for _, error in failed):
            failed = _run_group(tests, group, cells, up_to_mark, True, limits)
        failures += failed
    return sorted(failures, key=lambda failure: failure[0].cell)


def _run_group(
    tests: Tests,
    group: list[HiddenCode],
    cells: list[str],
    up_to_mark: list[str] | None,
    whole: bool,
    limits: Limits,
) -> list[Failure]:
    """Runs one exercise's tests, or those that are no exercise's."""
    teachers, places = _teachers_code(tests, group, whole)
    files = [str(path.resolve()) for path in limits.files]
    handing_over = f"{_HANDOVER}.hand_over({group[0].exercise!r}, {files!r})"

    def run_after(students: list[str]) -> tuple[list[Failure], bool]:
        """Also returns whether the student's code had an error."""
        before = [f"{_HANDOVER}.watch()", *students, handing_over]
        errors = run_cells(before + teachers, {}, limits).errors
        by_place = {cell - len(before): error for cell, (error, _) in errors.items()}
        failed = [(test, by_place[place]) for place, test in places.items() if place in by_place]
        return failed, any(place < 0 for place in by_place)

    if up_to_mark is not None:
        return run_after(up_to_mark)[0]
    statements = single_statements(cells)
    needed = needed_code(statements, re.findall(r"\w+", "\n".join(teachers)))
    once = statements if whole else needed
    failed, stumbled = run_after(once)
    if failed and stumbled:  # an import may be in a lower cell
        failed, _ = run_after(once + needed)
    return failed


def _teachers_code(
    tests: Tests, group: list[HiddenCode], whole: bool
) -> tuple[list[str], dict[int, HiddenCode]]:
    """The teacher's cells, as far as the last test of the group. Also returns each test's place."""
    hidden = {x.cell: x for x in tests.hidden}
    code: list[str] = []
    places = {}
    for number, given in tests.given.items():
        if number > group[-1].cell:
            break
        code += [_taking(x.answer) if x.answer else x.code for x in given]
        if number not in hidden:
            continue
        if hidden[number] in group:
            code += map(_taking, tests.exercises)  # whatever the cells above did to those names
            places[len(code)] = hidden[number]
            code.append(hidden[number].code)
        else:
            code += hidden[number].setup
    if not whole:
        code = needed_code(code, re.findall(r"\w+", "\n".join(x.code for x in group)))
        for place, test in places.items():
            code[place] = test.code
    return code, places


def _taking(name: str) -> str:
    return f"{name} = {_HANDOVER}.answers[{name!r}]"
