"""An algorithm's own equations, with one sample's numbers in them, for redoing it on paper."""

import re
from typing import Any

import numpy as np

from rlnb.records.step import EquationStep
from rlnb.views.markup import equation, heading, remark, table
from rlnb.views.step import ending, or_plainly, relabelling, steps_table, titled, transitions

_NAME = re.compile(r"\b[A-Za-z_]\w*\b(?!\()")
_MOST_LISTED = 16
FUNCTIONS: dict[str, Any] = {
    "min": lambda *x: np.min(x),
    "max": lambda *x: np.max(x),
    "sigmoid": lambda x: 0.5 + 0.5 * np.tanh(x / 2),
    **{name: getattr(np, name) for name in ("sum", "mean", "abs", "exp", "log", "sqrt", "clip")},
}


@or_plainly
def draw_equation_step(step: EquationStep) -> str:
    parts = [transitions(step)] if step.rollout.valid.size else []
    return titled(step, equation_sections(step, parts))


def equation_sections(step: EquationStep, parts: list[str]) -> list[str]:
    """These first sections of a view, and after them those on the update."""
    if not step.updates:
        starts = step.settings.get("learning_starts", 0)
        why = f"The memory is filled first, until learning_starts={starts:,.0f} steps."
        why = why if step.steps < starts else "It took no gradient step."
        return [*parts, heading("No update"), remark(why)]

    batch = step.notes.get("batch")
    numbers = step.settings | step.notes
    rows: Any = slice(None)
    if batch is not None:
        numbers = batch._asdict() | numbers
        rows = np.argsort(batch.weight == 0, kind="stable")  # those that count come first
        parts += [
            heading(f"{len(parts) + 1}. Learn from {np.count_nonzero(batch.weight):,} step(s)")
            + steps_table(step, batch, rows)
            + relabelling(step)
        ]
    for sentence, lines in step.equations.items():
        names = [*dict.fromkeys(name for line in lines for name in _NAME.findall(line))]
        body = remark("Not in this gradient step.")
        if all(name in numbers for name in names):
            columns = {name: numbers[name][rows] for name in names if np.ndim(numbers[name])}
            first = numbers | {name: x[0] for name, x in columns.items()}
            body = table(columns, most=3) + remark("For the first row:") if columns else ""
            body += equation(*(row for line in lines for row in _worked(line, first)))
        parts.append(heading(f"{len(parts) + 1}. {sentence}") + body)
    return [*parts, *ending(step, len(parts) + 1)]


def _worked(line: str, numbers: dict[str, Any]) -> list[str]:
    """One equation three times: in symbols, with its numbers in place, and as their result."""
    name, formula = line.split(" = ", 1)
    noted = numbers[name]
    indent = " " * len(name)
    inputs = {key: np.asarray(numbers[key], float) for key in _NAME.findall(formula)}
    with np.errstate(all="ignore"):
        result = eval(formula, {"__builtins__": {}, **FUNCTIONS}, inputs)  # the class's own text
    filled = _NAME.sub(lambda match: _written(inputs[match[0]], brackets=True), formula)
    lines = [line, f"{indent} = {filled}", f"{indent} = {_written(result)}"]
    scale = max(np.abs(x[np.abs(x) < 1e29]).max(initial=1) for x in inputs.values())
    if np.shape(result) != np.shape(noted) or not np.allclose(result, noted, 1e-3, 1e-4 * scale):
        lines.append(f"The code computed {_written(noted)} instead, and learns from that.")
    return [x.replace("**", "^").replace("*", "×").replace("-", "−") for x in lines]


def _written(value: Any, brackets: bool = False) -> str:
    if np.ndim(value):
        listed = ", ".join(map(_written, value[:_MOST_LISTED]))
        return f"[{listed}, …]" if len(value) > _MOST_LISTED else f"[{listed}]"
    return f"({value:.6g})" if brackets and value < 0 else f"{value + 0:.6g}"
