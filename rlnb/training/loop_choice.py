"""Which loop trains an agent. That follows from its class, its task and its `loop` setting."""

from rlnb.adapters.task import Task
from rlnb.training.loops.base import Loop
from rlnb.training.loops.compiled import CompiledLoop
from rlnb.training.loops.hosted import HostedLoop
from rlnb.training.loops.learner import Learner
from rlnb.training.loops.offline import OfflineLoop
from rlnb.training.loops.self_play import game_loop
from rlnb.training.owner import Owner


def check_task(cls: type[Owner], task: Task) -> None:
    """Refuse a task that this algorithm's own loop cannot run."""
    if task.is_vector and cls.loop_class is not None and not cls.loop_class.takes_vectors:
        raise ValueError(
            f"{cls.__name__} puts its environments in processes of its own, so it cannot take a "
            "vector environment. Give it an id, or a function that makes one environment."
        )


def _check_opponent(cls: type[Owner], learner: Learner) -> None:
    task, opponent = learner.task, learner.settings.opponent
    if opponent is not None and not task.is_game:
        raise ValueError(
            f"opponent is for a game, such as rlnb.TicTacToe(), and {task.name} has one player."
        )
    if opponent not in (None, "random") and cls.loop_class is not None:
        raise ValueError(
            f"{cls.__name__}'s workers can only play against random moves. Set opponent='random', "
            "or for self-play use A2C or PPO."
        )


def make_loop(cls: type[Owner], learner: Learner) -> Loop:
    """A new loop, with new environments of the learner's task."""
    algorithm, task, config = learner.algorithm, learner.task, learner.settings
    _check_opponent(cls, learner)
    if cls.loop_class is not None:
        return cls.loop_class(learner)
    if algorithm.learns_offline:
        return OfflineLoop(learner)
    if config.n_envs % algorithm.group_size:
        raise ValueError(
            f"{cls.__name__} starts its episodes in groups of {algorithm.group_size}, so n_envs "
            f"must be a multiple of that, not {config.n_envs}."
        )
    if config.loop == "asynchronous":
        raise ValueError(f"{cls.__name__} has no asynchronous loop: that is A3C's and GA3C's.")

    seed = learner.environment_seed()
    can_compile = task.tensor_env is not None and not learner.context.why_python
    if task.is_game:
        return game_loop(learner, compiled=can_compile and config.loop != "hosted")
    if can_compile and config.loop != "hosted":
        return CompiledLoop(learner, task.batch(config.n_envs), seed)
    if config.loop == "compiled":
        raise ValueError(
            f"loop='compiled' needs a tensor environment or the id of one, and {task.name} as "
            "given runs in Python. Leave loop out, or write the task as an rlnb.TensorEnv."
        )
    return HostedLoop(learner, task.open(config.n_envs, eager=config.eager), seed)
