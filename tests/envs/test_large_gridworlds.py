"""Maps far larger than the textbook's. benchmarks/gridworlds.py measures their time."""

import tracemalloc

import board_helpers
import numpy as np
import pytest
from helpers import small_dqn

import rlnb
from rlnb.training import asking, inspecting


def field(side, **options):
    """From one corner to the other."""
    rows = ["." * side] * side
    rows[0], rows[-1] = "S" + rows[0][1:], rows[-1][:-1] + "G"
    return rlnb.Gridworld("\n".join(rows), **options)


def bytes_taken(job):
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_exact_values_take_memory_in_proportion_to_the_cells():
    world = field(60)
    steps_to_go = 118 - np.add(*np.divmod(np.arange(3600), 60))
    expected = np.where(steps_to_go > 0, 0.99 ** (steps_to_go - 1.0), 0)

    def solve():
        best = world.value_iteration(0.99)
        np.testing.assert_allclose(best.values, expected)
        np.testing.assert_allclose(world.policy_values(best.policy, 0.99), expected)
        np.testing.assert_allclose(world.best_q(0.99), best.q)

    assert bytes_taken(solve) < 1000 * world.cells.size


def test_many_cliffs_and_many_starts_do_not_multiply():
    world = rlnb.Gridworld("\n".join(["SC" * 30] * 59 + ["G" * 60]), slip=0.2)
    assert bytes_taken(lambda: world.policy_iteration(0.9)) < 2000 * world.cells.size


def test_the_plots_and_the_dashboard_of_a_large_map():
    agent = rlnb.QLearning(field(100), seed=0)
    agent.table = np.ones((10_000, 4))
    for figure in agent.plot(), agent.plot_values():
        learned, exact = figure.axes[-2:]
        error = 1 - np.mean([0.99 ** (197 - i // 100 - i % 100) for i in range(9999)])
        assert learned.get_title("left") == f"Learned: off by {error:.2g}"
        assert exact.collections[0].N == 400  # arrows
        assert [text.get_text() for text in exact.texts] == ["G"]

    board = rlnb.dashboard(agent, threaded=False)
    assert len(board.screen.channel.map) < 5 * 10_000
    board.paint(0, 99, "#")
    assert board_helpers.shown(board, "map")["letters"][98:101] == ".#."
    assert board_helpers.shown(board, "clip")["gif"]
    board.close()


@pytest.mark.thorough
def test_a_network_is_asked_about_a_few_cells_at_a_time(monkeypatch):
    agent, sizes, ask = small_dqn(field(5)), [], asking.ask
    expected = agent.value(np.arange(25))
    monkeypatch.setattr(inspecting, "_MOST_INPUTS", 100)
    monkeypatch.setattr(asking, "ask", lambda *x: sizes.append(len(x[2])) or ask(*x))
    (values, _), _ = inspecting.grid_values(agent._run)[0].values()
    np.testing.assert_allclose(values, expected, atol=1e-6)
    assert sizes == [4] * 7


def test_what_is_too_large_is_refused_for_its_real_reason():
    with pytest.raises(ValueError, match="The map has 25,000,000 cells"):
        field(5000)
    with pytest.raises(MemoryError, match="each pair of the 1,000,000 cells"):
        field(1000).model()

    world = rlnb.Gridworld("S.G")
    world.observation_space.n = np.int64(10**10)
    with pytest.raises(ValueError, match="A table of 10,000,000,000 states"):
        rlnb.QLearning(world)
    with pytest.raises(MemoryError, match="each of the observation's 10,000,000,000 values"):
        rlnb.DQN(world)


def test_the_agent_can_be_seen_on_a_large_map():
    picture = field(1000).render(np.int64(500_500))
    assert picture.shape == (1000, 1000, 3)
    assert (picture[496:505, 496:505] == (70, 130, 180)).all()
