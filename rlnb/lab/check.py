"""`check`: trains an agent's class on probes with exact answers, and names the idea that is wrong.

Each probe needs one more idea than those before it, so the first that fails is the one to mend.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from optree import tree_map

from rlnb.agents.actor_critic import ActorCritic
from rlnb.agents.agent import Agent
from rlnb.agents.asynchronous import AsynchronousAgent
from rlnb.envs.interface import Percept
from rlnb.lab.check_env import check_env
from rlnb.lab.probe import GAMMA, NUMBER, TIME_LIMIT, Probes
from rlnb.lab.report import Report, Result
from rlnb.loops.collectors import blank_rollout
from rlnb.maths.random import Random
from rlnb.maths.schedules import linear
from rlnb.runtime.backend import tf

IDEAS = {
    "runs": "The code does not run.",
    "shapes": "Shapes broadcast: every sample is compared with every other sample's target.",
    "sign": "A sign is flipped: the update moves away from what it should move toward.",
    "reward": "The value of a last step is not its reward. Is the reward in the target, unscaled?",
    "termination": "It bootstraps past a terminal state. Nothing follows a termination, so "
    "multiply the next value by (1 − terminated).",
    "discount": "Later rewards are not discounted correctly. Multiply the next value by γ, once "
    "for each step.",
    "truncation": "A truncation is treated as terminal. The task could have gone on, so bootstrap "
    "from the last observation: only `terminated` stops that.",
    "policy": "The values are right, but it does not take the better action, or value it as such.",
    "memory": "Recurrent state must be cleared where an episode starts, and kept everywhere else.",
}
_UPDATES, _TOLERANCE = 1500, 0.1

# A network with no hidden layer is a table of the probes' states, which learns them exactly.
_SHARED = {"gamma": GAMMA, "hidden": (), "n_envs": 8, "log_every": 10**6}
_SETTINGS: dict[str, dict[str, Any]] = {
    "DQN": {"train_freq": 1, "learning_starts": 0, "target_update_interval": 80, "epsilon": 0.5},
    "REINFORCE": {},
    "PPO": {"n_steps": 8, "batch_size": 64, "n_epochs": 1},
    "A2C": {"n_steps": 8},
    "A3C": {"n_steps": 8, "optimizer": "adam"},
    "GA3C": {"n_steps": 32, "n_envs": 1},
    "QLearning": {"epsilon": 0.5},
    "SARSA": {"epsilon": 0.5},
}


class Wrong(Exception):
    """Raised with an idea and the evidence against it."""


def check(cls: Any, **settings: Any) -> Report:
    """Test an agent's class, such as your subclass of `rlnb.DQN`, or examine an environment.

    An environment is anything that an agent takes as `env`. `settings` go to the agent; for an
    environment the only one is `max_episode_steps`.
    """
    if not (isinstance(cls, type) and issubclass(cls, Agent)):
        is_id = isinstance(cls, str) and cls not in _SETTINGS
        if is_id or callable(cls) or (hasattr(cls, "reset") and not isinstance(cls, Agent)):
            return check_env(cls, **settings)
        raise TypeError(
            f"check takes an agent's class, such as rlnb.DQN, or an environment; got {cls!r}."
        )
    if cls._name not in _SETTINGS:
        raise ValueError(f"check tests how an agent learns from rewards, and {cls._name} does not.")
    cls._settings_class.checked(settings)
    bench, results, idea = _Bench(cls, settings), [], None
    probes: dict[str, Callable[[], str]] = {
        "one step": bench.one_step,
        "termination": bench.termination,
        "discount": bench.discount,
        "truncation": bench.truncation,
        "choice": bench.choice,
        **({"memory": bench.memory} if issubclass(cls, ActorCritic) else {}),
    }
    for name, probe in probes.items():
        try:
            results.append(Result(name, None, "not run") if idea else Result(name, True, probe()))
        except Wrong as wrong:
            idea = wrong.args[0]
            results.append(Result(name, False, wrong.args[1]))
        except Exception as error:
            idea = "shapes" if "broadcast" in str(error).lower() else "runs"
            said = [f"{type(error).__name__}: {error}", *getattr(error, "__notes__", ())]
            results.append(Result(name, False, "\n".join(said)))
    explanation = IDEAS[idea] if idea else "Every probe gave its exact answer."
    return Report(cls.__name__, idea, explanation, tuple(results))


_PROBES: list[Probes] = []  # one object for all checks, so that a class checked again is compiled


class _Bench:
    """Each probe returns its evidence, or raises `Wrong`."""

    def __init__(self, cls: type[Agent], settings: dict[str, Any]) -> None:
        _PROBES[:] = _PROBES or [Probes()]
        self._cls: Any = _without_workers(cls) if issubclass(cls, AsynchronousAgent) else cls
        self._settings = _SHARED | _SETTINGS[cls._name]
        if issubclass(cls, ActorCritic):
            self._settings |= {"normalize_rewards": False, "ent_coef": 0.0}
        self._settings |= settings

    def _learn(self, starts: tuple[str, str], **exact: float) -> tuple[Any, np.ndarray, str, bool]:
        """The agent, its values of the states named, those in words, and whether they are right."""
        _PROBES[0].start_in(*starts)
        agent = self._cls(_PROBES[0], seed=0, **self._settings)
        length = 2 if agent.whole_episodes else agent.rollout_length
        steps = _UPDATES * length * agent.config.n_envs
        if "learning_rate" not in self._settings:
            agent.set(
                learning_rate=linear(0.3 if agent.config.optimizer == "sgd" else 0.04, 0, steps)
            )
        with agent:
            try:
                agent.learn(steps, display=False)
            except FloatingPointError:  # the last finite values still show which way it went
                if not agent.history.updates["loss"].notna().any():
                    raise
        values = agent.value([NUMBER[name.replace("_", " ")] for name in exact])
        learned = ", ".join(f"{round(float(v), 2) + 0:.3g}" for v in values)
        wanted = np.array(list(exact.values()))
        words = f"should be {', '.join(f'{v:.3g}' for v in wanted)}; learned {learned}"
        return (
            agent,
            values,
            words,
            bool((abs(values - wanted) < _TOLERANCE * np.maximum(wanted, 1)).all()),
        )

    def one_step(self) -> str:
        _, (win, lose), words, _ = self._learn(("win", "lose"), win=1, lose=-1)
        evidence = f"two states pay 1 and −1, and end. Their values {words}."
        if win - lose < -0.5 or max(abs(win), abs(lose)) > 30:
            raise Wrong("sign", evidence)
        # Only the difference counts here: bootstrapping past the end would shift both alike.
        if abs(win - lose - 2) > 2 * _TOLERANCE:
            raise Wrong("reward", evidence)
        return evidence

    def termination(self) -> str:
        _, (trap, _), words, right = self._learn(("trap", "win"), trap=0, win=1)
        evidence = (
            "one state pays 0 and ends in the sight of another, which pays 1 and ends. "
            f"Their values {words}."
        )
        if not right:
            raise Wrong("termination" if abs(trap) >= _TOLERANCE else "reward", evidence)
        return evidence

    def discount(self) -> str:
        _, values, words, right = self._learn(("far", "far"), far=GAMMA**2, near=GAMMA, win=1)
        evidence = f"the third step pays 1, and γ is {GAMMA}. The values {words}."
        if not right:
            raise Wrong("sign" if values[1] < -0.3 else "discount", evidence)
        return evidence

    def truncation(self) -> str:
        _, _, words, right = self._learn(("endless", "endless"), endless=1 / (1 - GAMMA))
        evidence = (
            f"an endless task pays 1 a step, and is cut off at {TIME_LIMIT}. Its value {words}."
        )
        if not right:
            raise Wrong("truncation", evidence)
        return evidence

    def choice(self) -> str:
        agent, _, words, right = self._learn(("take 0", "take 1"), take_0=1, take_1=1)
        chosen = agent.predict([NUMBER["take 0"], NUMBER["take 1"]])[0].tolist()
        evidence = f"the better actions are [0, 1], and it takes {chosen}. The values {words}."
        if chosen != [0, 1] or not right:
            raise Wrong("sign" if chosen == [1, 0] else "policy", evidence)
        return evidence

    def memory(self) -> str:
        """Two different pasts must give the same after an episode's start, and only then."""
        agent = self._cls(_PROBES[0], seed=0, **self._settings | {"recurrent": 4})
        blank, cell = tree_map(lambda x: x[:1], blank_rollout(agent, 1)), agent.config.cell

        def after(past: float, start: bool) -> tuple[Any, Any]:
            one = np.ones((1, 1), np.float32)
            state = blank.state | {cell: [x + past for x in blank.state[cell]]}
            step = blank._replace(state=state, episode_start=one * start > 0, valid=one, reward=one)
            step = tree_map(tf.constant, step)
            percept = Percept(step.observation[0], step.episode_start[0], step.reward[0], None)
            with agent._live():
                state = agent.act(percept, tree_map(lambda x: x[0], step.state), Random(0), True)[1]
                loss = agent.loss(agent.experience(step))
            return state[cell][0].numpy(), float(loss[0] if isinstance(loss, tuple) else loss)

        with agent:
            for start in True, False:
                pairs = zip(after(0.0, start), after(0.9, start), strict=True)
                for where, (a, b) in zip(("acting", "the loss"), pairs, strict=True):
                    if np.allclose(a, b, atol=1e-6) != start:
                        fault = "carries into the next episode" if start else "is lost mid-episode"
                        raise Wrong("memory", f"in {where}, the LSTM's state {fault}.")
        return "the LSTM's state clears at an episode's start, in acting and in the loss."


_SYNCHRONOUS: dict[type, type] = {}


def _without_workers(cls: type[Agent]) -> type:
    """The same maths on the compiled loop, where it is quick and repeats exactly."""
    if cls not in _SYNCHRONOUS:
        _SYNCHRONOUS[cls] = type(cls.__name__, (cls,), {"_make_loop": Agent._make_loop})
    return _SYNCHRONOUS[cls]
