"""A teacher's own tests all count, and see the teacher's data and the answer that was marked."""

import csv
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook

from rlnb.cli import main
from rlnb.course.hidden_tests import hidden_tests
from rlnb.course.nbgrader_source import nbgrader_source

RIGHT = "def best(q): return list(q).index(max(q))"
LAST_OF_TIES = "def best(q): return len(q) - 1 - list(q)[::-1].index(max(q))"
MARK = "\nrlnb.mark(best)"
CHECK = "assert best([1, 1, 0]) == 0"
TEST_CASE = """import unittest
class Ties(unittest.TestCase):
    def test_first(self):
        self.assertEqual(best([1, 1, 0]), 0)
"""


def hidden(code):
    return f"### BEGIN HIDDEN TESTS\n{code}\n### END HIDDEN TESTS"


def exercise(test=""):
    declaring = "rlnb.exercise(best, cases=lambda random: (random.normal(size=4),))"
    solution = "    ### BEGIN SOLUTION\n    return list(q).index(max(q))\n    ### END SOLUTION"
    return f"def best(q):\n{solution}\n" + hidden(f"{declaring}\n{test}") + MARK


def notebook(*cells):
    return new_notebook(cells=[new_code_cell(x) for x in ("import rlnb", *cells)])


def write(path, *cells):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(notebook(*cells), path)


def marked(*options):
    assert main(["mark", "teacher.ipynb", "class", *options]) == 0
    with open("marks/points.csv", encoding="utf-8-sig", newline="") as file:
        return {row["student"]: (int(row["total"]), row["notes"]) for row in csv.DictReader(file)}


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "cells",
    [
        [exercise(f"def test_ties():\n    {CHECK}")],
        [exercise(f"def test_ties():\n    {CHECK}\n# test_ties()\nassert best([0, 1]) == 1")],
        [exercise(f"def test_ties():\n    {CHECK}\n_ = test_ties()")],
        [exercise(TEST_CASE)],
        [exercise(TEST_CASE + "unittest.main(argv=[''], exit=False)")],
        [exercise(TEST_CASE + "if __name__ == '__main__':\n    unittest.main()")],
        [exercise("import numpy as np\nnp.testing.assert_equal(best([1, 1, 0]), 0)")],
        [exercise("if best([1, 1, 0]):\n    raise ValueError")],
        [exercise(), hidden(CHECK)],
        [exercise("got = best([1, 1, 0])"), hidden("assert got == 0")],
        [exercise(f"def check():\n    {CHECK}"), hidden("check()")],
        [exercise(), "for n in 1, 2:\n    print(n)\n" + hidden("    assert best([n, n]) == 0")],
    ],
)
def test_each_way_to_write_a_test_counts_for_its_exercise(cells):
    teacher = notebook(*cells)
    tests = hidden_tests(teacher, ["best"]).hidden
    assert [x.exercise for x in tests if x.is_test] == ["best"]
    code = "\n".join(x.code for x in tests)
    exec(f"{RIGHT}\n{code}", {"__name__": "__main__"})
    with pytest.raises((AssertionError, ValueError)):
        exec(f"{LAST_OF_TIES}\n{code}", {"__name__": "__main__"})
    graded = nbgrader_source(
        teacher, {"best": {"points": 1, "cases": [], "right": [], "mistakes": {}}}
    )
    assert tests[-1].code in graded.cells[-1].source


@pytest.mark.parametrize(
    "test",
    [
        "print('PASS' if best([1, 1, 0]) == 0 else 'FAIL')",
        "best([1, 1, 0]) == 0",
        "assert (best([1, 1, 0]) == 0, 'ties')",
        f"try:\n    {CHECK}\nexcept AssertionError:\n    print('FAIL')",
        "def test_ties(q):\n    assert best(q) == 0",
        f"class TestTies:\n    def test_first(self):\n        {CHECK}",
        "import doctest\ndoctest.testmod()",
    ],
)
def test_a_test_that_cannot_fail_is_refused(test):
    with pytest.raises(ValueError, match="in its cell 2 cannot fail"):
        hidden_tests(notebook(exercise(test)), ["best"])


def test_a_helper_of_the_cases_is_no_test():
    helper = "def draw(random):\n    assert random\n    return (random.normal(size=4),)"
    teacher = notebook(RIGHT, hidden(f"{helper}\nrlnb.exercise(best, cases=draw)"))
    assert hidden_tests(teacher, ["best"]).hidden == []


@pytest.mark.e2e
def test_a_test_sees_the_teachers_data_and_the_answer_as_it_was_marked():
    write("teacher.ipynb", "Q = [1, 1, 0]", exercise(), hidden("assert best(Q) == 0"), "Q = [0, 1]")
    through_a_list = "order = [1]\ndef best(q): return list(q)[:: order[0]].index(max(q))"
    right = {
        "changed_q": ["Q = [0, 1, 3]", RIGHT + MARK],
        "rebound": [RIGHT + MARK + "\nbest = best([0, 1])\nmax = 10"],
        "redefined": [RIGHT + MARK, LAST_OF_TIES],
        "mutated": [through_a_list + MARK, "order[0] = -1"],
        "below_a_blank": ["def best(q): ..." + MARK, RIGHT],
    }
    for name, cells in right.items():
        write(f"class/{name}.ipynb", *cells)
    write("class/wrong.ipynb", "Q = [3, 1, 0]", LAST_OF_TIES + MARK)
    write("class/corrected.ipynb", "def best(q): return 0" + MARK, RIGHT)
    write("class/still_wrong.ipynb", "def best(q): return 0" + MARK, "def best(q): ...")

    rows = marked()
    total, note = rows.pop("wrong")
    assert (total, "fails the test in the teacher's cell 4" in note) == (0, True)
    total, note = rows.pop("corrected")
    assert (total, "corrected below" in note) == (1, True)
    assert rows.pop("still_wrong") == (0, "")
    assert "It should give" in Path("marks/feedback/still_wrong.txt").read_text()
    assert rows == dict.fromkeys(right, (1, ""))


def test_a_test_sees_the_teachers_files():
    Path("given.py").write_text("Q = [1, 1, 0]")
    write("teacher.ipynb", "from given import Q", exercise("assert best(Q) == 0"))
    for name, answer, data in ("right", RIGHT, [0, 1, 3]), ("wrong", LAST_OF_TIES, [3, 1, 0]):
        write(f"class/{name}/a.ipynb", "from given import Q\nimport given" + "\n" + answer + MARK)
        Path(f"class/{name}/given.py").write_text(f"Q = {data}")
    rows = marked("--file", "given.py")
    assert (rows["right"][0], rows["wrong"][0]) == (1, 0)
