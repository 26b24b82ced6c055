"""Atari games with the usual preprocessing (Mnih et al. 2015; Machado et al. 2018).

A step repeats its action for 4 frames, and shows the brighter of the last two as 84 × 84 grey
bytes. Frames are not stacked here, because a window does that and stores each only once. An
episode is a whole game, and rewards are its score. Nothing here loads TensorFlow.
"""

import re

import gymnasium as gym

from rlnb.backend.extras import missing_extra

TIME_LIMIT = 27_000  # steps, which is 30 minutes of play


def is_atari(env_id: str) -> bool:
    """Whether it is one of ale-py's games, showing bare pictures."""
    spec = gym.registry.get(env_id)
    if spec is None:  # ale-py may be missing, or the name misspelt
        return re.fullmatch(r"ALE/[\w-]+|[A-Za-z]+NoFrameskip-v\d", env_id) is not None
    is_bare = spec.kwargs.get("obs_type") != "ram" and not spec.additional_wrappers
    return str(spec.entry_point).startswith("ale_py") and is_bare


def make_atari(
    env_id: str, max_episode_steps: int | None = None, render_mode: str | None = None
) -> gym.Env:
    try:
        import ale_py  # registers the games
        import cv2  # noqa: F401  (resizes the frames)
    except ImportError as error:
        raise missing_extra(env_id, "atari") from error
    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)  # or each copy prints a banner
    env = gym.make(
        env_id, frameskip=1, obs_type="grayscale", render_mode=render_mode, disable_env_checker=True
    )
    env = gym.wrappers.AtariPreprocessing(env, noop_max=30, frame_skip=4, screen_size=84)
    env.metadata = env.metadata | {"render_fps": 15}
    return gym.wrappers.TimeLimit(env, max_episode_steps or TIME_LIMIT)
