"""Asks an agent about observations: `predict`, `value`, `q_values` and the like."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike
from optree import tree_map

from rlnb.adapters.contract import mask_in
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
WATCHERS = {explore: functools.partial(_choose_and_appraise, explore) for explore in (False, True)}


def initial_state(run: Run, n: int) -> Nest:
    return tree_map(np.asarray, run.learner.playing_state(n))


def run_on_rows(
    run: Run, function: Callable[..., Nest], percept: Percept, state: Nest, *rest: Nest
) -> Nest:
    """Run a function of a batch. Batches are padded to a few sizes, as each size is compiled."""
    n, percept = len(percept.episode_start), percept._replace(info=None)
    if state is None:
        state = initial_state(run, n)
    size = 4 ** math.ceil(math.log2(max(n, 1)) / 2)
    if run.agent.acts_by_search:  # a row of padding would cost more than compiling does
        size = n
    results = function(*pad_rows((percept, state), size), *rest)
    return tree_map(lambda x: x[:n], results)


def _query(
    run: Run,
    function: Callable[..., Nest],
    observation: Nest,
    state: Nest,
    *rest: Nest,
    episode_start: ArrayLike | None = None,
    reward: ArrayLike | None = None,
    action_mask: ArrayLike | None = None,
) -> tuple[Any, Nest]:
    """Run `function(run, percept, state, *rest)` → (answer, state) on a user's observations."""
    observation, single = as_batch(run.task.observation_space, observation)
    n = len(tf.nest.flatten(observation)[0])

    def column(name: str, value: ArrayLike, dtype: type, *shape: int) -> np.ndarray:
        try:
            return np.broadcast_to(np.asarray(value, dtype), (n, *shape))
        except ValueError:
            raise ValueError(f"{name} must have shape {(n, *shape)}; got {value!r}.") from None

    if action_mask is None and run.task.has_mask:
        action_mask = mask_in(observation, {})
    if action_mask is not None:
        if not len((actions := run.task.actions).counts):
            raise ValueError("action_mask is only for actions that are chosen from a list.")
        if isinstance(action_mask, tuple) and len(actions.counts) > 1:  # one for each part
            action_mask = np.concatenate([np.atleast_1d(x) for x in action_mask], axis=-1)
        if np.size(action_mask) in (actions.mask_size, n * actions.mask_size):
            action_mask = np.reshape(action_mask, (-1, actions.mask_size))
        action_mask = column("action_mask", action_mask, bool, actions.mask_size)
        action_mask = actions.viewed_mask(action_mask)
    if state is not None:
        expected = tree_map(np.shape, initial_state(run, n))
        if not isinstance(state, dict) or tree_map(np.shape, state) != expected:
            raise ValueError(
                f"state must be None, or what predict returned for {n} observation(s)."
            )
    percept = Percept(
        observation,
        column("episode_start", False if episode_start is None else episode_start, bool)
        | (state is None),
        column("reward", 0 if reward is None else reward, np.float32),
        action_mask,
    )
    with run.up_to_date():
        program = run.learner.program(function)
        answer, state = run_on_rows(run, program.once, percept, state, *rest)
    return tree_map(lambda x: x[0], answer) if single else answer, state or None


def ask(
    run: Run,
    question: Question,
    observation: Nest,
    state: Nest = None,
    reward: ArrayLike | None = None,
    mask: ArrayLike | None = None,
) -> Any:
    """The answer to a question, for a user's observation or batch."""
    return _query(run, asker(question), observation, state, reward=reward, action_mask=mask)[0]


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
    rest = run.predict_keys.integers(2**63), np.float32(0)
    extras = {"episode_start": episode_start, "reward": reward, "action_mask": action_mask}
    action, state = _query(run, CHOOSERS[not deterministic], observation, state, *rest, **extras)
    space = run.task.actions.space
    return action if space.dtype.kind == "f" else action.astype(space.dtype), state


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
