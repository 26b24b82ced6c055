"""Tiny tasks with exact answers. Each needs one more idea to be right than those before it."""

from abc import abstractmethod
from collections.abc import Callable

from gymnasium import spaces
from optree import tree_map

from rlnb.backend.frameworks import Nest, Tensor, tf
from rlnb.envs.tensor_env import TensorEnv
from rlnb.maths.random import Random


class Probe(TensorEnv):
    """Observes (cue, time). The cue is −1 or 1, drawn anew for each episode; time counts from 0."""

    observation_space = spaces.Box(-1, 5, (2,))
    action_space = spaces.Discrete(2)
    max_episode_steps = 5
    length = 1  # the task terminates after this many steps

    @abstractmethod
    def reward(self, cue: Tensor, time: Tensor, action: Tensor) -> Tensor: ...

    def reset(self, n: int, random: Random) -> Nest:
        return tf.where(random.uniform([n]) < 0.5, -1.0, 1.0), tf.zeros([n])

    def step(self, state: Nest, action: Tensor, random: Random) -> tuple[Nest, Tensor, Tensor]:
        cue, time = state
        return (cue, time + 1), self.reward(cue, time, action), time + 1 == self.length

    def observe(self, state: Nest) -> Tensor:
        return tf.stack(state, axis=1)


class ConstantValue(Probe):
    """One step that pays 1. V = 1."""

    def reward(self, cue: Tensor, time: Tensor, action: Tensor) -> Tensor:
        return tf.ones_like(cue)


class ObservedValue(Probe):
    """One step that pays the cue. V = cue."""

    def reward(self, cue: Tensor, time: Tensor, action: Tensor) -> Tensor:
        return cue


class Termination(Probe):
    """One step that pays 1 for cue 1. Cue −1 pays 0, and ends in sight of cue 1. V = 1, 0."""

    def reward(self, cue: Tensor, time: Tensor, action: Tensor) -> Tensor:
        return tf.maximum(cue, 0)

    def observe(self, state: Nest) -> Tensor:
        cue, time = state
        return tf.where(((cue < 0) & (time > 0))[:, None], [1.0, 0.0], super().observe(state))


class Discounting(Probe):
    """Three steps, of which the last pays 1. V = γ², γ, 1."""

    length = 3

    def reward(self, cue: Tensor, time: Tensor, action: Tensor) -> Tensor:
        return tf.where(time == 2, 1.0, 0.0)


class ActionChoice(Probe):
    """One step. Action 1 pays the cue and action 0 its opposite. The best policy earns 1."""

    def reward(self, cue: Tensor, time: Tensor, action: Tensor) -> Tensor:
        return tf.where(action == 1, cue, -cue)


class Truncation(ConstantValue):
    """Pays 1 for ever, but is cut off every 5 steps. Time is hidden. V = 1 / (1 − γ)."""

    length = -1

    def observe(self, state: Nest) -> Tensor:
        return tf.stack([state[0], tf.zeros_like(state[1])], axis=1)


class Recall(ActionChoice):
    """The cue shows only at first, and the choice comes 3 steps later. An LSTM earns 1, else 0."""

    length = 4

    def reward(self, cue: Tensor, time: Tensor, action: Tensor) -> Tensor:
        return tf.where(time == 3, super().reward(cue, time, action), 0.0)

    def observe(self, state: Nest) -> Tensor:
        cue, time = state
        return tf.stack([tf.where(time == 0, cue, 0.0), time], axis=1)


class Probes(TensorEnv):
    """Five of them as one task, so that `check` compiles once. `choose` says which is on.

    It observes a number for each (cue, time), so a network with no hidden layer is a table. All
    last observations are 0: bootstrapping past the end then shifts every value alike.
    """

    KINDS = ObservedValue, Termination, Discounting, Truncation, ActionChoice
    observation_space = spaces.Discrete(7)
    max_episode_steps = Probe.max_episode_steps

    def __init__(self, continuous: bool = False) -> None:
        self.action_space = spaces.Box(-1, 1, (1,)) if continuous else Probe.action_space
        self._chosen = tf.Variable(0, dtype=tf.int64)  # a variable, so nothing recompiles

    def choose(self, kind: type[Probe]) -> None:
        self._chosen.assign(self.KINDS.index(kind))

    @staticmethod
    def number(cue: Tensor, time: Tensor) -> Tensor:
        return 1 + 2 * time + (cue + 1) // 2

    def reset(self, n: int, random: Random) -> Nest:
        return ConstantValue().reset(n, random)

    def step(self, state: Nest, action: Tensor, random: Random) -> tuple[Nest, Tensor, Tensor]:
        if action.dtype.is_integer:
            return self._of_chosen(lambda probe: probe.step(state, action, random))
        # From −1 to 1, the reward goes from that of action 0 to that of action 1.
        share, zero = (action[:, 0] + 1) / 2, tf.zeros_like(action[:, 0], tf.int64)
        (after, first, ended), (_, second, _) = (self.step(state, zero + a, random) for a in (0, 1))
        return after, first + share * (second - first), ended

    def observe(self, state: Nest) -> Tensor:
        def numbered(probe: Probe) -> Tensor:
            cue, time = tf.unstack(tf.cast(probe.observe(state), tf.int64), axis=1)
            return tf.where(time == probe.length, 0 * time, self.number(cue, time))

        return self._of_chosen(numbered)

    def info(self, state: Nest) -> dict[str, Tensor]:
        cue = state[0]
        return {
            "correct_action": cue[:, None]
            if self.action_space.shape
            else tf.cast(cue > 0, tf.int64)
        }

    def _of_chosen(self, function: Callable[[Probe], Nest]) -> Nest:
        results = [function(kind()) for kind in self.KINDS]
        return tree_map(lambda *x: tf.gather(tf.stack(x), self._chosen.read_value()), *results)
