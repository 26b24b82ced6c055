"""Gumbel search's rules for choosing moves in a tree (Danihelka et al. 2022).

They improve on the prior even with a handful of simulations, where AlphaZero's own rule needs
hundreds. The root draws a few moves from the prior, tries them evenly, drops the worse half, and
repeats. That is called *sequential halving*.
"""

import math

import numpy as np

from rlnb.backend.frameworks import Tensor, tf
from rlnb.maths.actions import greedy, masked
from rlnb.maths.random import Random
from rlnb.maths.tree import Moves

_VISITS_OF_TRUST = 50  # the paper's c_visit


def gumbel_noise(random: Random, shape: list[int]) -> Tensor:
    """Added to logits, it makes the k highest a draw of k different moves from their softmax."""
    return -tf.math.log(-tf.math.log(random.uniform(shape)))


def completed_q(moves: Moves) -> Tensor:
    """Q for every move. An untried one gets a blend of the node's value and the tried moves' Q."""
    tried = moves.visits > 0
    weights = tf.where(tried, tf.nn.softmax(masked(moves.logits, tried)), 0.0)
    mean_q = tf.reduce_sum(weights * moves.q, axis=1)
    visits = tf.reduce_sum(moves.visits, axis=1)
    blend = (moves.value + visits * mean_q) / (1 + visits)
    return tf.where(tried, moves.q, blend[:, None])


def improved_logits(moves: Moves, q_weight: Tensor, prior_weight: Tensor = 1.0) -> Tensor:
    """The prior's logits, raised for the moves whose Q is high. More visits give Q more weight.

    A prior that keeps learning from these grows ever surer, until the search no longer tries the
    moves that would prove it wrong. A `prior_weight` below 1 stops that.
    """
    trust = _VISITS_OF_TRUST + tf.reduce_max(moves.visits, axis=1, keepdims=True)
    return masked(prior_weight * moves.logits + q_weight * trust * completed_q(moves), moves.legal)


def most_owed(moves: Moves, logits: Tensor) -> Tensor:
    """Below the root: the move whose share of the visits is furthest short of its probability."""
    share = moves.visits / (1 + tf.reduce_sum(moves.visits, axis=1, keepdims=True))
    return greedy(tf.nn.softmax(logits) - share, moves.legal)


def halving_move(moves: Moves, scores: Tensor, i: Tensor, simulations: int, most: int) -> Tensor:
    """At the root, for simulation i: the best of the moves that are due for another visit."""
    most = min(most, moves.legal.shape[1])
    schedules = [halving_schedule(count, simulations) for count in range(most + 1)]
    count = tf.minimum(tf.math.count_nonzero(moves.legal, axis=1), most)
    due = tf.gather(tf.gather(np.array(schedules, np.float32).T, i), count)
    return greedy(scores, moves.legal & (moves.visits == due[:, None]))


def halving_winner(moves: Moves, scores: Tensor) -> Tensor:
    """The best of the moves that have stayed in to the end."""
    return greedy(scores, moves.visits == tf.reduce_max(moves.visits, axis=1, keepdims=True))


def halving_schedule(count: int, simulations: int) -> list[int]:
    """For each simulation among `count` moves: the visits that the move to try has had so far."""
    if count < 2:
        return list(range(simulations))
    rounds = math.ceil(math.log2(count))
    schedule: list[int] = []
    visits = 0
    while len(schedule) < simulations:
        for _ in range(max(1, simulations // (rounds * count))):
            schedule += [visits] * count
            visits += 1
        count = max(2, count // 2)
    return schedule[:simulations]
