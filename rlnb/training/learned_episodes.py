"""Which episodes an agent has learned from, so that it need not be judged on those."""

import numpy as np
import pandas as pd

from rlnb.memory.episodes import LoggedEpisodes
from rlnb.memory.storage import Storage
from rlnb.training.run import Run


def learned_digests(run: Run) -> dict[str, np.ndarray]:
    """The digests of those "episodes", and of their "steps", with one for each of several alike.

    An agent that learns from data keeps them all, even where it is saved without that data. Its
    held-out episodes are not among them. Of any other agent, they are those that its replay holds.
    The dict is empty if they are not known: an earlier release saved the agent without its data.
    """
    with run.lock:
        memories = [replay.memory for replay in run.replays.values() if replay.held()]
        if not run.steps:
            return _joined([])
        spans = [Storage.of(memory).span() for memory in memories]
        if run.agent.learns_offline and spans == run.spans_digested:
            return run.learned_digests
        found = [_digests_of(memory) for memory in memories]
        if not run.agent.learns_offline:
            return _joined(found)
        found.append(run.learned_digests)  # as when it was loaded with other data
        run.learned_digests, run.spans_digested = _joined(found), spans
        return run.learned_digests


def _digests_of(memory: object) -> dict[str, np.ndarray]:
    episodes = LoggedEpisodes.of(memory)
    return {"episodes": episodes.digests(), "steps": episodes.row_digests}


def _joined(records: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    return {k: _union([x[k] for x in records if k in x]) for k in ("episodes", "steps")}


def _union(groups: list[np.ndarray]) -> np.ndarray:
    """Each digest as often as in the group that has it most, in rising order."""
    if not groups:
        return np.zeros(0, np.uint64)
    counts = pd.concat([pd.Series(digests).value_counts() for digests in groups])
    most = counts.groupby(level=0).max()
    return np.repeat(most.index.to_numpy(np.uint64), most.to_numpy())
