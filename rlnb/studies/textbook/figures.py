"""Each function runs one of the book's experiments, with its settings and its number of runs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import rlnb
from rlnb.backend.checks import COUNT, check_argument
from rlnb.core import (
    Agent,
    Batch,
    Descent,
    Figures,
    Nest,
    Percept,
    Random,
    Rollout,
    Tensor,
    tf,
    variable,
)
from rlnb.envs.gridworld import dyna_maze as maze
from rlnb.envs.mountain_car import MountainCar
from rlnb.studies.textbook.runs import mean_by_episode
from rlnb.studies.textbook.tasks import Baird, MaximizationBias, RandomWalk
from rlnb.views.figure import axes_for, finish, style

_RATES = 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0


@dataclass(frozen=True, eq=False)
class Curves:
    """`table` has a column for each curve. In a notebook, it shows as its plot."""

    title: str
    measure: str
    table: pd.DataFrame = field(repr=False)
    axis: dict[str, Any] = field(default_factory=dict, repr=False)

    def plot(self, *, ax: Any = None) -> Figure:
        (panel,) = axes = axes_for(1, self.title, ax)
        style(panel, self.measure, str(self.table.index.name))
        for name, curve in self.table.items():
            panel.plot(curve, label=str(name))
        panel.set(**self.axis)
        return finish(axes)

    def _repr_png_(self) -> bytes:
        return self.plot()._repr_png_()  # type: ignore[attr-defined]


def _by_episode(curves: dict[str, Any]) -> pd.DataFrame:
    table = pd.DataFrame(curves)
    return table.set_axis(pd.RangeIndex(1, len(table) + 1, name="episode"))


def _length(agent: rlnb.QLearning, length: Tensor) -> Tensor:
    return length


def _went_left(agent: rlnb.QLearning, length: Tensor) -> Tensor:
    return length > 1


def _rms_error(agent: rlnb.QLearning, length: Tensor) -> Tensor:
    values = agent.network.weights[0][:, :, 0]
    return tf.sqrt(tf.reduce_mean((values - RandomWalk.VALUES) ** 2, axis=1))


def maximization_bias(runs: int = 10_000, seed: int = 0) -> Curves:
    """Figure 6.5. Q-learning favours a bad action whose rewards are noisy; Double Q does not."""
    how = MaximizationBias(), check_argument("runs", runs, COUNT), 300, _went_left
    settings: Any = {"seed": seed, "gamma": 1.0, "epsilon": 0.1, "learning_rate": 0.1}
    classes = {"Q-learning": rlnb.QLearning, "Double Q-learning": rlnb.DoubleQLearning}
    curves = {name: mean_by_episode(cls, *how, **settings) for name, cls in classes.items()}
    measure = "Share of runs that go left; the best is 0.05"
    return Curves("Figure 6.5: maximisation bias", measure, _by_episode(curves), {"ylim": (0, 1)})


def _walks(title: str, cls: type, choices: dict[str, Any], runs: int, seed: int) -> Curves:
    how = RandomWalk(), check_argument("runs", runs, COUNT), 10, _rms_error
    curves = {
        name: [
            mean_by_episode(cls, *how, seed=seed, gamma=1.0, learning_rate=rate, **own).mean()
            for rate in _RATES
        ]
        for name, own in choices.items()
    }
    table = pd.DataFrame(curves, pd.Index(_RATES, name="α"))
    return Curves(title, "RMS error over the first 10 episodes", table, {"ylim": (0.25, 0.55)})


def n_step_walk(runs: int = 100, seed: int = 0, ns: Sequence[int] = (1, 4, 16)) -> Curves:
    """Figure 7.2. On a random walk, a middling n learns faster than a small or a large one."""
    choices = {f"n = {n}": {"td_steps": n} for n in ns}
    return _walks("Figure 7.2: n-step TD", rlnb.NStepSARSA, choices, runs, seed)


def lambda_walk(
    runs: int = 100, seed: int = 0, lambdas: Sequence[float] = (0, 0.8, 0.95)
) -> Curves:
    """Figure 12.6. The same for λ."""
    choices = {f"λ = {x}": {"trace_decay": x, "traces": "accumulating"} for x in lambdas}
    return _walks("Figure 12.6: TD(λ)", rlnb.SARSALambda, choices, runs, seed)


def dyna_maze(runs: int = 30, seed: int = 0) -> Curves:
    """Figure 8.2. The more Dyna-Q plans, the fewer episodes it needs to find the way."""

    def lengths(run: int, n: int) -> np.ndarray:
        settings: Any = {"learning_rate": 0.1, "gamma": 0.95, "epsilon": 0.1, "planning_steps": n}
        with rlnb.DynaQ(maze(), seed=seed * runs + run, **settings) as agent:
            return agent.learn(episodes=50, display=False).history.episodes["length"].to_numpy()

    each = range(check_argument("runs", runs, COUNT))
    curves = {f"{n} planning steps": np.mean([lengths(i, n) for i in each], 0) for n in (0, 5, 50)}
    # The book leaves out the first episode, in which nothing has been learned yet.
    return Curves("Figure 8.2: the Dyna maze", "Steps per episode", _by_episode(curves)[1:])


def mountain_car(
    runs: int = 100, seed: int = 0, rates: Sequence[float] = (0.1, 0.2, 0.5)
) -> Curves:
    """Figure 10.2. SARSA on 8 tilings. Values of 0 are optimistic, so it explores without ε."""
    how = MountainCar(), check_argument("runs", runs, COUNT), 500, _length
    settings: Any = {"seed": seed, "gamma": 1.0, "epsilon": 0.0, "tilings": 8, "tiles": 8}
    curves = {
        f"α = {rate} / 8": mean_by_episode(rlnb.SARSA, *how, learning_rate=rate, **settings)
        for rate in rates
    }
    axis = {"yscale": "log", "ylim": (100, 1000)}
    return Curves("Figure 10.2: Mountain Car", "Steps per episode", _by_episode(curves), axis)


class _OffPolicyTD(Agent):
    """Learns V = w · features for the policy that is always solid, while it is mostly dashed."""

    def build(self) -> None:
        self.w = variable([1.0] * 6 + [10.0, 1.0])
        self.descent = Descent(self, self.w)

    def act(self, percept: Percept, state: Nest, random: Random, explore: bool) -> Nest:
        return tf.cast(random.uniform(percept.reward.shape) < 1 / 7, tf.int64)

    def loss(self, batch: Batch) -> Tensor:
        value, next_value = (
            tf.linalg.matvec(x, self.w) for x in (batch.observation, batch.next_observation)
        )
        ratio = tf.where(batch.action == Baird.SOLID, 7.0, 0.0)  # π(a|s) / b(a|s)
        target = tf.stop_gradient(batch.reward + self.config.gamma * next_value)
        return tf.reduce_sum(ratio * rlnb.maths.squared(target - value))

    def update(self, rollout: Rollout, random: Random) -> Figures:
        self.descent.step(self.loss, rollout.transitions())
        return {f"w{i + 1}": w for i, w in enumerate(tf.unstack(self.w))}


def baird(seed: int = 0) -> Curves:
    """Figure 11.2. Bootstrapping off-policy with shared weights can diverge, however small α is."""
    settings: Any = {"gamma": 0.99, "learning_rate": 0.01, "optimizer": "sgd", "log_every": 1}
    with _OffPolicyTD(Baird(), seed=seed, max_grad_norm=None, **settings) as agent:
        updates = agent.learn(1000, display=False).history.updates.set_index("step")
    return Curves("Figure 11.2: Baird's counterexample", "Weights", updates.filter(regex=r"^w\d"))
