"""The figures, over as many runs as the book's, beside the values read off the printed ones."""

import os
import pickle

import numpy as np
import pytest
from helpers import run_python

import rlnb


def figure(name, folder):
    """In a process without the tests' compiler flags, which slow a table's steps greatly."""
    code = f"""
    import pathlib, pickle, rlnb
    pathlib.Path("figure").write_bytes(pickle.dumps(rlnb.textbook.{name}()))
    """
    done = run_python(code, cwd=folder, env=os.environ | {"XLA_FLAGS": ""})
    assert done.returncode == 0, done.stderr
    return pickle.loads((folder / "figure").read_bytes())


@pytest.mark.thorough
def test_maximization_bias(tmp_path):
    curves = figure("maximization_bias", tmp_path)
    plain, double = curves.table["Q-learning"], curves.table["Double Q-learning"]
    assert plain[1] == pytest.approx(0.5, abs=0.02)
    assert (plain.max(), plain[300], double[300]) == pytest.approx((0.95, 0.13, 0.07), abs=0.025)
    drawn = {line.get_label(): list(line.get_ydata()) for line in curves.plot().axes[0].lines}
    assert drawn == {"Q-learning": list(plain), "Double Q-learning": list(double)}


@pytest.mark.long
def test_n_step_walk(tmp_path):
    best = figure("n_step_walk", tmp_path).table.min()
    assert best[["n = 1", "n = 4"]].tolist() == pytest.approx([0.35, 0.27], abs=0.025)
    assert best.idxmin() == "n = 4"


@pytest.mark.long
def test_lambda_walk(tmp_path):
    best = figure("lambda_walk", tmp_path).table.min()
    assert best[["λ = 0", "λ = 0.8"]].tolist() == pytest.approx([0.35, 0.26], abs=0.025)
    assert best.idxmin() == "λ = 0.8"


@pytest.mark.long
def test_dyna_maze(tmp_path):
    table = figure("dyna_maze", tmp_path).table
    none, five, fifty = (table < 30).idxmax()  # the shortest path has 14 steps
    assert 20 <= none <= 32
    assert 4 <= five <= 8
    assert fifty <= 3
    assert table.tail(10).mean().between(14, 19).all()


@pytest.mark.long
def test_mountain_car(tmp_path):
    late = figure("mountain_car", tmp_path).table.tail(20).mean()
    assert late.is_monotonic_decreasing
    assert late.tolist() == pytest.approx([140, 130, 120], abs=12)


@pytest.mark.thorough
def test_a_few_runs_show_what_the_long_figures_do():
    book = rlnb.textbook
    for walk in book.n_step_walk(4, ns=[4]), book.lambda_walk(4, lambdas=[0.8]):
        assert walk.table.min().item() < 0.4 < walk.table.max().item()
    none, _, fifty = book.dyna_maze(1).table.head(10).mean()
    assert fifty < none


def test_baird():
    largest = rlnb.textbook.baird().table.max(axis=1)
    assert largest[1000] == pytest.approx(340, rel=0.2)
    assert np.diff(largest.loc[[250, 500, 750, 1000]]).min() > 0
