import numpy as np
import pandas as pd
from helpers import small_dqn, train
from hypothesis import given
from hypothesis import strategies as st

from rlnb.records.history import History
from rlnb.training.loops.base import Progress


@given(st.integers(0, 999), st.sets(st.integers(1, 29)))
def test_episodes_and_updates_equal_a_plain_count_however_they_arrive(seed, cuts):
    rng, shape = np.random.default_rng(seed), (30, 2, 3)
    reward, valid = rng.normal(size=shape).astype("f4"), rng.random(shape) < 0.9
    ended, loss = valid & (rng.random(shape) < 0.2), rng.random(30).astype("f4")
    history = History()
    for rows in np.split(np.arange(30), sorted(cuts)):
        figures = {"loss": loss[rows], "updates": rows >= 5}
        first_step = valid[: rows[0]].sum()
        steps = reward[rows], ended[rows], valid[rows]
        history.record(Progress(first_step, *steps, {}, figures), 20)

    expected, totals, step = [], np.zeros((3, 2)), 0
    for rewards, ends, real in zip(
        *(x.reshape(60, 3) for x in (reward, ended, valid)), strict=True
    ):
        step += real.sum()
        totals += np.c_[rewards * real, real]
        expected += [[step, *totals[env]] for env in np.flatnonzero(ends)]
        totals[ends] = 0
    assert history.episodes.values.tolist() == expected

    steps = valid.sum((1, 2)).cumsum()
    frame = pd.DataFrame({"step": steps, "loss": loss, "window": np.r_[0, steps[:-1]] // 20})[5:]
    means = frame.groupby("window").agg({"step": "max", "loss": "mean"})
    np.testing.assert_allclose(history.updates, means, rtol=1e-6)


def test_csv_holds_the_frames_and_keeps_text_as_text(tmp_path):
    agent = train(small_dqn(), 200)
    agent.set(save_dir="=1+1")
    agent.history.to_csv(tmp_path / "run")
    for name in "episodes", "updates":
        pd.testing.assert_frame_equal(
            pd.read_csv(tmp_path / f"run/{name}.csv"), getattr(agent.history, name)
        )
    assert pd.read_csv(tmp_path / "run/changes.csv").new.tolist() == ["'=1+1"]


def test_the_step_since_which_the_task_has_been_the_same():
    history = History()
    assert history.last_change_of_task(also=[]) == -1
    for step, name in enumerate(["env", "reward__waste", "env__price", "envy", "gamma"], start=1):
        history.record_change(step, name, 0, 1)
    assert history.last_change(["env"]) == 1
    assert history.last_change_of_task(also=[]) == 3
    assert history.last_change_of_task(also=["gamma"]) == 5
    assert history.last_change_of_task(also=[], edits_before=3) == 2
    assert history.last_change_of_task(also=["env__price"], edits_before=3) == 3
