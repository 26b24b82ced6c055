"""One iteration of AlphaZero: the tree that it grew for a move, and then its network's update."""

import numpy as np
import pandas as pd

from rlnb.records.step import TreeStep
from rlnb.views.equations import equation_sections
from rlnb.views.markup import equation, heading, number, remark, table
from rlnb.views.step import action_names, or_plainly, titled, transitions

_MOST_LINES = 40


@or_plainly
def draw_tree_step(step: TreeStep) -> str:
    parts = [] if step.tree is None else [transitions(step), _root(step), _whole_tree(step)]
    return titled(step, equation_sections(step, parts))


def _root(step: TreeStep) -> str:
    moves = step.tree[step.tree.parent == 0]
    columns = {
        "move": action_names(step, moves.move.to_numpy()),
        "prior": moves.prior,
        "visits": moves.visits,
        "Q": [x if tried else "" for x, tried in zip(moves.q, moves.visits, strict=True)],
        "search's policy": step.search_policy[moves.move],
    }
    (made,) = action_names(step, step.rollout.action[0, :1])
    words = (
        f"The network gives the position a value of {number(step.value)}, and each move a prior. "
        "Q is the mean return that the search found after a move, for the player who makes it."
    )
    return (
        heading("2. Search for the first of those moves")
        + remark(words)
        + table(columns, most=_MOST_LINES)
        + remark(f"The move that it made is {made}.")
    )


def _whole_tree(step: TreeStep) -> str:
    tried = step.tree[step.tree.visits > 0].sort_values("visits", ascending=False, kind="stable")
    lines = _branches(step, tried, parent=0, indent="")
    left_out = [f"… and {len(lines) - _MOST_LINES:,} more"] if len(lines) > _MOST_LINES else []
    return (
        heading("3. The whole tree")
        + remark("Under each move are the moves that were tried after it.")
        + equation(*lines[:_MOST_LINES], *left_out)
    )


def _branches(step: TreeStep, tried: pd.DataFrame, parent: int, indent: str) -> list[str]:
    moves, lines = tried[tried.parent == parent].to_dict("records"), []
    for move in moves:
        is_last = move is moves[-1]
        (name,) = action_names(step, np.array([move["move"]]))
        facts = f"prior {move['prior']:.2f}, visits {move['visits']}, Q {move['q']:+.2f}"
        end = ", which ends the game" if move["ends"] else ""
        lines.append(f"{indent}{'└─' if is_last else '├─'} {name}: {facts}{end}")
        lines += _branches(step, tried, move["node"], indent + ("   " if is_last else "│  "))
    return lines
