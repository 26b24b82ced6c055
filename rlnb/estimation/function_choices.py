"""What a plain function would do at each point of the logs."""

import contextlib
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from gymnasium import spaces
from optree import tree_leaves, tree_map

from rlnb.adapters.contract import MASK
from rlnb.estimation.reading import Situations
from rlnb.memory.replay import ReplayMemory
from rlnb.memory.tables.columns import Columns

Function = Callable[..., object]

_MUTABLE = np.ndarray, list, dict, pd.Series


def function_choices(function: Function, data: ReplayMemory, seen: Situations) -> np.ndarray:
    """Probabilities, or one draw. A function that acts at random is asked once at each point."""
    wants_mask = False
    with contextlib.suppress(ValueError):  # some built-in functions have no signature
        wants_mask = MASK in inspect.signature(function).parameters
    answers = []
    for point, observation in enumerate(_one_by_one(data.columns, seen)):
        mask = None if seen.action_mask is None else seen.action_mask[point].copy()
        try:
            answer = function(observation, **{MASK: mask} if wants_mask else {})
        except KeyError as error:
            if isinstance(observation, pd.Series):
                error.add_note(f"A row has only the observation's columns: {[*observation.index]}.")
            raise
        # A copy, in case the function fills in the same array or dict each time.
        answers.append(answer.copy() if isinstance(answer, _MUTABLE) else answer)

    if isinstance(data.action_space, spaces.Box):
        return _amounts(answers, data.action_space, data.columns)[:, None]
    assert isinstance(data.action_space, spaces.Discrete)
    policy = _probabilities(answers, data.action_space, data.columns)
    if seen.action_mask is not None:
        forbidden = (policy > 0) & ~seen.action_mask & seen.action_mask.any(1, keepdims=True)
        for point in np.argwhere(forbidden)[:1, 0]:
            raise ValueError(
                f"The policy gave {answers[point]!r}, where the mask {seen.action_mask[point]} "
                f"forbids that. Give the function a parameter {MASK}."
            )
    return policy


def _one_by_one(columns: Columns | None, seen: Situations) -> Iterator[object]:
    if columns is None:
        observations = tree_map(np.copy, seen.observation)
        for point in range(len(tree_leaves(observations)[0])):
            yield tree_map(lambda x, at=point: x[at], observations)
        return
    table = columns.from_observations(seen.observation)
    for name, column in table.select_dtypes("float64").items():
        # By way of text, so that a 0.1 that was held in 32 bits is 0.1 again for a rule's `<=`.
        if ((short := column.to_numpy(np.float32)) == column).all():
            table[name] = short.astype(str).astype(float)
    for _, row in table.astype(object).iterrows():
        yield row


def _probabilities(
    answers: list[Any], space: spaces.Discrete, columns: Columns | None
) -> np.ndarray:
    count = int(space.n)
    labels = columns.labels if columns else [*range(space.start, space.start + count)]
    numbers = {label: number for number, label in enumerate(labels)}
    parts = columns.action_names if columns and len(columns.action) > 1 else None

    def number_of(label: object) -> int:
        with contextlib.suppress(KeyError, TypeError):
            return numbers[label]
        raise ValueError(
            f"The policy gave {label!r}, which is none of the actions {labels!r:.300}. "
            "The logs can tell nothing of any other."
        )

    policy = np.zeros((len(answers), count))
    for row, answer in zip(policy, answers, strict=True):
        if isinstance(answer, Mapping | pd.Series):
            if parts and set(answer.keys()) == set(parts):
                row[number_of(tuple(answer[name] for name in parts))] = 1
                continue
            chances = _as_numbers([chance for _, chance in answer.items()], answer)
            row[[number_of(label) for label, _ in answer.items()]] = chances
        elif np.isscalar(answer) or answer is None or (parts and isinstance(answer, tuple)):
            row[number_of(answer)] = 1
        elif np.size(answer) == count:
            row[:] = _as_numbers(answer, answer).ravel()
        else:
            row[number_of(np.asarray(answer).item() if np.size(answer) == 1 else answer)] = 1

    totals = policy.sum(1)
    for point in np.flatnonzero(~(np.abs(totals - 1) < 1e-3) | (policy < 0).any(1))[:1]:
        raise ValueError(
            f"The policy gave {answers[point]!r:.200}. It must give one action, or probabilities "
            "that add up to 1."
        )
    return policy / totals[:, None]


def _amounts(answers: list[Any], space: spaces.Box, columns: Columns | None) -> np.ndarray:
    """[point, number]. A table's bounds are only those of its rows, so an action may pass them."""
    names = columns.action_names if columns else []
    rows = []
    for answer in answers:
        by_name = isinstance(answer, Mapping | pd.Series) and set(answer.keys()) == set(names)
        rows.append(_as_numbers([answer[x] for x in names] if by_name else answer, answer).ravel())
        if rows[-1].size != space.low.size or not np.isfinite(rows[-1]).all():
            raise ValueError(f"The policy gave {answer!r:.200}, which is no action of {space}.")
    amounts = np.array(rows)
    if columns:
        is_number = [getattr(field, "shape", ()) for field in columns.action] == [()]
        cells = amounts[:, 0] if is_number else amounts.reshape(-1, *space.shape)
        return columns.to_actions(cells).reshape(amounts.shape).astype(float)
    rounded = amounts.astype(space.dtype if space.low.dtype.kind == "f" else float)
    for point in np.argwhere((rounded < space.low.ravel()) | (rounded > space.high.ravel()))[:1, 0]:
        raise ValueError(f"The policy gave {answers[point]!r:.200}, which is not in {space}.")
    return amounts


def _as_numbers(values: object, answer: object) -> np.ndarray:
    try:
        return np.asarray(values, float)
    except (TypeError, ValueError):
        raise ValueError(f"The policy gave {answer!r:.200}, where numbers were wanted.") from None
