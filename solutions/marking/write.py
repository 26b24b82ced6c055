"""Writes `data/exercises.json`: what the solutions and the known mistakes give on random cases.

Students get those numbers, and so can be marked without getting the code behind them.
"""

import inspect
import json
import runpy
import tomllib
from pathlib import Path

import numpy as np

from rlnb.course.attempts import as_function, attempt
from rlnb.course.exercises import SHOWN

HERE = Path(__file__).parent
CASES = runpy.run_path(str(HERE / "cases.py"))
MISTAKES = tomllib.loads((HERE / "mistakes.toml").read_text(encoding="utf-8"))


def draw_cases(name, solution):
    draw, names = CASES["Draw"](name), inspect.signature(solution).parameters
    cases = [
        {key: np.asarray(x).tolist() for key, x in zip(names, CASES[name](draw), strict=True)}
        for _ in range(2 * SHOWN)
    ]
    # The first case that fails is shown, so let it be a short one.
    return sorted(cases[:SHOWN], key=lambda case: len(str(case))) + cases[SHOWN:]


def mistaken(expression, solution):
    def answer(*arguments):
        given = dict(zip(inspect.signature(solution).parameters, arguments, strict=True))

        def right(**changes):
            return np.asarray(solution(**given | changes))

        return eval(expression, given | {"np": np, "right": right})

    return answer


def outputs(function, cases):
    found = (attempt(function, case).numbers for case in cases)
    return [None if x is None else (x.round(5) + 0).tolist() for x in found]


def exercises():
    for path in sorted(HERE.parent.glob("*.py")):
        defined = runpy.run_path(str(path))
        for name in (name for name in defined if name in MISTAKES):
            solution = as_function(defined[name])
            cases = draw_cases(name, solution)
            # A solution named NAME_something is another right answer, with other numbers.
            others = [x for key, x in defined.items() if key.startswith(f"{name}_")]
            right = [outputs(x, cases) for x in [solution, *others]]
            mistakes = {
                hint: outputs(mistaken(expression, solution), cases)
                for expression, hint in MISTAKES[name].items()
            }
            yield name, {"lesson": path.stem, "cases": cases, "right": right, "mistakes": mistakes}


if __name__ == "__main__":
    compact = {"ensure_ascii": False, "separators": (",", ":")}
    lines = ",\n".join(f'"{name}":{json.dumps(x, **compact)}' for name, x in exercises())
    (HERE.parents[1] / "data/exercises.json").write_text(f"{{\n{lines}\n}}\n", encoding="utf-8")
