"""Makes a Gymnasium environment from its id. Nothing here loads TensorFlow."""

import contextlib
import difflib
import importlib
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, find_highest_version, get_env_id, parse_env_id

from rlnb.adapters.atari import is_atari, make_atari
from rlnb.backend.extras import missing_extra


def plain_id(env_id: str) -> str:
    """The id as it is registered: with its version, and without the module to import first."""
    module, _, env_id = env_id.rpartition(":")
    if module and not is_atari(env_id):
        importlib.import_module(module)
    if env_id not in gym.registry:
        with contextlib.suppress(ImportError):
            importlib.import_module("ale_py")  # which registers the Atari games, such as Pong-v4
    with contextlib.suppress(gym.error.Error):  # `make_by_id` says what is wrong with it
        namespace, name, version = parse_env_id(env_id)
        if version is None:
            return get_env_id(namespace, name, find_highest_version(namespace, name))
    return env_id


def make_by_id(env_id: str | EnvSpec, **keywords: Any) -> gym.Env:
    name = env_id if isinstance(env_id, str) else env_id.id
    try:
        if isinstance(env_id, str) and is_atari(env_id):
            return make_atari(env_id, **keywords)
        return gym.make(env_id, disable_env_checker=True, **keywords)
    except gym.error.DependencyNotInstalled as error:
        for extra in "box2d", "mujoco":
            if extra in str(error).lower():
                raise missing_extra(name, extra) from error
        raise ImportError(f"{name} needs a package that is missing. {error}") from error
    except (gym.error.UnregisteredEnv, gym.error.DeprecatedEnv) as error:
        raise ValueError(
            f"There is no environment {name!r}. {_hint(name)} If it is a package's, import that "
            "first."
        ) from error


def _hint(misspelt: str) -> str:
    ids = {name.lower(): name for name in gym.registry}
    close = [ids[name] for name in difflib.get_close_matches(misspelt.lower(), ids)]
    return f"Did you mean {' or '.join(close)}?" if close else "See gymnasium.pprint_registry()."
