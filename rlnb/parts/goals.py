"""A goal task's rewards and ends, for other goals than the real ones."""

from typing import Any

import numpy as np
from optree import tree_map

from rlnb.adapters import goal_rules
from rlnb.adapters.goal_check import judge_in_training, rules_of
from rlnb.adapters.goal_rules import ACHIEVED, DESIRED, Fault, GoalRules, Info, RealSteps, Verdict
from rlnb.backend.frameworks import Nest, Tensor, tf
from rlnb.backend.host import call_python
from rlnb.backend.state import variable
from rlnb.memory.extras import Declared
from rlnb.memory.rollout import Rollout, Sequences, merge_time
from rlnb.parts.context import Context, Handle, HasContext, TaskSpec
from rlnb.parts.part import Part

_MOST_EVIDENCE = 10  # steps, so that a change in the task soon outweighs what came before


class Goals(Part):
    """Asks a goal task what stored steps would have earned with other goals.

    It refuses a task whose `compute_reward` disagrees with a real step: one that is played when
    the agent is made, or any in training. A replay must keep `extras_of(rollout)` with its steps.
    """

    used_in_acting = False

    def __init__(self, agent: HasContext, **given: Any) -> None:
        super().__init__(agent, **given)
        context, config = self._context, self.config
        if config.reward_terms:
            raise ValueError(
                "hindsight cannot be used with reward_terms, as the task's compute_reward knows "
                "nothing of their weights. Weigh the terms in compute_reward."
            )
        rules = self._rules
        if rules.success and rules.success not in dict(config.track):
            context.settle(track={rules.success: "last"} | dict(config.track))

        # Above 0, reaching a goal ends an episode, though no `compute_terminated` says so.
        self.evidence = variable(0, tf.int64)
        self.fault = variable(np.zeros(len(Fault._fields)))  # for Python to report
        self._handle = None
        if context.task.tensor_env is None:
            self._handle = Handle(context)
            context.calls_python = True

    @property
    def _rules(self) -> GoalRules:
        return rules_of(self._context.task)

    @property
    def extras(self) -> Declared:
        """The entries of `info` that the task's methods read, as a replay's extra fields."""
        info = self._rules.info
        return {name: (info[key].shape, "float32") for key, name in self._field_names().items()}

    def extras_of(self, rollout: Rollout) -> dict[str, Tensor]:
        return {name: rollout.next_info[key] for key, name in self._field_names().items()}

    def outcome(self, steps: Sequences, goal: Tensor, where: Tensor) -> tuple[Tensor, Tensor]:
        """The `reward` and `terminated` that the steps would have had, with this goal at each.

        They are right only `where` that is true, as a Python task is not asked about the rest.
        """
        shape = steps.reward.shape
        steps, goal, where = merge_time((steps, goal, where))
        achieved, real_goal = (steps.next_observation[key] for key in (ACHIEVED, DESIRED))
        info = {key: steps.extras[name] for key, name in self._field_names().items()}
        terminated = where & (steps.terminated > 0)

        imagined = self._judge(achieved, goal, info, where)
        real = self._judge(achieved, real_goal, info, terminated)
        # An end that the real goal does not explain, such as a crash, would have come anyway.
        ends = self._ends(imagined) | (terminated & ~self._ends(real))
        limit = self.config.clip_rewards
        reward = tf.clip_by_value(imagined.reward, -limit, limit)
        return tf.reshape(reward, shape), tf.reshape(tf.cast(ends, tf.float32), shape)

    def _ends(self, verdict: Verdict) -> Tensor:
        return verdict.ends | (verdict.reached & (self.evidence > 0))

    def _judge(self, achieved: Tensor, desired: Tensor, info: Info, rows: Tensor) -> Verdict:
        arguments = achieved, desired, info, rows
        if self._handle is None:
            env = self._context.task.tensor_env
            return goal_rules.judge_in_tensors(env, self._rules, *arguments)
        like = goal_rules.blank_verdict(rows.shape[0])
        return call_python(_judge_in_python, self._handle.number, *arguments, like=like)

    def _field_names(self) -> dict[str, str]:
        """By its key in `info`, the name of an extra field, which must be a word."""
        keys = enumerate(self._rules.info)
        return {key: key if str(key).isidentifier() else f"info_{i}" for i, key in keys}

    # ---- What the run calls on every part ----

    def wanted_info(self, task: TaskSpec) -> dict[str, np.ndarray]:
        if (task.tensor_env is None) != (self._handle is not None):
            raise ValueError(
                "With hindsight, an agent cannot move between a tensor task and a Python one, as "
                "its update is made to call the one kind of compute_reward or the other."
            )
        info = rules_of(task).info
        return {key: np.full(usual.shape, np.nan, np.float32) for key, usual in info.items()}

    def prepare(self, rollout: Rollout) -> Rollout:
        """Compare the real steps with what the task says of them."""
        if not rollout.valid.shape[0]:  # it is empty when the agent learns offline
            return rollout
        rules, steps = self._rules, merge_time(rollout.unwindowed())
        info = steps.next_info or {}
        real = RealSteps(
            observation=steps.observation,
            next_observation=steps.next_observation,
            reward=steps.reward,
            terminated=steps.terminated > 0,
            valid=steps.valid > 0,
            info={key: info[key] for key in rules.info},
            success=info.get(rules.success, tf.zeros_like(steps.reward)),
        )
        fault, evidence = goal_rules.review(self._judge, rules, real, self.config.clip_rewards)
        self.fault.assign(tf.where(fault.kind > 0, tf.stack(fault), self.fault))
        evidence += self.evidence
        self.evidence.assign(tf.clip_by_value(evidence, -_MOST_EVIDENCE, _MOST_EVIDENCE))
        return rollout

    def other_observations(self, rollout: Rollout) -> Nest:
        """Anything that was achieved may become a goal, however little the real goals vary."""

        def as_goal(seen: Nest) -> Nest:
            return seen | {DESIRED: seen[ACHIEVED]}

        seen = rollout.observation
        if ACHIEVED in seen:
            return as_goal(seen)
        return seen | {"observations": as_goal(seen["observations"])}  # beside past actions

    def raise_if_faulty(self) -> None:
        fault = Fault(*self.fault.numpy())
        if fault.kind:
            self.fault.assign(tf.zeros_like(self.fault))
            goal_rules.refuse(fault, self._context.task.name)

    def traced_facts(self) -> Any:
        rules = self._rules
        kept = tree_map(lambda x: (x.shape, x.dtype), rules.info)
        known = kept, rules.has_terminated, rules.is_sparse, rules.success
        env = self._context.task.tensor_env  # whose methods are part of the update
        return super().traced_facts() | {"rules": known, "task": env and (env, rules)}


def _judge_in_python(context: Context, *arguments: Nest) -> Verdict:
    return judge_in_training(context.task, *arguments)
