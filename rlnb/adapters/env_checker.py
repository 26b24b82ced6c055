"""A few random steps on private copies of a task, to learn what its spaces do not say."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
from gymnasium import Space, spaces
from optree import tree_leaves, tree_map

from rlnb.adapters.contract import require_a_choice
from rlnb.adapters.goal_rules import GoalRules
from rlnb.backend.frameworks import Nest
from rlnb.backend.global_rng import OwnChance, seeded
from rlnb.envs.actions import Actions, parts_of_action
from rlnb.envs.errors import BrokenContract
from rlnb.envs.interface import Envs, Outcome, Percept
from rlnb.envs.spaces import action_scale, bounds, parts_of, picture_axes

STEPS, REPEATED = 64, 16  # of the first run, and of those that are compared with it
_TRIES_TO_BE_SURE = 6
Run = list[tuple[Percept, Outcome]]


@dataclass
class Trial:
    """Each fault is a sentence that says what is wrong and how to mend it, or else empty."""

    run: Run = field(default_factory=list)
    error: Exception | None = None  # what stopped it
    draws_globally: bool = False  # whether it uses `random` or `np.random`
    scale: str = ""
    pictures: str = ""
    seeding: str = ""
    sharing: str = ""
    untrue_copy: str = ""
    copies_checked: bool = False  # whether `untrue_copy` has been looked for
    goals: GoalRules | None = None  # from `goal_check.py`, if the algorithm has asked

    def look_at(self, space: Space, seen: Nest) -> None:
        """Examine a batch of observations, whether they were played or logged."""
        self.scale = self.scale or _scale(space, seen)
        self.pictures = self.pictures or _faint_pictures(space, seen)


def random_steps(envs: Envs, actions: Actions, seed: int) -> Iterator[tuple[Percept, Outcome]]:
    percept, random, space = envs.reset(seed), np.random.default_rng(seed), actions.view
    counts = parts_of_action(space)[0]
    while True:
        if counts:
            allowed = 1 if percept.action_mask is None else percept.action_mask
            scores = np.split(random.random((envs.n, sum(counts))) * allowed, np.cumsum(counts), 1)
            action = np.stack([part.argmax(1) for part in scores[:-1]], 1)
        else:
            middle, reach = action_scale(space)
            action = middle + 0.99 * reach * random.uniform(-1, 1, (envs.n, *space.shape))
        outcome, following = envs.step(actions.values(action))
        yield percept, outcome
        percept = following


def same_episodes(run: Run, envs: Envs, actions: Actions, beside: Envs | None = None) -> bool:
    """Whether they play as at the start of that run, perhaps while others are stepped `beside`."""
    others = beside and random_steps(beside, actions, 1)
    again: Run = []
    for step in itertools.islice(random_steps(envs, actions, 0), min(REPEATED, len(run))):
        again.append(step)
        if others:
            with OwnChance(len(again)):
                next(others)
    pairs = zip(tree_leaves(run[:REPEATED]), tree_leaves(again), strict=True)
    return all(np.allclose(a, b, equal_nan=True) for a, b in pairs)


def try_out(
    make: Callable[[], Envs],
    observation_space: Space,
    actions: Actions,
    steps: int = STEPS,
    original: Envs | None = None,
) -> Trial:
    """Play an environment from `make`, and see whether others, and the `original`, do the same.

    An error of the environment's own is only noted, as training will meet it and say more.
    """
    trial, chance = Trial(), OwnChance(0)

    def repeats(envs: Envs, beside: Envs | None = None) -> bool:
        with OwnChance(0):
            return same_episodes(trial.run, envs, actions, beside)

    def a_new_one_repeats(beside: Envs | None = None) -> bool:
        with contextlib.closing(make()) as envs:
            return repeats(envs, beside)

    with seeded(0), contextlib.ExitStack() as afterwards:
        try:
            start = chance.position()
            with chance:
                first = afterwards.enter_context(contextlib.closing(make()))
                for step in itertools.islice(random_steps(first, actions, 0), steps):
                    trial.run.append(step)
            trial.draws_globally = chance.position() != start
            if not a_new_one_repeats(beside=first):
                # One that cannot be seeded may repeat by luck, but not time after time.
                for _ in range(_TRIES_TO_BE_SURE):
                    if not a_new_one_repeats() or a_new_one_repeats(beside=first):
                        trial.seeding = _SEEDING
                        break
                else:
                    trial.sharing = _SHARING
            elif original and not repeats(original):
                trial.untrue_copy = "a copy does not behave as the original does"
        except BrokenContract:
            raise
        except Exception as error:
            trial.error = error
    if trial.run:
        trial.look_at(observation_space, observations(trial.run))
        _check_masks(trial.run)
    return trial


_SEEDING = (
    "Two runs with one seed and the same actions differ, so training cannot repeat. Take all "
    "chance from self.np_random, which reset() seeds; not from the clock or an unseeded generator."
)
_SHARING = (
    "Copies of it disturb each other, so there can be only one at a time: n_envs=1, and no forks. "
    "They share something, such as a global or a list on the class: keep that on self."
)


def observations(run: Run) -> Nest:
    rows = [run[0][0].observation, *(outcome.next_observation for _, outcome in run)]
    return tree_map(lambda *parts: np.concatenate(parts), *rows)


def _scale(space: Space, seen: Nest) -> str:
    """Networks learn well from numbers near 1, and badly from far larger or smaller ones."""
    found = []
    for (path, part), values in zip(parts_of(space), tree_leaves(seen), strict=True):
        if not isinstance(part, spaces.Box) or picture_axes(part):
            continue
        x = np.nan_to_num(values.astype(float), posinf=0, neginf=0)
        size, spread = np.sqrt((x**2).mean(0)), x.std(0)
        lost = (size > 5) & (spread > 0) & (spread < size / 50)  # small changes on a large offset
        for index in np.argwhere((size > 50) | lost | ((spread > 0) & (size < 1e-3))):
            at = f"[{', '.join(map(str, index))}]" if len(index) else ""
            low, high = x[:, *index].min(), x[:, *index].max()
            found.append(f"{path}{at} runs from {low:.4g} to {high:.4g}")
    if not found:
        return ""
    more = f", and {len(found) - 3} more like them" if len(found) > 3 else ""
    return f"{', '.join(found[:3])}{more}. A network learns best from numbers near 1."


def _faint_pictures(space: Space, seen: Nest) -> str:
    """Pictures are scaled by their bounds, so a grid of small codes must not claim 0 to 255."""
    for (path, part), x in zip(parts_of(space), tree_leaves(seen), strict=True):
        if picture_axes(part):
            low, high, largest = bounds(part)[0].min(), bounds(part)[1].max(), float(abs(x).max())
            scaled = largest / (high - low) if 0 < high - low < np.inf else largest
            if largest and not 0.05 < scaled < 50:
                return (
                    f"The {path} is a picture with values up to {largest:g}, but its space says "
                    f"{low:g} to {high:g}. Pictures are scaled by their bounds: give it true ones."
                )
    return ""


def reward_scale(run: Run) -> str:
    return far_from_one(max(float(np.abs(outcome.reward).max()) for _, outcome in run))


def far_from_one(largest_reward: float) -> str:
    if not largest_reward or 1e-3 <= largest_reward <= 1e3 or not np.isfinite(largest_reward):
        return ""
    return (
        f"Its rewards reach ±{largest_reward:.3g}. Multiply them by about "
        f"{10.0 ** -round(np.log10(largest_reward)):g}, with gymnasium.wrappers.TransformReward."
    )


def _check_masks(run: Run) -> None:
    """A tensor environment's are not looked at in training, where that would cost time."""
    for _, outcome in run:
        if outcome.next_action_mask is not None:
            going_on = ~(outcome.terminated | outcome.truncated)
            for mask in outcome.next_action_mask[going_on]:
                require_a_choice(mask)
