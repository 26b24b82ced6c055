"""The agent's policy as Python calls it, once for each step: in NumPy if it is small."""

import math
from collections.abc import Mapping

import numpy as np
from optree import tree_map

from rlnb.backend.compiler.numpy_graph import NumpyFunction
from rlnb.backend.compiler.numpy_kernels import ONLY_FOR_ASKING
from rlnb.backend.compiler.program import Program
from rlnb.backend.frameworks import Nest, Tensor, tf
from rlnb.backend.state import value_of
from rlnb.envs.actions import mask_width
from rlnb.envs.interface import Percept
from rlnb.envs.spaces import to_env_action, zeros
from rlnb.maths.random import Prefilled
from rlnb.parts.network import Network
from rlnb.parts.part import parts_in
from rlnb.training.loops.learner import Learner

_SMALL_NETWORK = 100_000  # weights; up to here, copying them out to act in NumPy saves time
Values = Mapping[str, np.ndarray]


class Bits:
    """The random words that a policy is given: a row for each step, drawn many rows at a time."""

    def __init__(self, seed: list[int], n_envs: int, at_a_time: int = 8192) -> None:
        self._source, width = np.random.PCG64(seed), 1 + 8 * n_envs
        self._shape = max(at_a_time // width, 1), width
        self.rows, self._row = np.zeros((1, width), np.uint64), 0

    def next_row(self) -> int:
        """Its number in `rows`, which is a new array once the last one is used up."""
        self._row += 1
        if self._row == len(self.rows):
            self.rows, self._row = self._source.random_raw(self._shape), 0
        return self._row

    def next(self) -> np.ndarray:
        row = self.next_row()
        return self.rows[row]


def act_for_host(learner: Learner, percept: Percept, state: Nest, bits: Tensor) -> Nest:
    """The action, the environment's form of it, and the next state."""
    with learner.live():
        action, state = learner.act(percept, state, Prefilled(bits), explore=True)
    return action, to_env_action(learner.task.actions, action), state


def policy_variables(learner: Learner) -> dict[str, tf.Variable]:
    """The variables that a `HostedPolicy` wants copies of, by their paths in a program."""
    variables = learner.acting_variables()
    networks = [x for x in parts_in(learner.algorithm, Network) if x.used_in_acting]
    if sum(math.prod(w.shape) for x in networks for w in x.weights) > _SMALL_NETWORK:
        return {}
    return {path: v for path, v in variables.items() if math.prod(v.shape) <= _SMALL_NETWORK}


def read(variables: Mapping[str, tf.Variable]) -> dict[str, Tensor]:
    """The values, for a program to return: reading each from Python would take longer."""
    return {path: v.read_value() for path, v in variables.items()}


def fetch(variables: Mapping[str, tf.Variable]) -> Values:
    return {path: value_of(v) for path, v in variables.items()}


def blank_percept(learner: Learner, n_envs: int) -> tuple[Percept, Nest]:
    """A percept and a state with the shapes of real ones."""
    mask = None
    if learner.task.has_mask:
        mask = np.zeros((n_envs, mask_width(learner.task.action_space)), bool)
    no, reward = np.zeros(n_envs, bool), np.zeros(n_envs, np.float32)
    percept = Percept(zeros(learner.task.observation_space, n_envs), no, reward, mask)
    return percept, tree_map(np.asarray, learner.blank_state(n_envs))


def in_numpy(
    learner: Learner, program: Program, *example: Nest, ahead: bool = False
) -> NumpyFunction | None:
    """The program in NumPy, if it can be translated and needs only `policy_variables`."""
    available = policy_variables(learner)
    quick = program.in_numpy(*example, ahead=ahead) if available else None
    if quick is None or quick.graph.operations & ONLY_FOR_ASKING:
        return None
    return quick if quick.graph.paths <= available.keys() else None


class HostedPolicy:
    """`act_for_host` for `n_envs` rows. Give it fresh `policy_variables` with `bind`."""

    def __init__(self, learner: Learner, n_envs: int) -> None:
        self._learner = learner
        self._example = *blank_percept(learner, n_envs), Bits([0], n_envs).rows[0]
        self.program = learner.program(act_for_host)
        self.variables = policy_variables(learner)
        self._prepare()

    def _prepare(self) -> None:
        term = self.program.lease.term
        self.quick = in_numpy(self._learner, self.program, *self._example, ahead=True)
        if self.quick is None:
            self.program.prepare(*self._example)
        self._term = term
        self._bound: Values | None = None

    def bind(self, values: Values) -> None:
        if self.program.provisional and self._term != self.program.lease.term:
            self._prepare()
        if self.quick and values is not self._bound:
            self.quick.bind(values)
            self._bound = values

    def __call__(self, percept: Percept, state: Nest, bits: Bits) -> Nest:
        if self.quick is None:
            return self.program(percept, state, bits.next())
        row = bits.next_row()
        self.quick.look_ahead(bits.rows)
        return self.quick(percept, state, row)
