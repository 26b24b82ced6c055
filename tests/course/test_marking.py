"""`rlnb mark` gives the marks that a student sees on running the notebook from the top."""

import csv
import io
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from rlnb.cli import main
from rlnb.course.exercises import exercises
from rlnb.course.marking import lesson_records, mark_notebook
from rlnb.course.slicing import needed_code

LESSONS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))[1:-1]


@pytest.mark.e2e
def test_a_class_is_marked_without_a_browser(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def hand_in(name, *answers):
        notebook = nbformat.read(LESSONS[1], as_version=4)
        notebook.cells[1].source += "\n__import__('os')._exit(1)  # the lesson itself is not run"
        cells = [cell for cell in notebook.cells if "rlnb.mark" in cell.source]
        for cell, answer in zip(cells, answers, strict=True):
            cell.source = cell.source.replace("return ...", answer)
        nbformat.write(notebook, name)

    hand_in("=ada.ipynb", "return reward", "return q + c * np.sqrt(np.log(sum(pulls)) / pulls)")
    hand_in("bob.ipynb", "return (", "import os; os._exit(1)")
    Path("essay.ipynb").write_text("Dear teacher")
    names = ["=ada.ipynb", "essay.ipynb", "bob.ipynb"]
    assert main(["mark", *names]) == 1

    printed = capsys.readouterr()
    rows = list(csv.reader(io.StringIO(printed.out)))
    assert [row[:3] for row in rows] == [
        ["notebook", "exercise", "result"],
        ["'=ada.ipynb", "updated_mean", "wrong"],
        ["'=ada.ipynb", "ucb_scores", "right"],
        ["bob.ipynb", "updated_mean", "wrong"],
        ["bob.ipynb", "ucb_scores", "wrong"],
    ]
    assert rows[3][3].startswith("Its cell stops with SyntaxError: ")
    assert rows[4][3].startswith("The notebook ended its kernel.\nNote: It did not finish.")
    assert "essay.ipynb: it is not a notebook" in printed.err


@pytest.mark.thorough
def test_an_endless_answer_is_interrupted(tmp_path):
    cell = new_code_cell("import rlnb\ndef spl(*_):\n    while True: pass\nrlnb.mark(spl)")
    nbformat.write(new_notebook(cells=[cell]), tmp_path / "endless.ipynb")
    (mark,) = mark_notebook(tmp_path / "endless.ipynb", seconds=5)
    assert mark.result == "wrong"
    assert mark.hint.startswith("It took too long.\nA cell was interrupted after 5 s.")


# Each exercise is handed in untidily in its own way. One notebook holds them all, to save kernels.
UNTIDY = [
    "import rlnb",
    "?log\nimport numpy as np",
    "ONE = 1\nscale = []",
    "def fill():\n    scale.append(2)",
    "fill()",
    "def convolved_size(size, kernel, stride):\n    return (size - kernel) // stride + ONE",
    "print(rlnb.mark(convolved_size))",
    new_markdown_cell("## My answers"),
    "def soft_update(old, new, tau):\n    return old + tau * (new - old) * scale[0] / 2"
    "\nrlnb.mark(soft_update)",
    "def soft_update(old, new, tau):\n    return 'redefined, but never marked'",
    "def greedy_actions(q):\n    return q.argmax(1)\nrlnb.mark(greedy_actions)",
    "def greedy_actions(q):\n    return q.argmax(0)\nrlnb.mark(greedy_actions)",
    "%%capture\ndef largest_value(r, g):\n    return r / (ONE - g)\nrlnb.mark(largest_value)",
    "def updated_mean(old, r, n):\n    return old + (r - old) / LATE(n)\nrlnb.mark(updated_mean)",
    "LATE = float",
    "def ucb_scores(q, n, c):\n    return q + c * np.sqrt(np.log(n.sum()) / n)"
    "\n# rlnb.mark(ucb_scores)",
    "def epsilon_at(step, start, end, steps):\n    return ...",
    "def epsilon_at(step, start, end, steps):\nreturn start",
    "rlnb.mark(epsilon_at)",
    "def td_targets(r, q, end, g):\n    return r + g * ~end * q.max(1)"
    "\n1 / 0\nrlnb.mark(td_targets)",
    "sum = 0",
    "def discounted_return(r, g):\n    return sum(r * g ** np.arange(len(r)))",
    "rlnb.mark(discounted_return);",
    "def double_q_value(q, target):\n    return ...\nrlnb.mark(double_q_value)"
    "\ndouble_q_value(1, 2) + 1",
]
SEEN = {
    "discounted_return": ("wrong", "'int' object is not callable"),
    "greedy_actions": ("wrong", "best state for each action"),
    "updated_mean": ("right", "name 'LATE' is not defined"),
    "ucb_scores": ("right", ""),
    "td_targets": ("right", "It counts as right, though"),
    "soft_update": ("right", ""),
    "double_q_value": ("unanswered", "return something"),
    "dueling_q": ("unanswered", "not defined"),
    "epsilon_at": ("wrong", "stops with IndentationError"),
    "largest_value": ("right", ""),
    "convolved_size": ("right", ""),
    "quick_learner": ("unanswered", "not defined"),
}


@pytest.mark.thorough
@pytest.mark.parametrize("whole", [False, True])
def test_a_mark_is_the_last_that_the_student_saw(whole, tmp_path):
    cells = [new_code_cell(x) if isinstance(x, str) else x for x in UNTIDY]
    nbformat.write(new_notebook(cells=cells), tmp_path / "untidy.ipynb")
    marks = mark_notebook(tmp_path / "untidy.ipynb", whole)
    assert {x.exercise: x.result for x in marks} == {name: x[0] for name, x in SEEN.items()}
    assert [x for x in marks if SEEN[x.exercise][1] not in x.hint] == []


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("defined", "owed"),
    [
        ("bellman_sweep", "bellman_sweep improved_policy"),
        ("bellman_sweep improved_policy", "bellman_sweep improved_policy"),
        ("td_update", "rewards_to_go td_update"),
    ],
)
def test_a_notebook_owes_the_exercises_of_its_own_lesson(defined, owed):
    assert list(lesson_records([f"def {name}(): ..." for name in defined.split()])) == owed.split()


def test_a_name_that_is_no_exercise_gets_a_row(tmp_path):
    cell = new_code_cell("import rlnb\ndef mine(): return 1\nrlnb.mark(mine)")
    nbformat.write(new_notebook(cells=[cell]), tmp_path / "a.ipynb")
    assert [(x.exercise, x.result) for x in mark_notebook(tmp_path / "a.ipynb")] == [
        ("mine", "unknown")
    ]


@pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)
def test_only_a_lessons_imports_and_exercises_are_run(path):
    cells = [x.source for x in nbformat.read(path, as_version=4).cells if x.cell_type == "code"]
    names = [name for name, x in exercises().items() if x["lesson"] == path.stem]
    assert list(lesson_records(cells)) == names
    for cell, kept in zip(cells, needed_code(cells, names), strict=True):
        if "rlnb.mark(" in cell or "all_right(OnlineQ)" in cell:  # using a class may change it
            assert kept == cell
        else:
            assert all(
                x.startswith(("import ", "from ", "SEED = ")) for x in kept.splitlines() if x
            )


@pytest.mark.parametrize(
    ("cells", "kept"),
    [
        (["G = 0.9\ntrain(G)", "def f(): return G"], ["G = 0.9", ...]),
        (["q = train()", "def f(q): return q", "f(q)"], ["", ..., ""]),
        (["a = A()", "a.learn()", "b = A()", "def f(): return a"], [..., ..., "", ...]),
        (["1 / 0\nimport math\ntrain()", "def f(): math.e"], ["1 / 0\nimport math", ...]),
        (["def g():\n  global G\n  G = 1", "def h(): g()", "h()", "def f(): G"], [...] * 4),
        (["import numpy as np", "np.e = 3", "np.zeros(1)", "def f(): np.e"], [..., ..., "", ...]),
        (["from math import *", "x = 1", "exec('G = x')", "def f(): G"], [...] * 4),
        (["from rlnb import mark as m", "def f(): 1", "m(f)"], [...] * 3),
    ],
)
def test_code_is_kept_if_it_can_bear_on_an_answer(cells, kept):
    expected = [cell if x is ... else x for cell, x in zip(cells, kept, strict=True)]
    assert needed_code(cells, ["f"]) == expected
