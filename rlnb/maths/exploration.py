"""Exploration policies: how an agent that knows action values chooses while it trains."""

from collections.abc import Callable
from typing import NamedTuple

from rlnb.maths.actions import greedy
from rlnb.maths.random import Random
from rlnb.runtime.backend import Nest, Tensor, tf


class Options(NamedTuple):
    """What an exploration policy chooses from, with a row for each environment."""

    q: Tensor  # [n, actions]; hugely negative for a masked action
    rollout_action: Tensor  # the rollout policy's choice, which by default is random
    observation: Nest  # as the network sees it
    action_mask: Tensor | None
    epsilon: Tensor  # the settings' current values
    temperature: Tensor
    steps: Tensor  # trained so far


def epsilon_greedy(options: Options, random: Random) -> Tensor:
    """The best action, or with chance ε the rollout policy's."""
    explore = random.uniform(options.rollout_action.shape) < options.epsilon
    return tf.where(explore, options.rollout_action, greedy(options.q))


def boltzmann(options: Options, random: Random) -> Tensor:
    """Each action with a chance in proportion to exp(Q / temperature)."""
    return random.categorical(options.q / options.temperature)


EXPLORATIONS: dict[str, Callable[[Options, Random], Tensor]] = {
    "epsilon_greedy": epsilon_greedy,
    "boltzmann": boltzmann,
}
