"""How an agent that knows action values chooses while it trains."""

from collections.abc import Callable
from typing import Any

from rlnb.backend.checks import Number, function_or
from rlnb.backend.frameworks import Nest, Tensor, tf
from rlnb.backend.state import variable
from rlnb.envs.interface import Percept
from rlnb.maths.actions import allowed_or, greedy, masked, random_action
from rlnb.maths.exploration import EXPLORATIONS, Options
from rlnb.maths.random import Random
from rlnb.maths.schedules import linear
from rlnb.memory.rollout import Rollout, merge_time
from rlnb.parts import settings
from rlnb.parts.action_values import count_actions
from rlnb.parts.context import HasContext
from rlnb.parts.part import Part
from rlnb.parts.settings import setting
from rlnb.parts.tables import QTable


def _explores_by(name: str) -> Callable[[Any], bool]:
    return lambda config: callable(config.exploration) or config.exploration == name


class Explorer(Part):
    """ε-greedy, or whatever its `exploration` setting says. It keeps to the action mask."""

    class Settings(settings.Settings):
        # fmt: off
        epsilon = setting(linear(1.0, 0.05, 10_000),
            "The chance of a random action while training.",
            high=1, in_use=_explores_by("epsilon_greedy"), explores=True)
        temperature = setting(1.0,
            "For exploration='boltzmann': the higher, the more random the actions.",
            check=Number(above=True), in_use=_explores_by("boltzmann"), slider=(0.001, 100, "log"))
        exploration = setting("epsilon_greedy",
            "'epsilon_greedy', 'boltzmann', or a function of (options, random).",
            check=function_or("epsilon_greedy", "boltzmann"))
        rollout_policy = setting("random", "What ε explores with, and fills the memory: 'random', "
            "or a function of (percept, random).", check=function_or("random"))
        persistence = setting(0.0,
            "The chance that a random action just repeats the last one, which explores farther.",
            high=1, kind="fixed", explores=True)
        # fmt: on

        def require_known_chances(self) -> None:
            """For the `check` of an algorithm that calls `probabilities`."""
            plain = self.rollout_policy == "random" and not self.persistence
            if self.exploration not in ("epsilon_greedy", "boltzmann") or not plain:
                raise ValueError(
                    "This algorithm needs the chance of each action. So exploration must be "
                    "'epsilon_greedy' or 'boltzmann', with no persistence or rollout_policy."
                )

        @classmethod
        def probe_settings(cls) -> dict[str, Any]:
            """For `rlnb.check`: every action must be tried often."""
            return super().probe_settings() | {"epsilon": 0.5}

    def __init__(self, agent: HasContext, **given: Any) -> None:
        super().__init__(agent, **given)
        self._n_actions = count_actions(self._context)

    def act(
        self,
        q: Tensor,
        percept: Percept,
        state: Nest,
        random: Random,
        explore: bool,
        at_random: Tensor = False,
    ) -> tuple[Tensor, Nest]:
        """The action and the next state. While `at_random` holds, the rollout policy acts alone."""
        q, exploration = masked(q, percept.action_mask), self.config.exploration
        action = greedy(q)
        if explore:
            other = self._rollout_action(percept, state, random)
            options = self._options(percept, q, other, random)
            if callable(exploration):
                action = self._users_action(exploration, options, random, other)
            else:
                action = EXPLORATIONS[exploration](options, random)
            action = tf.where(at_random, other, action)
        return action, self.took(action, state)

    def probabilities(self, q: Tensor, mask: Tensor | None, explore: bool = True) -> Tensor:
        """The chance of each action, for ε-greedy or Boltzmann. Equally good ones share theirs."""
        config, q = self.config, masked(q, mask)
        best = tf.nn.softmax(masked(0 * q, q == tf.reduce_max(q, axis=-1, keepdims=True)))
        if not explore:
            return best
        if config.exploration == "boltzmann":
            return tf.nn.softmax(q / config.temperature)
        return (1 - config.epsilon) * best + config.epsilon * tf.nn.softmax(masked(0 * q, mask))

    def took(self, action: Tensor, state: Nest) -> Nest:
        """The state after this action, which `persistence` may repeat."""
        return state | {"_last_action": action} if "_last_action" in state else state

    def initial_state(self, n: int) -> dict[str, Nest]:
        return {"_last_action": tf.zeros([n], tf.int64)} if self.config.persistence else {}

    def _options(self, percept: Percept, q: Tensor, other: Tensor, random: Random) -> Options:
        now = self.config.epsilon, self.config.temperature, self._context.steps
        return Options(q, other, percept.observation, percept.action_mask, *now)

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


class TableExplorer(Explorer):
    """For a `QTable`: it breaks ties at random, and can use the counts of visits."""

    class Settings(Explorer.Settings):
        # fmt: off
        epsilon = 0.1
        exploration = setting("epsilon_greedy",
            "'epsilon_greedy', 'boltzmann', 'ucb', 'thompson', or a function of (options, random).",
            check=function_or(*EXPLORATIONS))
        ucb_coef = setting(2.0,
            "For exploration='ucb': the size of the bonus for an action that was seldom tried.",
            in_use=_explores_by("ucb"), slider=(0, 5))
        thompson_std = setting(1.0,
            "For exploration='thompson': the deviation that it takes a reward's noise to have.",
            in_use=_explores_by("thompson"), slider=(0, 5))
        # fmt: on

    def __init__(self, agent: HasContext, table: QTable, **given: Any) -> None:
        super().__init__(agent, **given)
        self._table = table

    def _options(self, percept: Percept, q: Tensor, other: Tensor, random: Random) -> Options:
        # A new table is all ties, and always taking the first action would explore nothing.
        best = greedy(random.uniform(q.shape), q == tf.reduce_max(q, axis=1, keepdims=True))
        q += tf.one_hot(best, self._n_actions) * 1e-6 * (1 + abs(q))
        options = super()._options(percept, q, other, random)
        visits = self._table.visits_at(percept.observation)
        config = self.config
        return options._replace(
            visits=visits, ucb_coef=config.ucb_coef, thompson_std=config.thompson_std
        )


class SarsaExplorer(TableExplorer):
    """Chooses the next action in `update`, for the target to use, and then takes that action."""

    def __init__(self, agent: HasContext, table: QTable, **given: Any) -> None:
        super().__init__(agent, table, **given)
        self._chosen = variable(tf.zeros([self.config.n_envs], tf.int64))

    def choose_next(self, rollout: Rollout, random: Random) -> Tensor:
        """a′, for a rollout of one step."""
        steps = merge_time(rollout)
        goes_on = tf.zeros_like(steps.episode_start)
        then = Percept(steps.next_observation, goes_on, steps.reward, steps.next_action_mask)
        action, _ = super().act(self._table(then.observation), then, steps.next_state, random, True)
        self._chosen.assign(action)
        return action

    def act(
        self, q: Tensor, percept: Percept, state: Nest, *rest: Any, **keywords: Any
    ) -> tuple[Tensor, Nest]:
        action, state = super().act(q, percept, state, *rest, **keywords)
        if "_in_training" in state:
            action = tf.where(percept.episode_start, action, self._chosen)
        return action, self.took(action, state)

    def initial_state(self, n: int) -> dict[str, Nest]:
        return super().initial_state(n) | {"_in_training": tf.ones([n], tf.bool)}
