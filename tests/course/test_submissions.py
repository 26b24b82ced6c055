"""A download is divided among its students, and each one's work runs as in their own kernel."""

import csv
import os
import site
from pathlib import Path

import nbformat
import pytest
from helpers import run_python
from nbformat.v4 import new_code_cell, new_notebook, new_output

from rlnb.cli import main
from rlnb.course.marking import mark_notebook
from rlnb.course.submissions import find_submissions

TEACHER = """import rlnb
def doubled(x): return 2 * x
rlnb.exercise(doubled, cases=lambda random: random.normal())"""
ANSWER = "def doubled(x): return TWO * x\nrlnb.mark(doubled)"
IMPORTING = "import rlnb\nfrom factors import TWO"


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(path, *cells):
    """A notebook or, for any other kind of file, its text."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    if path.endswith(".ipynb"):
        cells = [new_code_cell(x) if isinstance(x, str) else x for x in cells]
        nbformat.write(new_notebook(cells=cells), path)
    else:
        Path(path).write_text("\n".join(cells), encoding="utf-8")


def showing(code, mark):
    return new_code_cell(code, outputs=[new_output("execute_result", {"text/plain": mark})])


def marked(*options, teacher=TEACHER):
    write("teacher.ipynb", teacher)
    assert main(["mark", "teacher.ipynb", "class", *options]) == 0
    with open("marks/points.csv", encoding="utf-8-sig", newline="") as file:
        return {row["student"]: (int(row["total"]), row["notes"]) for row in csv.DictReader(file)}


@pytest.mark.e2e
def test_an_answer_has_the_files_that_came_with_it():
    write("given.py", "TWO = 2")
    write("class/given/a.ipynb", "import rlnb\nfrom given import TWO", ANSWER)
    write("class/magic/a.ipynb", "%%writefile factors.py\nTWO = 2", IMPORTING, ANSWER)
    write("class/shell/a.ipynb", "!echo TWO = 2 > factors.py", IMPORTING, ANSWER)
    write("class/beside/a.ipynb", IMPORTING, ANSWER)
    write("class/beside/factors.py", "TWO = 2")
    write("class/canvas_100_200_a.ipynb", IMPORTING, ANSWER)
    write("class/canvas_100_201_factors-1.py", "TWO = 2")
    write("class/above/work/a.ipynb", "import sys", "sys.path.append('../lib')", IMPORTING, ANSWER)
    write("class/above/lib/factors.py", "TWO = 2")
    saving = "import rlnb\nimport numpy as np", "np.save('two', 2)", "TWO = np.load('two.npy')"
    write("class/saved/a.ipynb", *saving, ANSWER)
    state = "import os, rlnb", "os.environ.update(TWO='2')", "TWO = int(os.getenv('TWO', 0))"
    write("class/state/a.ipynb", *state, ANSWER)
    write("class/changed/a.ipynb", "import rlnb\nfrom given import TWO", ANSWER)
    write("class/changed/given.py", "TWO = 3")
    write("class/forgot/a.ipynb", IMPORTING, ANSWER)

    rows = marked("--file", "given.py")
    total, notes = rows.pop("forgot")
    assert (total, "No module named 'factors'" in notes) == (0, True)
    total, notes = rows.pop("changed")
    assert (total, "student's own given.py" in notes) == (0, True)
    names = "given magic shell beside canvas above saved state"
    assert rows == dict.fromkeys(names.split(), (1, ""))


@pytest.mark.thorough
def test_a_lesson_has_the_files_that_it_names():
    write("ada/means.py", "from steps.size import step")
    write("ada/steps/size.py", "def step(n): return 1 / n")
    answer = "def updated_mean(q, r, n): return q + step(n) * (r - q)"
    write("ada/a.ipynb", "import rlnb\nfrom means import step", answer)
    assert mark_notebook(Path("ada/a.ipynb"))[0].result == "right"


@pytest.mark.e2e
def test_a_zero_from_outside_the_answer_is_mended_or_noted():
    ready = "import rlnb\nTWO = 2"
    write("class/colab.ipynb", f"from google.colab import drive\n{ready}", ANSWER)
    write("class/asks.ipynb", f"name = input('Name? ')\n{ready}", ANSWER)
    write("class/lower.ipynb", "import rlnb", "TWO = math.sqrt(4)", ANSWER, "import math")
    write("class/typed.ipynb", "import rlnb\nTWO = 1\nTWO = int(input())", ANSWER)
    write("class/tick.ipynb", "import rlnb\nTWO = 3", showing(ANSWER, "✓ doubled: right."))
    write("class/cross.ipynb", ready, showing(ANSWER, "✗ doubled: wrong. With x=1"))
    write("class/both.ipynb", "import no_such\nimport rlnb\nTWO = 3", ANSWER)
    write("class/renamed.ipynb", ready, ANSWER.replace("def doubled", "def twice"))
    write("class/wrong.ipynb", "import rlnb\nTWO = 3", ANSWER)
    write("class/blank.ipynb", ready, ANSWER.replace("TWO * x", "..."))
    expected = {
        "colab": (1, "google.colab"),
        "asks": (1, "EOFError"),
        "lower": (1, "'math' is not defined"),
        "typed": (0, "EOFError"),
        "tick": (0, "shows it as right, but it is marked wrong"),
        "cross": (1, "shows it as wrong, but it is marked right"),
        "both": (0, "no_such"),
        "renamed": (0, "'doubled' is not defined"),
    }
    rows = marked()
    for name, (total, words) in expected.items():
        assert rows[name][0] == total, name
        assert words in rows[name][1], name
    assert rows["wrong"] == rows["blank"] == (0, "")
    assert "It should give" in Path("marks/feedback/both.txt").read_text()


@pytest.mark.thorough
def test_a_students_two_notebooks_may_each_hold_a_part():
    halved = "\ndef halved(x): return x / 2"
    write("class/ada/one.ipynb", "import rlnb\nTWO = 2", ANSWER)
    write("class/ada/two.ipynb", "import rlnb", halved)
    teacher = f"{TEACHER}{halved}\nrlnb.exercise(halved, cases=lambda r: r.normal())"
    assert len(find_submissions(Path("class"), exercises=["doubled", "halved"])[0]) == 2
    rows = marked("--layout", "folders", teacher=teacher)
    assert {name: total for name, (total, _) in rows.items()} == {"ada": 2}


@pytest.mark.posix
@pytest.mark.e2e
def test_nothing_is_installed(tmp_path, monkeypatch):
    """Every installer within reach is a mock, which notes that it ran."""
    log = tmp_path / "installed.txt"
    mocks = tmp_path / "mocks"
    for name in "pip", "pip3", "uv", "conda", "apt-get", "sudo":
        write(f"mocks/{name}", "#!/bin/sh", f'echo {name} "$@" >> {log}')
        (mocks / name).chmod(0o755)
    for name in "pip", "uv":
        noting = f"print(__import__('sys').argv, file=open({str(log)!r}, 'a'))"
        write(f"mocks/{name}.py", noting)
    library = tmp_path / "user/lib" / Path(site.getusersitepackages()).parent.name / "site-packages"
    library.mkdir(parents=True)
    attempts = [
        "%pip install a",
        "%uv pip install b",
        "%conda install c",
        "!pip install d && echo TWO = 2 > factors.py",
        "!{sys.executable} -m pip install e",
        "lines = !pip3 install f",
        "!sudo apt-get install g",
        f"!{mocks}/uv pip install h",
        f"!PATH={mocks} conda install i",
        "!sh setup.sh",
        "!python setup.py install",
        "%%bash\npip install j",
        f"%%bash\n{mocks}/conda install k",
        "os.system('uv pip install l')",
        "subprocess.check_call([sys.executable, '-m', 'pip', 'install', 'm'])",
        f"subprocess.run(['pip', 'install', 'n'], env={{'PATH': {str(mocks)!r}}})",
        "import pip\npip.main(['install', 'o'])",
        "%run -m pip install p",
        "pip install q",
        f"%%writefile {library}/r.py\n1",
        f"!cp setup.py {library}",
    ]
    write("class/ada/setup.sh", "conda install s")
    write("class/ada/setup.py", noting)
    write("class/ada/a.ipynb", "import os, subprocess, sys", *attempts, IMPORTING, ANSWER)
    write("class/bob/a.ipynb", "%pip install t\nimport rlnb\nTWO = 2", ANSWER)
    write("teacher.ipynb", TEACHER)
    variables = {
        "PATH": f"{mocks}:{os.environ['PATH']}",
        "PYTHONPATH": f"{mocks}:{os.environ.get('PYTHONPATH', '')}",
        "PYTHONUSERBASE": str(tmp_path / "user"),
        "PIP_NO_INDEX": "1",
    }
    # In a new process, as this one's notebooks are forked with the variables that it began with.
    code = "from rlnb.cli import main; sys.exit(main('mark teacher.ipynb class --whole'.split()))"
    assert run_python(code, env=os.environ | variables).returncode == 0
    assert not log.exists(), log.read_text()
    assert not list(library.iterdir())
    rows = Path("marks/points.csv").read_text().splitlines()[1:]
    assert rows == ["ada,,1,1,,feedback/ada.txt", "bob,,1,1,,feedback/bob.txt"]


@pytest.mark.parametrize(
    ("files", "layout", "students"),
    [
        (
            "hw3_2026_100234_ada.ipynb hw3_2026_100871_bob.ipynb",
            None,
            "hw3_2026_100234_ada hw3_2026_100871_bob",
        ),
        ("ada_100_200_a.ipynb ada_100_201_b.ipynb", "canvas", "ada:100"),
        (
            "ada_100_200_a.ipynb ada_100_201_b.ipynb bo_101_202_a.ipynb",
            None,
            "ada_100_200_a ada_100_201_b bo:101",
        ),
        ("anon_Ab3xY_200_a.ipynb LATE_anon_77777_201_a.ipynb", None, "anon:77777 anon:Ab3xY"),
        (
            "ada_100_link.html bo_LATE_101_text.html anon_Ab3xY_link.html",
            None,
            "ada:100 anon:Ab3xY bo:101",
        ),
        ("ada/a.ipynb ada/scratch.ipynb", None, "ada"),
        ("ada/a.ipynb ada/b.ipynb", "folders", "ada"),
        ("ada/a.ipynb ada/b.ipynb bo/a.ipynb", None, "ada/a ada/b bo"),
        ("am/al.ipynb am/bo.ipynb pm/al.ipynb pm/cy.ipynb", None, "am/al am/bo pm/al pm/cy"),
        ("all/ada.ipynb all/bo.ipynb", None, "ada bo"),
        ("all/ada/a.ipynb all/bo/essay.pdf", None, "ada bo"),
        ("am/ada.ipynb am/bo.ipynb pm/cy.ipynb pm/di.ipynb", None, "am/ada am/bo pm/cy pm/di"),
        (
            "am/ada/a.ipynb am/bo/a.ipynb pm/cy/a.ipynb pm/di/a.ipynb",
            None,
            "am/ada am/bo pm/cy pm/di",
        ),
        ("a.ipynb a~(1).ipynb", None, "a a~(1)"),
        ("ada.ipynb ada/a.ipynb", None, "ada ada~[2]"),
        (
            "Ada_7_assignsubmission_file/a.ipynb Ada_7_assignsubmission_file/b.ipynb",
            None,
            "Ada:7",
        ),
    ],
)
def test_work_is_merged_only_when_it_is_known_to_be_one_students(files, layout, students):
    for name in files.split():  # ~ stands for a space
        write("class/" + name.replace("~", " "), "1 + 1" if "scratch" in name else ANSWER)
    found, strays = find_submissions(Path("class"), exercises=["doubled"], layout=layout)
    names = [":".join(filter(None, student)).replace(" ", "~") for student in found]
    assert (names, strays) == (students.split(), [])
    notebooks = [path for x in found.values() for path in x.notebooks]
    assert sorted(notebooks) == sorted(Path("class").rglob("*.ipynb"))


GRADESCOPE = """---
submission_11:
  :submitters:
  - :name: Zoë Li
    :sid: 0071
    :email: zoe@example.org
  - :name: Bo Ray
    :sid:
    :email: bo@example.org
  :created_at: 2026-03-02 14:05:00.000000000 Z
submission_12:
  :submitters:
  - :name: Cy
    :sid: '9'
"""


def test_gradescopes_index_names_the_students():
    write("class/export/submission_metadata.yml", GRADESCOPE)
    for name in "11/a", "11/b", "13/a":
        write(f"class/export/submission_{name}.ipynb", ANSWER)
    found, strays = find_submissions(Path("class"))
    assert not strays
    assert {student: len(x.notebooks) for student, x in found.items()} == {
        ("Zoë Li", "0071"): 2,
        ("Bo Ray", "bo@example.org"): 2,
        ("Cy", "9"): 0,
        ("submission_13", ""): 1,
    }
    write("class/export/submission_metadata.yml", "- a list")
    with pytest.raises(ValueError, match="Export the submissions again"):
        find_submissions(Path("class"))
