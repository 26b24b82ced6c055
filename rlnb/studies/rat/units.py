"""What a network's hidden units do through a trial."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from rlnb.core import Agent
from rlnb.envs.pro_anti import PHASES, RULES, SIDES
from rlnb.studies.rat.sessions import record
from rlnb.views import switching


@dataclass(frozen=True, eq=False)
class Activity:
    """The arrays have a row for each trial but the first of each session."""

    rule: np.ndarray
    side: np.ndarray
    switch: np.ndarray  # whether the trial before had the other rule
    units: np.ndarray  # [trial, step, unit]
    components: np.ndarray  # the same on the principal axes, the widest first
    variance: np.ndarray  # the share along each

    def plot(self, *, ax: Any = None) -> Figure:
        """The units under each rule, and the mean paths through the first principal components."""
        units = {r: self.units[self.rule == r].mean(0) for r in RULES if r in self.rule}
        paths = {}
        for kind in ((r, s, switch) for r in RULES for s in SIDES for switch in (False, True)):
            if (
                rows := (self.rule == kind[0]) & (self.side == kind[1]) & (self.switch == kind[2])
            ).any():
                paths[kind] = self.components[rows].mean(0)
        return switching.plot_activity(units, paths, self.variance, PHASES, ax)

    def __repr__(self) -> str:
        return f"<Activity of {self.units.shape[2]} units in {len(self.units):,} trials>"


def activity(agent: Agent, trials: int = 1000, *, seed: int | None = None) -> Activity:
    """The hidden state after each step of each test trial."""
    seen = record(agent, trials, seed=seed)
    units = seen.hidden[:, 1:].reshape(-1, *seen.hidden.shape[2:])
    if not len(units):
        raise ValueError("trials must be at least 2.")
    centred = units - units.mean((0, 1))
    _, widths, axes = np.linalg.svd(centred.reshape(-1, units.shape[2]), full_matrices=False)
    return Activity(
        rule=np.take(RULES, seen.rule[:, 1:]).ravel(),
        side=np.take(SIDES, seen.side[:, 1:]).ravel(),
        switch=(seen.rule[:, 1:] != seen.rule[:, :-1]).ravel(),
        units=units,
        components=centred @ axes.T,
        variance=widths**2 / (widths**2).sum(),
    )
