"""Times `rlnb mark` on classes of 100, where one student hangs, one exits and one eats memory."""

import ast
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import nbformat

ROOT = Path(__file__).parents[1]
LESSONS = "06_q_learning_and_sarsa", "11_actor_critic"  # exercises on arrays, and on tensors
TROUBLE = (
    "while True: pass",
    "__import__('os')._exit(1)",
    "a = [b'x' * 10**7 for _ in range(10**4)]",
)


def hand_in(lesson: str, student: int, folder: Path) -> None:
    notebook = nbformat.read(ROOT / f"notebooks/{lesson}.ipynb", 4)
    tree = ast.parse((ROOT / f"solutions/{lesson}.py").read_text(encoding="utf-8"))
    answers = {x.name: x for x in tree.body if isinstance(x, ast.FunctionDef)}
    if student < len(TROUBLE):
        next(iter(answers.values())).body = ast.parse(TROUBLE[student]).body
    for cell in notebook.cells:
        if found := re.search(r"(?m)^rlnb\.mark\((\w+)\)", cell.source):
            cell.source = cell.source.replace(
                found[0], f"{ast.unparse(answers[found[1]])}\n{found[0]}"
            )
    nbformat.write(notebook, folder / f"student{student}.ipynb")


if __name__ == "__main__":
    for lesson in LESSONS:
        with tempfile.TemporaryDirectory() as name:
            (folder := Path(name, "class")).mkdir()
            for student in range(100):
                hand_in(lesson, student, folder)
            command: list[str | Path] = [Path(sys.executable).with_name("rlnb"), "mark"]
            started = time.perf_counter()
            subprocess.run(
                [*command, ROOT / f"notebooks/{lesson}.ipynb", folder], cwd=name, check=True
            )
            rows = Path(name, "marks/points.csv").read_text(encoding="utf-8-sig").splitlines()[1:]
            totals = [row.split(",")[2] for row in rows]
            print(f"{lesson}: {time.perf_counter() - started:.0f} s", end="; ")
            print(
                {total: totals.count(total) for total in sorted(set(totals))}, "students by points"
            )
