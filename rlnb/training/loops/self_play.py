"""The compiled and the hosted loop for a game, in which the agent meets its `opponent`."""

import copy
import functools
from collections.abc import Callable, Hashable, Iterator
from typing import cast

from rlnb.adapters.games.boards import Boards, MatchBoards
from rlnb.adapters.games.opposed import Mover, Opposed
from rlnb.adapters.games.players import mover_for
from rlnb.adapters.games.versus_env import VersusEnv
from rlnb.adapters.gym_adapter import WithOwnChance
from rlnb.adapters.task_graphs import Lifting
from rlnb.adapters.tensor_batch import TensorBatch
from rlnb.backend.frameworks import Nest
from rlnb.envs.games.versus import Opponent, Versus, at_random
from rlnb.envs.interface import Envs
from rlnb.maths.random import Random
from rlnb.memory.rollout import Rollout
from rlnb.parts.common_settings import SELVES
from rlnb.records.progress import Progress
from rlnb.training.loops import selves
from rlnb.training.loops.base import Episodes, Goal, Loop, Pause
from rlnb.training.loops.collectors import TensorCollector
from rlnb.training.loops.compiled import CompiledLoop
from rlnb.training.loops.hosted import HostedLoop
from rlnb.training.loops.learner import Learner
from rlnb.training.loops.strength import strength


def game_loop(learner: Learner, compiled: bool) -> Loop:
    """`compiled` says that the game and the algorithm could be. The opponent may not allow it."""
    task, config, name = learner.task, learner.settings, learner.context.name
    if task.wanted:
        raise ValueError(f"A game has no info, so {name} cannot take {min(task.wanted)!r} from it.")
    if learner.algorithm.plays_both_seats:
        if config.opponent is not None:
            raise ValueError(
                f"{name} learns from both players' moves, so it takes no opponent. To try "
                "it against another player, use rlnb.tournament."
            )
        if learner.context.acts_in_python == task.only_tensors:
            raise ValueError(f"{name} cannot move between a tensor game and one of PettingZoo's.")
    elif config.opponent is None:
        raise ValueError(f"In a game, {name} needs an opponent, such as opponent='pool'.")
    elif config.opponent in SELVES and (why := selves.why_no_selves(learner)):
        raise ValueError(
            f"This {name} cannot play against itself, because {why}. Give it another opponent, "
            "such as opponent='random'."
        )
    if compiled and isinstance(config.opponent, str | None):
        return CompiledSelfPlay(learner, task.batch(config.n_envs), learner.environment_seed())
    if config.loop == "compiled":
        raise ValueError(
            "loop='compiled' needs an rlnb.TensorGame, and 'pool', 'self' or 'random' as the "
            "opponent. Leave loop out."
        )
    return HostedSelfPlay(learner)


def _meets_its_pool(learner: Learner) -> bool:
    return learner.settings.opponent in SELVES


def _catch_up(learner: Learner) -> None:
    if _meets_its_pool(learner):
        selves.pool_of(learner).catch_up()


def _with_one_opponent(learner: Learner, goal: Goal) -> Goal:
    """A call ends where the opponent changes, so that time never decides when that is."""
    if not _meets_its_pool(learner):
        return goal
    _catch_up(learner)
    return goal._replace(steps=min(goal.steps, selves.pool_of(learner).next_change()))


class GameCollector(TensorCollector):
    def take_up(self, learner: Learner) -> None:
        """The game is traced with the opponent, so its numbers are built into the programs."""

    def fresh(self, learner: Learner, seed: int) -> Nest:
        # No program is at hand here, so an opponent that opens these first games does so at random.
        opponent = None if learner.algorithm.plays_both_seats else at_random
        return TensorCollector.fresh(self._facing(opponent), learner, seed)

    def collect(self, learner: Learner, random: Random) -> Rollout:
        opponent: Opponent | None = at_random
        if learner.algorithm.plays_both_seats:
            opponent = None
        elif _meets_its_pool(learner):
            opponent = functools.partial(selves.reply, learner)
        return TensorCollector.collect(self._facing(opponent), learner, random)

    def _facing(self, opponent: Opponent | None) -> TensorCollector:
        """A copy that shares the episodes."""
        other, batch = copy.copy(self), self.batch
        game = cast(Versus, batch.env).facing(opponent)
        other.batch = TensorBatch(
            game, batch.n, batch.time_limit, None, batch.actions, Lifting(None)
        )
        return other


class CompiledSelfPlay(CompiledLoop):
    collector_class = GameCollector
    _traced_for: Hashable = None

    def prepare(self, learner: Learner) -> None:
        self._follow_game(learner)
        super().prepare(learner)

    def advance(self, learner: Learner, goal: Goal, stop: Callable[[], bool]) -> Iterator[Progress]:
        return super().advance(learner, _with_one_opponent(learner, goal), stop)

    def step(self, learner: Learner, stop: Callable[[], bool]) -> Iterator[Progress]:
        _catch_up(learner)
        return super().step(learner, stop)

    def collect(self, learner: Learner, stop: Callable[[], bool]) -> Rollout:
        self._follow_game(learner)
        _catch_up(learner)
        return super().collect(learner, stop)

    def findings(self, learner: Learner) -> dict[str, float]:
        return strength(learner)

    def _follow_game(self, learner: Learner) -> None:
        if (key := self.collector.key()) != self._traced_for:
            learner.programs.clear()
            self._traced_for = key


class HostedSelfPlay(HostedLoop):
    def __init__(self, learner: Learner) -> None:
        super().__init__(learner, self._open(learner), learner.environment_seed())

    def prepare(self, learner: Learner) -> None:
        self._games.boards.refresh()
        super().prepare(learner)

    def advance_until(
        self, learner: Learner, goal: Goal, stop: Callable[[], bool], pause: Pause | None
    ) -> Iterator[Progress]:
        return super().advance_until(learner, _with_one_opponent(learner, goal), stop, pause)

    def collect(self, learner: Learner, stop: Callable[[], bool]) -> Rollout | None:
        _catch_up(learner)
        return super().collect(learner, stop)

    def findings(self, learner: Learner) -> dict[str, float]:
        return strength(learner)

    def episodes(self, learner: Learner, most_bytes: float) -> Episodes | None:
        trial = learner.task.trial
        if trial.draws_globally or trial.seeding:  # its games would not be the same again
            return None
        return Episodes(self._collector.copy_with(self._games.position()))

    def resume(self, learner: Learner, episodes: Episodes) -> None:
        with learner.task.training.in_use():
            self._games.go_to(episodes.copy.envs)
        self._collector = episodes.copy.copy_with(self._games)

    def renew(self, learner: Learner) -> None:
        old = self._games
        self._collector.envs = self._open(learner, anew=True)
        old.close()

    def _open(self, learner: Learner, anew: bool = False) -> Envs:
        task, config = learner.task, learner.settings
        boards: Boards
        if task.only_tensors:
            boards = task.boards(config.n_envs, config.eager)
        else:
            # The task keeps these alike for as long as they are held, as it does any that train.
            self._copies = task.open(config.n_envs, anew=anew)
            envs = cast(list[VersusEnv], task.training.envs_of(self._copies))
            boards = MatchBoards([env.match for env in envs])
        self._games = Opposed(boards, _opponent(learner, boards), task.time_limit)
        return WithOwnChance(self._games) if task.trial.draws_globally else self._games


def _opponent(learner: Learner, boards: Boards) -> Mover | None:
    if learner.algorithm.plays_both_seats:
        return None
    if _meets_its_pool(learner):
        return selves.as_opponent(learner)
    return mover_for(learner.settings.opponent, boards)
