"""How a sitting stands, and what an agent thinks, in words and in HTML."""

import math
from collections.abc import Sequence

from rlnb.lab.games.looks import Looks
from rlnb.lab.games.opinion import Opinion
from rlnb.lab.games.sitting import Sitting
from rlnb.views import markup

_VERDICTS = {1: "✓ You won.", 0: "It is a draw.", -1: "✗ You lost."}
_COLOURS = {1: markup.GOOD, -1: markup.BAD}  # of the bar beside the verdict
_FORMATS = {"prior": ".0%", "probability": ".0%", "visits": ",.0f", "value": "+.2f"}
_MOST_REPLIES = 5


def status(sitting: Sitting, looks: Looks, opponent: str, thinking: bool = False) -> list[str]:
    """A headline, what has just happened, and the score."""
    if sitting.opponent is None:
        headline, sides = _between_two_people(sitting, looks), looks.players
    else:
        headline, sides = _against_opponent(sitting, opponent, thinking), ("you", opponent)

    news = []
    if replies := [looks.moves[move] for move in sitting.replies]:
        earlier = "… " if len(replies) > _MOST_REPLIES else ""
        news.append(f"{opponent} played {earlier}{', then '.join(replies[-_MOST_REPLIES:])}.")
    if sitting.is_opponents_turn and not thinking:
        news.append("Undo your move, or begin a new game.")
    if sitting.was_cut_off:
        news.append("The game was cut off.")
    if any(sitting.totals):
        own, other = map(markup.number, sitting.totals)
        news.append(f"The rewards are {own} to {other}.")

    record = sitting.record
    score = f"Wins: {record[1]} for {sides[0]}, {record[-1]} for {sides[1]}. Draws: {record[0]}."
    return [headline, " ".join(news), score]


def status_html(sitting: Sitting, looks: Looks, opponent: str, thinking: bool) -> str:
    headline, news, score = status(sitting, looks, opponent, thinking)
    colour = markup.DIM
    if sitting.opponent is not None and sitting.result:
        colour = _COLOURS[sitting.result]
    lines = markup.text(headline, "font-weight:700;font-size:130%")
    lines += markup.text(news, "min-height:1.5em")  # so that the controls below hold still
    lines += markup.text(score)
    return f'<div role="status" class="rlnb-note" style="border-color:{colour}">{lines}</div>'


def error_html(error: BaseException) -> str:
    words = markup.text(f"{type(error).__name__}: {error}")
    return f'<div role="alert" class="rlnb-note" style="border-color:{markup.BAD}">{words}</div>'


def opinion_html(opinion: Opinion, choice: int, names: Sequence[str], opponent: str) -> str:
    moves = opinion.moves
    columns = {"move": [("★ " if move == choice else "") + names[move] for move in moves.index]}
    for name in moves.columns:
        columns[name] = [_figure(name, x) for x in moves[name]]
    return (
        markup.text(f"In your place, {opponent} would play {names[choice]}.", "font-weight:600")
        + f'<div class="rlnb-moves">{markup.table(columns, most=len(moves))}</div>'
        + markup.text(opinion.meaning, "font-size:90%")
    )


def labels(opinion: Opinion) -> dict[int, str]:
    """For each move, the figure to write on the picture: that of the last column."""
    if opinion.moves.columns.empty:
        return {}
    name = opinion.moves.columns[-1]
    return {move: _figure(name, opinion.moves[name][move]) for move in opinion.moves.index}


def _figure(column: str, value: float) -> str:
    return "–" if math.isnan(value) else format(value, _FORMATS[column]).replace("-", "−")


def _against_opponent(sitting: Sitting, opponent: str, thinking: bool) -> str:
    if sitting.result is not None:
        return _VERDICTS[sitting.result]
    if not sitting.is_opponents_turn:
        return "Your move."
    return f"{opponent} is thinking…" if thinking else f"{opponent} has not replied."


def _between_two_people(sitting: Sitting, looks: Looks) -> str:
    if sitting.result is None:
        return f"It is {looks.players[sitting.player]}'s move."
    if sitting.result == 0:
        return _VERDICTS[0]
    return f"The winner is {looks.players[0 if sitting.result > 0 else 1]}."
