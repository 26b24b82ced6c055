"""A plot of what each of several changes gains, with its interval."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rlnb.views.figure import Plot, finish, plain, style
from rlnb.views.markup import GOOD

_COLOUR = "#1f77b4"
_LONGEST_LABEL = 52


def plot_gains(
    rows: pd.DataFrame, first_helps: bool, title: str, xlabel: str, ax: Axes | None = None
) -> Figure:
    """`rows` has a label, gain, low, high, seeds and stage for each change, from the top down."""
    if ax is None:
        height = 1.5 + 0.26 * max(len(rows), 4)
        ax = Plot(figsize=(8.5, height), dpi=90, layout="constrained").add_subplot()
    named = set()
    for place, row in enumerate(rows.to_dict("records")):
        colour = GOOD if first_helps and place == 0 else _COLOUR
        if row["stage"] == "confirmation":
            kind, marker = "on new seeds, with its 95% interval", "D"
        elif row["seeds"] > 1:
            kind, marker = "in the search, with its 95% interval", "o"
        else:
            kind, marker, colour = "on one seed", "x", "0.5"
        ax.plot(row["gain"], place, marker, color=colour, label=None if kind in named else kind)
        named.add(kind)

    if len(rows):
        # Two seeds give a very wide interval. It may run off the edge, to leave the rest room.
        ax.axvline(0, color="0.3", linewidth=1)
        if rows["stage"].iloc[0] == "confirmation" and rows["seeds"].iloc[0] > 2:
            ax.update_datalim([(rows["low"].iloc[0], 0), (rows["high"].iloc[0], 0)])
        ax.margins(x=0.15)
        ax.set_xlim(ax.get_xlim())
        colours = [GOOD if first_helps else _COLOUR] + [_COLOUR] * (len(rows) - 1)
        ax.hlines(range(len(rows)), rows["low"], rows["high"], colours, alpha=0.6)
        ax.set_ylim(len(rows) - 0.4, -0.6)
    style(ax, title, plain(xlabel))
    ax.set_yticks(range(len(rows)), [plain(_shortened(x)) for x in rows["label"]])
    return finish([ax])


def _shortened(label: str) -> str:
    return label if len(label) <= _LONGEST_LABEL else label[: _LONGEST_LABEL - 1] + "…"
