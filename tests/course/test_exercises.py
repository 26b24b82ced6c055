import csv
import io
import re
import runpy
from pathlib import Path

import nbformat
import pytest

import rlnb
from rlnb.cli import main
from rlnb.course.exercises import exercises

ROOT = Path(__file__).parents[2]


def lesson(name):
    return nbformat.read(ROOT / "notebooks" / f"{name}.ipynb", as_version=4)


@pytest.mark.parametrize("name", exercises())
def test_the_solution_is_right_and_the_lessons_own_cell_is_not(name):
    stem = exercises()[name]["lesson"]
    assert rlnb.mark(runpy.run_path(str(ROOT / "solutions" / f"{stem}.py"))[name]).result == "right"
    (cell,) = (cell for cell in lesson(stem).cells if f"rlnb.mark({name})" in cell.source)
    assert re.match(f"[·✗] {name}: ", cell.outputs[-1].data["text/plain"])


def test_every_lesson_has_some():
    lessons = {path.stem for path in (ROOT / "notebooks").glob("*.ipynb")} - {"00_index"}
    assert {exercise["lesson"] for exercise in exercises().values()} == lessons


@pytest.mark.parametrize(
    ("answer", "result", "words"),
    [
        (lambda *_: ..., "unanswered", "return something"),
        (lambda r, q, ended, gamma: r + gamma * q.max(1), "wrong", "gave [3.0, 6.0].*termination"),
        (lambda r, q, ended, gamma: r[:, None] + q.max(1), "wrong", r"shape \(3, 3\)"),
        (lambda r, q, ended, gamma: r * float("nan"), "wrong", "gave .nan"),
        (lambda *_: "<b>", "wrong", "raised ValueError"),
    ],
)
def test_a_mistake_gets_its_own_hint(answer, result, words):
    answer.__name__ = "td_targets"
    mark = rlnb.mark(answer)
    assert (mark.result, bool(mark)) == (result, False)
    assert re.search(words.replace("[", r"\["), mark.hint, re.DOTALL)
    assert "<b>" not in mark._repr_html_()


def test_only_an_exercise_is_marked():
    with pytest.raises(ValueError, match=r"'len' is not an exercise.*discounted_return"):
        rlnb.mark(len)


def test_a_class_is_marked_without_a_browser(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def hand_in(name, *answers):
        notebook = lesson("02_exploration")
        notebook.cells[1].source += "\nraise SystemExit('the lesson itself is not run')"
        cells = [cell for cell in notebook.cells if "rlnb.mark" in cell.source]
        for cell, answer in zip(cells, answers, strict=True):
            cell.source = cell.source.replace("return ...", answer)
        nbformat.write(notebook, name)

    right = "return q + c * np.sqrt(np.log(sum(pulls)) / pulls)"
    hand_in("=ada.ipynb", "return reward", right)
    hand_in("bob.ipynb", "return (", "while True: pass")
    hand_in("cy.ipynb", "import os; os._exit(1)", right)
    Path("essay.ipynb").write_text("Dear teacher")
    names = ["=ada.ipynb", "essay.ipynb", "bob.ipynb", "cy.ipynb"]
    assert main(["mark", "--timeout", "5", *names]) == 1

    printed = capsys.readouterr()
    assert [row[:3] for row in csv.reader(io.StringIO(printed.out))] == [
        ["notebook", "exercise", "result"],
        ["'=ada.ipynb", "updated_mean", "wrong"],
        ["'=ada.ipynb", "ucb_scores", "right"],
        ["bob.ipynb", "updated_mean", "unanswered"],
        ["bob.ipynb", "ucb_scores", "wrong"],
        ["cy.ipynb", "updated_mean", "wrong"],
        ["cy.ipynb", "ucb_scores", "wrong"],
    ]
    assert "It took too long" in printed.out
    assert "essay.ipynb: it is not a notebook" in printed.err
