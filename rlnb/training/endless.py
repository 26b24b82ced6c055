"""Warns when `learn(episodes=...)` waits for an episode that may never end."""

import time
import warnings

from rlnb.training.loops.scoring import ENDLESS
from rlnb.training.run import Run

_SECONDS = 10  # a slow task would take too long over ENDLESS steps


class EndlessWatch:
    """It warns once, and stops nothing: an endless episode looks just like a long one."""

    def __init__(self, run: Run) -> None:
        self._run, self._quiet = run, bool(run.task.time_limit)
        self._looks = self._episodes = 0
        self._since = 0, 0.0  # the step and the time at which the wait began

    def look(self) -> None:
        """To be called before each call of the loop."""
        if self._quiet:
            return
        run, now, self._looks = self._run, time.monotonic(), self._looks + 1
        episodes = run.history.count_episodes()
        if episodes > self._episodes or self._looks <= 2:  # the first call's time goes to compiling
            self._episodes, self._since = episodes, (run.steps, now)
        slow = now - self._since[1] >= _SECONDS
        if slow or run.steps - self._since[0] >= ENDLESS * run.settings.n_envs:
            self._quiet, wait = True, f"{_SECONDS} seconds" if slow else f"{ENDLESS:,} steps"
            message = (
                f"No episode has ended for {wait}, and {run.task.name} has no "
                "time limit that rlnb knows of. If its episodes never end, learn(episodes=...) "
                "will run for ever: interrupt it, and give learn a number of steps, or make the "
                "agent with max_episode_steps. If they are only long, training is going on."
            )
            # Unlike `warn`, this is shown again when the same cell runs again.
            warnings.warn_explicit(message, UserWarning, "learn", 1)
