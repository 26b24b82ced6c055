"""The DQN that the manual writes by hand solves CartPole, on seeds that it was not tuned on."""

import runpy
from pathlib import Path

import pytest

PIECES = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/pieces.py"))


@pytest.mark.long
def test_the_loop_by_hand_solves_cartpole():
    by_hand = [next(PIECES["results"](seed)) for seed in range(5)]
    assert sum(score >= PIECES["SOLVED"] for _, score, _ in by_hand) >= 4, by_hand
