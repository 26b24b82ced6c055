import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rlnb
from rlnb.backend.frameworks import tf
from rlnb.maths.random import Random


def test_values_by_hand():
    world = rlnb.Gridworld("XS.G", step_reward=-1, goal_reward=10)
    solution = world.value_iteration(0.5)
    assert solution.values.tolist() == [0, -1 + 5, 10, 0]
    assert solution.q[1].tolist() == [-1 + 2, 4, -1 + 2, -1]
    assert solution.sweeps[0].tolist() == [0, -1, 10, 0]
    assert world.policy_values([0, 0, 1, 0], 0.5).tolist() == [0, -2, 10, 0]
    with pytest.raises(ValueError, match="never finish"):
        world.policy_values([0, 0, 1, 0], 1)


def test_russell_and_norvigs_values():
    world = rlnb.Gridworld.from_file(
        rlnb.DATA / "maps/small.txt",
        step_reward=-0.04,
        goal_reward=0.96,
        pit_reward=-1.04,
        slip=0.2,
    )
    expected = [0.812, 0.868, 0.918, 0.762, 0.660, 0.705, 0.655, 0.611, 0.388]
    for solution in world.value_iteration(1), world.policy_iteration(1):
        np.testing.assert_allclose(solution.values[world.find(".S")], expected, atol=1e-3)


@given(letters=st.text("..#SGXC", min_size=11, max_size=11), slip=st.sampled_from([0, 0.3, 1]))
def test_the_task_follows_its_model_and_the_solvers_agree(letters, slip):
    text = "\n".join(f"S{letters}"[i : i + 4] for i in (0, 4, 8))
    world, n = rlnb.Gridworld(text, slip=slip, step_reward=-0.1, cliff_reward=-1), 2000
    moves, rewards = world.model()
    cells, actions = (x.ravel() for x in np.meshgrid(world.find(".S"), range(4)))
    state, reward, ended = world.step(*(tf.repeat(x, n) for x in (cells, actions)), Random(0))
    goes_on = np.eye(12)[state] * ~ended.numpy()[:, None]
    np.testing.assert_allclose(goes_on.reshape(-1, n, 12).mean(1), moves[cells, actions], atol=0.06)
    np.testing.assert_allclose(
        np.reshape(reward, (-1, n)).mean(1), rewards[cells, actions], atol=0.1
    )
    best = world.value_iteration(0.9)
    np.testing.assert_allclose(best.q, rewards + 0.9 * moves @ best.values, atol=1e-7)
    np.testing.assert_allclose(best.q, world.policy_iteration(0.9).q, atol=1e-7)
    np.testing.assert_allclose(best.q, world.best_q(0.9), atol=1e-7)


@pytest.mark.parametrize(
    "data",
    [
        b"\xef\xbb\xbfS.#\r\n.XG\r\n",
        b"\n\ns.#\n\n.xg",
        b'S;.;"#"\n.;X;G\n;;\n',
        b"  S . #\n\t. X G ",
    ],
)
def test_a_map_as_people_save_it(data, tmp_path):
    (tmp_path / "map").write_bytes(data)
    assert rlnb.Gridworld.from_file(tmp_path / "map").cells.tolist() == [[*"S.#"], [*".XG"]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("S.\n\n.?", "Line 3 of the map has '\\?'"),
        ("S..\n. G", "Line 2.*2 cells"),
        ("", "no start"),
    ],
)
def test_a_wrong_map_is_named(text, message):
    with pytest.raises(ValueError, match=message):
        rlnb.Gridworld(text)


def test_a_map_that_the_user_has_read_may_start_with_a_byte_order_mark():
    assert rlnb.Gridworld("\ufeffS.G").cells.tolist() == [["S", ".", "G"]]


class Windy(rlnb.Gridworld):
    """Every move goes right."""

    def step(self, state, action, random):
        return super().step(state, tf.ones_like(action), random)


def test_rules_of_ones_own_have_no_exact_values_without_a_model():
    with pytest.raises(ValueError, match="Windy has rules of its own"):
        Windy("S.G").value_iteration()
    agent = rlnb.QLearning(Windy("S.G"))
    assert [ax.get_title("left") for ax in agent.plot().axes[2:]] == ["Learned"]
    assert len(agent.plot_values().axes) == 1

    class Described(Windy):
        def model(self):
            return tuple(x[:, [1] * 4] for x in super().model())

    assert Described("S.G").policy_iteration(0.5).q[0].tolist() == [0.5] * 4
