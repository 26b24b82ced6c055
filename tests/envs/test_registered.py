import gymnasium as gym
import pytest
from gymnasium.utils.env_checker import check_env

from rlnb.envs.registry import OWN, tensor_env_for


@pytest.mark.quick_cases("rlnb/Gridworld-v0", "rlnb/Tiger-v0", "rlnb/ProAnti-v0")
@pytest.mark.filterwarnings("ignore:.*Box observation space")
@pytest.mark.parametrize("env_id", OWN)
def test_own_tasks_pass_gymnasiums_checker(env_id):
    env = gym.make(env_id)
    check_env(env.unwrapped, skip_render_check=True)
    assert env.spec.max_episode_steps == (
        None if "ProAnti" in env_id else tensor_env_for(env_id).max_episode_steps
    )


def test_an_episode_through_gymnasium():
    env = gym.make("rlnb/ProbeDiscounting-v0")
    env.reset(seed=0)
    steps = [env.step(0) for _ in range(3)]
    assert [(s[0][1], *s[1:3]) for s in steps] == [(1, 0, False), (2, 0, False), (3, 1, True)]
    env = gym.make("rlnb/CartPoleNoVelocity-v0", render_mode="rgb_array")
    assert env.reset(seed=0)[0].shape == (2,)
    assert env.render().shape == (200, 360, 3)
