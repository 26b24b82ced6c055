"""Plans of actions: where a search for one starts, its candidates, and what is kept of it."""

import math
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from rlnb.backend.flow import where_rows
from rlnb.backend.frameworks import Nest, Tensor, tf
from rlnb.envs.interface import Percept
from rlnb.envs.spaces import action_scale, bounds
from rlnb.maths.cross_entropy import CategoricalPlans, GaussianPlans, Plans, drifting
from rlnb.maths.random import Random
from rlnb.parts import settings
from rlnb.parts.context import HasContext
from rlnb.parts.part import Part
from rlnb.parts.settings import setting

LONGEST = 200  # steps. The state has room for so many, so that `horizon` can change in mid-run.
_MOST_ROWS = 2**18


class Search(NamedTuple):
    """What a search found for each of n observations."""

    plan: Tensor  # [n, step, number]: the best one
    returns: Tensor  # [round, n, candidate]: what each was imagined to earn
    weights: Tensor  # the same shape: above 0 for the elites
    first_actions: Tensor  # [round, n, candidate, ...], in the task's units


class Plan(Part):
    """The best plan of the last step, which the agent's state carries to the next search.

    A plan has a row for each step ahead: a Box action from −1 to 1, or a Discrete one as one-hot.
    """

    class Settings(settings.Settings):
        # fmt: off
        horizon = setting(20, "The steps ahead that a plan covers.", low=1, high=LONGEST)
        candidates = setting(32, "The plans that each round of the search tries.",
            low=3, high=10_000)
        plan_spread = setting(0.7,
            "How far a search's first candidates stray from the last step's plan: in half-ranges, "
            "or for Discrete actions as the chance of a random one.", high=1, explores=True)
        plan_correlation = setting(0.7,
            "How alike a candidate strays at neighbouring steps. Near 1 it holds an action for "
            "longer, which reaches farther.", high=1, explores=True)
        # fmt: on

        def check(self) -> None:
            super().check()
            names = "candidates", "ensemble_size", "particles", "n_envs"
            if (rows := math.prod(getattr(self, name, 1) for name in names)) > _MOST_ROWS:
                raise ValueError(
                    f"{' × '.join(names)} makes {rows:,} futures to imagine at once, and there is "
                    f"room for {_MOST_ROWS:,}. Lower one of them."
                )

    def __init__(self, agent: HasContext, **given: Any) -> None:
        super().__init__(agent, **given)
        context = self._context
        self._space = space = context.task.action_space
        self._discrete = isinstance(space, spaces.Discrete)
        if isinstance(space, spaces.Discrete):
            self._width = int(space.n)
        elif isinstance(space, spaces.Box) and np.isfinite(bounds(space)).all():
            self._width = math.prod(space.shape)
        else:
            raise ValueError(
                f"{context.name} searches among actions that are Discrete or have two bounds, and "
                f"{context.task.name} has {space}. Give its action_space a finite low and "
                "high, or use PPO."
            )

    def initial_state(self, n: int) -> dict[str, Nest]:
        return {"plan": tf.zeros([n, LONGEST, self._width])}

    def carried(self, percept: Percept, state: Nest) -> Tensor:
        """What is left of the last plan. Zeros are no preference, as at an episode's start."""
        if percept.action_mask is not None:
            raise ValueError(
                "A plan takes no action_mask, as those of its later steps are unknown."
            )
        plan = state["plan"][:, : self.config.horizon]
        return where_rows(percept.episode_start, tf.zeros_like(plan), plan)

    def keep(self, plan: Tensor) -> dict[str, Tensor]:
        """The state's entry for the next step, by when this plan's first action has been taken."""
        return {"plan": tf.pad(plan[:, 1:], [[0, 0], [0, LONGEST - plan.shape[1] + 1], [0, 0]])}

    def around(self, plan: Tensor) -> Plans:
        """The distribution from which a search draws its first candidates."""
        spread = self.config.plan_spread
        if not self._discrete:
            return GaussianPlans(plan, spread * tf.ones_like(plan))
        kept = (1 - spread) * plan
        return CategoricalPlans(kept + (1 - tf.reduce_sum(kept, -1, keepdims=True)) / self._width)

    def candidates(self, plans: Plans, best: Tensor, random: Random) -> Tensor:
        """Plans drawn from the distribution, then its mode, and last the best plan so far."""
        config = self.config
        shape = config.candidates - 2, config.horizon, 1 if self._discrete else self._width
        drawn = plans.sample(drifting(random.normal(shape), config.plan_correlation))
        if self._discrete:  # a step with no preference must take some action
            best = CategoricalPlans(best).mode()
        return tf.concat([drawn, plans.mode()[:, None], best[:, None]], axis=1)

    def actions(self, rows: Tensor) -> Tensor:
        """Rows of plans, [..., number], as the actions that they stand for."""
        if self._discrete:
            return tf.argmax(rows, axis=-1)
        middle, reach = action_scale(self._space)
        return middle + reach * tf.reshape(rows, [*rows.shape[:-1], *middle.shape])

    def random_actions(self, n: int, random: Random) -> Tensor:
        """An action for each of n environments, all being equally likely."""
        return self.actions(random.uniform([n, self._width], -1.0, 1.0))
