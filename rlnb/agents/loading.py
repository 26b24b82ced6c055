"""`load`: rebuilds an agent from a checkpoint, without importing or running anything it names."""

import os
import warnings
from pathlib import Path
from typing import Any

import gymnasium as gym

from rlnb.agents.a2c import A2C
from rlnb.agents.a3c import A3C
from rlnb.agents.agent import Agent
from rlnb.agents.dqn import DQN
from rlnb.agents.ga3c import GA3C
from rlnb.agents.imitation import Imitation
from rlnb.agents.ppo import PPO
from rlnb.agents.reinforce import REINFORCE
from rlnb.agents.saving import restore
from rlnb.agents.tabular import SARSA, QLearning
from rlnb.envs.atari import is_atari
from rlnb.envs.spaces import layout
from rlnb.records import checkpoint
from rlnb.runtime.backend import choose_device

ALGORITHMS: dict[str, Any] = {
    cls._name: cls for cls in [DQN, REINFORCE, A2C, PPO, A3C, GA3C, QLearning, SARSA, Imitation]
}


def load(
    path: str | os.PathLike[str],
    *,
    env: Any = None,
    cls: type[Agent] | None = None,
    model: Any = None,
    eval_env: Any = None,
    **settings: Any,
) -> Any:
    """The agent in a file written by `agent.save`, ready to go on learning.

    A file holds no code. If the agent had your own environment, class or model, pass it again:
    the error says which. `settings` replace the saved ones, as in `fork`.
    """
    header, arrays = checkpoint.read(path)
    try:
        cls, env = _class_and_env(header, cls, env, model)
        saved = checkpoint.decode_settings(header["settings"], settings)
        seed, spaces = header["seed"], header["spaces"]
    except (KeyError, AttributeError) as error:
        raise ValueError(f"{path} is damaged: its header lacks {error}.") from error
    # A setting that is newer than the file takes its default, not what a preset now says.
    saved = cls._settings_class().to_dict() | saved
    try:
        choose_device(saved["device"])
    except ValueError:  # saved on a machine with other devices
        saved["device"] = "auto"

    here = saved
    if "replay_path" not in settings:
        here = cls._settings_to_load(saved, Path(path).expanduser(), not header["replay_left_out"])

    extras = {k: v for k, v in {"model": model, "eval_env": eval_env}.items() if v is not None}
    agent = cls(env, seed=seed, **extras, **here | settings)
    try:
        if (found := layout(agent.observation_space, agent.action_space)) != spaces:
            raise ValueError(f"The saved agent is for the spaces {spaces}, but env has {found}.")
        restore(agent, header, arrays)
    except BaseException:
        agent.close()
        raise
    agent._note_changes(agent.config.replace(**saved))
    if header["replay_left_out"]:
        memory: Any = agent.memory  # type: ignore[attr-defined]
        memory._spare = here["replay_path"] != saved["replay_path"]
        then = "Training will refill it for learning_starts steps before it updates again."
        if len(memory):
            then = f"It goes on with the {len(memory):,} steps now in {memory.path or 'memory='}."
        warnings.warn(f"{path} was saved without its replay memory. {then}", stacklevel=2)
    return agent


def _class_and_env(
    header: dict[str, Any], cls: Any, env: Any, model: Any
) -> tuple[type[Agent], Any]:
    base, own_class, env_id = (
        ALGORITHMS.get(header["algorithm"]),
        header["class"],
        header["env"]["id"],
    )
    if base is None:
        raise ValueError(f"This rlnb has no algorithm {header['algorithm']!r}: upgrade it.")
    if cls is not None and not (
        isinstance(cls, type) and getattr(cls, "_name", None) == base._name
    ):
        raise TypeError(f"The file holds a {base._name}, and cls={cls!r} is not one.")
    needed = []
    if own_class and cls is None:
        needed.append(f"cls= (your subclass {own_class} of {base._name})")
    if header["custom_model"] and model is None:
        needed.append("model= (your Keras model, or the function that builds it)")
    # Gymnasium would import the module in an id such as "module:Task-v0".
    if env is None and env_id not in gym.registry and not is_atari(env_id or ""):
        needed.append(f"env= (the environment {header['env']['name']})")
    if needed:
        raise ValueError(f"A checkpoint holds no code, so load() needs {' and '.join(needed)}.")
    return cls or base, env_id if env is None else env
