"""Hindsight experience replay (Andrychowicz et al. 2017), for tasks that set a goal.

An agent that never reaches its goal is never rewarded, and learns nothing. But every episode
shows how to reach something: whatever it did reach. So, for most transitions of each batch:
    draw a step from later in the same episode
    pretend that what was achieved there had been the goal all along
    ask the task what the reward would then have been, and whether the episode would have ended

The memory keeps what really happened, and the algorithm's target and loss need no change.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import rlnb
from rlnb import core
from rlnb.core import Batch, Nest, Random, Rollout, Sequences, Tensor, setting, tf

USUAL = 4  # the paper's value of `hindsight`


def _count(value: object) -> int:
    return USUAL * value if isinstance(value, bool) else core.Number(whole=True)(value)


class HindsightReplay(core.Replay):
    """A replay for a goal task, which gives most of each batch a goal that was reached."""

    class Settings(core.Replay.Settings):
        hindsight = setting(
            0,
            "On a goal task: the transitions that are replayed with a goal that was reached "
            "later, for each that keeps its own. 4 is usual, and 0 turns it off.",
            check=_count,
            kind="fixed",
        )
        hindsight_goal = setting(
            "future",
            "Where such a goal is from: any 'future' step of the episode, or its 'final' one.",
            choices=("future", "final"),
            in_use=lambda config: config.hindsight > 0,
        )

        def check(self) -> None:
            super().check()
            if self.hindsight and getattr(self, "recurrent", ()):
                raise ValueError(
                    "hindsight cannot be used with recurrent, as the stored recurrent states are "
                    "those of the real goal. For a memory, use history_sizes."
                )

        def check_parts(self, parts: Sequence[object]) -> None:
            super().check_parts(parts)
            if self.hindsight and not any(isinstance(part, core.Goals) for part in parts):
                raise ValueError(
                    "hindsight would have no effect, as build() makes a plain replay. Write "
                    "self.replay = rlnb.HindsightReplay(self) there."
                )

        @classmethod
        def adapt_preset(cls, preset: Nest, given: Nest, python_task: bool) -> dict[str, Any]:
            """With hindsight, the settings that suit it on any task."""
            changes = super().adapt_preset(preset, given, python_task)
            if given.get("hindsight") and (preset | given)["adapt_to_task"]:
                changes["gamma"] = min(preset["gamma"], 0.95)  # or Q runs away for distant goals
                changes["td_steps"] = 1  # the later actions were not chosen for the new goal
                changes["normalize_observations"] = True  # goals often differ by very little
            return changes

    def __init__(self, agent: rlnb.Agent, *, extras: Nest = None, **given: Any) -> None:
        self.goals = core.Goals(agent)
        extras = {**self.goals.extras, **(extras or {})}
        super().__init__(agent, extras=extras, index_episodes=True, **given)

    def add(self, rollout: Rollout, extras: Mapping[str, Tensor] | None = None) -> None:
        if rollout.valid.shape[0]:  # it is empty when the agent learns offline
            super().add(rollout, self.goals.extras_of(rollout) | dict(extras or {}))

    def draw(self, random: Random, batch_size: int) -> Batch:
        batch = super().draw(random, batch_size)
        share = self.config.hindsight / (self.config.hindsight + 1)
        chosen = random.uniform(batch.reward.shape) < share
        if self.config.hindsight_goal == "future":
            later = self.later_in_episode(batch.position, random)
        else:
            later = self.last_in_episode(batch.position)
        goal = self.steps_at(later).next_observation["achieved_goal"]

        def change(steps: Sequences) -> Sequences:
            """`steps` are [time, batch]: all that make up each transition, with its window."""
            rows = tf.broadcast_to(chosen, steps.reward.shape)
            goals = tf.concat([goal[None]] * rows.shape[0], axis=0)  # the same at each time
            reward, terminated = self.goals.outcome(steps, goals, where=rows)
            imagined = steps._replace(
                observation=steps.observation | {"desired_goal": goals},
                next_observation=steps.next_observation | {"desired_goal": goals},
                reward=reward,
                terminated=terminated,
            )
            return core.where_rows(rows, imagined, steps)

        relabelled = self.relabel(batch, change)

        # The rest is only for `agent.step()` to show.
        real = self.steps_at(batch.position).next_observation
        self.note(
            relabelling={
                "chosen": chosen,
                "steps_later": (later - batch.position) // self.config.n_envs,
                "achieved_goal": real["achieved_goal"],
                "real_goal": real["desired_goal"],
                "new_goal": goal,
                "real": batch,
                "relabelled": relabelled,
            }
        )
        return relabelled
