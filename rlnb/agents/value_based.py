"""What the agents that learn action values share: how they act, and how they are asked."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from rlnb.agents.agent import Agent
from rlnb.agents.playing import ask
from rlnb.envs.interface import Percept
from rlnb.loops.settings import Settings, setting, settings_class
from rlnb.maths.actions import allowed_or, greedy, masked, random_action
from rlnb.maths.exploration import EXPLORATIONS, Options
from rlnb.maths.random import Random
from rlnb.maths.schedules import linear
from rlnb.runtime.backend import Nest, Tensor, tf
from rlnb.runtime.checks import FRACTION, Number, one_of, or_function


@settings_class
class ValueSettings(Settings):
    # fmt: off
    epsilon: Any = setting(linear(1.0, 0.05, 10_000), "scalar", FRACTION,
        "The chance of a random action while training.")
    temperature: Any = setting(1.0, "scalar", Number(above=True),
        "For exploration='boltzmann': the higher, the more random the actions.")
    exploration: Any = setting("epsilon_greedy", "switch", or_function(one_of(*EXPLORATIONS)),
        "'epsilon_greedy', 'boltzmann', or a function of (options, random).")
    rollout_policy: Any = setting("random", "switch", or_function(one_of("random")),
        "What ε explores with, and fills the memory: 'random', or a function of (percept, random).")
    persistence: float = setting(0.0, "fixed", FRACTION,
        "The chance that a random action just repeats the last one, which explores farther.")
    # fmt: on


class ValueBased(Agent):
    """Its network gives Q(s, a) for each action."""

    def act(
        self, percept: Percept, state: Nest, random: Random, explore: bool
    ) -> tuple[Tensor, Nest]:
        config, mask = self.config, percept.action_mask
        q = masked(self.network(percept.observation), mask)
        action = greedy(q)
        if explore:
            other = self._rollout_action(percept, state, random)
            settings = config.epsilon, config.temperature, self.steps
            options = Options(q, other, percept.observation, mask, *settings)
            if callable(config.exploration):
                action = self._users_action(config.exploration, options, random, other)
            else:
                action = EXPLORATIONS[config.exploration](options, random)
            action = tf.where(self._warming_up(), other, action)
        return action, {"_last_action": action} if "_last_action" in state else {}

    def q_values(
        self, observation: Nest, state: Nest = None, *, reward: Any = None, action_mask: Any = None
    ) -> np.ndarray:
        """Q for each action, for an observation or a batch. A masked action has −∞."""
        q = ask(self, _q_values, observation, state, reward, action_mask)
        return np.where(q > -1e29, q, -np.inf)

    def value(
        self, observation: Nest, state: Nest = None, *, reward: Any = None, action_mask: Any = None
    ) -> np.ndarray:
        """The highest Q, for an observation or a batch."""
        return self.q_values(observation, state, reward=reward, action_mask=action_mask).max(-1)

    def initial_state(self, n: int) -> dict[str, Nest]:
        return {"_last_action": tf.zeros([n], tf.int64)} if self.config.persistence else {}

    @abstractmethod
    def _warming_up(self) -> Tensor:
        """Whether only the rollout policy acts as yet."""

    def _rollout_action(self, percept: Percept, state: Nest, random: Random) -> Tensor:
        config, n, mask = self.config, percept.reward.shape[0], percept.action_mask
        action = random_action(random, n, self._n_actions, mask)
        if "_last_action" in state:
            last = allowed_or(state["_last_action"], action, self._n_actions, mask)
            action = tf.where(random.uniform([n]) < config.persistence, last, action)
        if callable(config.rollout_policy):
            return self._users_action(config.rollout_policy, percept, random, action)
        return action

    def _users_action(
        self, policy: Callable[..., Tensor], seen: Percept | Options, random: Random, other: Tensor
    ) -> Tensor:
        """The choice of the user's policy, or `other` where that is not an allowed action."""
        action = tf.convert_to_tensor(policy(seen, random))
        if action.shape != other.shape or not action.dtype.is_integer:
            raise ValueError(
                f"{getattr(policy, '__name__', policy)} must return a whole number for each "
                f"environment, shape {other.shape}; got {action.dtype.name}, shape {action.shape}."
            )
        return allowed_or(tf.cast(action, tf.int64), other, self._n_actions, seen.action_mask)

    def _check_task(self) -> None:
        if not isinstance(self.action_space, spaces.Discrete):
            raise ValueError(
                f"{self._name} needs Discrete actions, and {self._task.name} has "
                f"{self.action_space}. For continuous actions use PPO, or "
                "gymnasium.wrappers.DiscretizeAction."
            )
        self._n_actions = int(self.action_space.n)


def _q_values(agent: ValueBased, percept: Percept, state: Nest) -> Tensor:
    return masked(agent.network(percept.observation), percept.action_mask)
