"""`rlnb.check` tells planted bugs apart. test_pasted.py has it pass each built-in agent."""

import numpy as np
import pytest

import rlnb
from rlnb.backend.frameworks import tf


@pytest.mark.thorough
def test_imitation_is_checked_on_its_choices_alone():
    class Contrary(rlnb.Imitation):
        def loss(self, batch):
            return -super().loss(batch)[0]

    report = rlnb.check(rlnb.Imitation)
    assert (report.passed, report.results.passed.count()) == (True, 2)
    assert rlnb.check(Contrary).idea == "sign"


def with_target(base, target):
    def td_target(self, batch):
        next_value = tf.reduce_max(self.network(batch.next_observation), axis=1)
        return target(batch, self.config.gamma, next_value)

    return type("Buggy", (base,), {"td_target": td_target})


class NoDiscount(rlnb.A2C):
    def advantages(self, rollout, value, next_value):
        return rollout.reward + (1 - rollout.terminated) * next_value - value


class NeverEnds(rlnb.PPO):
    def advantages(self, rollout, value, next_value):
        return rollout.reward + self.config.gamma * next_value - value


class OneFlag(rlnb.A3C):
    def advantages(self, rollout, value, next_value):
        done = rollout._replace(terminated=rollout.terminated + rollout.truncated)
        return super().advantages(done, value, next_value)


class ClimbsTheLoss(rlnb.DQN):
    def loss(self, batch):
        return -super().loss(batch)[0]


class PrefersWorse(rlnb.REINFORCE):
    def policy_loss(self, log_prob, advantage, batch):
        return advantage * log_prob, {}


class Broadcasts(rlnb.DQN):
    def loss(self, batch):
        q = tf.gather(self.network(batch.observation), batch.action[:, None], batch_dims=1)
        return tf.reduce_mean((tf.stop_gradient(self.td_target(batch)) - q) ** 2)


class NeverClears(rlnb.A2C):
    def act(self, percept, state, random, explore):
        goes_on = percept._replace(episode_start=tf.zeros_like(percept.episode_start))
        return super().act(goes_on, state, random, explore)


class NeverClearsInTheLoss(rlnb.A2C):
    def loss(self, batch):
        return super().loss(batch._replace(episode_start=tf.zeros_like(batch.episode_start)))


class UsesNumPy(rlnb.DQN):
    def td_target(self, batch):
        return np.clip(batch.reward.numpy(), -1, 1)


def edited(cls, old, new):
    assert old in rlnb.source(cls)
    exec(rlnb.source(cls).replace(old, new), cell := {"__name__": "__main__"})
    return cell[cls.__name__]


BUGS = [
    ("entropy", edited(rlnb.SAC, "(q1, q2) - self.alpha() * log_prob", "(q1, q2)")),
    ("support", edited(rlnb.CQL, "td_loss + self.config", "td_loss - 0.1 * self.config")),
    ("reference", edited(rlnb.RLHF, "score - self.config", "score - 0.3 * self.config")),
    ("preference", edited(rlnb.RewardModel, "return tf.sign(", "return -tf.sign(")),
    ("exploration", edited(rlnb.CountBonus, " + self.ahead(seen))", ")")),
    ("discount", with_target(rlnb.DQN, lambda b, g, v: b.reward + (1 - b.terminated) * v)),
    ("termination", with_target(rlnb.DQN, lambda b, g, v: b.reward + g * v)),
    (
        "truncation",
        with_target(rlnb.DQN, lambda b, g, v: b.reward + g * (1 - b.terminated - b.truncated) * v),
    ),
    ("sign", with_target(rlnb.QLearning, lambda b, g, v: b.reward - g * (1 - b.terminated) * v)),
    ("reward", with_target(rlnb.QLearning, lambda b, g, v: g * (1 - b.terminated) * v)),
    ("discount", NoDiscount),
    ("termination", NeverEnds),
    ("truncation", OneFlag),
    ("sign", ClimbsTheLoss),
    ("sign", PrefersWorse),
    ("shapes", Broadcasts),
    ("memory", NeverClears),
    ("memory", NeverClearsInTheLoss),
]


@pytest.mark.quick_cases("sign-QLearning")
@pytest.mark.parametrize(("idea", "cls"), BUGS, ids=[f"{i}-{c.presets}" for i, c in BUGS])
def test_a_planted_bug_is_named(idea, cls):
    report = rlnb.check(cls)
    assert (report.passed, report.idea) == (False, idea), report
    assert f"fails on {idea}" in report._repr_html_()


def test_code_that_cannot_run_and_things_that_are_no_agents():
    report = rlnb.check(UsesNumPy)
    assert report.idea == "runs"
    assert "return np.clip(" in str(report)
    assert "eager=True" in str(report)
    with pytest.raises(TypeError, match="an agent's class"):
        rlnb.check("DQN")
