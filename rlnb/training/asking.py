"""Asks an agent about observations: `predict`, `value`, `q_values` and the like."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike
from optree import tree_leaves, tree_map

from rlnb.adapters.contract import MASK, mask_in
from rlnb.adapters.games.match import BOARD, holds_board_and_mask
from rlnb.backend.compiler.program import pad_rows
from rlnb.backend.flow import where_rows
from rlnb.backend.frameworks import Nest, Tensor, tf
from rlnb.envs.interface import Percept
from rlnb.envs.spaces import as_batch, to_env_action
from rlnb.maths.actions import random_action
from rlnb.maths.distributions import MultiCategorical
from rlnb.maths.random import Random
from rlnb.parts.part import Appraisal
from rlnb.training.loops.learner import Learner
from rlnb.training.loops.policy import fetch, in_numpy, policy_variables
from rlnb.training.run import Run

Question = Callable[[Learner, Percept, Nest], Nest]  # of an agent, what its network sees, its state


def _choose(
    explore: bool, learner: Learner, percept: Percept, state: Nest, key: Tensor, epsilon: Tensor
) -> Nest:
    random, space = Random(key), learner.task.action_space
    with learner.live():
        action, state = learner.act(percept, state, random, explore)
    n = action.shape[0]
    if isinstance(space, spaces.Discrete):
        any_action = random_action(random, n, int(space.n), percept.action_mask)
    elif isinstance(space, spaces.MultiDiscrete):
        even = tf.zeros([n, space.nvec.sum()])
        any_action = MultiCategorical(even, space.nvec.tolist(), percept.action_mask).sample(random)
    else:
        assert isinstance(space, spaces.Box)
        bounded = space.bounded_below & space.bounded_above
        low, high = np.where(bounded, space.low, -1), np.where(bounded, space.high, 1)
        any_action = random.uniform(action.shape, low.astype("f4"), high.astype("f4"))
    action = where_rows(random.uniform([n]) < epsilon, any_action, action)
    state = learner.context.window.acted(state, action)
    return to_env_action(learner.task.actions, action), state


def _predict(explore: bool, learner: Learner, percept: Percept, state: Nest, bits: Tensor) -> Nest:
    key = tf.bitwise.right_shift(tf.reshape(bits, []), tf.constant(1, tf.uint64))  # as an int64
    with learner.live():
        action, state = learner.act(percept, state, Random(key), explore)
    return to_env_action(learner.task.actions, action), state


def _choose_and_appraise(
    explore: bool, learner: Learner, percept: Percept, state: Nest, *rest: Nest
) -> Nest:
    opinion = [_ask(question, learner, percept, state)[0] for question in (appraisal, _returns)]
    return *_choose(explore, learner, percept, state, *rest), opinion


def appraisal(learner: Learner, percept: Percept, state: Nest) -> Appraisal:
    return learner.algorithm.appraise(percept, state)


def _returns(learner: Learner, percept: Percept, state: Nest) -> Tensor | None:
    return learner.algorithm.appraise_returns(percept, state)


def _ask(question: Question, learner: Learner, percept: Percept, state: Nest) -> Nest:
    with learner.live():
        return question(learner, *learner.perceive(percept, state)), None


@functools.cache
def asker(question: Question) -> Callable[..., Nest]:
    return functools.partial(_ask, question)


CHOOSERS = {explore: functools.partial(_choose, explore) for explore in (False, True)}
_PREDICTORS = {explore: functools.partial(_predict, explore) for explore in (False, True)}
WATCHERS = {explore: functools.partial(_choose_and_appraise, explore) for explore in (False, True)}


def initial_state(run: Run, n: int) -> Nest:
    return tree_map(np.asarray, run.learner.playing_state(n))


def _padded_size(run: Run, n: int) -> int:
    """Batches are padded to a few sizes, as each size is compiled."""
    if n == 1 or run.agent.acts_by_search:  # a row of padding would cost more than compiling does
        return n
    return 4 ** math.ceil(math.log2(max(n, 1)) / 2)


def run_on_rows(
    run: Run, function: Callable[..., Nest], percept: Percept, state: Nest, *rest: Nest
) -> Nest:
    """Run a function of a batch, which is padded for it."""
    n, percept = len(percept.episode_start), percept._replace(info=None)
    if state is None:
        state = initial_state(run, n)
    results = function(*pad_rows((percept, state), _padded_size(run, n)), *rest)
    return tree_map(lambda x: x[:n], results)


def _column(name: str, value: ArrayLike, dtype: type, *shape: int) -> np.ndarray:
    column: np.ndarray = np.empty(shape, dtype)
    try:
        given: np.ndarray = np.asarray(value, dtype)
        column[...] = given if given.ndim <= len(shape) else np.broadcast_to(given, shape)
    except ValueError:
        raise ValueError(f"{name} must have shape {shape}; got {value!r}.") from None
    return column


def _checked_mask(run: Run, mask: Any, n: int) -> np.ndarray:
    actions = run.task.actions
    if not len(actions.counts):
        raise ValueError("action_mask is only for actions that are chosen from a list.")
    if isinstance(mask, tuple) and len(actions.counts) > 1:  # one for each part
        mask = np.concatenate([np.atleast_1d(x) for x in mask], axis=-1)
    if np.size(mask) in (actions.mask_size, n * actions.mask_size):
        mask = np.reshape(mask, (-1, actions.mask_size))
    return actions.viewed_mask(_column("action_mask", mask, bool, n, actions.mask_size))


def _percept(
    run: Run,
    observation: Nest,
    episode_start: ArrayLike | None,
    reward: ArrayLike | None,
    mask: ArrayLike | None,
) -> Percept:
    """A batch of observations, with what the user has given beside them, checked."""
    n = len(observation if type(observation) is np.ndarray else tree_leaves(observation)[0])
    if mask is None and run.task.has_mask:
        mask = mask_in(observation, {})
    starts, rewards = np.zeros(n, bool), np.zeros(n, np.float32)
    if episode_start is not None:
        starts = _column("episode_start", episode_start, bool, n)
    if reward is not None:
        rewards = _column("reward", reward, np.float32, n)
    if mask is not None:
        mask = _checked_mask(run, mask, n)
    return Percept(observation, starts, rewards, mask)


def _apart(run: Run, observation: Nest, mask: ArrayLike | None) -> tuple[Nest, ArrayLike | None]:
    """PettingZoo gives an observation together with its mask, and a game's agent sees it alone."""
    if type(observation) is not dict or not holds_board_and_mask(observation):
        return observation, mask
    if holds_board_and_mask(run.task.observation_space):
        return observation, mask
    return observation[BOARD], observation[MASK] if mask is None else mask


def _rows(results: Nest, which: int | slice) -> Nest:
    """They are copied, as a result may be an array that is kept for the next call."""
    if type(results) is np.ndarray:  # tree_map takes half as long as a small network
        return results.copy()[which]
    return tree_map(lambda x: x.copy()[which], results)


def _query(
    run: Run,
    function: Callable[..., Nest],
    observation: Nest,
    state: Nest,
    episode_start: ArrayLike | None,
    reward: ArrayLike | None,
    mask: ArrayLike | None,
    draws: bool = False,
) -> tuple[Any, Nest]:
    """Run `function(learner, percept, state)` → (answer, state) on a user's observations.

    One that `draws` also takes a random word.
    """
    observation, mask = _apart(run, observation, mask)
    observation, single = as_batch(run.task.observation_space, observation)
    percept = _percept(run, observation, episode_start, reward, mask)
    if state is None:
        percept.episode_start.fill(True)
    n = len(percept.reward)
    size = _padded_size(run, n)
    with run.lock:
        run.answers.catch_up(run.up_to_date)
        state = run.answers.checked_state(state, n)
        if size > n:
            percept, state = pad_rows((percept, state), size)
        answer, state = run.answers.run(function, percept, state, draws)
    return _rows(answer, 0 if single else slice(n)), _rows(state, slice(n)) if state else None


def ask(
    run: Run,
    question: Question,
    observation: Nest,
    state: Nest = None,
    reward: ArrayLike | None = None,
    mask: ArrayLike | None = None,
) -> Any:
    """The answer to a question, for a user's observation or batch."""
    return _query(run, asker(question), observation, state, None, reward, mask)[0]


def appraise(
    run: Run,
    what: str,
    observation: Nest,
    state: Nest,
    reward: ArrayLike | None,
    mask: ArrayLike | None,
) -> np.ndarray:
    """One field of the agent's `Appraisal`."""
    found = ask(run, appraisal, observation, state, reward, mask)
    answer = getattr(found, what)
    if answer is not None:
        # A critic's V is the same under any mask. With Q, V is that of the best allowed action.
        if what != "value" or found.q is not None:
            require_mask(run, observation, mask)
        return np.where(answer > -1e29, answer, -np.inf)  # a masked action's Q
    if what == "probabilities" and isinstance(run.task.action_space, spaces.Box):
        raise ValueError("Box actions have a density, not probabilities: use predict().")
    raise ValueError(
        f"With these settings, {run.name} learns no {what}. If an algorithm of your own does, "
        "give it an appraise() that says so."
    )


def require_mask(run: Run, observation: Nest, mask: ArrayLike | None) -> None:
    observation, mask = _apart(run, observation, mask)
    if mask is not None or not run.task.has_mask:
        return
    batch, _ = as_batch(run.task.observation_space, observation)
    if mask_in(batch, {}) is None:
        raise ValueError(
            f"{run.task.name} forbids some actions, and the answer depends on which. Pass the "
            "observation's mask as action_mask=, or action_mask=True to allow every action."
        )


def return_quantiles(
    run: Run, observation: Nest, state: Nest, reward: ArrayLike | None
) -> np.ndarray:
    answer = ask(run, _returns, observation, state, reward)
    if answer is None:
        raise ValueError(f"{run.name} does not learn how its returns are spread. QRDQN does.")
    return answer


def predict(
    run: Run,
    observation: Nest,
    state: Nest,
    episode_start: ArrayLike | None,
    deterministic: bool,
    reward: ArrayLike | None,
    action_mask: ArrayLike | None,
) -> tuple[Any, Nest]:
    require_mask(run, observation, action_mask)
    given = observation, state, episode_start, reward, action_mask
    action, state = _query(run, _PREDICTORS[not deterministic], *given, draws=True)
    dtype = run.task.actions.space.dtype
    return action if dtype.kind == "f" or dtype == action.dtype else action.astype(dtype), state


def situation(
    run: Run, observation: Nest, state: Nest, reward: ArrayLike | None, mask: ArrayLike | None
) -> tuple[Percept, Nest]:
    """For a user's batch: the percept, and the state, in which any window ends with that batch."""
    require_mask(run, observation, mask)
    return ask(run, _as_given, observation, state, reward, mask)


def _as_given(learner: Learner, percept: Percept, state: Nest) -> tuple[Percept, Nest]:
    return percept, state


def quickest(run: Run, function: Callable[..., Nest]) -> Callable[..., Nest]:
    """The function in NumPy if it can be, and else compiled, while the weights hold still."""
    chosen: list[Callable[..., Nest]] = []

    def call(*arguments: Nest) -> Nest:
        if not chosen:
            program = run.learner.program(function)
            if quick := in_numpy(run.learner, program, *arguments):
                quick.bind(fetch(policy_variables(run.learner)))
            chosen.append(quick or program)
        return chosen[0](*arguments)

    return call
