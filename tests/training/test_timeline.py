"""A timeline's branch has the past that led to it, and nothing that came after."""

import dataclasses

import pytest

from rlnb.training.timeline import Change, Moment, Timeline


def moment(step, changes):
    blank = {field.name: None for field in dataclasses.fields(Moment)}
    return Moment(**blank | {"step": step, "reach": step + 10, "changes": changes})


@pytest.fixture
def timeline():
    """Snapshots at steps 0, 10 and 20. A setting is changed just before the second, and after."""
    timeline = Timeline()
    timeline.moments = [moment(0, changes=0), moment(10, changes=1), moment(20, changes=3)]
    timeline.changes = [Change(step, settings=None, noted=True) for step in (10, 10, 15)]
    return timeline


@pytest.mark.parametrize(("start", "steps"), [(0, []), (1, [0]), (2, [0, 10])])
def test_a_branch_from_a_snapshot_has_only_the_earlier_ones(timeline, start, steps):
    branch = timeline.branch(timeline.moments[start])
    assert [moment.step for moment in branch.moments] == steps


@pytest.mark.parametrize(("start", "steps"), [(0, []), (1, [10]), (2, [10, 10, 15])])
def test_a_branch_from_a_snapshot_has_only_the_changes_made_before_it(timeline, start, steps):
    branch = timeline.branch(timeline.moments[start])
    assert [change.step for change in branch.changes] == steps


def test_a_forks_branch_has_everything_and_goes_on_by_itself(timeline):
    branch = timeline.branch()
    assert (branch.moments, branch.changes) == (timeline.moments, timeline.changes)
    branch.moments[-1].reach = 99
    branch.changes.clear()
    assert timeline.moments[-1].reach == 30
    assert len(timeline.changes) == 3
