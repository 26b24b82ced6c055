import gymnasium as gym
import numpy as np
import pytest

import rlnb
from rlnb.adapters.tensor_batch import TensorBatch
from rlnb.backend.flow import scan
from rlnb.backend.frameworks import tf
from rlnb.maths.random import Random

LEFT, RIGHT, WAIT = range(3)


def run(env, trials, at_go=LEFT, otherwise=WAIT, n=32):
    """Observations, correct actions, rewards and ends: [environment, trial, step, ...]."""
    batch = TensorBatch(env, n, None, {"correct_action": np.zeros((), np.int64)})

    def step(running, t):
        action = tf.fill([n], tf.where(t % 5 == 4, np.int64(at_go), np.int64(otherwise)))
        after, outcome = batch.step(running, action, Random(1).at(t))
        seen = batch.percept(running).observation
        return after, (
            seen,
            outcome.next_info["correct_action"],
            outcome.reward,
            outcome.terminated,
        )

    play = tf.function(lambda: scan(step, batch.start(Random(0)), 5 * trials)[1], autograph=False)
    play = play.get_concrete_function()
    return [x.numpy().swapaxes(0, 1).reshape(n, trials, 5, *x.shape[2:]) for x in play()]


def rules(seen):
    return seen[:, :, 1, 1].astype(int)


def test_a_trial_its_rewards_and_its_episodes():
    seen, correct, reward, ended = run(rlnb.ProAnti(), 60)
    anti, right = rules(seen), seen[:, :, 3, 3].astype(int)
    expected = np.zeros_like(seen)
    expected[:, :, 1, :2], expected[:, :, 3, 2:4] = np.eye(2)[anti], np.eye(2)[right]
    expected[:, ::30, 0, 4] = 1
    np.testing.assert_array_equal(seen, expected)
    assert (correct[..., :4] == WAIT).all()
    np.testing.assert_array_equal(correct[..., 4], np.where(anti, 1 - right, right))
    assert (reward[..., :4] == 0).all()
    np.testing.assert_array_equal(reward[..., 4], np.where(correct[..., 4] == LEFT, 1, -1))
    assert {*map(tuple, np.argwhere(ended)[:, 1:])} == {(29, 4), (59, 4)}
    assert right.mean() == pytest.approx(0.5, abs=0.04)
    assert (run(rlnb.ProAnti(), 2, at_go=WAIT, otherwise=RIGHT)[2] == -1).all()


def test_blocks_alternate_and_run_on_across_episodes():
    anti = rules(run(rlnb.ProAnti(), 300)[0])
    lengths = np.concatenate([np.diff(np.flatnonzero(np.diff(row))) for row in anti])
    assert lengths.mean() == pytest.approx(30, abs=0.2)
    assert lengths.std() == pytest.approx((1 + 1 / 12) ** 0.5, abs=0.15)  # rounding adds a twelfth
    assert np.diff(anti.reshape(-1, 30)).any(1).mean() > 0.9


def test_blocks_run_on_through_gymnasium_too():
    env, cues = gym.make("rlnb/ProAnti-v0", trials=1), []
    for episode in range(70):
        env.reset(seed=None if episode else 0)
        steps = [env.step(WAIT) for _ in range(5)]
        assert [step[2] for step in steps] == [False] * 4 + [True]
        assert [step[4]["correct_action"] == WAIT for step in steps] == [True] * 4 + [False]
        cues.append(steps[0][0][1])
    assert 2 <= np.count_nonzero(np.diff(cues)) <= 3


def test_the_other_schedules():
    seen, correct, *_ = run(rlnb.ProAnti("target"), 10)
    assert not seen[..., :2].any()
    np.testing.assert_array_equal(correct[..., 4], seen[:, :, 3, 3])
    for rule, name in enumerate(["pro", "anti"]):
        assert run(rlnb.ProAnti(name, trials=4), 10)[0][:, :, 1, rule].all()
    switches = np.diff(rules(run(rlnb.ProAnti("interleaved"), 30)[0])) != 0
    assert switches.mean() == pytest.approx(0.5, abs=0.05)

    pairs = rules(run(rlnb.ProAnti("pairs", block_length=6, pro_first=0.8), 120)[0]).reshape(-1, 12)
    assert (np.count_nonzero(np.diff(pairs), axis=1) == 1).all()
    assert (pairs[:, 0] == 0).mean() == pytest.approx(0.8, abs=0.06)


def test_an_agent_that_always_goes_left_is_soon_never_right():
    correct = run(rlnb.ProAnti("interleaved", correct_bias=True), 40)[1][..., 4]
    assert (correct[:, :2] == LEFT).mean() > 0.3
    assert (correct[:, 10:] == RIGHT).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [({"schedule": "block"}, "one of 'blocks'"), ({"pro_first": 1}, "only to schedule='pairs'")],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        rlnb.ProAnti(**options)
