"""The base of an algorithm that learns nothing, and chooses each action by looking ahead."""

import contextlib
import secrets
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from gymnasium import spaces
from optree import tree_map

from rlnb.adapters.examining import examine
from rlnb.adapters.playing import playing
from rlnb.adapters.simulators import GymSimulator, Simulator, TensorSimulator
from rlnb.adapters.tap import Options, Tap
from rlnb.adapters.task import Task
from rlnb.backend.checks import OPTIONAL_COUNT, Number, check_argument, flag
from rlnb.backend.frameworks import Nest
from rlnb.envs.interface import Envs, Outcome, Percept
from rlnb.envs.spaces import stack
from rlnb.parts import settings
from rlnb.parts.part import Appraisal
from rlnb.parts.settings import setting
from rlnb.training.episodes import Episodes
from rlnb.training.loops import scoring
from rlnb.training.loops.scoring import ENDLESS, Plan
from rlnb.training.options import GivenOptions, listed_options, with_options
from rlnb.training.owner import EnvSource
from rlnb.training.recorder import Recorder
from rlnb.training.rules import Rule, by_rule
from rlnb.views.playback import Playback, no_screen

_SEED = Number(0, whole=True, optional=True)


class Planner(ABC):
    """It takes any `env` that an agent takes, if that can be copied in mid-episode."""

    class _Settings(settings.Settings):
        gamma = setting(0.99, "What a reward one step later is worth now.", high=1)
        max_episode_steps = setting(
            None, "Cut episodes at this length, in place of the task's limit.", check=OPTIONAL_COUNT
        )
        eval_episodes = setting(10, "The episodes in an evaluation.", low=1, kind="host")
        eval_epsilon = setting(
            0.0, "The chance of a random action in them.", high=1, kind="host", role="evaluation"
        )

    Settings: ClassVar[Any] = _Settings

    def __init__(
        self,
        env: EnvSource,
        *,
        seed: int | None = None,
        eval_env: EnvSource | None = None,
        **settings: Any,
    ) -> None:
        self.config = self.Settings().replace(**settings)
        seed = check_argument("seed", seed, _SEED)
        self.seed = secrets.randbelow(2**31) if seed is None else seed
        self._task = Task(env, self.config.max_episode_steps, self.seed, in_parts=False)
        self._check_task(self._task)
        self._eval_task = None if eval_env is None else self._sibling(eval_env)
        self._episodes = np.random.default_rng([self.seed, 0])
        self._world: Simulator | None = None

    @abstractmethod
    def search(self, world: Simulator, random: np.random.Generator) -> pd.DataFrame:
        """A row for each allowed action, by its number and best first, with a "value" column.

        `world` is the real episode: step only copies of it.
        """

    def set(self, **settings: Any) -> None:
        if "max_episode_steps" in settings:
            raise ValueError("max_episode_steps is part of the task: make a new planner.")
        self.config = self.config.replace(**settings)

    def step(self) -> pd.DataFrame:
        """Search once and take the best action. Returns the search's numbers."""
        world: Any = self._world
        if world is None or world.ended:
            world = self._world = _start(self._task, int(self._episodes.integers(2**31)))
        table = self.search(world, self._episodes)
        world.step(table.index[0])
        names = self._task.action_names
        return table.rename(index=dict(enumerate(names))) if names else table

    def evaluate(
        self,
        episodes: int | None = None,
        *,
        steps: int | None = None,
        epsilon: float | None = None,
        seed: int | None = None,
        env: EnvSource | None = None,
        policy: Rule | None = None,
        record: bool = False,
        options: GivenOptions = None,
    ) -> Episodes:
        """Play whole episodes, as an agent's `evaluate` does. It plans on the task it plays."""
        plan = Plan.of(self.config, episodes, steps, True, epsilon, policy is not None)
        task = self._task_to_play(env)
        plan, listed = with_options(plan, options, task, episodes)
        recorder = Recorder(task, check_argument("record", record, flag), listed)
        simulated = _Simulated(task, recorder.tap)
        random = self._random(seed)
        random.integers(2**31)  # the first is the seed of the first episode

        @contextlib.contextmanager
        def opened(n: int) -> Iterator[Envs]:
            if policy is None:
                yield recorder.around(simulated)
                return
            with playing(task, 1, self._task, tap=recorder.tap) as envs:
                yield recorder.around(envs)

        def reopened(n: int, tap: Tap) -> contextlib.AbstractContextManager[Envs]:
            if policy is None:
                return contextlib.nullcontext(_Simulated(task, tap, render=True))
            return playing(task, 1, self._task, render=True, tap=tap)

        def plan_ahead(percept: Percept, state: Nest) -> tuple[np.ndarray, Nest]:
            if plan.epsilon and random.random() < plan.epsilon:
                action = random.choice(simulated.world.allowed, 1)[0]
                unknown = np.full((1, task.actions.view.n), np.nan)
                appraisal = Appraisal(unknown[:, 0], unknown)
            else:
                action, appraisal = self._decide(task, simulated.world, random)
            recorder.note(appraisal)
            return task.actions.values(np.array([action])), None

        player = plan_ahead if policy is None else by_rule(policy, task, plan.epsilon)
        scores = scoring.evaluate(task, self._task, plan, opened, player, self._random(seed))
        return Episodes.of(scores, recorder, reopened, self.config.gamma)

    def watch(self, *, seed: int | None = None, options: Options | None = None) -> Playback:
        """One episode, with the value that the search found for each action."""
        task = self._task_to_play()
        random = self._random(seed)
        playback = Playback(task.fps, task.action_names)
        recorder = Recorder(task, True, [] if options is None else listed_options([options], task))
        simulated = _Simulated(task, recorder.tap, render=True)
        envs = recorder.around(simulated)
        envs.reset(int(random.integers(2**31)))
        with no_screen():
            while not simulated.world.ended and playback.length < (task.time_limit or ENDLESS):
                action, appraisal = self._decide(task, simulated.world, random)
                recorder.note(appraisal)
                playback.add_step(action, [action], tree_map(lambda x: x[0], appraisal), None, [])
                playback.capture(envs.render)
                outcome, _ = envs.step(task.actions.values(np.array([action])))
                playback.add_reward(float(outcome.reward[0]))
        recorder.finish()
        playback.recorded = recorder.steps(1)
        playback.cut = not simulated.world.ended
        return playback

    def __repr__(self) -> str:
        return f"<{type(self).__name__} on {self._task.name}, seed {self.seed}>"

    def _random(self, seed: int | None) -> np.random.Generator:
        seed = check_argument("seed", seed, _SEED)
        return np.random.default_rng([self.seed, 1] if seed is None else seed)

    def _decide(
        self, task: Task, world: Simulator, random: np.random.Generator
    ) -> tuple[int, Appraisal]:
        """The best action, and the values that the search found, as a batch of one."""
        table = self.search(world, random)
        action = int(table.index[0])
        q = table["value"].reindex(range(task.actions.view.n)).fillna(-np.inf).to_numpy()
        return action, Appraisal(q[None, action], q[None])

    def _task_to_play(self, env: EnvSource | None = None) -> Task:
        return (self._eval_task or self._task) if env is None else self._sibling(env)

    def _sibling(self, env: EnvSource) -> Task:
        task = self._task.sibling(env)
        self._check_task(task)
        return task

    def _check_task(self, task: Task) -> None:
        if task.is_vector or not isinstance(task.action_space, spaces.Discrete):
            raise ValueError(
                f"{type(self).__name__} needs one environment, with actions that are chosen from a "
                "list. For continuous ones, use gymnasium.wrappers.DiscretizeAction."
            )
        if not task.only_tensors:
            _require_copies(task, self.seed)


def _start(task: Task, seed: int, render: bool = False, **keywords: Any) -> Any:
    if task.only_tensors:
        return TensorSimulator(task.batch(1), seed)
    return GymSimulator(task.single(render), task.actions, seed, task.id is not None, **keywords)


def _require_copies(task: Task, seed: int) -> None:
    """A copy that has lost part of the state would plan for another situation."""
    world = _start(task, seed)
    same = False
    with contextlib.suppress(Exception):  # a copy that was never reset may raise anything
        for _ in range(5):
            same = False
            twin = world.twin()
            action = world.allowed[-1]
            rewards = twin.step(action), world.step(action)
            same = rewards[0] == rewards[1] and twin.key == world.key
            if world.ended or not same:
                break
    if not same and not examine(task).draws_globally:
        raise TypeError(
            f"{task.name} cannot be copied in mid-episode: a copy does not go on as the "
            "original does. That is so for Box2D, MuJoCo and Atari. Use an agent that learns."
        )


class _Simulated:
    """One episode at a time, for evaluation to step and for the planner to copy."""

    n = 1
    world: Simulator

    def __init__(self, task: Task, tap: Tap, render: bool = False) -> None:
        self._task = task
        self._tap = tap
        self._render = render

    def reset(self, seed: int, group_size: int = 1) -> Percept:
        self.world = _start(self._task, seed, self._render, **self._tap.next_reset())
        return Percept(self._seen(), np.array([True]), np.zeros(1), None)

    def step(self, action: np.ndarray) -> tuple[Outcome, Percept]:
        (number,) = self._task.actions.scored(action[0])
        reward = np.array([self.world.step(number)])
        if self._tap.listener:
            self._tap.listener([self.world.info()])
        terminated = np.array([self.world.terminated])
        truncated = ~terminated & self.world.ended
        seen, no = self._seen(), np.array([False])
        outcome = Outcome(reward, terminated, truncated, seen, None, ~no)
        return outcome, Percept(seen, no, reward, None)

    def _seen(self) -> Nest:
        return stack(self._task.observation_space, [self.world.observation])

    def measures(self, i: int) -> dict[str, float]:
        return self.world.measures()

    def render(self) -> np.ndarray | None:
        return self.world.render()

    def close(self) -> None:
        """A simulator holds nothing that needs closing."""
