"""The experience that algorithms learn from."""

from typing import NamedTuple

from optree import tree_map

from rlnb.runtime.backend import Nest, Tensor, tf


class Rollout(NamedTuple):
    """Consecutive steps of a batch of environments. Every field starts with [time, environment]."""

    observation: Nest
    action: Tensor  # discrete actions are numbered from 0
    reward: Tensor
    terminated: Tensor  # 1.0 where the task ended, so that nothing follows
    truncated: Tensor  # 1.0 where the episode was cut off, though the task could go on
    next_observation: Nest  # at an episode's end its real last one, never the next one's first
    episode_start: Tensor  # True at an episode's first step
    valid: Tensor  # 0.0 on padding, which is no transition
    action_mask: Tensor | None
    next_action_mask: Tensor | None
    state: Nest  # what the agent remembered before acting
    next_state: Nest  # and after
    info: Nest = None  # the entries that the algorithm learns from, as given with the observation
    next_info: Nest = None  # and with the next


class Batch(NamedTuple):
    """Transitions drawn from replay. Every field starts with [batch]."""

    observation: Nest
    action: Tensor  # numbered from 0
    reward: Tensor  # the discounted sum over `steps` steps
    terminated: Tensor  # 1.0 where the task ended, so that nothing follows
    truncated: Tensor  # 1.0 where the episode was cut off, though the task could go on
    next_observation: Nest  # `steps` steps later
    next_action_mask: Tensor | None
    steps: Tensor  # `td_steps`, or fewer near an episode's end
    weight: Tensor  # how much each transition counts in the loss
    position: Tensor = None  # which step it starts at, counted from the first ever stored
    action_mask: Tensor | None = None
    next_action: Tensor = None  # for SARSA


class Experience(NamedTuple):
    """A rollout made ready to learn from. Every field starts with [time, sequence]."""

    observation: Nest
    action: Tensor
    action_mask: Tensor | None
    episode_start: Tensor
    state: Nest  # before each step
    reward: Tensor
    advantage: Tensor
    returns: Tensor  # what the value should have been
    old_log_prob: Tensor  # under the weights before this update
    old_value: Tensor
    valid: Tensor  # 0.0 on padding: weigh every mean by it
    info: Nest = None


def merge_time(nest: Nest) -> Nest:
    """[time, environment, ...] → [time × environment, ...]."""
    return tree_map(lambda x: tf.reshape(x, [x.shape[0] * x.shape[1], *x.shape[2:]]), nest)
