"""Which changes `advise` tries, and in what order."""

import pytest
from helpers import small_dqn

import rlnb
from rlnb.advice.candidates import Tier, candidates_for
from rlnb.advice.values import other_values
from rlnb.training.run import Run


def changes(agent, wanted=None):
    return [(x.setting, x.value) for x in candidates_for(Run.of(agent), wanted)]


def first_steps(value, cls=rlnb.PPO, name="learning_rate"):
    return other_values(value, cls.Settings.__dataclass_fields__[name].metadata)[0]


@pytest.mark.parametrize(
    ("cls", "name", "value", "expected"),
    [
        (rlnb.PPO, "learning_rate", 3e-4, [3e-3, 3e-5]),
        (rlnb.PPO, "learning_rate", 0.5, [1.0, 0.05]),  # within its slider
        (rlnb.PPO, "gamma", 0.99, [0.999, 0.91]),  # odds of 99 become 990 and 9.9
        (rlnb.PPO, "gamma", 0.5, [0.91, 0.09]),
        (rlnb.PPO, "gae_lambda", 1.0, [1.0, 0.91]),
        (rlnb.PPO, "ent_coef", 0.0, [0.01, 0.0]),
        (rlnb.PPO, "batch_size", 256, [1024, 64]),
        (rlnb.PPO, "normalize_advantage", True, [False]),
        (rlnb.PPO, "hidden", (64, 1), [(128, 2), (32, 1)]),
        (rlnb.QLearning, "initial_value", 0.0, [2.5, -2.5]),
        (rlnb.QLearning, "max_grad_norm", None, [3.2]),  # √(0.01 × 1000)
    ],
)
def test_a_step_suits_the_declaration(cls, name, value, expected):
    assert first_steps(value, cls, name) == expected


def test_a_schedule_moves_as_a_whole_but_keeps_a_start_at_its_bound():
    assert first_steps(rlnb.linear(2e-3, 1e-4, 500)) == [
        rlnb.linear(2e-2, 1e-3, 500),
        rlnb.linear(2e-4, 1e-5, 500),
    ]
    assert first_steps(rlnb.linear(1, 0.05, 500), rlnb.DQN, "epsilon") == [
        rlnb.linear(1, 0.3, 500),
        rlnb.linear(1, 0.005, 500),
    ]


def test_the_users_own_change_is_taken_back_first_and_the_problem_is_never_changed():
    agent = rlnb.QLearning("rlnb/Cliff-v0", gamma=0.1, max_episode_steps=50, eval_epsilon=0.1)
    found = candidates_for(Run.of(agent), None)
    assert [x.change for x in found if x.tier == Tier.SUSPECT] == [{"gamma": 0.99}]
    assert [x.tier for x in found] == sorted(x.tier for x in found)
    names = {x.setting for x in found}
    assert {"learning_rate", "epsilon", "initial_value"} <= names
    assert not names & {"max_episode_steps", "eval_epsilon", "budget", "loop", "device", "eager"}
    assert not names & {"temperature", "ucb_coef"}  # which are not in use


def test_a_users_own_setting_comes_early_unless_it_is_not_tunable():
    class Cautious(rlnb.QLearning):
        class Settings(rlnb.QLearning.Settings):
            caution = rlnb.setting(0.3, "How cautious it is.")
            price = rlnb.setting(2.0, "What a thing costs.", tunable=False)

    found = changes(Cautious("rlnb/Cliff-v0"))
    assert found[:2] == [("caution", 3.0), ("caution", 0.03)]
    assert "price" not in dict(found)


def test_of_the_values_that_are_asked_for_only_an_earlier_one_takes_a_change_back():
    agent = small_dqn(gamma=0.8).learn(50, display=False)
    agent.set(gamma=0.1)
    found = candidates_for(Run.of(agent), {"gamma": [0.5, 0.8]})
    assert [(x.value, x.takes_back) for x in found] == [(0.5, False), (0.8, True)]


def test_settings_narrows_the_changes_or_gives_their_values():
    agent = small_dqn()
    assert set(dict(changes(agent, ["tau", "gamma"]))) == {"tau", "gamma"}
    assert changes(agent, "double") == [("double", True)]
    found = changes(agent, {"hidden": [[8, 8], 16], "double": None})
    assert found == [("hidden", (8, 8)), ("double", True)]


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"settings": ["gama"]}, TypeError, "Did you mean gamma"),
        ({"settings": ["replace"]}, TypeError, "no setting 'replace'"),
        ({"settings": {"gamma": [1.5]}}, ValueError, "gamma must be a number from 0 to 1"),
        ({"settings": {"gamma": 0.9}}, TypeError, r"as a list: \{'gamma': \[0.9\]\}"),
        ({"settings": {"gamma": [0.99]}}, ValueError, "no change to try"),
        ({"settings": ["save_dir"]}, ValueError, "does not change save_dir"),
        ({"settings": 3}, TypeError, "list of names"),
        ({"seconds": 0}, ValueError, "seconds must be a number above 0"),
        ({"steps": 0.5}, ValueError, "steps must be a whole number"),
    ],
)
def test_bad_arguments_are_refused_with_the_cause(keywords, error, message):
    with pytest.raises(error, match=message):
        rlnb.advise(rlnb.QLearning("rlnb/Cliff-v0"), **keywords)
