"""What a teacher has set apart in another tool's way is removed from a handout, or refused."""

from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from rlnb.course.stripping import students_copy

LESSONS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))


def handed_out(cell):
    return [x.source for x in students_copy(new_notebook(cells=[cell])).cells]


@pytest.mark.parametrize(
    ("begin", "end"),
    [
        ("START SOLUTION", "STOP SOLUTION"),
        ("SOLUTION START", "SOLUTION END"),
        ("BEGIN ANSWER", "END ANSWER"),
        ("BEGIN MODEL ANSWER", "END MODEL ANSWER"),
        ("START CODE HERE ###", "END CODE HERE ###"),
    ],
)
def test_other_spellings_of_a_solution_become_a_blank(begin, end):
    cell = new_code_cell(f"x = 1\n### {begin}\nSECRET\n### {end}")
    assert handed_out(cell) == ["x = 1\n...  # your code here"]


def test_a_rubric_and_a_cell_tagged_solution_are_removed():
    assert handed_out(new_markdown_cell("Why?\nBEGIN RUBRIC\nSECRET\nEND RUBRIC")) == ["Why?"]
    tagged = new_code_cell("SECRET", metadata={"tags": ["solution"]})
    assert handed_out(tagged) == ["...  # your code here"]


@pytest.mark.parametrize(
    "cell",
    [
        new_code_cell("y = 6  # SOLUTION"),
        new_code_cell("# HIDDEN TEST\nassert y == 6"),
        new_code_cell("#@title Solution\ny = 6"),
        new_code_cell("# to_remove solution\ny = 6"),
        new_code_cell("### START CODE HERE ### (1 line)\ny = 6"),
        new_code_cell("# BEGIN SECRET\ny = 6\n# END SECRET"),
        new_code_cell("# START KEY\ny = 6\n# END KEY"),
        new_markdown_cell("Why?\n<!-- Answer: 6 -->"),
        new_markdown_cell("**Solution:** 6"),
        new_markdown_cell("6", metadata={"tags": ["remove-cell"]}),
        new_markdown_cell("6", metadata={"tags": ["solution-2"]}),
    ],
    ids=lambda cell: cell.source,
)
def test_a_secret_of_unknown_extent_is_refused(cell):
    with pytest.raises(ValueError, match="students would see its cell 1"):
        handed_out(cell)


@pytest.mark.parametrize(
    "source",
    ["# START HERE\nstart, answer = 0, 1", "HIDDEN = 64  # hidden units", "# The solution is near"],
)
def test_ordinary_code_stays(source):
    assert handed_out(new_code_cell(source)) == [source]


def test_every_lesson_can_be_handed_out():
    for path in LESSONS:
        lesson = nbformat.read(path, 4)
        assert [x.source for x in students_copy(lesson).cells] == [x.source for x in lesson.cells]
