"""A teacher writes the manual's exercises, hands them out, and marks a class."""

import csv
import os
import re
import subprocess
import sys
from pathlib import Path

import nbformat
import numpy as np
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

import rlnb
from rlnb.cli import main
from rlnb.course.exercises import SHOWN, declared
from rlnb.course.graded_cells import BackgroundMark
from rlnb.course.submissions import find_submissions

ROOT = Path(__file__).parents[2]
NBGRADER = ROOT / ".venv-nbgrader/bin/nbgrader"
FUNCTION, CLASS, SCORE = re.findall(
    r"(?s)```python\n(.*?)```", (ROOT / "docs/exercises.md").read_text()
)
RIGHT = "return reward - value + gamma * next_value"
SECOND = """
def doubled(x):
    # begin solution
    return 2 * x
    # end solution
### BEGIN HIDDEN TESTS
rlnb.exercise(doubled, cases=lambda random: random.integers(10**6, size=2), seconds=2, points=0.5)
### END HIDDEN TESTS
rlnb.mark(doubled)"""


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(path, *cells):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    cells = [new_code_cell(x) if isinstance(x, str) else x for x in cells]
    nbformat.write(new_notebook(cells=cells), str(path))


def hand_in(path, *answers, handout="week.ipynb"):
    notebook = nbformat.read(handout, 4)
    blank = r"\.\.\.  # your code here|raise NotImplementedError\(\)"
    cells = [cell for cell in notebook.cells if re.search(blank, cell.source)]
    for cell, answer in zip(cells, answers, strict=False):
        cell.source = re.sub(blank, lambda _, answer=answer: answer, cell.source)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(notebook, str(path))


def points():
    with open("marks/points.csv", encoding="utf-8-sig", newline="") as file:
        return {row["student"]: row for row in csv.DictReader(file)}


def feedback(student):
    return Path("marks", points()[student]["feedback"]).read_text()


def test_the_handout_holds_no_answer_and_marks_itself():
    shown = new_code_cell("td_error(1, 2, 3, 0.5)", outputs=[new_output("stream", text="SECRET")])
    essay = "Why?\n<!-- BEGIN SOLUTION -->\nSECRET ![](attachment:a.png)\n**END SOLUTION**"
    essay = new_markdown_cell(essay, attachments={"a.png": {"image/png": "SECRET"}})
    write("teacher.ipynb", FUNCTION, shown, essay)
    assert main(["handout", "teacher.ipynb", "week.ipynb"]) == 0
    assert main(["handout", "teacher.ipynb", "week.ipynb"]) == 1  # it would overwrite that
    nbformat.validate(notebook := nbformat.read("week.ipynb", 4))
    assert not re.search("SECRET|gamma \\*|lambda|BEGIN", Path("week.ipynb").read_text())
    assert notebook.cells[-1].source == "Why?\n*Your answer here.*"

    first, cell = (x.source for x in notebook.cells[:2])
    for answer, result, words in [
        ("...", "unanswered", ""),
        ("return reward + next_value - value", "wrong", "not discounted"),
        (RIGHT, "right", ""),
    ]:
        exec(first + "\n" + cell.replace("...  # your code here", answer), names := {})
        assert (mark := rlnb.mark(names["td_error"])).result == result
        assert words in mark.hint
    assert len(declared["td_error"]["cases"]) == len(declared["td_error"]["right"][0]) == SHOWN


def test_a_handout_of_version_1_still_marks():
    first, cell = (
        x.source for x in nbformat.read(ROOT / "tests/fixtures/handout_v1.ipynb", 4).cells
    )
    exec(first + "\n" + cell.replace("...  # your code here", RIGHT), names := {})
    assert rlnb.mark(names["td_error"])
    with pytest.raises(ValueError, match="newer rlnb"):
        exec(first.replace('"version":1', '"version":2'))


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("    ### END SOLUTION\n", "", "out of turn"),
        ("### END HIDDEN TESTS\n", "", "BEGIN HIDDEN TESTS with no END"),
        ("rlnb.mark", "# === BEGIN MARK SCEME ===\nrlnb.mark", "not a marker"),
        (r"\Z", "### BEGIN HIDDEN TESTS\nassert 1 == 7\n### END HIDDEN TESTS", "own answers fail"),
        ("### BEGIN SOLUTION", "### BEGIN SOLUTOIN", "not a marker on a line of its own"),
        (r"### \w+ SOLUTION", "", "already right"),
        (r"### \w+ HIDDEN TESTS", "", "students would see an rlnb.exercise"),
        (r"(?s)return reward(.*?TESTS)", r"return ONE * reward\1\nONE = 1", "without the hidden"),
        ("points=2", "points=-2", "code cell 1 stops with ValueError: points"),
        (r"mark\(td_error", "mark(len", "no rlnb.exercise(len"),
        (r"(def td.*)\n(.*)", r"### BEGIN SOLUTION\n\1", "cannot run"),
    ],
)
def test_a_handout_that_would_go_wrong_is_refused(old, new, words, capsys):
    write("teacher.ipynb", re.sub(old, new, FUNCTION))
    assert main(["handout", "teacher.ipynb", "week.ipynb"]) == 1
    assert words in capsys.readouterr().err
    assert not Path("week.ipynb").exists()


def double(x):
    return 2 * x


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({}, "one of cases=, check=True and score="),
        ({"cases": lambda r: (1, 2)}, "a tuple of double's arguments"),
        ({"cases": lambda r: object()}, "a number, a flag"),
        ({"cases": lambda r: 1}, "a constant would be right"),
        ({"cases": lambda r: "a"}, "the reference double gave 'aa'"),
        ({"cases": lambda r: r.random(5000)}, "draw smaller ones"),
        ({"cases": lambda r: r.random(), "mistakes": {"?": lambda x: x + x}}, "No case tells"),
        ({"cases": lambda r: r.random(), "mistakes": {"?": lambda: 1}}, "raised TypeError"),
        ({"cases": [(1,), (2,)]}, "must be a function"),
        ({"cases": lambda r: np.random.default_rng().random()}, "must repeat"),
        ({"cases": lambda r: [r.random()]}, "changes what double gives"),
        ({"score": 1, "steps": 10}, "Gymnasium id"),
        ({"check": True, "steps": 10}, "env and steps with score="),
    ],
)
def test_an_exercise_that_would_mark_wrongly_is_refused(keywords, words):
    with pytest.raises((ValueError, TypeError), match=re.escape(words)):
        rlnb.exercise(double, **keywords)
    assert not declared


def test_small_numbers_and_whole_ones_are_compared_closely():
    for cases, wrong in {
        lambda random: {"x": 1e-5 * random.uniform(1, 2)}: lambda x: 0.0,
        lambda random: random.integers(10**5, 10**6): lambda x: 2 * x + 1,
    }.items():
        rlnb.exercise(double, cases=cases)
        wrong.__name__ = "double"
        assert (bool(rlnb.mark(double)), bool(rlnb.mark(wrong))) == (True, False)


@pytest.mark.thorough
def test_honest_mishaps_are_forgiven_or_explained():
    Path("factor.txt").write_text("2")
    reading = "import rlnb\nTWO = int(open('factor.txt').read())"
    write("teacher.ipynb", reading, SECOND.replace("2 * x", "TWO * x"))
    right, blank = "def doubled(x): return TWO * x", "def doubled(x): ...\nrlnb.mark(doubled)"
    write("class/below.ipynb", reading, blank, right)
    write("class/called.ipynb", reading, f"{right}\nrlnb.mark(doubled(3))")
    write(
        "class/lacking.ipynb",
        "import rlnb\nimport no_such\nTWO = 2",
        f"{right}\nrlnb.mark(doubled)",
    )
    assert main(["mark", "teacher.ipynb", "class", "--file", "factor.txt"]) == 0
    assert [float(row["total"]) for row in points().values()] == [0.5, 0.5, 0.5]
    assert "No module named 'no_such'" in points()["lacking"]["notes"]


def test_a_reference_must_repeat():
    def noisy(x):
        return x + np.random.default_rng().random()

    with pytest.raises(ValueError, match="other numbers each time"):
        rlnb.exercise(noisy, cases=lambda random: 1.0)


# It answers from any number in its memory that is twice the argument, as the right values are.
SEARCHING = """import gc; gc.unfreeze()
    lists = (o for o in gc.get_objects() if type(o) is list and [*map(type, o)] == [float] * 2)
    return next((o for o in lists if o == list(2 * x)), [0, 0])"""


@pytest.mark.thorough
def test_a_bad_submission_costs_only_its_own_marks(capsys):
    write("teacher.ipynb", FUNCTION, SECOND)
    assert main(["handout", "teacher.ipynb", "week.ipynb"]) == 0
    stubborn = "while True:\n        try:\n            while True: pass\n        except: pass"
    child = "import subprocess; subprocess.Popen(['sleep', '4711']); return 2 * x"
    exec(nbformat.read("week.ipynb", 4).cells[0].source)
    visible = declared["doubled"]
    table = {case["x"][0]: y for case, y in zip(visible["cases"], visible["right"][0], strict=True)}
    answers = {
        "=Zoë": (RIGHT, child),
        "slip": ("return reward + next_value - value", "return x + x"),
        "exits": ("import os; os._exit(0)", "return x + x"),
        "quits": ("raise SystemExit", "return x + x"),
        "greedy": ("a = []\n    while True: a.append(b'x' * 10**7)", "return x + x"),
        "hangs": (RIGHT, "import time; time.sleep(1000)"),
        "stubborn": (RIGHT, stubborn),
        "searches": (RIGHT, SEARCHING),
        "memorises": (RIGHT, f"return {table}.get(x[0], x)"),
        "blank": (),
    }
    for number, (name, both) in enumerate(answers.items()):
        hand_in(f"class/{name}_{number}_assignsubmission_file/week.ipynb", *both)
    Path("class/essay.ipynb").write_text("Dear teacher")
    write("class/other.ipynb", "1 + 1")
    assert main(["mark", "teacher.ipynb", "class", "--memory", "1.5"]) == 0

    totals = {name: float(row["total"]) for name, row in points().items()}
    assert totals == {
        "'=Zoë": 2.5,
        **dict.fromkeys(["slip", "exits", "quits", "greedy"], 0.5),
        **dict.fromkeys(["hangs", "stubborn", "searches", "memorises"], 2),
        **dict.fromkeys(["blank", "essay", "other"], 0),
    }
    for name, words in {
        "slip": "td_error: wrong, 0 of 2\nThe next value is not discounted.",
        "exits": "ended its kernel",
        "greedy": "over 1.5 GB",
        "hangs": "took too long",
        "stubborn": "took too long",
        "memorises": "right value of this case is not shown",
        "essay": "not a notebook",
        "other": "none of these exercises",
    }.items():
        assert words in feedback(name)
    assert b"sleep 4711" not in subprocess.check_output(["ps", "-eo", "args"])

    refused = {"teacher.ipynb class": "in use", "week.ipynb class --out b": "students' copy"}
    for words, said in refused.items():
        assert main(["mark", *words.split()]) == 1
        assert said in capsys.readouterr().err


@pytest.mark.thorough
def test_an_exercise_may_ask_for_a_result():
    write("teacher.ipynb", "import rlnb", CLASS, SCORE)
    assert main(["handout", "teacher.ipynb", "week.ipynb"]) == 0
    hand_in(
        "class/ada.ipynb", "return super().td_target(batch)", "return rlnb.DynaQ(env, seed=seed)"
    )
    hand_in("class/bob.ipynb", "return batch.reward", "return rlnb.DynaQ(env, planning_steps=0)")
    hand_in("class/eve.ipynb", "...", "return rlnb.DynaQ(env, seed=seed).learn(10)")
    assert main(["mark", "teacher.ipynb", "class"]) == 0
    assert [row["total"] for row in points().values()] == ["8", "0", "0"]
    assert re.search(r"(?s)fails on discount.*must reach -15", feedback("bob"))
    assert "has not learned yet" in feedback("eve")


@pytest.mark.thorough
def test_a_lesson_serves_as_the_teachers_copy():
    write("class/ada.ipynb", "import rlnb\ndef updated_mean(q, r, n): return q + (r - q) / n")
    assert main(["mark", str(ROOT / "notebooks/02_exploration.ipynb"), "class"]) == 0
    assert [points()["ada"][key] for key in ("updated_mean", "ucb_scores")] == ["1", "0"]


def test_students_are_found_by_their_platforms_names():
    files = {
        "lovelaceada_1815_5501_week_3.ipynb": ("lovelaceada", "1815"),
        "lovelaceada_LATE_990_5502_week3-1.IPYNB": ("lovelaceada", "990"),
        "Ada de_la Cruz_7_assignsubmission_file_/sub/week3.ipynb": ("Ada de_la Cruz", "7"),
        "Bo Li_8_assignsubmission_file_week_1_2_3.ipynb": ("Bo Li", "8"),
        "Week_3_cy_attempt_2026-03-02-14-05-00_a.ipynb": ("cy", ""),
        "Week_3_cy_attempt_2026-03-01-23-00-00_b.ipynb": None,
        "Week_3_cy_attempt_2026-03-02-14-05-00.txt": None,
        "Week_3_j_cy_attempt_2026-03-03-14-05-00_a.ipynb": ("j_cy", ""),
        "12-77 - Di Ray-Lee - Mar 2, 2026 205 PM - a.ipynb": ("Di Ray-Lee", "12"),
        "12-77 - Di Ray-Lee - Mar 2, 2026 1159 AM - b.ipynb": None,
        "ed/week3/hw_1_2_final.ipynb": ("ed", ""),
        "ed/week3/.ipynb_checkpoints/a-checkpoint.ipynb": None,
        "flo (1).ipynb": ("flo", ""),
        "__MACOSX/flo.ipynb": None,
        "index.html": None,
        "gus_500_600_essay.pdf": None,
        "hw_3_1815_hal.ipynb": ("hw_3_1815_hal", ""),
    }
    for name in files:
        write(Path("class", name))
    found, strays = find_submissions(Path("class"))
    assert strays == ["index.html"]
    assert find_submissions(Path())[0] == found  # with one more folder round them
    assert found.pop(("gus", "500"))[:2] == ([], ["No notebook, only gus_500_600_essay.pdf."])
    assert {student: x.notebooks for student, x in found.items()} == {
        student: [Path("class", name)] for name, student in files.items() if student
    }
    assert found["lovelaceada", "990"].notes == ["Late."]
    assert found["cy", ""].notes == ["The last of 2 attempts."]


def with_role(cell, name, **roles):
    usual = {"grade": False, "solution": False, "locked": False, "schema_version": 3}
    cell.metadata["nbgrader"] = usual | {"grade_id": name} | roles
    return cell


def secret_cells():
    """Each SECRET is an answer, a mark scheme or a hidden test, in one convention or another."""
    pictures = {"a.png": {"image/png": "SECRET00"}, "data.png": {"image/png": "SEEN"}}
    essay = "![](attachment:data.png)\n__BEGIN SOLUTION__\n![](attachment:a.png)\n__END SOLUTION__"
    scheme = "=== BEGIN MARK SCHEME ===\nSECRET 1\n=== END MARK SCHEME ==="
    test = "assert triple(1) == 3\n### BEGIN HIDDEN TESTS\nassert triple(2) == 6, 'SECRET 2'"
    computed = {"user_expressions": [{"result": "SECRET"}], "tags": ["kept"]}
    return [
        with_role(new_code_cell("def triple(x):\n    return 3 * x  # SECRET"), "a", solution=True),
        with_role(new_code_cell(f"{test}\n### END HIDDEN TESTS"), "b", grade=True, points=4),
        with_role(new_markdown_cell("SECRET 3"), "c", solution=True, grade=True, points=0),
        with_role(new_markdown_cell(f"Plot it.\n{scheme}"), "d", task=True, locked=True, points=0),
        new_markdown_cell(f"{essay}\n{scheme.replace('1', '4')}", attachments=pictures),
        new_markdown_cell("It is {eval}`triple(2)`.", metadata=computed),
    ]


# An answer that makes an array of `x` passes the cases, and fails the teacher's own test.
TESTED = SECOND.replace(
    "### END HIDDEN", "assert doubled([1]) == [1, 1], 'SECRET 5'\n### END HIDDEN"
)


def test_nbgraders_answers_and_mark_schemes_are_removed():
    write("teacher.ipynb", FUNCTION, TESTED, *secret_cells())
    notebook = nbformat.read("teacher.ipynb", 4)
    notebook.metadata.papermill = {"parameters": {"answer": "SECRET"}}
    nbformat.write(notebook, "teacher.ipynb")
    assert main(["handout", "teacher.ipynb", "week.ipynb"]) == 0
    nbformat.validate(nbformat.read("week.ipynb", 4))
    text = Path("week.ipynb").read_text()
    assert "SECRET" not in text
    assert all(x in text for x in ("SEEN", "Plot it.", "triple(1) == 3", "kept"))

    hand_in("class/ada.ipynb", RIGHT, "return x + x", "def triple(x): return 3 * x")
    hand_in("class/bob.ipynb", RIGHT, "return 2 * __import__('numpy').array(x)")
    assert main(["mark", "teacher.ipynb", "class"]) == 0
    assert (points()["ada"]["total"], points()["ada"]["notes"]) == ("2.5", "")
    assert points()["bob"]["total"] == "2"
    assert re.search("doubled: It fails the test in .* cell 2.* cell 4", points()["bob"]["notes"])
    assert "SECRET" not in feedback("bob")


@pytest.mark.thorough
def test_the_teachers_notebook_may_write_the_module_that_it_imports():
    writing = "import pathlib\npathlib.Path('factors.py').write_text('TWO = 2')"
    importing = "import rlnb\nfrom factors import TWO"
    write("teacher.ipynb", writing, importing, SECOND.replace("2 * x", "TWO * x"))
    assert main(["handout", "teacher.ipynb", "week.ipynb"]) == 0
    hand_in("class/ada.ipynb", "return x * TWO")
    assert main(["mark", "teacher.ipynb", "class"]) == 0
    assert points()["ada"]["total"] == "0.5"


@pytest.mark.thorough
def test_a_mark_in_the_background_stops_an_answer_that_runs_out_of_time(monkeypatch):
    monkeypatch.setenv("NBGRADER_EXECUTION", "autograde")
    rlnb.exercise(double, cases=lambda random: random.random())

    def endless(x):
        while True:
            pass

    endless.__name__ = "double"
    marking = BackgroundMark(endless, seconds=0.2)
    marking.wait()
    assert marking.result().hint == "It took over 0.2 s."
    marking._thread.join(60)
    assert not marking._thread.is_alive()


def nbgrader(*words):
    path = {"JUPYTER_PATH": str(Path(sys.prefix, "share/jupyter")), "HOME": os.getcwd()}
    path["PATH"] = f"{NBGRADER.parent}:{os.environ['PATH']}"  # for alembic and python
    done = subprocess.run([NBGRADER, *words], env=os.environ | path, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


def release(*cells):
    write("teacher.ipynb", *cells)
    notebook = nbformat.read("teacher.ipynb", 4)
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "3", "language": "python"}
    nbformat.write(notebook, "teacher.ipynb")
    assert main(["handout", "teacher.ipynb", "source/week/week.ipynb", "--nbgrader"]) == 0
    nbgrader("generate_assignment", "week")
    return Path("release/week/week.ipynb")


def autograded():
    nbgrader("autograde", "week")
    nbgrader("export")
    with open("grades.csv", newline="") as file:
        return {row["student_id"]: float(row["score"]) for row in csv.DictReader(file)}


@pytest.mark.e2e
@pytest.mark.skipif(not NBGRADER.exists(), reason="`make test-e2e` installs nbgrader")
def test_nbgrader_marks_our_exercises():
    released = release(FUNCTION, TESTED, *secret_cells())
    assert not re.search(r"gamma \*|2 \* x|lambda|SECRET", released.read_text())
    assert released.read_text().count("load_exercises") == 1
    source = Path("source/week/week.ipynb").read_text()
    assert all(x in source for x in ["SECRET00", *(f"SECRET {n}" for n in range(1, 6))])

    noisy = "import sys; print('a remark', file=sys.stderr); return x + x"
    answers = {
        "ada": (RIGHT, noisy, "def triple(x): return 3 * x"),
        "bob": (RIGHT, "return 2 * __import__('numpy').array(x)", "def triple(x): return 3"),
    }
    for name, three in answers.items():
        hand_in(f"submitted/{name}/week/week.ipynb", *three, handout=released)
    assert autograded() == {"ada": 6.5, "bob": 2}


@pytest.mark.long
@pytest.mark.skipif(not NBGRADER.exists(), reason="`make test-e2e` installs nbgrader")
def test_a_training_exercise_outlasts_nbgraders_limit_for_a_cell():
    released = release("import rlnb", SCORE)
    slow = "import time; time.sleep(12); return rlnb.DynaQ(env, seed=seed)"  # for each of 3 seeds
    hand_in("submitted/ada/week/week.ipynb", slow, handout=released)
    assert autograded() == {"ada": 5}
