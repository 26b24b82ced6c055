"""The `options` that choose how episodes start, by Gymnasium's `reset(options=)`."""

from collections.abc import Mapping, Sequence

import pandas as pd

from rlnb.adapters.tap import Options
from rlnb.adapters.task import Task
from rlnb.training.loops.scoring import Plan

GivenOptions = Options | Sequence[Options] | pd.DataFrame | None


def with_options(
    plan: Plan, given: GivenOptions, task: Task, episodes: int | None
) -> tuple[Plan, list[Options]]:
    """The plan with an episode for each of the options, and those in a list.

    One dict serves every episode. `episodes` is the number that the user asked for, if any.
    """
    if given is None:
        return plan, []
    if plan.steps:
        raise ValueError("options give each episode its start, so leave steps out.")
    options = listed_options([given] * plan.episodes if isinstance(given, Mapping) else given, task)
    if episodes not in (None, len(options)):
        raise ValueError(
            f"There are {len(options)} options for {episodes} episodes. Each plays one: leave "
            "episodes out, and repeat the list to play more."
        )
    # A vector environment gives all its members the same options, and environments that draw from
    # a global generator would change each other's luck.
    one_at_a_time = task.is_vector or task.trial.draws_globally
    return plan._replace(episodes=len(options), per_round=1 if one_at_a_time else None), options


def listed_options(given: GivenOptions, task: Task) -> list[Options]:
    """A dict for each episode, if the task can take them."""
    listed = given.to_dict("records") if isinstance(given, pd.DataFrame) else given
    if not isinstance(listed, Sequence) or not all(isinstance(x, Mapping) for x in listed):
        raise TypeError(
            f"options must be a dict for reset(options=), or for evaluate a list of them; got "
            f"{given!r:.100}."
        )
    if not listed:
        raise ValueError("options is empty, so there is no episode to play.")
    if task.only_tensors and any(listed):
        raise ValueError(
            f"{task.name} is a tensor environment, whose reset(n, random) takes no options. Make "
            "one that starts as you wish, and give that as env=."
        )
    return [dict(options) for options in listed]  # type: ignore[arg-type]
