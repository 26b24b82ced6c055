"""Puts networks through test sessions, and notes what they would choose and what they hold."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rlnb.adapters.tensor_batch import TensorBatch
from rlnb.backend.checks import COUNT, Number, check_argument
from rlnb.backend.flow import scan
from rlnb.backend.frameworks import Nest, Tensor, tf
from rlnb.core import Agent
from rlnb.envs.pro_anti import GO, INTERVAL, RULES, SIDES, ProAnti
from rlnb.envs.spaces import layout
from rlnb.maths.distributions import Categorical
from rlnb.maths.random import Random
from rlnb.parts.policy import Policy
from rlnb.studies.rat.trials import Trials
from rlnb.training.loops.learner import Learner
from rlnb.training.run import Run

_SESSION = 100  # trials; several sessions run side by side


class Record(NamedTuple):
    """Each field starts with [session, trial]."""

    rule: np.ndarray
    side: np.ndarray
    hit: np.ndarray  # the chance of the correct side, out of left and right
    hidden: np.ndarray  # [..., step of the trial, unit]

    def frame(self, subject: Any) -> pd.DataFrame:
        sessions = np.arange(len(self.rule)).repeat(self.rule.shape[1])
        rule, side = np.take(RULES, self.rule).ravel(), np.take(SIDES, self.side).ravel()
        columns = {"session": sessions, "rule": rule, "side": side, "hit": self.hit.ravel()}
        return pd.DataFrame({"subject": subject, **columns})


def measure(
    networks: Any,
    trials: int = 1000,
    *,
    scale: float = 1.0,
    replace: Any = None,
    seed: int | None = None,
) -> Trials:
    """Test trials of one agent or several, in blocks of about 30. Subjects are numbered from 0.

    In each interval the hidden state is multiplied by `scale`, or else set to `replace`: a number
    for each unit, or "pro" or "anti" for its usual value there after a trial of that rule.
    """
    agents = list(networks) if isinstance(networks, Iterable) else [networks]
    if not agents:
        raise ValueError("There are no networks to test.")
    frames = [record(a, trials, scale, replace, seed).frame(i) for i, a in enumerate(agents)]
    return Trials.of(pd.concat(frames, ignore_index=True))


def record(
    agent: Agent,
    trials: int = 1000,
    scale: float = 1.0,
    replace: Any = None,
    seed: int | None = None,
) -> Record:
    trials = check_argument("trials", trials, COUNT)
    scale = check_argument("scale", scale, Number(-math.inf))
    seed = check_argument("seed", seed, Number(0, 2**62, whole=True, optional=True))
    spaces = ProAnti.observation_space, ProAnti.action_space
    network = _recurrent_policy(agent)
    if network is None or layout(agent.observation_space, agent.action_space) != layout(*spaces):
        raise TypeError(f"This needs a recurrent agent for rlnb.ProAnti; got {agent!r}.")

    put = np.zeros(sum(x.shape[1] for x in network.initial_state(1)[agent.config.cell]), np.float32)
    if replace is not None:
        if scale != 1:
            raise ValueError("Give scale or replace, not both.")
        if isinstance(replace, str) and replace.lower() in RULES:
            usual = record(agent, max(trials, 1000), seed=seed)
            after = usual.rule[:, :-1] == RULES.index(replace.lower())
            replace = usual.hidden[:, 1:, INTERVAL][after].mean(0)
        if np.shape(replace) != put.shape or not np.isfinite(replace).all():
            raise ValueError(
                f"replace must be 'pro', 'anti' or {put.size} numbers; got {replace!r}."
            )
        scale, put[:] = 0.0, replace

    sessions, run = math.ceil(trials / _SESSION), Run.of(agent)
    key = np.int64(run.seed_for("test trials") if seed is None else seed)
    sizes = np.zeros((sessions, math.ceil(trials / sessions)), bool)
    with run.up_to_date():
        steps = run.learner.program(_play)(sizes, key, np.float32(scale), put)
    rule, side, hit, hidden = (
        x.swapaxes(0, 1).reshape(*sizes.shape, 5, *x.shape[2:]) for x in steps
    )
    return Record(rule[..., GO], side[..., GO], hit[..., GO].astype(float), hidden)


def _recurrent_policy(agent: object) -> Policy | None:
    network = getattr(agent, "network", None)
    return network if isinstance(network, Policy) and network.config.recurrent else None


def _play(learner: Learner, sizes: Tensor, key: Tensor, scale: Tensor, put: Tensor) -> Nest:
    """Play as many sessions and trials as `sizes` has rows and columns."""
    (sessions, trials), cell, random = sizes.shape, learner.settings.cell, Random(key)
    network = _recurrent_policy(learner.algorithm)
    assert network is not None
    batch = TensorBatch(ProAnti(trials=trials), sessions, None)

    def step(carry: Nest, t: Tensor) -> Nest:
        running, state = carry
        percept, state = learner.perceive(batch.percept(running), state)
        policy, _, state = network.step(percept, state)
        assert isinstance(policy, Categorical)
        hidden = tf.concat(state[cell], axis=1)
        hidden = tf.where(t % 5 == INTERVAL, scale * hidden + put, hidden)
        state[cell] = tf.split(hidden, [x.shape[1] for x in state[cell]], axis=1)

        rule, side = running.state["rule"], running.state["side"]
        left, right, _ = tf.unstack(policy.logits, axis=1)
        hit = tf.sigmoid(tf.where(rule == side, left - right, right - left))
        running, _ = batch.advance(running, action := policy.mode(), random.at(t))
        return (running, learner.context.window.acted(state, action)), (rule, side, hit, hidden)

    with learner.live():
        return scan(step, (batch.start(random), learner.blank_state(sessions)), 5 * trials)[1]
