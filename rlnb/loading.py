"""`load`: rebuilds an agent from a checkpoint, without importing or running anything it names."""

import os
import warnings
from pathlib import Path
from typing import Any

import gymnasium as gym

import rlnb
from rlnb.core import Agent
from rlnb.envs.atari import is_atari
from rlnb.envs.gridworld import Gridworld
from rlnb.envs.no_task import Data
from rlnb.envs.spaces import layout
from rlnb.memory.disk import is_free, spare_path
from rlnb.memory.storage import Storage
from rlnb.parts import model_state
from rlnb.records import checkpoint
from rlnb.records.settings import decode_settings, with_earlier_meanings
from rlnb.run.run import Run
from rlnb.run.saving import restore
from rlnb.runtime.devices import choose_device

_NAMES = (
    "DQN REINFORCE A2C PPO A3C GA3C QLearning SARSA Imitation SAC TD3 DDPG QRDQN RND "
    "MonteCarlo ExpectedSARSA DoubleQLearning NStepSARSA SARSALambda DynaQ CountBonus "
    "BehaviorCloning CQL RewardModel RLHF DPO GRPO"
)
ALGORITHMS: dict[str, Any] = {name: getattr(rlnb, name) for name in _NAMES.split()}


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
        saved = decode_settings(with_earlier_meanings(header), settings)
        seed, spaces = header["seed"], header["spaces"]
    except (KeyError, AttributeError) as error:
        raise ValueError(f"{path} is damaged: its header lacks {error}.") from error
    # A setting that is newer than the file takes its default, not what a preset now says.
    saved = cls.Settings().to_dict() | saved
    try:
        choose_device(settings.get("device", saved["device"]))
    except ValueError:  # saved on a machine with other devices
        saved["device"] = "auto"

    here = dict(saved)
    if saved.get("replay_path") and "replay_path" not in settings:
        here["replay_path"] = _replay_file(
            saved, Path(path).expanduser(), header["replay_left_out"]
        )

    extras = {k: v for k, v in {"model": model, "eval_env": eval_env}.items() if v is not None}
    agent = cls(env, seed=seed, **extras, **here | settings)
    try:
        if (found := layout(agent.observation_space, agent.action_space)) != spaces:
            raise ValueError(f"The saved agent is for the spaces {spaces}, but env has {found}.")
        restore(run := Run.of(agent), header, arrays)
        model_state.check_outputs(run, header)
    except BaseException:
        agent.close()
        raise
    run.note_changes(agent.config.replace(**saved))
    if header["replay_left_out"]:
        memory = next(iter(run.replays.values())).memory
        Storage.of(memory).spare = here.get("replay_path") != saved.get("replay_path")
        then = "Training will refill it for learning_starts steps before it updates again."
        if len(memory):
            then = f"It goes on with the {len(memory):,} steps now in {memory.path or 'memory='}."
        warnings.warn(f"{path} was saved without its replay memory. {then}", stacklevel=2)
    return agent


def _replay_file(saved: dict[str, Any], file: Path, replay_left_out: bool) -> str | None:
    """Reopen the replay file if it is there and free. Never write over it, nor far afield."""
    if isinstance(saved.get("memory"), rlnb.ReplayMemory):
        return None
    path = Path(saved["replay_path"]).expanduser()
    if not path.exists():
        path = file.with_name(path.name)
    if path.exists() and not (replay_left_out and is_free(path.resolve())):
        path = spare_path(path)
    return str(path)


def _class_and_env(header: dict[str, Any], cls: Any, env: Any, model: Any) -> tuple[Any, Any]:
    name, own_class, env_id = header["algorithm"], header["class"], header["env"]["id"]
    if (base := ALGORITHMS.get(name)) is None and not own_class:
        raise ValueError(f"This rlnb has no algorithm {name!r}: upgrade it.")
    is_agent = isinstance(cls, type) and issubclass(cls, Agent)
    if cls is not None and not (is_agent and cls.presets == name):
        raise TypeError(f"The file holds a {name or own_class}, and cls={cls!r} is not one.")
    if env is None and "data" in header["env"]:
        env = Data.from_data(header["env"]["data"])
    if env is None and "gridworld" in header["env"]:
        env = Gridworld(**header["env"]["gridworld"])
    needed = []
    if own_class and cls is None:
        needed.append(f"cls= (your class {own_class})")
    if header["custom_model"] and model is None:
        needed.append("model= (your Keras model, or the function that builds it)")
    # Gymnasium would import the module in an id such as "module:Task-v0".
    if env is None and env_id not in gym.registry and not is_atari(env_id or ""):
        needed.append(f"env= (the environment {header['env']['name']})")
    if needed:
        raise ValueError(f"A checkpoint holds no code, so load() needs {' and '.join(needed)}.")
    return cls or base, env_id if env is None else env
