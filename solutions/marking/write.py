"""Writes `data/exercises.json`: what the solutions and the known mistakes give on random cases.

Students get those numbers, and so can be marked without getting the code behind them.
"""

import inspect
import itertools
import json
import runpy
import tomllib
from pathlib import Path

import numpy as np

from rlnb.course.attempts import as_function, attempt
from rlnb.course.declaring import as_case, complexity, tabulate, training
from rlnb.course.exercises import SHOWN

HERE = Path(__file__).parent
DRAWS = runpy.run_path(str(HERE / "draws.py"))
CASES = runpy.run_path(str(HERE / "cases.py"))
MISTAKES = tomllib.loads((HERE / "mistakes.toml").read_text(encoding="utf-8"))

# These lessons' functions, and this one of the primer's, are compiled, so they are given tensors.
ON_TENSORS = "11", "12", "13", "15", "16", "17", "22", "batch_loss"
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


def visible_cases(name, solution, mistakes, tensors, ordinary):
    """The simplest case that shows up each mistake, then more plain ones, then ordinary ones."""
    draw = DRAWS["PlainDraw"](name)
    plain = [as_case(solution, CASES[name](draw)) for _ in range(200)]
    plain.sort(key=complexity)

    def shows_up(mistake, case):
        wrong, right = attempt(mistake, case, tensors), attempt(solution, case, tensors)
        return wrong.numbers is not None and not wrong.gave(right.numbers)

    telling = []
    for mistake in mistakes:
        telling += itertools.islice((x for x in plain + ordinary if shows_up(mistake, x)), 1)
    # The 2 simplest, and a spread of the others, for mistakes that nobody foresaw.
    chosen = {str(case): case for case in [*telling, *plain[:2], *plain[5:150:25], *ordinary]}
    return list(chosen.values())[:SHOWN]


def on_cases(name, defined, tensors):
    solution, draw = as_function(defined[name]), DRAWS["Draw"](name)
    # A solution named NAME_something is another right answer, with other numbers.
    others = [x for key, x in defined.items() if key.startswith(f"{name}_")]
    mistakes = {hint: mistaken(code, solution) for code, hint in MISTAKES[name].items()}
    drawn = [as_case(solution, CASES[name](draw)) for _ in range(2 * SHOWN)]
    visible = visible_cases(name, solution, mistakes.values(), tensors, drawn)
    return tabulate([solution, *others], visible + drawn[SHOWN:], mistakes, tensors)


def exercises():
    for path in sorted(HERE.parent.glob("*.py")):
        defined = runpy.run_path(str(path))
        for name in (name for name in defined if name in MISTAKES | RESULTS):
            record = {"lesson": path.stem}
            if name in MISTAKES:
                record |= on_cases(name, defined, path.stem[:2] in ON_TENSORS or name in ON_TENSORS)
            yield name, record | RESULTS.get(name, {})


if __name__ == "__main__":
    compact = {"ensure_ascii": False, "separators": (",", ":")}
    lines = ",\n".join(f'"{name}":{json.dumps(x, **compact)}' for name, x in exercises())
    (HERE.parents[1] / "data/exercises.json").write_text(f"{{\n{lines}\n}}\n", encoding="utf-8")
