"""Asks an agent what it thinks of each legal move."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from optree import tree_map

from rlnb.adapters.games.boards import Boards
from rlnb.backend.frameworks import Nest
from rlnb.core.agent import Agent
from rlnb.core.root_search import root_search
from rlnb.core.step_views import TreeView
from rlnb.training import asking
from rlnb.training.run import Run

_SEARCH = (
    "The prior is the network's first guess, visits are how often the search tried the move, and "
    "the value is the mean return that it then found."
)
_NO_SEARCH = "It does not search here, so these are its network's priors."
_VALUE = "A value is the return that it expects after the move."
_PROBABILITY = "A probability is how often its policy would make the move in training."
_NEITHER = "It has no value or probability for each move."


class Opinion(NamedTuple):
    moves: pd.DataFrame  # a row for each legal move, by its number
    meaning: str  # of the columns


def opinion_of(agent: Agent, boards: Boards) -> Opinion:
    """As if the agent were the player whose turn it is."""
    run, legal = Run.of(agent), boards.legal[0]

    def answer_to(question: asking.Question) -> Nest:
        answer = asking.ask(run, question, boards.observe(boards.player), mask=boards.legal)
        return tree_map(lambda x: x[0], answer)

    def table(columns: dict[str, np.ndarray], meaning: str) -> Opinion:
        return Opinion(pd.DataFrame(columns, range(len(legal)))[legal], meaning)

    own = answer_to(asking.appraisal)
    if isinstance(agent.step_view, TreeView):
        if (found := answer_to(root_search)) is None:
            return table({"prior": own.probabilities}, _NO_SEARCH)
        visits = found.visits.astype(int)
        value = np.where(visits > 0, found.q, np.nan)
        return table({"prior": own.probabilities, "visits": visits, "value": value}, _SEARCH)

    columns, meanings = {}, []
    if own.probabilities is not None:
        columns["probability"] = own.probabilities
        meanings.append(_PROBABILITY)
    if own.q is not None:
        columns["value"] = own.q
        meanings.append(_VALUE)
    return table(columns, " ".join(meanings) or _NEITHER)
