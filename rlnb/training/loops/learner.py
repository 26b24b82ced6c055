"""An algorithm as the loops drive it: its tensor methods, with the clock and the parts' duties."""

import contextlib
from collections.abc import Callable, Collection, Hashable, Iterator
from typing import Any, Protocol, Self

from gymnasium.spaces import Box

from rlnb.adapters.task import Task
from rlnb.backend.compiler.fingerprint import UNKNOWN, Fingerprint, IfRead, fingerprint
from rlnb.backend.compiler.own_code import own_code
from rlnb.backend.compiler.program import Program
from rlnb.backend.compiler.reuse import Lease
from rlnb.backend.flow import Figures
from rlnb.backend.frameworks import Nest, Tensor, tf
from rlnb.backend.state import Stateful, find, map_variables, variables_of
from rlnb.envs.interface import Percept
from rlnb.envs.reward_terms import TOTAL
from rlnb.maths.random import Random
from rlnb.memory.rollout import Rollout, Terms, merge_time
from rlnb.parts.common_settings import CommonSettings
from rlnb.parts.context import UPDATING, Context
from rlnb.parts.descent import Descent, as_figures
from rlnb.parts.network import Network
from rlnb.parts.part import Part, parts_in
from rlnb.parts.replay import noting_fields
from rlnb.training.loops.algorithm import Algorithm

# Ways for traced code to reach the run, which moves on without any fingerprint changing. A test
# sees that each public member of `Agent` is either here or known to be harmless.
_OF_THE_RUN = (
    *("_run", "_context", "context_for_parts", "columns"),
    *("history", "paused_by", "running_reward", "title", "panels", "task_parameters"),
)
OUTSIDE_THE_AGENT = IfRead.fromkeys(_OF_THE_RUN, UNKNOWN)


class Keyed(Protocol):
    """Something beside the algorithm that a program works on, such as a batch of environments."""

    def key(self) -> Hashable:
        """All that tracing would bake in of it."""


class Learner(Stateful):
    """All that a loop is given: an algorithm, its clock, its task and its compiled programs.

    One iteration is `rollout_length` calls of `act`, then one of `learn_from`. A program works on
    a copy of the learner, whose variables are the program's arguments.
    """

    not_state = ("programs",)

    def __init__(self, algorithm: Algorithm, context: Context, task: Task) -> None:
        self.algorithm = algorithm
        self.clock = context.clock
        self.context = context
        self.task = task
        self.device = context.device
        self.programs: dict[Hashable, Program] = {}
        self.lease = Lease()  # for those that are provisional; copies of the learner share it
        self._own_code: dict[str, str] = {}
        self._first_signature = self.signature  # a worker's copy is described by the original

    @property
    def settings(self) -> CommonSettings:
        """As plain values and schedules, even inside `live`."""
        return self.context.settings

    @property
    def steps(self) -> int:
        return self.context.steps

    @property
    def descents(self) -> list[Descent]:
        return parts_in(self.algorithm, Descent)

    def program(
        self, function: Callable[..., Nest], *more: Keyed, updates: bool = False
    ) -> Program:
        """`function(self, *more, *arguments)`, compiled. With `updates`, it calls `update`."""
        name = (function, *map(id, more))
        if name not in self.programs:
            context = self.context
            in_python = updates and (context.why_python or context.calls_python)
            self.programs[name] = Program(
                function,
                self,
                *more,
                key=lambda: (self._first_signature(), *(x.key() for x in more)),
                device=self.device,
                eager=self.settings.eager,
                xla=not (in_python or context.acts_in_python),
                lease=self.lease,
            )
        if updates:
            self.programs[name].renew()
        return self.programs[name]

    def signature(self, variables: Collection[tf.Variable] = ()) -> Fingerprint:
        """All that tracing the algorithm would bake in. Give its `variables`, if at hand."""
        # The variables are arguments of the program; whatever lies beside them is not.
        return fingerprint(self.facts(), passed=variables or variables_of(self.algorithm).values())

    def facts(self) -> object:
        """What the `signature` describes."""
        algorithm, task = self.algorithm, self.task
        shapes = (
            *(task.observation_space, task.action_space, task.has_mask, task.has_gaps),
            *(task.actions.space, task.wanted, algorithm.rollout_length, algorithm.group_size),
        )
        return (
            type(algorithm),
            algorithm.own_attributes(),
            self._baked_settings(),
            self.context.models.own_hash,
            shapes,
            OUTSIDE_THE_AGENT,
        )

    def _baked_settings(self) -> tuple[object, ...]:
        """What a program fixes of the settings. It reads the scalars' values from the clock."""
        config = self.settings
        baked = config.to_dict("switch", "shape", "fixed")
        for held in self.settings.with_role("source"):  # a part has copied it into variables
            baked[held] = None
        if self.context.why_python:  # the program reaches any such memory by its number
            baked |= {"memory": None, "replay_path": None}
        scalar_names = list(config.to_dict("scalar"))
        knots = {name: curve.knots for name, curve in config.curves().items()}
        only_if_read = IfRead(config.to_dict("host", "task"), seed=self.context.seed)
        return baked, scalar_names, knots, only_if_read

    def start_afresh(self) -> None:
        """Call this before training, if the user has had control. They may have edited anything."""
        self.lease.expire()
        now = own_code()
        if not now.agrees_with(self._own_code):
            self.programs.clear()
        self._own_code = now.digests

    def with_variables(self, change: Callable[[tf.Variable], Any]) -> Self:
        """A copy that has `change(variable)` for each variable, and programs of its own."""
        copy = map_variables(self, change)
        copy.programs = {}
        return copy

    def acting_variables(self) -> dict[str, tf.Variable]:
        """The variables that acting may read, by their paths in a program."""
        parts = {f"{path}/": part for path, part in find((self,), Part).items()}

        def is_used(path: str) -> bool:
            owner = max(filter(path.startswith, parts), key=len, default=None)
            return owner is None or parts[owner].used_in_acting

        return {path: v for path, v in variables_of((self,)).items() if is_used(path)}

    def environment_seed(self) -> int:
        return self.context.seed_for("environments", self.steps)

    def blank_state(self, n: int) -> dict[str, Nest]:
        """The state that `act` carries from step to step, at the start of `n` episodes."""
        state = self.context.window.blank(n)
        for owner in *parts_in(self.algorithm), self.algorithm:
            state |= owner.initial_state(n)
        return state

    def playing_state(self, n: int) -> dict[str, Nest]:
        """A blank state without the entries that only training has."""
        return {k: x for k, x in self.blank_state(n).items() if not k.startswith("_")}

    # ---- Tensor methods, for use inside `live` ----

    @contextlib.contextmanager
    def live(self) -> Iterator[None]:
        """Make `config` and `steps` give tensors, so that no program bakes their values in."""
        config = self.settings.as_tensors(self.clock.scalars, self.clock.steps)
        with self.context.giving(config, self.clock):
            yield

    def perceive(self, percept: Percept, state: Nest) -> tuple[Percept, Nest]:
        """Add a percept to the window, and make that the observation."""
        if not (window := self.context.window).reach:
            return percept, state
        reward = self._clipped(percept.reward)
        past = window.push(state, percept.observation, reward, percept.episode_start)
        return percept._replace(observation=window.view(past)), state | {"input_window": past}

    def act(
        self, percept: Percept, state: Nest, random: Random, explore: bool
    ) -> tuple[Tensor, Nest]:
        """The algorithm's `act`, on what its networks see of an environment's own percept."""
        percept, state = self.perceive(percept, state)
        action, changes = self.choose(percept, state, random, explore)
        next_state = state | changes
        for part in parts_in(self.algorithm):
            next_state |= part.remember(percept, state)
        return action, self.context.window.acted(next_state, action)

    def choose(
        self, percept: Percept, state: Nest, random: Random, explore: bool
    ) -> tuple[Tensor, Nest]:
        """What the algorithm's `act` returns, checked."""
        result = self.algorithm.act(percept, dict(state), random, explore)
        action, changes = result if isinstance(result, tuple) else (result, {})
        space = self.task.action_space
        shape = (*percept.reward.shape, *(space.shape or ()))
        whole = not isinstance(space, Box)
        if not tf.is_tensor(action) or action.shape != shape or action.dtype.is_integer != whole:
            raise ValueError(
                f"act() must return an action for each environment, as a tensor of "
                f"{'whole numbers' if whole else 'floats'} with shape {shape}; got {action!r}."
            )
        if unknown := changes.keys() - state.keys():
            raise ValueError(f"act() gave the state {unknown}, which initial_state() does not.")
        return tf.cast(action, tf.int64 if whole else tf.float32), changes

    def seen(self, rollout: Rollout) -> Rollout:
        """The rollout with its rewards clipped, and its observations as the networks see them."""
        rollout = rollout._replace(reward=self._clipped(rollout.reward))
        if names := self.settings.reward_terms:
            values = tf.stack([rollout.next_info[name] for name in names], axis=-1)
            total = self._clipped(rollout.next_info[TOTAL])
            rollout = rollout._replace(terms=Terms(values, total))
        if not (window := self.context.window).reach:
            return rollout
        steps, leading = merge_time(rollout), rollout.reward.shape
        goes_on = tf.zeros_like(steps.episode_start)
        after = window.push(steps.next_state, steps.next_observation, steps.reward, goes_on)
        seen, next_seen = tf.nest.map_structure(
            lambda x: tf.reshape(x, [*leading, *x.shape[1:]]),
            (window.view(steps.next_state["input_window"]), window.view(after)),
        )
        raw = rollout.observation, rollout.next_observation
        return rollout._replace(observation=seen, next_observation=next_seen, raw=raw)

    def update(self, rollout: Rollout, random: Random) -> Figures:
        """The algorithm's `update`, on a rollout from `seen` that its parts have prepared."""
        for part in parts_in(self.algorithm):
            rollout = part.prepare(rollout)
        with noting_fields() as read:
            figures = self.algorithm.update(rollout, random)
        if "next_observation" in read and "steps" not in read:
            raise ValueError(
                "td_steps is above 1, so batch.next_observation lies several steps ahead, but the "
                "update never reads batch.steps. Discount by gamma**batch.steps, or set td_steps=1."
            )
        return as_figures({} if figures is None else figures)

    def track(self, rollout: Rollout) -> None:
        """Let the parts add a rollout from `seen` to their running statistics."""
        for part in parts_in(self.algorithm):
            part.track(rollout)
            if (others := part.other_observations(rollout)) is not None:
                for network in parts_in(self.algorithm, Network):
                    network.track(rollout._replace(observation=others))

    def learn_from(self, rollout: Rollout, steps: Tensor = None) -> Figures:
        """The second half of an iteration. "updates" counts the gradient steps that it took."""
        random = self.clock.random(UPDATING)
        before = [descent.count.read_value() for descent in self.descents]
        self.clock.tick(tf.math.count_nonzero(rollout.valid) if steps is None else steps)
        seen = self.seen(rollout)
        figures = self.update(seen, random)
        self.track(seen)
        taken = [descent.count - n for descent, n in zip(self.descents, before, strict=True)]
        return figures | {"updates": tf.cast(tf.reduce_max(taken or 1), tf.float32)}

    def check_parts(self) -> None:
        """Between calls: raise if a part has met something wrong."""
        for part in parts_in(self.algorithm):
            part.raise_if_faulty()

    def diverged(self) -> Tensor:
        """Whether a descent has refused a step that was not finite."""
        return tf.reduce_any([False, *(d.diverged.read_value() for d in self.descents)])

    def _clipped(self, reward: Tensor) -> Tensor:
        limit = self.context.config.clip_rewards
        return tf.clip_by_value(reward, -limit, limit)
