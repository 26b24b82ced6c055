"""Which episodes an agent has learned from, so that it need not be judged on those."""

import numpy as np
import pandas as pd

from rlnb.memory.episodes import LoggedEpisodes
from rlnb.memory.storage import Storage
from rlnb.training.run import Run


def learned_episodes(run: Run) -> np.ndarray | None:
    """Their digests, as `LoggedEpisodes.digests` gives them, with one for each of several alike.

    An agent that learns from data keeps them all, even where it is saved without that data. Its
    held-out episodes are not among them. Of any other agent, they are those that its replay holds.
    None means that they are not known: an earlier release saved the agent without its data.
    """
    with run.lock:
        if not run.steps:
            return np.zeros(0, np.uint64)
        memories = [replay.memory for replay in run.replays.values() if replay.held()]
        spans = [Storage.of(memory).span() for memory in memories]
        if run.agent.learns_offline and spans == run.spans_digested:
            return run.learned_episodes
        found = [LoggedEpisodes.of(memory).digests() for memory in memories]
        if not run.agent.learns_offline:
            return _union(found)
        if run.learned_episodes is not None:  # as when it was loaded with other data
            found.append(run.learned_episodes)
        run.learned_episodes, run.spans_digested = _union(found), spans
        return run.learned_episodes


def _union(groups: list[np.ndarray]) -> np.ndarray:
    """Each digest as often as in the group that has it most, in rising order."""
    if not groups:
        return np.zeros(0, np.uint64)
    counts = pd.concat([pd.Series(digests).value_counts() for digests in groups])
    most = counts.groupby(level=0).max()
    return np.repeat(most.index.to_numpy(np.uint64), most.to_numpy())
