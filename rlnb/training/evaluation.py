"""Using an agent without training it: `predict`, `evaluate` and `watch`."""

import contextlib
import functools
import math
import operator
from collections.abc import Callable, Generator, Iterator
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike
from optree import tree_map

from rlnb.adapters.contract import mask_in
from rlnb.adapters.gym_adapter import IfGiven
from rlnb.adapters.info_keys import require_terms
from rlnb.adapters.tap import Options, Tap
from rlnb.adapters.task import Task
from rlnb.backend.checks import Number, check_argument, flag
from rlnb.backend.compiler.program import pad_rows
from rlnb.backend.flow import where_rows
from rlnb.backend.frameworks import Nest, Tensor, tf
from rlnb.envs.interface import Envs, Percept
from rlnb.envs.no_task import Data
from rlnb.envs.reward_terms import Weighted
from rlnb.envs.spaces import as_batch, to_env_action
from rlnb.maths.actions import random_action
from rlnb.maths.distributions import MultiCategorical
from rlnb.maths.random import Random
from rlnb.models.recurrent import CELLS
from rlnb.parts.part import Appraisal, parts_in
from rlnb.parts.teacher import Teacher
from rlnb.records.runs import Objective
from rlnb.training.episodes import Episodes
from rlnb.training.loops import scoring
from rlnb.training.loops.learner import Learner
from rlnb.training.loops.policy import fetch, in_numpy, policy_variables
from rlnb.training.loops.scoring import ENDLESS, Plan, Player, play, warn_of_cut
from rlnb.training.objective import tracked_info
from rlnb.training.options import GivenOptions, listed_options, with_options
from rlnb.training.owner import EnvSource
from rlnb.training.recorder import Recorder
from rlnb.training.rules import Rule, by_rule
from rlnb.training.run import Run
from rlnb.views.playback import Playback, drawn, no_screen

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
def _asker(question: Question) -> Callable[..., Nest]:
    return functools.partial(_ask, question)


_CHOOSERS = {explore: functools.partial(_choose, explore) for explore in (False, True)}
_WATCHERS = {explore: functools.partial(_choose_and_appraise, explore) for explore in (False, True)}


def _initial_state(run: Run, n: int) -> Nest:
    return tree_map(np.asarray, run.learner.playing_state(n))


def _run_on_rows(
    run: Run, function: Callable[..., Nest], percept: Percept, state: Nest, *rest: Nest
) -> Nest:
    """Run a function of a batch. Batches are padded to a few sizes, as each size is compiled."""
    n, percept = len(percept.episode_start), percept._replace(info=None)
    if state is None:
        state = _initial_state(run, n)
    size = 4 ** math.ceil(math.log2(max(n, 1)) / 2)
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
        expected = tree_map(np.shape, _initial_state(run, n))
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
        answer, state = _run_on_rows(run, program.once, percept, state, *rest)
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
    return _query(run, _asker(question), observation, state, reward=reward, action_mask=mask)[0]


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
            _require_mask(run, observation, mask)
        return np.where(answer > -1e29, answer, -np.inf)  # a masked action's Q
    if what == "probabilities" and isinstance(run.task.action_space, spaces.Box):
        raise ValueError("Box actions have a density, not probabilities: use predict().")
    raise ValueError(
        f"With these settings, {run.name} learns no {what}. If an algorithm of your own does, "
        "give it an appraise() that says so."
    )


def _require_mask(run: Run, observation: Nest, mask: ArrayLike | None) -> None:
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
    _require_mask(run, observation, action_mask)
    rest = run.predict_keys.integers(2**63), np.float32(0)
    extras = {"episode_start": episode_start, "reward": reward, "action_mask": action_mask}
    action, state = _query(run, _CHOOSERS[not deterministic], observation, state, *rest, **extras)
    space = run.task.actions.space
    return action if space.dtype.kind == "f" else action.astype(space.dtype), state


def evaluate(
    run: Run,
    episodes: int | None,
    steps: int | None,
    deterministic: bool | None,
    epsilon: float | None,
    seed: int | None,
    env: EnvSource | None,
    rule: Rule | None = None,
    record: bool = False,
    options: GivenOptions = None,
) -> Episodes:
    plan = Plan.of(run.settings, episodes, steps, deterministic, epsilon, rule is not None)
    task = _task_to_play(run, env)
    record = check_argument("record", record, flag)
    plan, listed = with_options(plan, options, task, episodes)
    weights = run.settings.reward_weights(run.steps)
    recorder = Recorder(task, record, listed, weights, plan.per_round)
    if rule is None:
        keys = _keys(run, seed)
        keys.integers(2**31)  # the first is the seed of the first episodes
        player = _player(run, plan.deterministic, plan.epsilon, keys)
        if record:
            player = _appraising(run, player, recorder)
    else:
        player = by_rule(rule, task, plan.epsilon)

    @contextlib.contextmanager
    def opened(n: int) -> Iterator[Envs]:
        with _opened(run, task, n, tap=recorder.tap) as envs:
            for teacher in parts_in(run.agent, Teacher):
                envs = teacher.marked(envs)
            yield recorder.around(envs)

    @contextlib.contextmanager
    def reopened(n: int, tap: Tap) -> Iterator[Envs]:
        with run.up_to_date(), _opened(run, task, n, render=True, tap=tap) as envs:
            yield envs

    seeds = _keys(run, seed)
    with run.up_to_date():
        tracked = run.settings.tracked
        scores = scoring.evaluate(task, run.task, plan, opened, player, seeds, tracked, weights)
    gamma = run.settings.at(run.steps)["gamma"]
    objective = Objective.of(run.settings.maximize, run.settings.minimize)
    return Episodes.of(scores, recorder, reopened, gamma, objective)


def watch(
    run: Run,
    deterministic: bool,
    seed: int | None,
    env: EnvSource | None,
    options: Options | None = None,
) -> Playback:
    with run.up_to_date():
        task = _task_to_play(run, env)
        listed = [] if options is None else listed_options([options], task)
        recorder = Recorder(task, True, listed, run.settings.reward_weights(run.steps), per_round=1)
        *_, playback = _watched(run, task, deterministic, seed, recorder)
    recorder.finish()
    playback.recorded = recorder.steps(1)
    if playback.cut:
        warn_of_cut(1)
    return playback


def recording(
    run: Run, deterministic: bool, seed: int | None, env: EnvSource | None
) -> Iterator[Playback]:
    """Play an episode, yielding the playback at each step. Hold the agent's lock for each.

    It raises if the task draws no pictures.
    """
    task = _task_to_play(run, env)
    with contextlib.closing(
        _watched(run, task, deterministic, seed, Recorder(task, False))
    ) as steps:
        for playback in steps:
            drawn(playback.frames[0] if playback.frames else None, task.name)
            yield playback


def _watched(
    run: Run, task: Task, deterministic: bool, seed: int | None, recorder: Recorder
) -> Generator[Playback, None, None]:
    keys = _keys(run, seed)
    playback = Playback(task.fps, task.action_names)
    with no_screen(), _opened(run, task, 1, render=True, tap=recorder.tap) as opened:
        envs = recorder.around(opened)

        def player(percept: Percept, state: Nest) -> tuple[np.ndarray, Nest]:
            rest = keys.integers(2**63), np.float32(0)
            action, state, opinion = _run_on_rows(
                run, run.learner.program(_WATCHERS[not deterministic]), percept, state, *rest
            )
            hidden = [
                np.split(x[0], cell.parts)[0] for k, cell in CELLS.items() for x in state.get(k, ())
            ]
            scored = run.task.actions.scored(action[0])
            chosen = scored[0] if isinstance(task.actions.space, spaces.Discrete) else action[0]
            appraisal, quantiles = tree_map(lambda x: x[0], opinion)
            playback.add_step(chosen, scored, appraisal, quantiles, hidden)
            playback.capture(envs.render)
            recorder.note(opinion[0])
            return action, state

        for outcome, _ in play(envs, player, int(keys.integers(2**31)), task.time_limit or ENDLESS):
            if outcome is not None:
                playback.add_reward(float(outcome.reward[0]))
                if outcome.terminated[0] or outcome.truncated[0]:
                    break
                yield playback
        else:
            playback.cut = True
    yield playback


def visited(run: Run) -> Nest:
    """The observations of a few episodes, played as in training."""
    task, keys = _task_to_play(run, None), _keys(run, None)
    with run.up_to_date(), _opened(run, task, 4) as envs:
        steps = play(envs, _player(run, False, 0.1, keys), 0, min(task.time_limit or 500, 500))
        rows = [tree_map(lambda x, p=p: x[p], o.next_observation) for o, p in steps if o]
    return tree_map(lambda *parts: np.concatenate(parts), *rows)


def situation(
    run: Run, observation: Nest, state: Nest, reward: ArrayLike | None, mask: ArrayLike | None
) -> tuple[Percept, Nest]:
    """For a user's batch: the percept, and the state, in which any window ends with that batch."""
    _require_mask(run, observation, mask)
    return ask(run, _as_given, observation, state, reward, mask)


def _as_given(learner: Learner, percept: Percept, state: Nest) -> tuple[Percept, Nest]:
    return percept, state


def situations(run: Run, at_least: int) -> Iterator[tuple[Percept, Nest]]:
    """One for each step of some episodes, played as in training. Hold the agent's lock.

    Any window in a state ends with the percept's observation, as in `situation`.
    """
    task, keys = _task_to_play(run, None), _keys(run, None)
    choose = _player(run, False, 0.1, keys)
    latest: list[tuple[Percept, Nest]] = []

    def player(percept: Percept, state: Nest) -> tuple[np.ndarray, Nest]:
        state = state or _initial_state(run, len(percept.reward))
        action, next_state = choose(percept, state)
        window = {name: x for name, x in next_state.items() if name == "input_window"}
        latest[:] = [(percept._replace(info=None), state | window)]
        return action, next_state

    count, limit = 0, min(task.time_limit or 500, 500)
    with _opened(run, task, 4) as envs:
        while count < at_least:
            for outcome, playing in play(envs, player, int(keys.integers(2**31)), limit):
                for i in np.flatnonzero(playing) if outcome else ():
                    count += 1
                    yield tree_map(operator.itemgetter(i), latest[0])


def _task_to_play(run: Run, env: EnvSource | None) -> Task:
    task = (run.eval_task or run.task) if env is None else run.task.sibling(env)
    if isinstance(task.tensor_env, Data):
        raise ValueError(
            "This agent has only data, and no environment to play in. Give one as env=, or as "
            "eval_env= when you make the agent."
        )
    if env is not None:
        require_terms(task, run.settings.reward_terms)
    if task is not run.task:
        wanted = IfGiven(tracked_info(task, run.settings))
        for teacher in parts_in(run.agent, Teacher):
            wanted.update(teacher.wanted_in_play(task))
        task.wanted = (dict(wanted) if task.only_tensors else wanted) or None
    return task


@contextlib.contextmanager
def _opened(
    run: Run, task: Task, n: int, render: bool = False, tap: Tap | None = None
) -> Iterator[Envs]:
    weights = run.settings.reward_weights(run.steps)
    with task.playing(n, run.task, render=render, eager=run.settings.eager, tap=tap) as envs:
        yield Weighted(envs, weights) if weights else envs


def _keys(run: Run, seed: int | None) -> np.random.Generator:
    seed = check_argument("seed", seed, Number(0, whole=True, optional=True))
    return np.random.default_rng(run.seed_for("evaluation") if seed is None else seed)


def _player(run: Run, deterministic: bool, epsilon: float, keys: np.random.Generator) -> Player:
    """For as long as the weights hold still."""
    choose, chance = _quickest(run, _CHOOSERS[not deterministic]), np.float32(epsilon)
    return lambda percept, state: _run_on_rows(
        run, choose, percept, state, keys.integers(2**63), chance
    )


def _appraising(run: Run, player: Player, recorder: Recorder) -> Player:
    """The same player. What the agent thinks comes from another program, so no action changes."""
    think = _quickest(run, _asker(appraisal))

    def noted(percept: Percept, state: Nest) -> tuple[np.ndarray, Nest]:
        recorder.note(_run_on_rows(run, think, percept, state)[0])
        return player(percept, state)

    return noted


def _quickest(run: Run, function: Callable[..., Nest]) -> Callable[..., Nest]:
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
