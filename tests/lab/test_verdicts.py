"""`play` says whether the player has won, and why, from what the task declares."""

import functools
import io
import itertools

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from helpers import Counting, TensorCounting
from PIL import Image

import rlnb
from rlnb.backend.frameworks import tf
from rlnb.envs.registry import OWN, tensor_env_for
from rlnb.lab.verdicts import _has_outgrown_its_verdict
from rlnb.maths.random import Random

NO_WINNING = " This task declares no winning or losing, so only the reward counts."
TERMINAL = "The episode reached a terminal state."


def played(env, actions, seed=0):
    """The game once it is over. The actions are repeated, or chosen by a function of the game."""
    game = env if hasattr(env, "act") else rlnb.play(env, seed=seed)
    script = None if callable(actions) else itertools.cycle(actions)
    while not game.over:
        assert (game.won, game.reason) == (None, "")
        game.act(next(script) if script else actions(game))
    return game


def verdict(env, actions):
    game = played(env, actions)
    return game.won, game.reason


def shade(game):
    return Image.open(io.BytesIO(game._picture.value)).getpixel((0, 0))[0]


class Drawn(Counting):
    """Draws its count, always on the same array."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012
    render_mode = "rgb_array"

    def __init__(self, info=(), render_mode=None, **keywords):
        super().__init__(**keywords)
        self.facts, self.canvas = dict(info), np.zeros((8, 8, 3), np.uint8)

    def step(self, action):
        return *super().step(action)[:4], self.facts

    def render(self):
        self.canvas[:] = 50 * self.count
        return self.canvas


class Judged(TensorCounting):
    def __init__(self, says):
        super().__init__()
        self.says = says

    def verdict(self, state, terminated, rewards):
        assert (state, terminated, rewards.tolist()) == (3, True, [1, 2, 3])
        return self.says


# ---- What is shown ----


@pytest.mark.parametrize(
    ("won", "headline"),
    [(np.True_, "✓ You won."), (False, "✗ You lost."), (None, "■ The episode is over.")],
)
def test_the_verdict_is_in_words_that_stay_text_and_a_new_episode_has_none(won, headline):
    game = played(Judged((won, "<b>Why.</b>")), [0])
    assert game.won is (None if won is None else bool(won))
    assert headline in game._status.value
    assert "&lt;b&gt;Why." in game._status.value
    assert repr(game).startswith(f"{headline} <b>Why.</b>")
    game.restart()
    assert (game.won, game.reason, repr(game)) == (None, "", "0 steps, reward 0")


def test_a_verdict_of_the_wrong_form_is_named():
    with pytest.raises(TypeError, match=r"Judged.verdict\(\) must return two things.*got True"):
        played(Judged(True), [0])


@pytest.mark.parametrize("env", [TensorCounting, Drawn])
def test_the_picture_is_of_the_last_state(env):
    game = played(env(), [0])
    assert shade(game) == 150
    game.restart()
    assert shade(game) == 0


@pytest.mark.parametrize("mode", AutoresetMode)
def test_a_vector_environment_never_shows_its_next_episode(mode):
    envs = SyncVectorEnv([lambda: Drawn({"is_success": True})] * 2, autoreset_mode=mode)
    game = played(envs, [0])
    assert (game.won, shade(game)) == (True, 100 if mode == AutoresetMode.SAME_STEP else 150)


# ---- What a task declares ----


def test_with_nothing_declared_it_says_how_the_episode_ended():
    limited = TensorCounting(length=9)
    limited.max_episode_steps = 2
    assert verdict(TensorCounting(), [0]) == (None, TERMINAL + NO_WINNING)
    assert verdict(limited, [0]) == (None, f"The episode reached its time limit.{NO_WINNING}")
    assert verdict(Drawn(truncate=True), [0])[1].startswith("The task cut the episode off.")


def test_is_success():
    won, lost = Drawn({"is_success": np.float32(1)}), Drawn({"is_success": False})
    assert verdict(won, [0]) == (True, f"{TERMINAL} The task reports success.")
    assert verdict(lost, [0]) == (False, f"{TERMINAL} The task reports no success.")


def test_a_threshold_counts_only_for_the_task_as_it_was_registered(monkeypatch):
    for name, threshold in ("Easy-v0", 6), ("Hard-v0", 6.5):
        monkeypatch.setitem(gym.registry, name, EnvSpec(name, Drawn, reward_threshold=threshold))
    make = functools.partial(gym.make, disable_env_checker=True)
    solved = "at which the task counts as solved."
    assert verdict("Easy-v0", [0]) == (True, f"{TERMINAL} Your reward reaches 6, {solved}")
    short = f"{TERMINAL} Your reward is short of 6.5, {solved}"
    assert verdict(make("Hard-v0", render_mode="rgb_array"), [0]) == (False, short)
    doubled = gym.wrappers.TransformReward(make("Hard-v0"), lambda reward: 2 * reward)
    for other in doubled, make("Hard-v0", length=4), make("Easy-v0", max_episode_steps=2):
        assert played(other, [0]).won is None


def test_a_subclass_with_other_rules_does_not_inherit_the_verdict():
    class Inverted(rlnb.Gridworld):
        def step(self, state, action, random):
            state, reward, terminated = super().step(state, action, random)
            return state, -reward, terminated

    assert verdict(Inverted("SG"), ["right"]) == (None, TERMINAL + NO_WINNING)


# ---- The built-in tasks ----


def test_each_that_draws_itself_has_a_verdict_of_its_own():
    for env in map(tensor_env_for, OWN):
        if type(env).render is not rlnb.TensorEnv.render:
            assert not _has_outgrown_its_verdict(env), env


def test_a_gridworld():
    game = rlnb.play(rlnb.Gridworld("X..\nSCG", max_episode_steps=6))
    fell = "You fell off the cliff"
    for actions, won, reason in [
        (["up"], False, "You fell into a pit."),
        (["right", "right", "up"], False, f"You fell into a pit. {fell} twice."),
        (["left"], False, "Time ran out before you reached the goal."),
        (["right"], False, f"Time ran out before you reached the goal. {fell} 6 times."),
    ]:
        game.restart()
        assert verdict(game, actions) == (won, reason)


@pytest.mark.thorough
def test_gridworlds_whose_rewards_could_mislead():
    world = rlnb.Gridworld("GSC", goal_reward=-100, max_episode_steps=2)
    reason = "You reached the goal. You fell off the cliff once."
    assert verdict(world, ["right", "left"]) == (True, reason)  # at the very last step
    assert verdict(rlnb.Gridworld("G.SC", cliff_reward=0), ["left"])[1] == "You reached the goal."
    aimless = rlnb.Gridworld("S.", max_episode_steps=1)
    assert verdict(aimless, [0]) == (None, f"Time ran out, and this map has no goal.{NO_WINNING}")
    way = ["up", *["right"] * 11, "down"]
    assert verdict(gym.make("rlnb/Cliff-v0"), way) == (True, "You reached the goal.")


def state_of(game):
    return game._referee._env.unwrapped.state


def test_cartpole():
    assert verdict("CartPole-v1", ["push left"]) == (False, "The pole fell past 12°.")
    assert verdict(gym.make("CartPole-v1", max_episode_steps=4), [0, 1])[0] is True
    env = gym.make("CartPole-v1")
    env.unwrapped.x_threshold = 0.06
    assert verdict(env, [0]) == (False, "The cart left the track.")
    env.unwrapped.x_threshold, env.unwrapped.theta_threshold_radians = 2.4, np.radians(5)
    assert verdict(env, [0]) == (False, "The pole fell past 5°.")


@pytest.mark.thorough
def test_the_other_classic_tasks():
    def rock(game):
        return 2 * int(state_of(game)[1] >= 0)

    def swing(game):
        return 2 * int(state_of(game)[3] >= 0)

    assert verdict("MountainCar-v0", rock) == (True, "The car reached the flag.")
    assert verdict("Acrobot-v1", swing) == (True, "The tip of the arm swung above the line.")
    for name in "MountainCar-v0", "Acrobot-v1":
        won, reason = verdict(gym.make(name, max_episode_steps=3), [1])
        assert (won, reason[:12]) == (False, "Time ran out")
    assert verdict("rlnb/CartPoleNoVelocity-v0", [0]) == (False, "The pole fell past 12°.")


@pytest.mark.thorough
def test_deep_sea():
    sea = rlnb.DeepSea(3)
    right = sea.means_right
    game = rlnb.play(sea)
    assert verdict(game, right[[0, 4, 8]].tolist())[0] is True
    # The first of these ends in the treasure's cell, too late to earn it.
    for step, actions in (1, [1 - right[0], *right[[3, 7]]]), (3, [*right[[0, 4]], 1 - right[8]]):
        game.restart()
        reason = f"You went left at step {step}, and the treasure needs right at every step."
        assert verdict(game, actions) == (False, reason)


class Posed(rlnb.Kitchen):
    """Starts in the top row of floor, looking level."""

    def __init__(self, column, heading, **keywords):
        super().__init__("############\n#........AM#\n############", size=8, **keywords)
        self.pose = [12 + column, heading, 1]

    def reset(self, n, random):
        pose = tf.constant([self.pose] * n, tf.int64)
        return super().reset(n, random) | {"pose": pose, "first_pose": pose}


@pytest.mark.thorough
def test_the_kitchen():
    far = "You pressed Done too far from the apple: it was 2.0 m away, and must be within 1 m."
    game = rlnb.play(Posed(1, 0, max_episode_steps=9))
    for actions, won, reason in [
        (["done"], False, far),
        (["ahead"] * 4 + ["look down", "done"], True, "You found the apple."),
        (
            ["ahead"] * 4 + ["look up", "done"],
            False,
            "near the apple, but it was not in full view.",
        ),
        (["turn left"], False, "Time ran out before you pressed Done at the apple."),
    ]:
        game.restart()
        assert played(game, actions).won is won
        assert game.reason.endswith(reason)
    two = played(Posed(5, 0, targets=["apple", "mug"]), ["look down", "done", "done"])
    assert (two.won, two.length) == (False, 3)
    assert "too far from the mug: it was 1.3 m away" in two.reason


@pytest.mark.thorough
def test_the_mazes():
    maze = rlnb.Maze(size=8, max_episode_steps=2)
    ending = "Time ran out, as it always does here. You reached the goal"
    assert verdict(maze, [4]) == (None, f"{ending} 0 times, and ate 0 of the 6 apples.{NO_WINNING}")
    state = {"goals": np.int64(2), "eaten": np.arange(6) < 3, "first_trip": np.int64(17)}
    assert maze.verdict(state, False, None)[1] == f"{ending} twice, and ate 3 of the 6 apples."
    arms = rlnb.TwoArmMaze(size=8, max_episode_steps=2)
    assert verdict(arms, [4]) == (None, f"Time ran out before you found the goal.{NO_WINNING}")
    assert arms.verdict(state, False, None) == (None, f"{ending} twice, first at step 17.")


@pytest.mark.thorough
def test_the_tasks_with_only_a_score():
    tiger = rlnb.Tiger()
    tiger.max_episode_steps = 24
    game = played(tiger, ["listen", "open left"])
    met = round((10 * 12 - 12 - game.reward) / 110)
    assert game.won is None
    assert f"the treasure {12 - met} times, and met the tiger {met} times." in game.reason

    game = played(rlnb.RockSample(), ["east"])
    good = game._referee.envs.last_state(0)["good"].sum()
    assert game.reason == f"You left by the exit. Good rocks not sampled: {good}.{NO_WINNING}"

    game = played(rlnb.ProAnti(trials=6), ["wait"] * 4 + ["left"])
    assert game.won is None
    assert f"the correct side in {(6 + game.reward) / 2:g} of 6 trials." in game.reason


@pytest.mark.thorough
def test_sorting():
    game = rlnb.play(rlnb.Sorting(3), seed=0)
    for wrong in 0, 1:
        game.restart()
        digits = sorted(game._referee.envs.position()[0].state[0, :3].tolist())
        played(game, [*digits[:2], (digits[2] + wrong) % 6])
        assert game.won is not bool(wrong)
    assert game.reason == "The digits in order are {} {} {}.".format(*digits)


def test_bit_flipping_is_won_by_matching_the_goal():
    assert verdict(rlnb.BitFlip(1), [0]) == (True, "Every bit matches the goal.")
    won, reason = verdict(rlnb.BitFlip(20), [0])
    assert (won, reason.endswith("of the 20 bits still wrong.")) == (False, True)


@pytest.mark.thorough
@pytest.mark.parametrize(("column", "advice"), [(5, "look up or down."), (8, "move away.")])
def test_the_kitchen_says_whether_this_square_can_win(column, advice):
    env = Posed(column, 0)
    state = {name: x[0].numpy() for name, x in env.reset(1, Random(0)).items()}
    assert env.caption(state).endswith(advice)
