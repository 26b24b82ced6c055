"""Exploration policies: how an agent that knows action values chooses while it trains."""

from collections.abc import Callable
from typing import NamedTuple

from rlnb.backend.frameworks import Nest, Tensor, tf
from rlnb.maths.actions import greedy
from rlnb.maths.random import Random


class Options(NamedTuple):
    """What an exploration policy chooses from, with a row for each environment."""

    q: Tensor  # [n, actions]; hugely negative for a masked action
    rollout_action: Tensor  # the rollout policy's choice, which by default is random
    observation: Nest  # as the network sees it
    action_mask: Tensor | None
    epsilon: Tensor  # the settings' current values
    temperature: Tensor
    steps: Tensor  # trained so far
    visits: Tensor = None  # for tabular agents: how often each action has been tried here
    ucb_coef: Tensor = None
    thompson_std: Tensor = None


def epsilon_greedy(options: Options, random: Random) -> Tensor:
    """The best action, or with chance ε the rollout policy's."""
    explore = random.uniform(options.rollout_action.shape) < options.epsilon
    return tf.where(explore, options.rollout_action, greedy(options.q))


def boltzmann(options: Options, random: Random) -> Tensor:
    """Each action with a chance in proportion to exp(Q / temperature)."""
    return random.categorical(options.q / options.temperature)


def ucb(options: Options, random: Random) -> Tensor:
    """The highest Q + c √(ln t / N), after one try of each action (Auer et al. 2002)."""
    t = tf.reduce_sum(options.visits, axis=1, keepdims=True)
    bonus = options.ucb_coef * tf.sqrt(tf.math.log(t + 1) / tf.maximum(options.visits, 1))
    return _best_or_untried(options, bonus, random)


def thompson(options: Options, random: Random) -> Tensor:
    """The highest of one draw from each action's belief, N(Q, σ² / N) (Thompson 1933).

    That is the belief about the mean of N rewards whose noise has the deviation σ.
    """
    error = options.thompson_std / tf.sqrt(tf.maximum(options.visits, 1))
    return _best_or_untried(options, error * random.normal(options.q.shape), random)


def _best_or_untried(options: Options, bonus: Tensor, random: Random) -> Tensor:
    untried = 1e20 * (1 + random.uniform(options.q.shape))
    return greedy(options.q + tf.where(options.visits > 0, bonus, untried))


EXPLORATIONS: dict[str, Callable[[Options, Random], Tensor]] = {
    "epsilon_greedy": epsilon_greedy,
    "boltzmann": boltzmann,
    "ucb": ucb,
    "thompson": thompson,
}
