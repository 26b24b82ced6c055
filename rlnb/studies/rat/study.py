"""Trains many networks on Pro/Anti, and tests each as it learns."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from rlnb.algorithms.imitation import Imitation
from rlnb.backend.checks import COUNT, Number, check_argument
from rlnb.backend.cores import usable_cores
from rlnb.maths.intervals import mean_intervals
from rlnb.studies.rat.sessions import measure
from rlnb.views import switching


@dataclass(frozen=True, eq=False)
class Study:
    agents: list[Any]  # all of them, as training left them
    reached: list[Any]  # those that met the criterion; with no criterion, all
    progress: pd.DataFrame  # a row for each test of each: seed, episodes, accuracies and costs

    def plot(self, *, ax: Any = None) -> Figure:
        """Accuracy and switch cost against training time, over the networks still in training."""
        tests = self.progress.drop(columns="seed").groupby("episodes")
        summaries = {n: mean_intervals(rows.drop(columns="episodes")) for n, rows in tests}
        return switching.plot_training(summaries, f"{len(self.agents)} networks", ax)

    def __repr__(self) -> str:
        episodes = self.progress.groupby("seed")["episodes"].max().median()
        return (
            f"<Study: {len(self.reached)} of {len(self.agents)} networks trained, in a median of "
            f"{episodes:,.0f} episodes>"
        )


def train(
    networks: int = 20,
    env: Any = "rlnb/ProAnti-v0",
    *,
    criterion: float | None = 0.85,
    episodes: int = 3000,
    test_every: int = 50,
    seed: int = 0,
    cls: Any = Imitation,
    **settings: Any,
) -> Study:
    """Train agents with seeds from `seed` up, and test each after every `test_every` episodes.

    Each stops at its first test with both rules above `criterion`, or else after `episodes`.
    """
    networks, episodes, test_every = (
        check_argument(name, value, COUNT)
        for name, value in {
            "networks": networks,
            "episodes": episodes,
            "test_every": test_every,
        }.items()
    )
    criterion = check_argument("criterion", criterion, Number(0, 1, optional=True))
    seed = check_argument("seed", seed, Number(0, whole=True))
    stop = threading.Event()

    def raise_one(seed: int) -> tuple[Any, bool, list[Any]]:
        agent, rows = cls(env, seed=seed, **settings), []
        while (done := agent.history.count_episodes()) < episodes and not stop.is_set():
            count = min(test_every, episodes - done)
            agent.learn(episodes=count, callback=lambda _: not stop.is_set(), display=False)
            trials = measure(agent)
            row = {"seed": seed, "episodes": agent.history.count_episodes()}
            rows.append(row | trials.by_subject().iloc[0].to_dict())
            if (
                criterion is not None
                and trials.frame.groupby("rule")["hit"].mean().min() > criterion
            ):
                return agent, True, rows
        return agent, criterion is None, rows

    # Compiled code does not hold Python's lock, so threads use every core.
    pool = ThreadPoolExecutor(usable_cores(), "rlnb study")
    try:
        results = list(pool.map(raise_one, range(seed, seed + networks)))
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
    return Study(
        agents=[agent for agent, _, _ in results],
        reached=[agent for agent, reached, _ in results if reached],
        progress=pd.DataFrame([row for _, _, rows in results for row in rows]),
    )
