"""What a wrong answer is told when its mistake is not a known one, and which case it is shown."""

import numpy as np
import pytest

import rlnb
from rlnb.course.declaring import complexity
from rlnb.course.exercises import SHOWN, declared, exercises


def reference(x, scale, flip, spare):
    return scale * x * (-1 if flip else 1) + 0.25


@pytest.fixture
def hint_for():
    def cases(random):
        x = random.normal(size=(random.integers(2, 4), 2)).round(2) * 3
        return x, random.choice([0.0, 1.0, 0.3, 0.7]), random.random() < 0.5, random.integers(9)

    def hint_for(answer):
        answer.__name__ = "reference"
        return rlnb.mark(answer).hint

    rlnb.exercise(reference, cases=cases)
    yield hint_for
    del declared["reference"]


@pytest.mark.parametrize(
    ("slip", "hint"),
    [
        (np.negative, "The sign is flipped."),
        (lambda y: y[::-1], "The numbers are right, but in reverse order."),
        (np.transpose, "The rows and the columns are swapped."),
        (np.ravel, "The numbers are right, but their shape is not."),
        (np.sum, "This is the sum of the right numbers."),
        (np.mean, "This is the mean of the right numbers."),
        (lambda y: y.astype(int), "The result is cut to a whole number."),
        (lambda y: y // 1, "The result is rounded down."),
        (lambda y: y + 1, "The result is always 1 too high."),
        (lambda y: y**3, "With x="),  # nothing that is known, so nothing is said
    ],
)
def test_a_slip_that_any_exercise_allows_is_named(hint_for, slip, hint):
    assert hint_for(lambda *case: slip(reference(*case))).startswith(hint)


def test_an_unused_argument_is_named_unless_the_right_answer_has_no_use_for_it_either(hint_for):
    hint = hint_for(lambda x, scale, flip, spare: reference(x, 0.3, flip, spare))
    assert hint.startswith("Its result does not change with `scale`, but it should.\n")


def test_a_fault_in_one_branch_is_placed_there(hint_for):
    hint = hint_for(lambda x, scale, flip, spare: reference(x, scale, flip, spare) + 3 * flip)
    assert hint.startswith("It is right whenever `flip` is False.\n")


def test_the_case_is_the_smallest_whose_factor_hides_nothing(hint_for):
    hint = hint_for(lambda x, scale, flip, spare: reference(x, scale, flip, spare) ** 3)
    assert "scale=0.3" in hint or "scale=0.7" in hint
    assert hint.splitlines()[0].split("scale")[0].count("], [") == 1  # two rows, and not three


def test_the_one_wrong_entry_is_pointed_out(hint_for):
    def answer(*case):
        result = reference(*case)
        result[1, 0] += 7
        return result

    assert hint_for(answer).endswith("They first differ at position [1, 0].")


def test_a_handout_without_probes_still_gets_its_case(hint_for):
    del declared["reference"]["uses"]
    assert hint_for(lambda x, *_: x).startswith("With x=")


def test_a_lessons_first_case_can_be_worked_in_the_head():
    def discounted_return(rewards, gamma):
        return rewards.sum()

    assert rlnb.mark(discounted_return).hint.splitlines() == [
        "The rewards are not discounted. The reward k steps later counts γᵏ.",
        "With rewards=[8.0, 2.0], gamma=0.9, it gave 10.0",
        "It should give 9.8",
    ]


@pytest.mark.parametrize("name", [name for name, x in exercises().items() if "cases" in x])
def test_a_lessons_visible_cases_go_from_simple_to_hard(name):
    visible = [complexity(case) for case in exercises()[name]["cases"][:SHOWN]]
    assert visible == sorted(visible)
    hides, numbers, *_ = visible[0]
    assert not hides
    assert numbers <= 16
