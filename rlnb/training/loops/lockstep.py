"""The compiled loop for many tiny agents at once: every operation works on a row for each."""

import numpy as np

from rlnb.backend.compiler.vectorizing import vectorized
from rlnb.backend.flow import scan
from rlnb.backend.frameworks import Nest, Tensor, tf
from rlnb.backend.state import variables_of
from rlnb.parts.context import ACTING
from rlnb.training.loops.base import summary
from rlnb.training.loops.collectors import TensorCollector
from rlnb.training.loops.compiled import soundness
from rlnb.training.loops.learner import Learner

Rows = dict[str, np.ndarray]  # by a variable's path: its value for each agent
_MOST_STEPS = 1024  # of each agent in one call


def own_variables(learner: Learner, collector: TensorCollector) -> dict[str, tf.Variable]:
    """Those in which the agents differ. They share the rest: steps, settings and task."""
    return variables_of([learner.algorithm, learner.clock.key, collector.episodes])


def most_iterations(learner: Learner) -> int:
    return max(1, _MOST_STEPS // (learner.algorithm.rollout_length * learner.settings.n_envs))


def train_rows(learner: Learner, collector: TensorCollector, rows: Rows, count: Tensor) -> Nest:
    """The rows after `count` iterations; and of each iteration, who was sound, and its record."""
    variables = own_variables(learner, collector)
    own = set(map(id, variables.values()))
    others = {f"/{k}": v for k, v in variables_of((learner, collector)).items() if id(v) not in own}
    variables |= others
    values = {path: v.read_value() for path, v in variables.items()}

    def iteration() -> Nest:
        with learner.live():
            rollout = collector.collect(learner, learner.clock.random(ACTING))
            figures = learner.learn_from(rollout)
        sound = tf.reduce_all(soundness(learner, rollout)[0]) & ~learner.diverged()
        return sound, (*summary(rollout), figures)

    def step(carry: Nest, t: Tensor) -> Nest:
        new, results = vectorized(iteration, variables, *carry)
        return ({k: new[k] for k in rows}, {k: new[k][0] for k in others}), results

    start = rows, {path: values[path] for path in others}
    (rows, _), results = scan(step, start, most_iterations(learner), lambda _, t: t < count)
    return rows, *results
