"""How well agents learn games by self-play, with their default settings.

tic-tac-toe    the lines of play that beat AlphaZero, after a minute on the tensor game
pettingzoo     the share of 2,000 games that an agent loses to random moves, after `learn()`
connect-four   AlphaZero's score against tree search with 1,000 playouts, after ten minutes

The times include compiling and the evaluations in training.
"""

import argparse
import runpy
import time
from pathlib import Path

from pettingzoo.classic.tictactoe import tictactoe

import rlnb
from rlnb.adapters.games.players import Player

lost_lines = runpy.run_path(str(Path(__file__).parents[1] / "tests/own_games.py"))["lost_lines"]


def trained(name: str, game: object, seed: int, seconds: float) -> tuple[rlnb.Agent, str]:
    """The agent at the end of its budget or of the time, and a few words on how far it got."""
    started = time.perf_counter()
    agent = getattr(rlnb, name)(game, seed=seed)
    agent.learn(callback=lambda _: time.perf_counter() < started + seconds, display=False)
    return agent, f"{name} | {seed} | {agent.steps:,} | {time.perf_counter() - started:.0f}"


def tic_tac_toe(name: str, seed: int) -> str:
    agent, run = trained(name, rlnb.TicTacToe(), seed, seconds=59)
    return f"{run} | {lost_lines(agent)} lines lost"


def pettingzoo(name: str, seed: int) -> str:
    agent, run = trained(name, tictactoe.env, seed, seconds=3600)
    result = agent.evaluate(2000, seed=10_000 + seed)
    return f"{run} | won {result.wins:.1%}, lost {result.losses:.2%}"


def connect_four(name: str, seed: int) -> str:
    agent, run = trained(name, rlnb.ConnectFour(), seed, seconds=598)
    scores = []
    for simulations in agent.config.play_simulations, 800:
        player = agent.fork(play_simulations=simulations)
        players: dict[str, Player] = {"agent": player, "search": rlnb.TreeSearch(1000)}
        row = rlnb.tournament(rlnb.ConnectFour(), players, 100, seed=seed).table.loc["agent"]
        scores.append(f"{row.score:.1%} ({row.low:.0%} to {row.high:.0%}) with {simulations}")
    return f"{run} | {', and '.join(scores)} simulations"


CASES = {"tic-tac-toe": tic_tac_toe, "pettingzoo": pettingzoo, "connect-four": connect_four}


def main() -> None:
    style = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=style)
    parser.add_argument("case", choices=CASES)
    parser.add_argument("agents", nargs="*", default=["AlphaZero"])
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    options = parser.parse_args()
    print("| Agent | Seed | Steps | Seconds | Result |\n|---|--:|--:|--:|---|")
    for name in options.agents:
        for seed in options.seeds:
            print(f"| {CASES[options.case](name, seed)} |", flush=True)


if __name__ == "__main__":
    main()
