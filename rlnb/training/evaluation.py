"""Has an agent play episodes without training it: `evaluate` and `watch`."""

import contextlib
import operator
from collections.abc import Generator, Iterator

import numpy as np
from gymnasium import spaces
from optree import tree_map

from rlnb.adapters.gym_adapter import IfGiven
from rlnb.adapters.info_keys import require_terms
from rlnb.adapters.playing import playing
from rlnb.adapters.tap import Options, Tap
from rlnb.adapters.task import Task
from rlnb.backend.checks import Number, check_argument, flag
from rlnb.backend.frameworks import Nest
from rlnb.envs.interface import Envs, Percept
from rlnb.envs.no_task import Data
from rlnb.envs.reward_terms import Weighted
from rlnb.memory.rollout import Rollout
from rlnb.models.recurrent import CELLS
from rlnb.parts.part import parts_in
from rlnb.parts.teacher import Teacher
from rlnb.records.runs import Objective
from rlnb.training import asking, by_columns
from rlnb.training.episodes import Episodes
from rlnb.training.loops import scoring
from rlnb.training.loops.collectors import one_step
from rlnb.training.loops.scoring import ENDLESS, Plan, Player, play, warn_of_cut
from rlnb.training.objective import tracked_info
from rlnb.training.options import GivenOptions, listed_options, with_options
from rlnb.training.owner import EnvSource
from rlnb.training.recorder import Recorder
from rlnb.training.rules import Rule, by_rule
from rlnb.training.run import Run
from rlnb.views.playback import Playback, drawn, no_screen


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
) -> Generator[Playback, None, None]:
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
            action, state, opinion = asking.run_on_rows(
                run, run.learner.program(asking.WATCHERS[not deterministic]), percept, state, *rest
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


def first_steps(run: Run, count: int, seed: int | None) -> Rollout:
    """Up to so many steps of a greedy episode. Fields start with [time]. Hold the agent's lock."""
    task, keys = _task_to_play(run, None), _keys(run, seed)
    choose, state = _player(run, True, 0.0, keys), None
    rows = []
    with _opened(run, task, 1) as envs:
        percept = envs.reset(int(keys.integers(2**31)))
        for _ in range(count):
            action, state = choose(percept, state)
            outcome, next_percept = envs.step(action)
            own_action = np.array(run.task.actions.scored(action[0]) or action)
            row = one_step(percept, None, own_action, outcome, None)
            rows.append(row._replace(info=None, next_info=None))
            if outcome.terminated[0] or outcome.truncated[0]:
                break
            percept = next_percept
    return tree_map(lambda *steps: np.concatenate(steps), *rows)


def situations(run: Run, at_least: int) -> Iterator[tuple[Percept, Nest]]:
    """One for each step of some episodes, played as in training. Hold the agent's lock.

    Any window in a state ends with the percept's observation, as in `situation`.
    """
    task, keys = _task_to_play(run, None), _keys(run, None)
    choose = _player(run, False, 0.1, keys)
    latest: list[tuple[Percept, Nest]] = []

    def player(percept: Percept, state: Nest) -> tuple[np.ndarray, Nest]:
        state = state or asking.initial_state(run, len(percept.reward))
        action, next_state = choose(percept, state)
        window = {name: x for name, x in next_state.items() if name == "input_window"}
        latest[:] = [(percept._replace(info=None), state | window)]
        return action, next_state

    count, limit = 0, min(task.time_limit or 500, 500)
    with _opened(run, task, 4) as envs:
        while count < at_least:
            for outcome, going in play(envs, player, int(keys.integers(2**31)), limit):
                for i in np.flatnonzero(going) if outcome else ():
                    count += 1
                    yield tree_map(operator.itemgetter(i), latest[0])


def _task_to_play(run: Run, env: EnvSource | None) -> Task:
    task = (run.eval_task or run.task) if env is None else run.task.sibling(env)
    if isinstance(task.tensor_env, Data):
        raise ValueError(
            "This agent has only data, and no environment to play in. Give one as env=, or as "
            "eval_env= when you make the agent. If there is none, use rlnb.estimate(agent, data)."
        )
    by_columns.check_task(run, task)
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
    eager, lender = run.settings.eager, None if render else run.lender_for(task)
    with playing(task, n, run.task, render=render, eager=eager, tap=tap, lender=lender) as envs:
        yield Weighted(envs, weights) if weights else envs


def _keys(run: Run, seed: int | None) -> np.random.Generator:
    seed = check_argument("seed", seed, Number(0, whole=True, optional=True))
    return np.random.default_rng(run.seed_for("evaluation") if seed is None else seed)


def _player(run: Run, deterministic: bool, epsilon: float, keys: np.random.Generator) -> Player:
    """For as long as the weights hold still."""
    choose, chance = asking.quickest(run, asking.CHOOSERS[not deterministic]), np.float32(epsilon)
    return lambda percept, state: asking.run_on_rows(
        run, choose, percept, state, keys.integers(2**63), chance
    )


def _appraising(run: Run, player: Player, recorder: Recorder) -> Player:
    """The same player. What the agent thinks comes from another program, so no action changes."""
    think = asking.quickest(run, asking.asker(asking.appraisal))

    def noted(percept: Percept, state: Nest) -> tuple[np.ndarray, Nest]:
        recorder.note(asking.run_on_rows(run, think, percept, state)[0])
        return player(percept, state)

    return noted
