import pytest
from helpers import Counting, TensorCounting

import rlnb


def test_buttons_play_an_episode_to_its_end_and_start_another():
    env = TensorCounting()
    env.action_names = "<b>wait</b>", "go"
    game = rlnb.play(env, seed=0)
    picture, row, status = game.widget.children
    wait, go, again = row.children
    first = bytes(picture.value)
    assert bytes(game._picture.value) == first
    go.click()
    assert bytes(picture.value) != first
    game.act("<b>wait</b>")
    wait.click()
    assert "Over after 3 steps, reward 6" in status.value
    assert (go.disabled, game.over) == (True, True)
    with pytest.raises(ValueError, match="episode is over"):
        game.act(0)
    again.click()
    assert (bytes(picture.value), go.disabled, game.length) == (first, False, 0)
    with pytest.raises(ValueError, match="no action 'jump'"):
        game.act("jump")


@pytest.mark.parametrize(("env", "message"), [("Pendulum-v1", "Discrete"), (Counting, "draws no")])
def test_a_task_that_cannot_be_played_says_why(env, message):
    with pytest.raises(ValueError, match=message):
        rlnb.play(env)
