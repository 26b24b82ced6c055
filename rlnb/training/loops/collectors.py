"""The acting half of an iteration: gathers a rollout, in tensors or from Python."""

import copy
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Self

import numpy as np
from optree import tree_map

from rlnb.adapters.tensor_batch import TensorBatch, TensorEnvs
from rlnb.backend.compiler.program import pad_rows
from rlnb.backend.flow import scan
from rlnb.backend.frameworks import Nest, Tensor, tf
from rlnb.backend.state import Stateful, Store
from rlnb.envs.interface import Envs, Outcome, Percept
from rlnb.envs.reward_terms import Weights, weighed, weighed_step
from rlnb.envs.spaces import to_env_action, zeros
from rlnb.maths.random import Random
from rlnb.memory.rollout import Rollout
from rlnb.records.families import WEIGHT
from rlnb.training.loops.learner import Learner
from rlnb.training.loops.policy import Bits, blank_percept

Choice = tuple[np.ndarray, np.ndarray, Nest]  # an action, the task's form of it, the next state
Policy = Callable[[Percept, Nest, Bits], Choice]


def one_step(
    percept: Percept, state: Nest, action: Any, outcome: Outcome, next_state: Nest
) -> Rollout:
    """One row of a rollout, or several stacked, from tensors or from arrays."""

    def as_float(x: Any) -> Any:
        return x.astype(np.float32) if isinstance(x, np.ndarray) else tf.cast(x, tf.float32)

    return Rollout(
        observation=percept.observation,
        action=action,
        reward=outcome.reward,
        terminated=as_float(outcome.terminated),
        truncated=as_float(outcome.truncated & ~outcome.terminated),
        next_observation=outcome.next_observation,
        episode_start=percept.episode_start,
        valid=as_float(outcome.valid),
        action_mask=percept.action_mask,
        next_action_mask=outcome.next_action_mask,
        state=state,
        next_state=next_state,
        info=percept.info,
        next_info=outcome.next_info,
    )


def first_episode_only(outcome: Outcome, playing: Any, cut: Any) -> tuple[Outcome, Any]:
    """Mark what follows an episode's end as padding. Also returns who is still playing."""
    outcome = outcome._replace(valid=outcome.valid & playing, truncated=outcome.truncated | cut)
    return outcome, playing & ~(outcome.terminated | outcome.truncated)


class TensorCollector(Stateful):
    """Tensor environments and the agent's state in their episodes, all in variables."""

    mid_rollout = False  # a compiled rollout is never left half done

    def __init__(self, learner: Learner, batch: TensorBatch, seed: int) -> None:
        self.batch = batch
        self.episodes = Store(self.fresh(learner, seed))

    def key(self) -> Hashable:
        return self.batch.key()

    def take_up(self, learner: Learner) -> None:
        """Give the programs the task's numbers as they are now."""
        if not learner.settings.eager:
            self.batch.take_up(learner.device)

    def fresh(self, learner: Learner, seed: int) -> Nest:
        return self._fresh(learner, Random(seed))

    def _fresh(self, learner: Learner, random: Random, after: Nest = None) -> Nest:
        running = self.batch.start(random, after, learner.algorithm.group_size)
        return running, learner.blank_state(self.batch.n)

    def restart(self, learner: Learner, seed: int) -> None:
        self.episodes.write(self.fresh(learner, seed))

    def blank(self, learner: Learner) -> Rollout:
        """Zeros in the shapes that `collect` gives, but for `info`. It can be traced."""
        running, state = self.episodes.read()
        percept = self.batch.percept(running)._replace(info=None)
        no, action = percept.episode_start, zeros(learner.task.action_space, self.batch.n)
        outcome = Outcome(percept.reward, no, no, percept.observation, percept.action_mask, no)
        row = one_step(percept, state, action, outcome, state)
        length = learner.algorithm.rollout_length
        return tree_map(lambda x: tf.zeros([length, *x.shape], x.dtype), row)

    def collect(self, learner: Learner, random: Random) -> Rollout:
        batch, algorithm = self.batch, learner.algorithm
        length, whole = algorithm.rollout_length, algorithm.whole_episodes
        weights = learner.context.config.members(WEIGHT)

        def step(carry: Nest, t: Tensor) -> tuple[Nest, Rollout]:
            (running, state), playing = carry
            percept, chance = batch.percept(running), random.at(t)
            action, next_state = learner.act(percept, state, chance, explore=True)
            running, outcome = batch.step(
                running, to_env_action(learner.task.actions, action), chance
            )
            if weights:
                outcome = weighed(outcome, weights, tf.where)
                last_reward = tf.where(running.elapsed == 0, 0.0, outcome.reward)
                running = running._replace(last_reward=last_reward)
            if whole:
                outcome, playing = first_episode_only(outcome, playing, t == length - 1)
            row = one_step(percept, state, action, outcome, next_state)
            return ((running, next_state), playing), row

        keep_going = (lambda carry, _: tf.reduce_any(carry[1])) if whole else None
        start = self.episodes.read(), tf.ones([batch.n], tf.bool)
        (episodes, _), rollout = scan(step, start, length, keep_going)
        self.episodes.write(self._fresh(learner, random, episodes[0]) if whole else episodes)
        return rollout


class HostedCollector:
    """Steps environments from Python. It can stop between any two steps, and go on later.

    With `stop_at_end`, a rollout ends with its episode, and is padded to the full length.
    """

    def __init__(self, learner: Learner, envs: Envs, seed: int, stop_at_end: bool = False) -> None:
        self.envs = envs
        self._length = learner.algorithm.rollout_length
        self._whole = learner.algorithm.whole_episodes
        self._group_size = learner.algorithm.group_size
        self._stop_at_end = stop_at_end or self._whole
        self._initial_state = tree_map(np.asarray, learner.blank_state(envs.n))
        if isinstance(envs, TensorEnvs):
            envs.lease = learner.lease
        self.restart(seed)

    def restart(self, seed: int) -> None:
        self._percept, self._state = self.envs.reset(seed, self._group_size), self._initial_state
        self._rows: list[tuple[Any, ...]] = []  # the arguments of `one_step`
        self.waiting: Rollout | None = None  # collected, and handed back
        self._chosen: Choice | None = None  # for the next step, if it has been made already
        self._playing = self._everyone = np.ones(self.envs.n, bool)
        self._bits = Bits([seed, 1], self.envs.n)  # not the stream that Gymnasium makes of `seed`

    @property
    def mid_rollout(self) -> bool:
        return bool(self._rows or self.waiting)

    def copy_with(self, envs: Any) -> Self:
        new = copy.copy(self)
        vars(new).update(envs=envs, _rows=list(self._rows), _bits=copy.deepcopy(self._bits))
        return new

    def collect(self, policy: Policy, stop: Callable[[], bool], weights: Weights) -> Rollout | None:
        """The next rollout, or None if `stop()` came first. `weights` are the reward's terms'."""
        if self.waiting:
            waiting, self.waiting = self.waiting, None
            return waiting
        rows = self._rows
        while len(rows) < self._length and (not self._stop_at_end or self._playing.any()):
            if stop():
                return None
            self.choose(policy)
            self.take_step(weights)

        self._rows, self._playing = [], self._everyone
        if self._whole:
            self.restart(int(self._bits.next()[0]) >> 33)
        rollout = one_step(*map(_stacked, zip(*rows, strict=True)))
        return rollout if len(rows) == self._length else pad_rows(rollout, self._length)

    def choose(self, policy: Policy) -> None:
        """Choose the next step's actions, unless that has been done."""
        if self._chosen is None:
            seen = Percept(*self._percept[:4])  # without its info
            self._chosen = policy(seen, self._state, self._bits)

    def take_step(self, weights: Weights) -> None:
        """Take the actions that were chosen."""
        assert self._chosen is not None
        action, env_action, next_state = self._chosen
        outcome, percept = weighed_step(self.envs, env_action, weights)
        if self._stop_at_end:
            cut = self._whole and len(self._rows) == self._length - 1
            outcome, self._playing = first_episode_only(outcome, self._playing, cut)
        self._rows.append((self._percept, self._state, action, outcome, next_state))
        self._percept, self._state, self._chosen = percept, next_state, None


def _stacked(rows: Sequence[Nest]) -> Nest:
    """Stack nests of arrays. `tree_map` would look through each, which is as slow as a step."""
    if isinstance(first := rows[0], np.ndarray):
        return np.array(rows)
    if isinstance(first, Percept | Outcome):
        return type(first)(*map(_stacked, zip(*rows, strict=True)))
    return tree_map(lambda *x: np.array(x), *rows) if first else first


def blank_rollout(learner: Learner, n_envs: int) -> Rollout:
    """A rollout of nothing but padding, with the shapes of a real one."""
    percept, state = blank_percept(learner, n_envs)
    no, action = percept.episode_start, zeros(learner.task.action_space, n_envs)
    info = tree_map(lambda x: np.stack([x] * n_envs), learner.task.wanted)
    outcome = Outcome(percept.reward, no, no, percept.observation, percept.action_mask, no, info)
    outcome = weighed(outcome, learner.settings.reward_weights(0))
    row = one_step(percept._replace(info=info), state, action, outcome, state)
    return tree_map(lambda x: np.zeros((learner.algorithm.rollout_length, *x.shape), x.dtype), row)
