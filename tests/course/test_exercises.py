"""`rlnb.mark`, on answers as students write them."""

import ast
import copy
import re
import runpy
from pathlib import Path

import nbformat
import numpy as np
import pytest
from course.answers import RIGHT, WRONG

import rlnb
from rlnb import core, maths
from rlnb.backend.frameworks import tf
from rlnb.course.exercises import SHOWN, exercises

ROOT = Path(__file__).parents[2]
ON_CASES = [name for name, record in exercises().items() if "cases" in record]
FUNCTIONS = [name for name in ON_CASES if name != "MendedA2C"]


def solution_file(name):
    return ROOT / "solutions" / f"{exercises()[name]['lesson']}.py"


def written(name, body):
    """The exercise with this body, whose lines are separated by ¶."""
    source = "\n    ".join(
        [f"def {name}({', '.join(exercises()[name]['cases'][0])}):", *body.split("¶")]
    )
    exec(source, names := {"np": np, "tf": tf})
    return names[name]


@pytest.mark.parametrize("name", exercises())
def test_the_solution_is_right_and_the_lessons_own_cell_is_not(name):
    assert rlnb.mark(runpy.run_path(str(solution_file(name)))[name]).result == "right"
    lesson = nbformat.read(ROOT / "notebooks" / f"{exercises()[name]['lesson']}.ipynb", 4)
    (cell,) = (cell for cell in lesson.cells if f"rlnb.mark({name})" in cell.source)
    exec(cell.source, names := {"rlnb": rlnb, "tf": tf, "core": core, "maths": maths})
    assert not (mark := rlnb.mark(names[name]))
    assert cell.outputs[-1].data["text/plain"] == repr(mark)


def test_every_lesson_has_some():
    lessons = {path.stem for path in (ROOT / "notebooks").glob("*.ipynb")} - {
        "00_index",
        "99_glossary",
    }
    assert {exercise["lesson"] for exercise in exercises().values()} == lessons


def test_the_stored_cases_are_current():
    """If not, run solutions/marking/write.py."""
    fresh = dict(runpy.run_path(str(ROOT / "solutions/marking/write.py"))["exercises"]())
    assert list(fresh) == list(exercises())
    for name, new in fresh.items():
        old = exercises()[name]
        assert old | {"right": 0, "mistakes": 0} == new | {"right": 0, "mistakes": 0}
        if name not in ON_CASES:
            continue
        assert list(old["mistakes"]) == list(new["mistakes"])
        tables = ([*x["right"], *x["mistakes"].values()] for x in (old, new))
        assert not any(differences(a, b) for a, b in zip(*tables, strict=True)), name


def differences(a, b):
    def same(x, y):
        if x is None or y is None:
            return x is y
        return np.shape(x) == np.shape(y) and np.allclose(x, y, rtol=1e-4, atol=1e-4)

    return [i for i, pair in enumerate(zip(a, b, strict=True)) if not same(*pair)]


@pytest.mark.parametrize("name", ON_CASES)
def test_the_cases_tell_every_known_answer_from_every_other(name):
    right, mistakes = exercises()[name]["right"], exercises()[name]["mistakes"]
    assert None not in [x for outputs in right for x in outputs]
    for hint, outputs in mistakes.items():
        for other in right:  # by a wrong number, or any answer that raised would get this hint
            assert any(i < SHOWN and outputs[i] is not None for i in differences(outputs, other)), (
                hint
            )
        assert [x for x in mistakes if not differences(outputs, mistakes[x])] == [hint]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_right_answers_are_right_however_they_are_written(name):
    assert RIGHT[name]
    for body in RIGHT[name]:
        assert (mark := rlnb.mark(written(name, body))), f"{body}\n{mark}"


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_answer_gets_the_hint_for_its_own_mistake_or_else_only_the_case(name):
    assert len(WRONG[name]) >= 3
    for body, words in WRONG[name].items():
        mark = rlnb.mark(written(name, body))
        hint, _, case = re.split(r"(?m)^(With \w+=)", mark.hint) if not mark else ("", "", "")
        assert mark.result == "wrong", body
        assert words in hint if words else not hint, f"{body}\n{mark}"
        assert "It should give" in case, f"{body}\n{mark}"


SLIPS = {
    ast.Add: [ast.Sub], ast.Sub: [ast.Add], ast.Mult: [ast.Add, ast.Div],
    ast.Div: [ast.FloorDiv, ast.Mult], ast.FloorDiv: [ast.Div], ast.Pow: [ast.Mult],
}  # fmt: skip


def slips(function):
    """The function with one operator, number or argument changed, in every way."""
    arguments = [x.arg for x in function.args.args]
    for i, node in enumerate(ast.walk(function)):
        changes = []
        if isinstance(node, ast.BinOp):
            changes = [("op", other()) for other in SLIPS.get(type(node.op), [])]
        elif isinstance(node, ast.Constant) and type(node.value) is int:
            changes = [("value", node.value + 1), ("value", node.value - 1)]
        elif isinstance(node, ast.Name) and node.id in arguments:
            changes = [("id", other) for other in arguments if other != node.id]
        for field, value in changes:
            changed = copy.deepcopy(function)
            setattr(list(ast.walk(changed))[i], field, value)
            yield ast.unparse(changed)


@pytest.mark.thorough
def test_a_slip_in_a_solution_is_noticed_unless_it_means_the_same():
    passed = []
    for name in FUNCTIONS:
        tree = ast.parse(solution_file(name).read_text())
        (function,) = (x for x in tree.body if getattr(x, "name", "") == name)
        for source in slips(function):
            exec(source, names := {"np": np, "tf": tf})
            if rlnb.mark(names[name]):
                before = ast.unparse(function).splitlines()
                passed += [line.strip() for line in source.splitlines() if line not in before]
    assert passed == [
        "return tf.reduce_mean((outputs[:, -1] - targets) ** 2) / 2",
        "return next_q_target[np.arange(len(next_q_target)), next_q.argmax(axis=1)]",
        "for t in reversed(range(ended.shape[0])):",
    ]


def test_a_table_of_all_that_the_hints_reveal_is_wrong():
    table = {}

    def largest_value(reward, gamma):
        return table.get((reward, gamma), -1.0)

    pattern = r"reward=(\S+), gamma=(\S+),.*\nIt should give (\S+)"
    while shown := re.search(pattern, (mark := rlnb.mark(largest_value)).hint):
        reward, gamma, value = map(float, shown.groups())
        table[reward, gamma] = value
    assert len(table) > 10
    assert mark.result == "wrong"
    assert "is not shown" in mark.hint


@pytest.mark.parametrize(
    ("body", "result", "words"),
    [
        ("return ...", "unanswered", "return something"),
        ("pass", "unanswered", "return something"),
        ("raise NotImplementedError", "unanswered", "in place of the line"),
        ("print(reward)", "unanswered", "It prints, but returns nothing"),
        ("return reward + gamma^2", "wrong", "a power is written **"),
        ("return reward + max(next_q)", "wrong", "reduce along axis 1"),
        ("return reward + np.ones(9)", "wrong", "Print the `.shape`"),
        ("if terminated.all(): return reward", "wrong", "it returned nothing"),
        (
            "return reward[:, None]",
            "wrong",
            "shape (2, 1), and it should be an array of shape (2,)",
        ),
        ("return reward * np.nan", "wrong", "gave [nan, nan]"),
        ("return '<b>'", "wrong", "gave '<b>', which is not a number"),
        ("return (x for x in reward)", "wrong", "which is not a number"),
        ("return rewards", "wrong", "raised NameError: name 'rewards'"),
        ("print('γ is', gamma)¶return reward", "wrong", "It printed:\nγ is"),
    ],
)
def test_the_failing_case_says_what_happened(body, result, words, capsys):
    mark = rlnb.mark(written("td_targets", body))
    assert (mark.result, bool(mark)) == (result, False)
    assert words in mark.hint
    assert "<b>" not in mark._repr_html_()
    assert capsys.readouterr().out == ""


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("discount", "words"),
    [
        (lambda r, gamma: gamma * (1 - tf.maximum(r.terminated, r.truncated)), "as terminal"),
        (lambda r, gamma: 1 - r.terminated, "not discounted"),
        (lambda r, gamma: gamma, "past a termination"),
        (lambda r, gamma: 0.8 * (1 - r.terminated), "change with `gamma`"),  # the probes' own γ
    ],
)
def test_an_agents_class_is_tried_on_cases_too(discount, words):
    class MendedA2C(rlnb.A2C):
        @tf.function  # needless, but harmless
        def advantages(self, rollout, value, next_value):
            return rollout.reward + discount(rollout, self.config.gamma) * next_value - value

    mark = rlnb.mark(MendedA2C)
    assert mark.result == "wrong"
    assert words in mark.hint.splitlines()[0]


@pytest.mark.thorough
def test_a_class_with_the_right_numbers_must_also_learn():
    class MendedA2C(rlnb.A2C):
        def advantages(self, rollout, value, next_value):
            return super().advantages(rollout, value, next_value)  # many steps ahead: also right

        def loss(self, batch):
            raise RuntimeError("no loss")

    mark = rlnb.mark(MendedA2C)
    assert mark.result == "wrong"
    assert "no loss" in mark.hint


@pytest.mark.thorough
def test_a_piece_for_an_agent_must_compile():
    mark = rlnb.mark(written("cautious_value", "return np.minimum(next_q1, next_q2)"))
    assert (mark.result, mark.hint[:22]) == ("wrong", "The numbers are right,")
    assert "symbolic" in mark.hint
    assert "`minimum`" in rlnb.mark(written("cautious_value", "return min(next_q1, next_q2)")).hint


def test_a_cell_can_wait_for_its_pieces(capsys):
    right, wrong = written("linear_value", "return weights @ features"), written("spl", "return 1")
    assert (rlnb.all_right(right), rlnb.all_right(right, wrong)) == (True, False)
    assert capsys.readouterr().out.startswith("This cell waits for a right answer to: spl.\n")


@pytest.mark.thorough
def test_tuning_is_needed_to_reach_a_score():
    def quick_learner(env, seed):
        return rlnb.QLearning(env, seed=seed)

    assert "must reach -15" in rlnb.mark(quick_learner).hint


def test_only_an_exercise_is_marked():
    with pytest.raises(ValueError, match=r"'len' is not an exercise.*first cell"):
        rlnb.mark(len)
