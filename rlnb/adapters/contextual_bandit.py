"""A contextual bandit made from a labelled table: see a row, and guess its label."""

import pandas as pd
from optree import tree_map

from rlnb.backend.frameworks import Nest, Tensor, tf
from rlnb.envs.names import REGRET
from rlnb.envs.tensor_env import TensorEnv
from rlnb.maths.random import Random
from rlnb.memory.tables.cells import Name
from rlnb.memory.tables.columns import Columns, check_frame
from rlnb.memory.tables.kinds import Categorical, Names, listed


class ContextualBandit(TensorEnv):
    """Each episode shows a row at random. Naming its label pays 1, and any other label pays 0.

    Args:
        label: The column that holds the right action.
        observation: The columns that the agent sees. By default, all the others.
        categorical, continuous: As in `ReplayMemory.from_frame`.
        columns: In place of those four, for a test table: the `columns` of the first task.
    """

    max_episode_steps = 1

    def __init__(
        self,
        frame: pd.DataFrame,
        label: Name | None = None,
        observation: Names | None = None,
        *,
        categorical: Categorical | None = None,
        continuous: Names | None = None,
        columns: Columns | None = None,
    ) -> None:
        check_frame(frame)
        described = label, observation, categorical, continuous
        if columns is None:
            columns = _columns_of(frame, *described)
        elif any(x is not None for x in described):
            raise TypeError("columns= says how to read the table, so give it the frame alone.")
        if len(columns.choices) < 2:
            raise ValueError(f"{columns.action_names[0]!r} must hold at least two labels.")
        self.columns = columns
        self.observation_space, self.action_space = columns.observation_space, columns.action_space
        self.observation_names = columns.input_names()
        self.action_names = [str(label) for label in columns.labels]
        self._rows = columns.to_observations(frame)
        self._labels = columns.to_actions(frame)

    def reset(self, n: int, random: Random) -> Nest:
        return {"row": random.integers([n], len(self._labels)), REGRET: tf.zeros([n])}

    def step(self, state: Nest, action: Tensor, random: Random) -> tuple[Nest, Tensor, Tensor]:
        is_right = tf.cast(action, tf.int64) == tf.gather(self._labels, state["row"])
        reward = tf.cast(is_right, tf.float32)
        return state | {REGRET: 1 - reward}, reward, tf.ones_like(is_right)

    def observe(self, state: Nest) -> Nest:
        return tree_map(lambda part: tf.gather(part, state["row"]), self._rows)

    def info(self, state: Nest) -> dict[str, Tensor]:
        return {REGRET: state[REGRET]}


def _columns_of(
    frame: pd.DataFrame,
    label: Name | None,
    observation: Names | None,
    categorical: Categorical | None,
    continuous: Names | None,
) -> Columns:
    """The label is a category, even if it is a number."""
    names = listed(label)
    if len(names) != 1:
        raise TypeError(f"label must name the one column that holds the answers; got {label!r}.")
    if observation is None:
        observation = [name for name in frame.columns if name not in names]
    if isinstance(categorical, dict):
        categorical = dict.fromkeys(names) | categorical
    else:
        categorical = [*names, *listed(categorical)]
    return Columns.of(frame, observation, names, categorical=categorical, continuous=continuous)


def columns_of(env: object) -> Columns | None:
    """Those of the table that a task was made from, if it was."""
    return env.columns if isinstance(env, ContextualBandit) else None
