"""`check`: trains an agent's class on probes with exact answers, and names the idea that is wrong.

Each probe needs one more idea than those before it, so the first that fails is the one to mend.
"""

import functools
import re
from typing import Any

import numpy as np
from optree import tree_map

import rlnb
from rlnb.core import ActionNoise, Agent, Percept, Policy, Random, tf
from rlnb.debug.check_env import check_env
from rlnb.debug.report import Report, Result
from rlnb.envs import probes
from rlnb.envs.games.tensor_game import TensorGame
from rlnb.maths.schedules import linear
from rlnb.training import asking
from rlnb.training.loops.collectors import blank_rollout
from rlnb.training.presets import algorithms_of
from rlnb.training.run import Run

IDEAS = {
    "runs": "The code does not run.",
    "shapes": "Shapes broadcast: every sample is compared with every other sample's target.",
    "sign": "A sign is flipped: the update moves away from what it should move toward.",
    "reward": "The value of a last step is not its reward. Is the reward in the target, unscaled? "
    "Is the network that gives the value the one that is trained?",
    "termination": "It bootstraps past a terminal state. Nothing follows a termination, so "
    "multiply the next value by (1 − terminated).",
    "discount": "Later rewards are not discounted correctly. Multiply the next value by γ, once "
    "for each step. If there is a target network, it must follow the network.",
    "truncation": "A truncation is treated as terminal. The task could have gone on, so bootstrap "
    "from the last observation: only `terminated` stops that.",
    "policy": "The values are right, but it does not take the better action, or value it as such.",
    "memory": "Recurrent state must be cleared where an episode starts, and kept everywhere else.",
    "entropy": "The target must reward later entropy: take α log π(a′|s′) from the next value.",
    "support": "It trusts an action that the data never took. The penalty must lower the values "
    "of all actions, and raise that of the data's own.",
    "reference": "The KL penalty is wrong. Take β (log π − log π_reference) from each reward, "
    "with a reference that never learns.",
    "preference": "The better answer of a pair must get the higher score.",
    "exploration": "It does not seek what is new. The bonus must fall as an action is tried, be "
    "passed back to earlier states, and be added to Q when it acts.",
}
GAMMA, _UPDATES, _TOLERANCE = 0.8, 1500, 0.1
_MINUS, _PLUS = (probes.Probes.number(cue, 0) for cue in (-1, 1))  # the two first observations

_OWN_SETTINGS = (
    "If a setting of your own slows its learning or shifts its values, give that a value for the "
    "probes: pass it to check, or return it from Settings.probe_settings."
)
_USUAL_PROBES = "one step", "termination", "discount", "truncation", "choice"


class Wrong(Exception):
    """Raised with an idea and the evidence against it."""


def check(cls: Any, **settings: Any) -> Report:
    """Test an agent's class, such as your subclass of `rlnb.DQN`, or examine an environment.

    An environment is anything that an agent takes as `env`. `settings` go to the agent; for an
    environment the only one is `max_episode_steps`.
    """
    if not (isinstance(cls, type) and issubclass(cls, Agent)):
        is_id = isinstance(cls, str) and not hasattr(rlnb, cls)
        resets = hasattr(cls, "reset") and not isinstance(cls, Agent)
        if is_id or callable(cls) or resets or isinstance(cls, TensorGame):
            return check_env(cls, **settings)
        raise TypeError(
            f"check takes an agent's class, such as rlnb.DQN, or an environment; got {cls!r}."
        )
    if cls.plays_both_seats:
        raise ValueError(
            f"check's probes are tasks for one player, and {cls.__name__} plays both seats of a "
            "game. Train it on rlnb.TicTacToe(), where it should soon lose no game to random moves."
        )
    cls.Settings.checked(settings)
    bench = _Bench(cls, settings)
    results = []
    idea = None
    for name in _probes_for(cls):
        try:
            evidence = None if idea else getattr(bench, name.replace(" ", "_"))()
            results.append(Result(name, None if idea else True, evidence or "not run"))
        except _NoValue:
            results.append(Result(name, None, "not run, as appraise() gives no value"))
        except Wrong as wrong:
            idea = wrong.args[0]
            results.append(Result(name, False, wrong.args[1]))
        except Exception as error:
            idea = "shapes" if "broadcast" in str(error).lower() else "runs"
            said = [f"{type(error).__name__}: {error}", *getattr(error, "__notes__", ())]
            results.append(Result(name, False, "\n".join(said)))
    explanation = IDEAS[idea] if idea else "Every probe gave its exact answer."
    if idea and idea not in ("runs", "shapes") and not cls.presets:
        explanation += f" {_OWN_SETTINGS}"
    return Report(cls.__name__, idea, explanation, tuple(results))


def _probes_for(cls: type[Agent]) -> list[str]:
    """The names of the probes to run, in order."""
    names: tuple[str, ...] = _USUAL_PROBES
    for algorithm in algorithms_of(cls):
        names = algorithm.Settings.probe_names(names)
    if hasattr(cls, "policy_and_value") and issubclass(cls.Settings, Policy.Settings):
        names = (*names, "memory")
    return list(dict.fromkeys(names))


def _settings_for(cls: type[Agent], given: dict[str, Any]) -> dict[str, Any]:
    """The settings to make an agent with for a probe."""
    values: dict[str, Any] = {"gamma": GAMMA, "n_envs": 8}
    values |= {"log_every": 10**6, "eval_every": None, "health_every": None}
    # An unknown algorithm may have a critic that takes the action, and that needs a hidden layer.
    values["hidden"] = () if cls.presets else (32,)
    for algorithm in algorithms_of(cls):
        values |= algorithm.Settings.probe_settings()
    if cls.whole_episodes:
        values.pop("n_steps", None)  # which would cut them short
    values = {name: x for name, x in values.items() if name in cls.Settings.kinds()} | given
    if cls.learns_offline:
        del values["n_envs"]
    return values


@functools.cache
def _task(continuous: bool) -> probes.Probes:
    """One object for all checks, so that a class that is checked again is compiled already."""
    return probes.Probes(continuous)


class _NoValue(Exception):
    pass


class _Bench:
    """Each probe returns its evidence, or raises `Wrong`."""

    def __init__(self, cls: type[Agent], settings: dict[str, Any]) -> None:
        self._cls: Any = _without_workers(cls) if cls.loop_class else cls
        self._settings = _settings_for(cls, settings)
        self._continuous: bool | None = None  # whether it needs Box actions; None until it is tried
        if cls.presets:
            self._continuous = issubclass(cls.Settings, ActionNoise.Settings)

    def _agent(self, kind: type[probes.Probe], wrong: float, own: dict[str, Any]) -> Any:
        """Untrained, on Discrete actions unless it can act only on continuous ones."""
        errors = []
        for continuous in (False, True) if self._continuous is None else [self._continuous]:
            _task(continuous).choose(kind)
            if self._cls.learns_offline:
                own = own | {"data": _data(_task(continuous), wrong)}
            try:
                agent = self._cls(_task(continuous), seed=0, **self._settings | own)
                if self._continuous is None:
                    agent.learn(1, display=False)
            except Exception as error:
                errors.append(error)
            else:
                self._continuous = continuous
                return agent
        raise errors[0 if re.search("Discrete|n_actions|floats with", str(errors[-1])) else -1]

    def _learn(
        self, kind: type[probes.Probe], needs_value: bool = True, wrong: float = 0.3, **own: Any
    ) -> Any:
        """`wrong` is the share of the worse action in the data, for an agent that needs some."""
        with (agent := self._agent(kind, wrong, own)):
            if needs_value and not _has_value(agent):
                raise _NoValue
            length = 2 if agent.whole_episodes else agent.rollout_length
            steps = _UPDATES * length * agent.config.n_envs
            if "learning_rate" not in self._settings:
                plain = agent.config.optimizer == "sgd" or not Run.of(agent).learner.descents
                rate = 0.3 if plain else 0.01 if agent.config.hidden else 0.04
                agent.set(learning_rate=linear(rate, 0, steps))
            try:
                agent.learn(steps, display=False)
            except FloatingPointError:  # the last finite values still show which way it went
                if agent.history.updates.empty:
                    raise
        return agent

    def one_step(self) -> str:
        (win, lose), words, _ = _values(self._learn(probes.ObservedValue), {_PLUS: 1, _MINUS: -1})
        evidence = f"two states pay 1 and −1, and end. Their values {words}."
        if win - lose < -0.5 or max(abs(win), abs(lose)) > 30:
            raise Wrong("sign", evidence)
        # Only the difference counts here: bootstrapping past the end would shift both alike.
        if abs(win - lose - 2) > 2 * _TOLERANCE:
            raise Wrong("reward", evidence)
        if abs(win - 1) > _TOLERANCE:
            evidence += " Only their gap counts here."
        return evidence

    def termination(self) -> str:
        (trap, _), words, right = _values(self._learn(probes.Termination), {_MINUS: 0, _PLUS: 1})
        evidence = (
            "one state pays 0 and ends in the sight of another, which pays 1 and ends. "
            f"Their values {words}."
        )
        if not right:
            raise Wrong("termination" if abs(trap) >= _TOLERANCE else "reward", evidence)
        return evidence

    def discount(self) -> str:
        exact = {probes.Probes.number(1, time): GAMMA ** (2 - time) for time in range(3)}
        values, words, right = _values(self._learn(probes.Discounting), exact, in_turn=True)
        evidence = f"the third step pays 1, and γ is {GAMMA}. The values {words}."
        if not right:
            raise Wrong("sign" if values[1] < -0.3 else "discount", evidence)
        return evidence

    def truncation(self) -> str:
        _, words, right = _values(self._learn(probes.Truncation), {_PLUS: 1 / (1 - GAMMA)})
        limit = probes.Probe.max_episode_steps
        evidence = f"an endless task pays 1 a step, and is cut off at {limit}. Its value {words}."
        if not right:
            raise Wrong("truncation", evidence)
        return evidence

    def choice(self) -> str:
        agent = self._learn(probes.ActionChoice, needs_value=False)
        actions = agent.predict([_MINUS, _PLUS])[0].ravel()
        chosen, better = (actions > 0).tolist(), "[-1, 1]" if self._continuous else "[0, 1]"
        taken, right = ", ".join(map(_short, actions)), True
        evidence = f"the better actions are {better}, and it takes [{taken}]."
        if _has_value(agent):
            _, words, right = _values(agent, {_MINUS: 1, _PLUS: 1})
            evidence += f" The values {words}."
        if chosen != [False, True] or not right:
            raise Wrong("sign" if chosen == [True, False] else "policy", evidence)
        return evidence

    def entropy(self) -> str:
        # No squashed Gaussian has more entropy than 0.684, and here no action is better.
        exact = {_PLUS: (1 + GAMMA * 0.5 * 0.684) / (1 - GAMMA)}
        _, words, right = _values(self._learn(probes.Truncation, temperature=0.5), exact)
        return _judged(right, "entropy", f"in the endless task, α is 0.5. Its value {words}.")

    def support(self) -> str:
        agent = self._learn(probes.ActionChoice, wrong=1.0, cql_coef=1.0)
        taken = agent.predict([_MINUS, _PLUS])[0].tolist()
        evidence = f"the data takes only the actions [1, 0], which pay −1, and it takes {taken}."
        return _judged(taken == [1, 0], "support", evidence)

    def reference(self) -> str:
        before = self._agent(probes.ActionChoice, 0, {}).action_probabilities(_PLUS)[1]
        exact = before * np.e / (before * np.e + 1 - before)  # π ∝ π_reference × exp(r / β)
        chance = self._learn(probes.ActionChoice, kl_coef=2.0).action_probabilities(_PLUS)[1]
        evidence = (
            "two actions pay 1 and −1, and β is 2. The chance of the better should be "
            f"{_short(exact)}; learned {_short(chance)}."
        )
        return _judged(abs(chance - exact) < _TOLERANCE / 2, "reference", evidence)

    def preference(self) -> str:
        with self._cls(rlnb.Sorting(1, 2), seed=0, **self._settings) as agent:
            agent.learn(_UPDATES * agent.config.n_envs, display=False)
            texts = [[prompt, 2, answer] for prompt in (0, 1) for answer in (prompt, 1 - prompt)]
            scores = agent.scorer(tf.constant(texts, tf.int64)).numpy()
        lead = min(scores[0::2] - scores[1::2])
        evidence = f"the task is to copy a digit. A right answer's score leads by {_short(lead)}."
        return _judged(lead > 1, "preference", evidence)

    def exploration(self) -> str:
        with self._cls(rlnb.DeepSea(14), seed=0) as agent:
            found = agent.learn(14 * 1000, display=False).history.episodes["reward"] > 0.5
        evidence = (
            "random actions find a treasure once in 16,384 episodes. It did so in "
            f"{found.sum()} of {len(found):,}."
        )
        return _judged(found.sum() >= 20, "exploration", evidence)

    def memory(self) -> str:
        """Two different pasts must give the same after an episode's start, and only then."""
        agent = self._cls(
            _task(bool(self._continuous)), seed=0, **self._settings | {"recurrent": 4}
        )
        learner = Run.of(agent).learner
        blank, cell = tree_map(lambda x: x[:1], blank_rollout(learner, 1)), agent.config.cell

        def after(past: float, start: bool) -> tuple[Any, Any]:
            one = np.ones((1, 1), np.float32)
            state = blank.state | {cell: [x + past for x in blank.state[cell]]}
            step = blank._replace(state=state, episode_start=one * start > 0, valid=one, reward=one)
            step = tree_map(tf.constant, step)
            percept = Percept(step.observation[0], step.episode_start[0], step.reward[0], None)
            with learner.live():
                first = tree_map(lambda x: x[0], step.state)
                _, state = learner.act(percept, first, Random(0), True)
                loss = agent.loss(agent.experience(step) if hasattr(agent, "experience") else step)
            return state[cell][0].numpy(), float(loss[0] if isinstance(loss, tuple) else loss)

        with agent:
            for start in True, False:
                pairs = zip(after(0.0, start), after(0.9, start), strict=True)
                for where, (a, b) in zip(("acting", "the loss"), pairs, strict=True):
                    if np.allclose(a, b, atol=1e-6) != start:
                        fault = "carries into the next episode" if start else "is lost mid-episode"
                        raise Wrong("memory", f"in {where}, the LSTM's state {fault}.")
        return "the LSTM's state clears at an episode's start, in acting and in the loss."


def _judged(right: bool, idea: str, evidence: str) -> str:
    if not right:
        raise Wrong(idea, evidence)
    return evidence


def _data(task: probes.Probes, wrong: float, n: int = 100) -> rlnb.ReplayMemory:
    """A step from each state that the probe passes, with that share of the worse action."""
    state, steps = task.reset(n, Random(0)), []
    for _ in range(task.max_episode_steps):
        better = task.info(state)["correct_action"].numpy()
        worse = -better if task.action_space.shape else 1 - better
        action = np.concatenate([worse[: round(wrong * n)], better[round(wrong * n) :]])
        after, reward, ended = task.step(state, tf.constant(action), Random(0))
        steps.append((task.observe(state), action, reward, task.observe(after), ended))
        if np.any(ended):
            break
        state = after
    names = "observation", "action", "reward", "next_observation", "terminated"
    columns: Any = dict(zip(names, map(np.concatenate, zip(*steps, strict=True)), strict=True))
    return rlnb.ReplayMemory.from_arrays(task.observation_space, task.action_space, **columns)


def _has_value(agent: Agent) -> bool:
    if agent.acts_by_search:
        return "planned_return" in agent.initial_state(1)
    return asking.ask(Run.of(agent), asking.appraisal, _PLUS).value is not None


def _value_of(agent: Agent, observations: list[int]) -> np.ndarray:
    """In the probes a plan reaches so far ahead that its return is the value."""
    if agent.acts_by_search:
        return agent.predict(observations)[1]["planned_return"]
    return agent.value(observations)


def _values(
    agent: Agent, exact: dict[int, float], in_turn: bool = False
) -> tuple[np.ndarray, str, bool]:
    """Its values of these observations, those in words, and whether they are right.

    With `in_turn` they make up an episode, through which an agent that has a state carries it.
    """
    values, wanted = _value_of(agent, [*exact]), np.array([*exact.values()])
    if in_turn and not agent.acts_by_search and Run.of(agent).learner.playing_state(1):
        state = None
        for time, observation in enumerate(exact):
            values[time] = agent.value(observation, state=state)
            _, state = agent.predict(observation, state)
    words = f"should be {', '.join(map(_short, wanted))}; learned {', '.join(map(_short, values))}"
    return values, words, bool((abs(values - wanted) < _TOLERANCE * np.maximum(wanted, 1)).all())


def _short(value: float) -> str:
    return f"{round(float(value), 2) + 0:.3g}"


@functools.cache
def _without_workers(cls: type[Agent]) -> type:
    """The same maths on the compiled loop, where it is quick and repeats exactly."""
    return type(cls.__name__, (cls,), {"loop_class": None})
