"""`explain`: shares out a decision among its inputs, by their Shapley values.

It only asks the agent about mixtures of this situation and others that it meets. It needs no
gradients, so it suits tables and Discrete observations as well as networks.
"""

import heapq
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from gymnasium import spaces
from numpy.typing import ArrayLike
from optree import tree_leaves, tree_map

from rlnb.backend.checks import OPTIONAL_COUNT, check_argument
from rlnb.backend.frameworks import Nest, Tensor
from rlnb.envs.actions import parts_of_action
from rlnb.envs.interface import Percept
from rlnb.envs.no_task import Data
from rlnb.envs.spaces import as_batch
from rlnb.maths.random import Random
from rlnb.maths.shapley import draw_turns, shapley_values
from rlnb.records.inputs import Inputs, default_labels
from rlnb.training import asking, by_columns, evaluation
from rlnb.training.loops.learner import Learner
from rlnb.training.run import Run
from rlnb.views.explanation import Explanation

_EXAMPLES = 256  # in the background, at the most
_FEWEST_PAIRS = 16  # of orders, each of which starts from one example
_MOST_NUMBERS = 50_000_000  # that the agent is given in all, unless the fewest pairs need more
_NUMBERS_AT_ONCE = 2_000_000
_MOST_INPUTS = 2000
_WINDOW_STATE = "input_window", "last_action"  # the entries of a state that are not its memory


class _Opinion(NamedTuple):
    action: Tensor  # the greedy one
    q: Tensor | None
    probabilities: Tensor | None


def explain(
    run: Run,
    observation: Nest,
    state: Nest,
    reward: ArrayLike | None,
    mask: ArrayLike | None,
    labels: Sequence[str] | None,
    background: Nest,
    patch: int | None,
) -> Explanation:
    space = run.task.observation_space
    patch = check_argument("patch", patch, OPTIONAL_COUNT)
    labels = _labels(run, labels)
    asked = by_columns.asked(run, observation)
    observation, _ = as_batch(space, asked.observation)
    if (count := _count_rows(observation)) != 1:
        raise ValueError(f"explain takes one observation; got a batch of {count}.")

    with run.up_to_date():
        percept, now = asking.situation(run, observation, state, reward, mask)
        # At an episode's start there is no memory yet, so it cannot have moved anything.
        with_memory = state is not None
        past = _row(_past(percept, now, with_memory), 0)
        inputs = Inputs(space, past, labels, patch)
        if inputs.count > _MOST_INPUTS:
            raise ValueError(
                f"This decision has {inputs.count:,} inputs, and explain takes {_MOST_INPUTS:,} at "
                "the most. For a picture, give a larger patch."
            )
        background = by_columns.asked(run, background).observation
        examples = _past(*_background(run, background), with_memory)
        turns, opinions = _ask_about_mixtures(run, (percept, now), past, examples, inputs)

    # Each order ends with every input at its real value, so the last row is the decision itself.
    scores = _scores(run, opinions, percept.action_mask)
    results = scores.to_numpy().reshape(len(turns), inputs.count + 1, -1)
    usual = pd.Series(results[:, 0].mean(axis=0), scores.columns)
    action = asked.actions(run.task.actions.values(opinions.action[-1:])[0])
    effects = shapley_values(results, turns)
    return Explanation(action, inputs, effects, scores.iloc[-1].rename(None), usual)


def _labels(run: Run, given: Sequence[str] | None) -> list[str]:
    """The user's names for the observation's numbers, or else the task's, or else their places."""
    default = default_labels(run.task.observation_space)

    def fitting(names: Sequence[str] | None) -> list[str]:
        if names is None or np.shape(names) != (len(default),):
            return []
        return [str(name) for name in names] if len(set(names)) == len(default) else []

    if given is not None and not fitting(given):
        raise ValueError(
            f"labels must be {len(default)} different names, one for each of {default!r:.200}; "
            f"got {given!r:.200}."
        )
    declared = run.task.observation_names
    return fitting(given) or fitting(declared) or default


def _past(percept: Percept, state: Nest, with_memory: bool) -> Nest:
    """All that a batch of decisions depends on, but for the mask, in the form `Inputs` takes."""
    if "input_window" in state:
        past = dict(state["input_window"])
    else:
        past = {"observations": tree_map(lambda x: x[:, None], percept.observation)}
    memory = {name: x for name, x in state.items() if name not in _WINDOW_STATE}
    return past | {"memory": memory} if with_memory and tree_leaves(memory) else past


def _background(run: Run, given: Nest) -> tuple[Percept, Nest]:
    """Situations to compare with: the user's, or those of a few episodes, or the agent's data."""
    generator = np.random.default_rng(0)
    has_only_data = isinstance((run.eval_task or run.task).tensor_env, Data)
    if given is None and not has_only_data:
        met = evaluation.situations(run, at_least=2 * _EXAMPLES)
        chosen = heapq.nsmallest(_EXAMPLES, met, key=lambda _: generator.random())
        return tree_map(lambda *rows: np.stack(rows), *chosen)
    if given is None:
        if run.context.window.reach or not run.replays:
            raise ValueError("This agent has no task to play in: give explain a background=.")
        memory = next(iter(run.replays.values())).memory
        given = memory.get(generator.permutation(len(memory))[:_EXAMPLES]).observation
    given, _ = as_batch(run.task.observation_space, given)
    if not _count_rows(given):
        raise ValueError("background must hold at least one observation.")
    given = _row(given, generator.permutation(_count_rows(given))[:_EXAMPLES])
    return asking.situation(run, given, None, None, True if run.task.has_mask else None)


def _ask_about_mixtures(
    run: Run, situation: tuple[Percept, Nest], past: Nest, examples: Nest, inputs: Inputs
) -> tuple[np.ndarray, _Opinion]:
    """The orders' turns, and the agent's opinion before each order and after each of its turns."""
    numbers = sum(x.size for x in tree_leaves(past))
    length = inputs.count + 1
    n_pairs = int(np.clip(_MOST_NUMBERS // (2 * length * numbers), _FEWEST_PAIRS, _EXAMPLES))
    if n_pairs > (n_examples := _count_rows(examples)):
        n_pairs -= n_pairs % n_examples  # so that each example counts the same
    turns = draw_turns(np.random.default_rng(0), n_pairs, inputs.count)

    def mixtures(rows: np.ndarray) -> Nest:
        order, turn = np.divmod(rows, length)
        is_real = turns[order] < turn[:, None]
        example = _row(examples, order // 2 % n_examples)
        return tree_map(
            lambda owner, real, other: np.where(is_real[:, owner], real, other),
            inputs.owners,
            past,
            example,
        )

    # Every batch has one size, as each size is compiled. The last is filled up with repeats.
    total, size = len(turns) * length, int(np.clip(_NUMBERS_AT_ONCE // numbers, 1, 256))
    batches = np.resize(np.arange(total), (math.ceil(total / size), size))
    percept, state = _row(situation, np.zeros(size, int))
    program = run.learner.program(_opinion)
    answers = [program.once(percept, state, mixtures(rows)) for rows in batches]
    return turns, tree_map(lambda *parts: np.concatenate(parts)[:total], *answers)


def _opinion(learner: Learner, percept: Percept, state: Nest, past: Nest) -> _Opinion:
    """What the agent would do in this situation, if its inputs were those of `past`."""
    window = {name: x for name, x in past.items() if name != "memory"}
    state = state | past.get("memory", {})
    if learner.context.window.reach:
        state["input_window"] = window
        observation = learner.context.window.view(window)
    else:
        observation = tree_map(lambda x: x[:, 0], past["observations"])
    percept = percept._replace(observation=observation)
    with learner.live():
        action, _ = learner.choose(percept, state, Random(0), False)
        appraisal = learner.algorithm.appraise(percept, state)
    return _Opinion(action, appraisal.q, appraisal.probabilities)


def _scores(run: Run, opinions: _Opinion, mask: np.ndarray | None) -> pd.DataFrame:
    """For each opinion, numbers that measure the last one's decision. Each column is named."""
    space, rows = run.task.action_space, len(opinions.action)
    if isinstance(space, spaces.Box):
        actions = run.task.actions.values(opinions.action).reshape(rows, -1).astype(float)
        names = [f"action{list(index)}" for index in np.ndindex(space.shape)]
        return pd.DataFrame(actions, columns=names if len(names) > 1 else ["action"])

    counts, _ = parts_of_action(space)
    greedy = opinions.action.reshape(rows, -1)
    allowed = np.ones(sum(counts), bool) if mask is None else mask[0]
    columns = {}
    for part, places in enumerate(np.split(np.arange(sum(counts)), np.cumsum(counts)[:-1])):
        taken = places[greedy[:, part]]
        chosen = taken[-1]
        others = places[allowed[places] & (places != chosen)]
        name = _action_name(run, chosen)
        for kind, preferences in _preferences(opinions):
            best = preferences[:, [chosen, *others]].max(axis=1)
            if np.allclose(preferences[np.arange(rows), taken], best):  # it does act by these
                rivals = preferences[:, others if len(others) else [chosen]].mean(axis=1)
                columns[f"{kind} of {name}"] = preferences[:, chosen] - rivals
                break
        else:
            columns[f"chance of {name}"] = (taken == chosen).astype(float)
    return pd.DataFrame(columns)


def _preferences(opinions: _Opinion) -> Iterator[tuple[str, np.ndarray]]:
    """The numbers, one for each action, by which the agent may have chosen."""
    if opinions.q is not None:
        yield "advantage", opinions.q.astype(float)
    if opinions.probabilities is not None:
        tiny = np.finfo(np.float32).tiny  # a probability may have been rounded to 0
        yield "log odds", np.log(np.maximum(opinions.probabilities, tiny), dtype=float)


def _action_name(run: Run, place: int) -> str:
    """Of the action, or the value of a part of it, that has this place among the preferences."""
    if names := run.task.action_names:
        return names[place]
    return f"action {run.task.actions.values(np.array([place]))[0]}"


def _count_rows(batch: Nest) -> int:
    return len(tree_leaves(batch)[0])


def _row(batch: Nest, index: int | np.ndarray) -> Nest:
    return tree_map(lambda x: x[index], batch)
