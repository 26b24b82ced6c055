"""Using an agent without training it: `predict`, `evaluate` and `watch`."""

import functools
import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces
from optree import tree_map

from rlnb.envs.contract import mask_in
from rlnb.envs.interface import Envs, Percept
from rlnb.envs.spaces import as_batch, to_env_action
from rlnb.envs.task import Task
from rlnb.loops.algorithm import Algorithm
from rlnb.loops.evaluation import ENDLESS, Evaluation, Player, play, play_episodes, warn_of_cut
from rlnb.loops.policy import fetch, in_numpy, policy_variables
from rlnb.maths.actions import random_action
from rlnb.maths.random import Random
from rlnb.models.recurrent import CELLS
from rlnb.runtime.backend import Nest, Tensor, tf
from rlnb.runtime.checks import COUNT, FRACTION, OPTIONAL_COUNT, Number, check_argument
from rlnb.runtime.flow import where_rows
from rlnb.runtime.program import pad_rows
from rlnb.views.playback import Playback, drawn, no_screen

if TYPE_CHECKING:
    from rlnb.agents.agent import Agent

_SIDE_BY_SIDE, _TENSORS_SIDE_BY_SIDE = 16, 256  # episodes that are evaluated at once
Question = Callable[[Any, Percept, Nest], Nest]  # of an agent, what its network sees, its state


def _choose(
    explore: bool, agent: Algorithm, percept: Percept, state: Nest, key: Tensor, epsilon: Tensor
) -> Nest:
    random, space = Random(key), agent.action_space
    with agent._live():
        action, state = agent._act(percept, state, random, explore)
    n = action.shape[0]
    if isinstance(space, spaces.Discrete):
        any_action = random_action(random, n, int(space.n), percept.action_mask)
    else:
        assert isinstance(space, spaces.Box)
        bounded = space.bounded_below & space.bounded_above
        low, high = np.where(bounded, space.low, -1), np.where(bounded, space.high, 1)
        any_action = random.uniform(action.shape, low.astype("f4"), high.astype("f4"))
    action = where_rows(random.uniform([n]) < epsilon, any_action, action)
    return to_env_action(space, action), agent._window.acted(state, action)


def _choose_and_appraise(
    explore: bool, agent: "Agent", percept: Percept, state: Nest, *rest: Any
) -> Nest:
    appraisal = _ask(type(agent)._appraise, agent, percept, state)[0]
    return *_choose(explore, agent, percept, state, *rest), appraisal


def _ask(question: Question, agent: Algorithm, percept: Percept, state: Nest) -> Nest:
    with agent._live():
        return question(agent, *agent._perceive(percept, state)), None


@functools.cache
def _asker(question: Question) -> Callable[..., Nest]:
    return functools.partial(_ask, question)


_CHOOSERS = {explore: functools.partial(_choose, explore) for explore in (False, True)}
_WATCHERS = {explore: functools.partial(_choose_and_appraise, explore) for explore in (False, True)}


def _initial_state(agent: "Agent", n: int) -> Nest:
    state = {k: v for k, v in agent._blank_state(n).items() if not k.startswith("_")}
    return tree_map(np.asarray, state)


def _run_on_rows(
    agent: "Agent", function: Callable[..., Nest], percept: Percept, state: Nest, *rest: Any
) -> Nest:
    """Run a function of a batch. Batches are padded to a few sizes, as each size is compiled."""
    n, percept = len(percept.episode_start), percept._replace(info=None)
    if state is None:
        state = _initial_state(agent, n)
    size = 4 ** math.ceil(math.log2(max(n, 1)) / 2)
    results = function(*pad_rows((percept, state), size), *rest)
    return tree_map(lambda x: x[:n], results)


def _query(
    agent: "Agent",
    function: Callable[..., Nest],
    observation: Nest,
    state: Nest,
    *rest: Any,
    episode_start: Any = None,
    reward: Any = None,
    action_mask: Any = None,
) -> tuple[Any, Nest]:
    """Run `function(agent, percept, state, *rest)` → (answer, state) on a user's observations."""
    observation, single = as_batch(agent.observation_space, observation)
    n = len(tf.nest.flatten(observation)[0])

    def column(name: str, value: Any, dtype: type, *shape: int) -> np.ndarray:
        try:
            return np.broadcast_to(np.asarray(value, dtype), (n, *shape))
        except ValueError:
            raise ValueError(f"{name} must have shape {(n, *shape)}; got {value!r}.") from None

    if action_mask is None and agent._task.has_mask and agent.config.conventions > 1:
        action_mask = mask_in(observation, {})
    if action_mask is not None:
        if not isinstance(agent.action_space, spaces.Discrete):
            raise ValueError("action_mask is only for Discrete actions.")
        action_mask = column("action_mask", action_mask, bool, int(agent.action_space.n))
    if state is not None:
        expected = tree_map(np.shape, _initial_state(agent, n))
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
    with agent._up_to_date():
        answer, state = _run_on_rows(agent, agent._program(function), percept, state, *rest)
    return tree_map(lambda x: x[0], answer) if single else answer, state or None


def ask(
    agent: "Agent",
    question: Question,
    observation: Nest,
    state: Nest = None,
    reward: Any = None,
    mask: Any = None,
) -> Any:
    """The answer to a question, for a user's observation or batch."""
    return _query(agent, _asker(question), observation, state, reward=reward, action_mask=mask)[0]


def predict(
    agent: "Agent",
    observation: Nest,
    state: Nest,
    episode_start: Any,
    deterministic: bool,
    reward: Any,
    action_mask: Any,
) -> tuple[Any, Nest]:
    unmasked = action_mask is None and mask_in(observation, {}) is None
    if agent._task.has_mask and unmasked and not agent._warned_of_mask:
        agent._warned_of_mask = True
        warnings.warn(
            f"{agent._task.name} forbids some actions, and predict() was not told which, so it may "
            "choose one. Pass the mask as action_mask=.",
            stacklevel=3,
        )
    rest = agent._predict_keys.integers(2**63), np.float32(0)
    extras = {"episode_start": episode_start, "reward": reward, "action_mask": action_mask}
    return _query(agent, _CHOOSERS[not deterministic], observation, state, *rest, **extras)


def evaluate(
    agent: "Agent",
    episodes: Any,
    steps: Any,
    deterministic: bool,
    epsilon: Any,
    seed: Any,
    env: Any,
) -> Evaluation:
    episodes = check_argument("episodes", episodes, COUNT)
    steps = check_argument("steps", steps, OPTIONAL_COUNT)
    epsilon = check_argument("epsilon", epsilon, FRACTION)
    task, keys = _task_to_play(agent, env), _keys(agent, seed)
    limit = task.time_limit or min(ENDLESS, steps or ENDLESS)
    wanted = math.ceil(steps / limit) if steps else episodes
    most = _TENSORS_SIDE_BY_SIDE if task.only_tensors else _SIDE_BY_SIDE
    width = math.ceil(wanted / math.ceil(wanted / most))  # rounds of equal width
    with agent._up_to_date(), _opened(agent, task, width) as envs:
        player = _player(agent, deterministic, epsilon, keys)
        episodes, steps = (math.inf, steps) if steps else (episodes, math.inf)
        rewards, lengths, cut, measures = play_episodes(
            agent._for_evaluation(envs), player, keys, episodes, steps, limit
        )
    if cut.any() and limit == ENDLESS:
        warn_of_cut(cut.sum())
    return Evaluation(rewards, lengths, deterministic, epsilon, int(cut.sum()), measures)


def watch(agent: "Agent", deterministic: bool, seed: Any, env: Any) -> Playback:
    with agent._up_to_date():
        *_, playback = recording(agent, deterministic, seed, env)
    if playback.cut:
        warn_of_cut(1)
    return playback


def recording(agent: "Agent", deterministic: bool, seed: Any, env: Any) -> Iterator[Playback]:
    """Play an episode, yielding the playback at each step. Hold the agent's lock for each."""
    task, keys = _task_to_play(agent, env), _keys(agent, seed)
    playback = Playback(task.fps, agent._scores_are, task.action_names)
    with no_screen(), _opened(agent, task, 1, render=True) as envs:

        def player(percept: Percept, state: Nest) -> tuple[np.ndarray, Nest]:
            rest = keys.integers(2**63), np.float32(0)
            action, state, (value, scores) = _run_on_rows(
                agent, agent._program(_WATCHERS[not deterministic]), percept, state, *rest
            )
            memory = [
                np.split(x[0], cell.parts)[0] for k, cell in CELLS.items() for x in state.get(k, ())
            ]
            chosen = action[0] - getattr(agent.action_space, "start", 0)
            playback._note(chosen, value[0], None if scores is None else scores[0], memory)
            playback._capture(lambda: drawn(envs.render(), task.name))
            return action, state

        for outcome, _ in play(envs, player, int(keys.integers(2**31)), task.time_limit or ENDLESS):
            if outcome is not None:
                playback._rewards.append(float(outcome.reward[0]))
                if outcome.terminated[0] or outcome.truncated[0]:
                    break
                yield playback
        else:
            playback.cut = True
    yield playback


def visited(agent: "Agent") -> Nest:
    """The observations of a few episodes, played as in training."""
    task, keys = _task_to_play(agent, None), _keys(agent, None)
    with agent._up_to_date(), _opened(agent, task, 4) as envs:
        steps = play(envs, _player(agent, False, 0.1, keys), 0, min(task.time_limit or 500, 500))
        rows = [tree_map(lambda x, p=p: x[p], o.next_observation) for o, p in steps if o]
    return tree_map(lambda *parts: np.concatenate(parts), *rows)


def _task_to_play(agent: "Agent", env: Any) -> Task:
    task = (agent._eval_task or agent._task) if env is None else agent._task.sibling(env)
    if task is not agent._task:
        task.wanted = agent._wanted_in_play(task)
    return task


def _opened(
    agent: "Agent", task: Task, n: int, render: bool = False
) -> AbstractContextManager[Envs]:
    return task.playing(n, agent._task, render=render, eager=agent.config.eager)


def _keys(agent: "Agent", seed: Any) -> np.random.Generator:
    seed = check_argument("seed", seed, Number(0, whole=True, optional=True))
    return np.random.default_rng(agent._seed_for("evaluation") if seed is None else seed)


def _player(
    agent: "Agent", deterministic: bool, epsilon: float, keys: np.random.Generator
) -> Player:
    """For as long as the weights hold still."""
    chooser, chance = _CHOOSERS[not deterministic], np.float32(epsilon)
    chosen: list[Callable[..., Nest]] = []

    def run(*arguments: Nest) -> Nest:
        if not chosen:
            program = agent._program(chooser)
            if quick := in_numpy(agent, program, *arguments):
                quick.bind(fetch(policy_variables(agent)))
            chosen.append(quick or program)
        return chosen[0](*arguments)

    return lambda percept, state: _run_on_rows(
        agent, run, percept, state, keys.integers(2**63), chance
    )
