"""Agents and rules on the same episodes."""

import numpy as np
import pytest
from paying_tasks import Pay, learner

import rlnb
from rlnb.maths.intervals import paired_difference

pytestmark = pytest.mark.filterwarnings("ignore:Too few seeds")


class Lucky(Pay):
    """Pays a large sum by chance, or as an option says, and the action on top."""

    def reset(self, *, seed=None, options=None):
        result = super().reset(seed=seed)
        self.luck = (options or {}).get("luck", int(self.np_random.integers(1000)))
        return result

    def pay(self, action):
        return float(self.luck + action)


def one(observation):
    return 1


def test_the_interval_by_hand():
    # The differences 1, 2, 3 have a variance of 1, and Student's t for 2 degrees is 4.303.
    a, b = np.array([[11.0, 22, 33]]), np.array([[10.0, 20, 30]])
    assert paired_difference(a, b) == pytest.approx([2, 2 - 2.484, 2 + 2.484], abs=1e-3)
    # Runs that gain 1 and 3 in every episode: only they vary, and t for 1 degree is 12.706.
    assert paired_difference(b + np.c_[[1, 3]], b) == pytest.approx([2, -10.706, 14.706], abs=1e-3)


def test_rules_alone_are_told_apart_however_large_the_luck():
    result = rlnb.compare(one, lambda _: 0, lambda x: x, env=Lucky(), episodes=30)
    assert [*result.episodes] == ["one", "<lambda> (1)", "<lambda> (2)"]
    assert result.episodes["one"].std() > 100
    assert result.difference("one", "<lambda> (1)") == (1, 1, 1)
    assert "0 of 30" in repr(result)
    assert "on the same 30 episodes" in repr(result)
    assert result._repr_html_()


def test_agents_of_any_seed_play_the_same_episodes():
    first = learner(env := Lucky())  # it plays copies side by side, and the others the object
    second = rlnb.QLearning(Lucky(), seed=5, n_envs=1, eval_episodes=4)
    result = rlnb.compare({"first": first, "second": second}, one, env=env)
    table = result.episodes
    assert table["first"].nunique() == 4
    assert (table["one"] - table["first"]).between(0, 1).all()
    assert (table["one"] - table["second"]).between(0, 1).all()
    assert "one seed only: first" in repr(result)


def test_options_choose_the_episodes():
    agent, options = learner(Lucky()), [{"luck": 10}, {"luck": 20}]
    planner = rlnb.MCTS(Lucky(), simulations=4)
    table = rlnb.compare(agent, planner, one, options=options).episodes
    assert table.luck.tolist() == [10, 20]
    assert table.one.tolist() == table.MCTS.tolist() == [11, 21]
    with pytest.raises(ValueError, match="options differs"):
        rlnb.compare(agent, agent.evaluate(options=options))
    assert rlnb.compare(agent, agent.evaluate(options=options), options=options).scores


def test_training_before_and_after_an_edit_is_not_ranked_together():
    env = Pay(1)
    before, also_before = learner(env), learner(env)
    env.amount = 100
    after = learner(env)
    with pytest.raises(ValueError, match="env__amount before its edit is 1 in one"):
        rlnb.compare(before, after, score="training")
    assert rlnb.compare(before, also_before, score="training").summary["mean"].tolist() == [1]
    assert set(rlnb.compare(before, after).summary["mean"]) == {100}


def test_a_training_score_counts_from_the_last_edit():
    agent = learner(env := Pay(1), steps=100)
    env.amount = 100
    result = rlnb.compare(agent.learn(2, display=False), score="training")
    assert result.summary["mean"].tolist() == [100]
