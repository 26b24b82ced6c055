"""Writes `data/exercises.json`: what the solutions and the known mistakes give on random cases.

Students get those numbers, and so can be marked without getting the code behind them.
"""

import inspect
import json
import runpy
import tomllib
from pathlib import Path

import numpy as np

from rlnb.course.attempts import as_function
from rlnb.course.declaring import tabulate, training
from rlnb.course.exercises import SHOWN

HERE = Path(__file__).parent
CASES = runpy.run_path(str(HERE / "cases.py"))
MISTAKES = tomllib.loads((HERE / "mistakes.toml").read_text(encoding="utf-8"))

# These lessons' functions go into compiled agents, so they are given tensors.
ON_TENSORS = "11", "12", "13", "15", "16", "17", "22"
RESULTS = {
    "MendedA2C": {"check": True},
    "OnlineQ": {"check": True},
    "quick_learner": {"score": training("rlnb/Cliff-v0", 2500, -15)},
}


def mistaken(expression, solution):
    def answer(*arguments):
        arguments = [x.numpy() if hasattr(x, "numpy") else x for x in arguments]
        given = dict(zip(inspect.signature(solution).parameters, arguments, strict=True))

        def right(**changes):
            copies = {k: x.copy() if isinstance(x, np.ndarray) else x for k, x in given.items()}
            return np.asarray(solution(**copies | changes))

        return eval(expression, given | {"np": np, "right": right})

    return answer


def on_cases(name, defined, tensors):
    solution, draw = as_function(defined[name]), CASES["Draw"](name)
    # A solution named NAME_something is another right answer, with other numbers.
    others = [x for key, x in defined.items() if key.startswith(f"{name}_")]
    mistakes = {hint: mistaken(code, solution) for code, hint in MISTAKES[name].items()}
    drawn = [CASES[name](draw) for _ in range(2 * SHOWN)]
    return tabulate([solution, *others], drawn, mistakes, tensors)


def exercises():
    for path in sorted(HERE.parent.glob("*.py")):
        defined = runpy.run_path(str(path))
        for name in (name for name in defined if name in MISTAKES | RESULTS):
            record = {"lesson": path.stem}
            if name in MISTAKES:
                record |= on_cases(name, defined, path.stem[:2] in ON_TENSORS)
            yield name, record | RESULTS.get(name, {})


if __name__ == "__main__":
    compact = {"ensure_ascii": False, "separators": (",", ":")}
    lines = ",\n".join(f'"{name}":{json.dumps(x, **compact)}' for name, x in exercises())
    (HERE.parents[1] / "data/exercises.json").write_text(f"{{\n{lines}\n}}\n", encoding="utf-8")
