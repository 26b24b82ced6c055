"""Conditions on which training pauses. Each looks at the figures of one iteration at a time."""

import math
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from rlnb.memory.storage import Storage
from rlnb.records.history import RECENT_LOSSES, loss_names
from rlnb.training.run import Run

Figures = dict[str, float]
Condition = Callable[[Figures], object]  # whatever is true pauses, and a string says why
_JUMP = 5  # times the highest of the recent losses
_ENOUGH = 20  # losses to compare with
_MARGIN = 1.1  # true values may lie at the bound itself, and estimates scatter round them


def largest_reward(run: Run) -> float | None:
    """The size of the largest that one step has paid. Data and reweighted steps count too."""
    span = run.history.reward_range
    if run.agent.learns_offline or run.settings.reward_terms:
        held = [Storage.of(x.memory).rewards() for x in run.replays.values() if len(x.memory)]
        span = [*span, *(np.abs(rewards).max() for rewards in held)]
    return max(map(abs, span), default=None)


def _loss_jump(run: Run) -> Condition:
    """It compares with the history's losses, and adds those of the call that is under way."""
    recorded = None
    recent: dict[str, deque[float]] = {}

    def condition(figures: Figures) -> str | None:
        nonlocal recorded, recent
        if recorded is not run.history.recent_losses:
            recorded = run.history.recent_losses
            recent = {name: deque(map(abs, x), RECENT_LOSSES) for name, x in recorded.items()}
        reason = None
        for name in loss_names(figures) if figures["updates"] else ():
            loss, earlier = figures[name], recent.setdefault(name, deque(maxlen=RECENT_LOSSES))
            if len(earlier) >= _ENOUGH and not abs(loss) <= _JUMP * max(earlier):
                reason = reason or f"{name} jumps to {loss:.4g}, from at most {max(earlier):.4g}"
            if math.isfinite(loss):
                earlier.append(abs(loss))
        return reason

    return condition


def _q_too_large(run: Run) -> Condition:
    if "mean_q" not in (*run.agent.panels, *run.history.figure_names()):
        raise ValueError(f"'q_too_large' needs the figure mean_q, which {run.name} has not given.")
    largest = largest_reward(run) or 0.0
    settings, now = None, dict[str, Any]()

    def condition(figures: Figures) -> str | None:
        nonlocal largest, settings, now
        if settings is not run.settings:
            settings, steps = run.settings, (run.steps, 2**62)
            now = settings.at(run.steps) | {"gamma": max(settings.at(x)["gamma"] for x in steps)}
        largest = max(largest, abs(figures["reward"]), abs(figures["lowest_reward"]))
        if not figures["updates"]:
            return None
        # Entropy and novelty are rewards too, where an algorithm pays for them.
        extra = figures.get("temperature", 0) * abs(figures.get("entropy", 0))
        reward = min(largest, now["clip_rewards"] or math.inf) + extra + figures.get("bonus", 0)
        horizon = 1 / (1 - now["gamma"]) if now["gamma"] < 1 else run.task.time_limit or math.inf
        bound = max(reward * horizon, abs(now.get("initial_value", 1.0)))
        if abs(q := figures["mean_q"]) > _MARGIN * bound:
            return f"mean Q is {q:.4g}, and the rewards allow ±{bound:.4g}"
        return None

    return condition


def _first_reward(run: Run) -> Condition:
    return lambda figures: figures["reward"] > 0 and f"a step pays {figures['reward']:.4g}"


CONDITIONS = {"loss_jump": _loss_jump, "q_too_large": _q_too_large, "first_reward": _first_reward}


class Breakpoint:
    """Says whether to pause at an iteration, and keeps the `reason`.

    As in a debugger, it lets through the iteration at which the same condition last paused the run.
    """

    def __init__(self, run: Run, condition: str | Condition) -> None:
        if not callable(condition) and condition not in [*CONDITIONS]:
            raise ValueError(
                f"pause_when must be one of {[*CONDITIONS]}, or a function of an iteration's "
                f"figures; got {condition!r}."
            )
        self._run, self._given = run, condition
        self._condition = condition if callable(condition) else CONDITIONS[condition](run)
        self._name = getattr(condition, "__name__", "").replace("<lambda>", "") or "your condition"
        self.reason, self._step = "", 0
        self._error: Exception | None = None

    def __call__(self, step: int, rewards: list[float], figures: Figures) -> bool:
        self._step, given = step, figures if figures["updates"] else {"updates": 0}
        known = _Figures({name: float(x) for name, x in given.items()})
        known |= {"step": step, "reward": max(rewards, default=0.0)}
        known["lowest_reward"] = min(rewards, default=0.0)
        try:
            found = self._condition(known)
            if found and self._run.last_pause != (step, self._given):
                self.reason = found if isinstance(found, str) else f"{self._name} holds"
        except Exception as error:  # it is raised once the agent and its history agree again
            self._error, self.reason = error, repr(error)
        return bool(self.reason)

    def conclusion(self, step: int) -> str:
        """Once the loop has stopped, at this step."""
        if self._error:
            raise self._error
        self._run.last_pause = self._step, self._given
        if step < self._step:
            return f"Paused at step {step:,}. In the next iteration, {self.reason}."
        return (
            f"Paused at step {step:,}. In the iteration up to step {self._step:,}, {self.reason}. "
            "This agent's updates cannot be taken back."
        )


class _Figures(Figures):
    def __missing__(self, name: str) -> float:
        if self["updates"]:
            raise KeyError(f"There is no figure {name!r}; there are {[*self]}.")
        return math.nan  # so that no comparison holds
