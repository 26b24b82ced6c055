"""Takes back a preset's value that a user's own methods cannot work with.

A subclass gets its parent's preset. But a setting that is declared with `needs=` works only with
the algorithm's help, and whether it gives that is found by tracing it.
"""

from collections.abc import Container
from typing import Any

from rlnb.backend.frameworks import Nest
from rlnb.envs.interface import Percept
from rlnb.memory.rollout import Rollout
from rlnb.parts.context import ACTING, UPDATING
from rlnb.parts.replay import noting_fields
from rlnb.training.loops.collectors import blank_rollout
from rlnb.training.loops.learner import Learner
from rlnb.training.loops.policy import blank_percept
from rlnb.training.presets import algorithms_of


def without_unusable(learner: Learner, given: Container[str]) -> Any:
    """The settings of a newly built agent. Those that were `given` stay as they are."""
    settings = learner.settings
    if type(learner.algorithm).__module__.startswith("rlnb."):
        return settings
    defaults = type(settings)().to_dict()
    needs: dict[str, str] = {}
    for algorithm in algorithms_of(type(learner.algorithm)):
        needs |= algorithm.Settings.declared_with("needs")
    for name, need in needs.items():
        if name in given or name not in defaults or getattr(settings, name) == defaults[name]:
            continue
        try:
            usable = _IS_MET[need](learner)
        except Exception:  # `learn` will meet the mistake, unless the user has mended it by then
            continue
        finally:
            learner.programs.clear()
        if not usable:
            settings = settings.replace(**{name: defaults[name]})
    return settings


def _allows_for_steps(learner: Learner) -> bool:
    settings = learner.settings
    if settings.eager:  # it would really learn. Its first update refuses a target that is wrong.
        return True
    return learner.program(_reads_steps).verdict(blank_rollout(learner, settings.n_envs))


def _reads_steps(learner: Learner, rollout: Rollout) -> bool:
    """Whether the update allows for `batch.steps`. A user's own may take that to be 1."""
    with learner.live(), noting_fields() as read:
        learner.algorithm.update(learner.seen(rollout), learner.clock.random(UPDATING))
    return "steps" in read or "drawn" not in read


def _keeps_log_prob(learner: Learner) -> bool:
    return learner.program(_notes_log_prob).verdict(*blank_percept(learner, 1))


def _notes_log_prob(learner: Learner, percept: Percept, state: Nest) -> bool:
    """Whether `act` keeps the chance of the action that it took."""
    with learner.live():
        _, after = learner.act(percept, state, learner.clock.random(ACTING), explore=True)
    return "_log_prob" in state and after["_log_prob"] is not state["_log_prob"]


_IS_MET = {"batch.steps": _allows_for_steps, "log_prob": _keeps_log_prob}
