import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import Telling
from own_tasks import Game
from paying_tasks import Pay, PayForOne, learner

import rlnb
from rlnb.training import evaluation
from rlnb.training.loops import scoring


@pytest.mark.parametrize("as_function", [False, True])
def test_large_environments_are_not_multiplied_by_the_episodes(as_function, monkeypatch):
    def side_by_side(make):
        agent, widths, playing = learner(make if as_function else make()), [], evaluation.playing
        with monkeypatch.context() as patch:
            patch.setattr(
                evaluation,
                "playing",
                lambda task, n, *x, **k: widths.append(n) or playing(task, n, *x, **k),
            )
            assert len(agent.evaluate(32).rewards) == 32
        return widths

    monkeypatch.setattr(scoring, "_BYTES_FOR_COPIES", 1e6)
    assert side_by_side(lambda: Pay(frame=pd.DataFrame(np.zeros((50_000, 2))))) == [1]
    assert side_by_side(Pay) == [16]


@pytest.mark.parametrize("as_function", [False, True])
def test_an_environment_that_logs_sees_only_the_evaluations_steps(as_function):
    log = []

    class Logging(Pay):
        def pay(self, action):
            log.append(action)
            return 1.0

    agent = learner(Logging if as_function else Logging())
    log.clear()
    result = agent.evaluate(5)
    assert len(log) == 5
    assert not pickle.loads(pickle.dumps(result)).task.differences(agent.evaluate().task)


def test_every_player_meets_the_same_starts():
    class Lottery(Pay):
        def pay(self, action):
            return self.np_random.random()

    agent = learner(Lottery)
    own, rules = agent.evaluate(40), agent.evaluate(40, policy=lambda _: 0)
    assert own.rewards.tolist() == rules.rewards.tolist()
    assert len(set(own.rewards)) == 40


def test_the_best_agent_is_chosen_among_scores_on_one_task(tmp_path):
    agent = learner(env := Pay(100), eval_every=10)
    env.amount = 1
    assert agent.learn(20, display=False).best().steps == 30
    agent.save(tmp_path / "agent.rlnb")
    loaded = rlnb.load(tmp_path / "agent.rlnb", env=Pay(1))
    assert loaded.learn(20, display=False).best().steps == 30


def test_a_planner_evaluates_as_an_agent_does():
    planner = rlnb.MCTS(PayForOne(1), seed=0, eval_env=PayForOne(10), simulations=8)
    planner.set(eval_episodes=3)
    assert planner.evaluate().rewards.tolist() == [10] * 3
    assert planner.evaluate(steps=5, env=PayForOne(2)).rewards.tolist() == [2] * 5
    assert planner.evaluate(policy=lambda _: 0).mean == 0
    planner.set(eval_epsilon=1.0)
    assert set(planner.evaluate(20).rewards) == {0, 10}
    assert rlnb.MCTS(Telling, simulations=2).evaluate(1).success_rate == 1


def test_an_answer_that_depends_on_the_mask_needs_it():
    table = rlnb.QLearning(Game, seed=0, n_envs=1)
    critic = rlnb.A2C(Game, seed=0, n_envs=1, hidden=(4,), eager=True)
    for ask in table.predict, table.value, table.q_values, critic.action_probabilities:
        for _ in range(2):
            with pytest.raises(ValueError, match="action_mask="):
                ask(0)
    assert table.predict(0, action_mask=[0, 0, 1, 0])[0] == 2
    assert table.q_values(0, action_mask=True).tolist() == [0] * 4
    assert critic.value(0) == critic.value(0, action_mask=[0, 0, 1, 0])

    seeing = rlnb.A2C(Game("observation"), seed=0, n_envs=1, hidden=(4,), eager=True)
    assert seeing.predict({"turn": 0, "action_mask": [0, 0, 0, 1]})[0] == 3
