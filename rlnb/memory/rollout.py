"""The experience that algorithms learn from."""

from typing import Any, NamedTuple, Self

from optree import tree_map

from rlnb.backend.flow import Figures
from rlnb.backend.frameworks import Nest, Tensor, tf
from rlnb.maths.distributions import Distribution
from rlnb.maths.losses import weighted_mean, weighted_variance
from rlnb.maths.shapes import check_same_shape
from rlnb.memory.arrays import TENSORS


class Terms(NamedTuple):
    """With `reward_terms`: what the rewards were made of, so that a memory can weigh them anew."""

    values: Tensor  # the last axis has each term, in the order of `config.reward_terms`
    total: Tensor  # their clipped, weighted sum. The reward differs if an algorithm has shaped it.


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
    raw: Nest = None  # where the two observations are windows of several: the task's own
    terms: Terms | None = None  # in `update`, if the reward has any
    extras: dict[str, Tensor] | None = None  # on its way into a replay that keeps extra fields

    def unwindowed(self) -> Self:
        """With the task's own observations, for a memory that stores each of them once."""
        seen, next_seen = self.raw or (self.observation, self.next_observation)
        return self._replace(observation=seen, next_observation=next_seen, raw=None)

    def transitions(self) -> "Batch":
        """All its steps as one batch, in which padding has a weight of 0."""
        steps = merge_time(self)
        shared = {name: getattr(steps, name) for name in Batch._fields if name in Rollout._fields}
        return Batch(**shared, steps=tf.ones_like(steps.valid), weight=steps.valid)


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
    terms: Terms | None = None  # in a rollout's `transitions`, if the reward has any
    extras: dict[str, Tensor] | None = None  # the first step's extra fields, if any are kept


class Sequences(NamedTuple):
    """Consecutive steps from replay, each column of one episode. Fields start with [time, batch].

    Where a column runs out of steps, at either end, it is padded with the nearest real one.
    """

    observation: Nest
    action: Tensor  # numbered from 0
    reward: Tensor  # of this step alone
    terminated: Tensor  # 1.0 where the task ended, so that nothing follows
    truncated: Tensor  # 1.0 where the episode was cut off, though the task could go on
    next_observation: Nest  # at an episode's end, its real last one
    action_mask: Tensor | None
    next_action_mask: Tensor | None
    episode_start: Tensor  # True where a recurrent layer is to clear its state
    valid: Tensor  # 0.0 on padding
    weight: Tensor  # how much each step counts in the loss: 0.0 on padding and in the burn-in
    position: Tensor  # which step it is, counted from the first ever stored
    extras: dict[str, Tensor] | None


class Recalled(NamedTuple):
    """A batch of observations, with the pasts that a recurrent network needs to go with them."""

    observation: Nest  # [batch]: the observations alone
    past: Nest  # [time, sequence]: consecutive observations of an episode, among which they are
    state: Nest  # [sequence]: the network's, before those
    row: Tensor | None  # [batch]: each one's time × sequences + sequence. None takes them all.


def without_past(observation: Nest) -> Nest:
    """The observations alone, whether or not they are `Recalled`."""
    return observation.observation if isinstance(observation, Recalled) else observation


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

    @classmethod
    def of(cls, rollout: Rollout, policy: Distribution, value: Tensor, advantage: Tensor) -> Self:
        """The rollout with what a loss treats as fixed."""
        check_same_shape(value=value, advantages=advantage)
        return cls(
            **{name: getattr(rollout, name) for name in cls._fields if name in Rollout._fields},
            advantage=advantage,
            returns=advantage + value,
            old_log_prob=policy.log_prob(rollout.action),
            old_value=value,
        )

    def sequences(self, numbers: Tensor, length: int) -> Self:
        """Cut it into sequences of `length` steps, and take those with these numbers.

        Whatever lies past the rollout's end is padding.
        """
        n_steps, n_envs = self.valid.shape
        time = numbers // n_envs * length + tf.range(length)[:, None]
        rows = tf.minimum(time, n_steps - 1) * n_envs + numbers % n_envs
        batch = tree_map(lambda x: tf.gather(x, rows), merge_time(self))
        return batch._replace(valid=tf.where(time < n_steps, batch.valid, 0.0))

    def means(self, **terms: Tensor) -> Figures:
        """The mean of each term over the real steps, which leaves out padding."""
        return {name: weighted_mean(term, self.valid) for name, term in terms.items()}

    def figures(self, reward_scale: Tensor = 1.0) -> Figures:
        """How well the value did, in the task's own units of reward."""
        means = self.means(reward=self.reward, value=self.old_value, advantage=self.advantage)
        spread = weighted_variance(self.returns, self.valid)
        unexplained = weighted_variance(self.returns - self.old_value, self.valid)
        explained = tf.maximum(tf.math.divide_no_nan(spread - unexplained, spread), -1)
        scaled = {f"mean_{name}": x * reward_scale for name, x in means.items()}
        return scaled | {"explained_variance": explained}


def weighted_sum(values: Tensor, weights: Tensor, limit: Tensor, xp: Any = TENSORS) -> Tensor:
    """The reward that terms make, which lie along the last axis. It is clipped to ± `limit`."""
    total = xp.sum(values * weights, -1)
    return xp.minimum(xp.maximum(total, 0 - limit), limit)


def merge_time(nest: Nest) -> Nest:
    """[time, environment, ...] → [time × environment, ...]."""
    return tree_map(lambda x: tf.reshape(x, [x.shape[0] * x.shape[1], *x.shape[2:]]), nest)
