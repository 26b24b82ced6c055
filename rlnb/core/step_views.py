"""What `agent.step()` looks at, and how it shows it. An algorithm names one as its `step_view`."""

import contextlib
import dataclasses
import textwrap
from typing import Any, ClassVar, Generic, Protocol, TypeVar

import numpy as np
import pandas as pd
from optree import tree_map
from scipy.special import softmax

from rlnb.backend.flow import scan
from rlnb.backend.frameworks import Nest, Tensor
from rlnb.backend.notes import taken
from rlnb.envs.interface import Percept
from rlnb.maths.distributions import Categorical, Distribution, MultiCategorical
from rlnb.maths.random import Random
from rlnb.maths.tree import Moves
from rlnb.memory.rollout import Batch, Experience, Rollout, without_past
from rlnb.parts.plans import Plan, Search
from rlnb.records.step import (
    MISFITS,
    EquationStep,
    ImitationStep,
    PolicyStep,
    SearchStep,
    Step,
    TreeStep,
    ValueStep,
)
from rlnb.training.imagining import Imagines, imagined_futures
from rlnb.views import step as drawing
from rlnb.views.equations import draw_equation_step
from rlnb.views.policy_step import draw_imitation_step, draw_policy_step
from rlnb.views.search_step import draw_search_step
from rlnb.views.tree_step import draw_tree_step
from rlnb.views.value_step import draw_value_step


class LearnsValues(Protocol):
    """What `ValueView` needs of an algorithm."""

    def network(self, observation: Nest, /) -> Tensor: ...

    def td_target(self, batch: Batch) -> Tensor: ...


class LearnsAPolicy(Protocol):
    """What `PolicyView` needs of an algorithm."""

    def policy_and_value(self, steps: Rollout | Experience, /) -> tuple[Distribution, Tensor]: ...


class Imitates(LearnsAPolicy, Protocol):
    """What `ImitationView` needs of an algorithm."""

    def correct_actions(self, rollout: Rollout) -> tuple[Tensor, Tensor]: ...


class Searches(Imagines, Protocol):
    """What `SearchView` needs of an algorithm, whose search imagines with `Random(key)`."""

    plan: Plan

    def search(self, percept: Percept, state: Nest, key: Tensor) -> Search: ...


Viewed = TypeVar("Viewed")


@dataclasses.dataclass(frozen=True)
class StepView(Generic[Viewed]):
    """Shows the rollout, the notes and the figures, which suits any algorithm.

    An algorithm that has been changed until its own view no longer fits gets this one.
    """

    looks_twice: ClassVar[bool] = True  # whether it looks at the rollout after the update too

    def look_at_rollout(self, agent: Viewed, rollout: Rollout) -> Nest:
        """What to compare before and after the whole update."""
        with contextlib.suppress(*MISFITS):
            return self._of_rollout(agent, rollout)

    def look_at_batch(self, agent: Viewed, *arguments: Nest) -> Nest:
        """What to compare before and after the first gradient step, given the loss's arguments."""
        with contextlib.suppress(*MISFITS):
            return self._of_batch(agent, *arguments)

    def record(self, fields: dict[str, Any], seen: Nest, first: Nest) -> Step:
        """`seen` is from the whole update, and `first` from its first gradient step, if any."""
        with contextlib.suppress(*MISFITS):
            return self._record(fields, seen, first)
        return StepView._record(self, fields, seen, first)

    def _of_rollout(self, agent: Viewed, rollout: Rollout) -> Nest:
        return None

    def _of_batch(self, agent: Viewed, batch: Any) -> Nest:
        return None

    def _record(self, fields: dict[str, Any], seen: Nest, first: Nest) -> Step:
        return Step(**fields, draw=drawing.draw_step)


@dataclasses.dataclass(frozen=True)
class Equations(StepView[object]):
    """Works through `text` with one sample's numbers: headings, with equations indented below.

    An equation is `name = formula`, in Python. Each name is a note, a setting, or a field of the
    note called `batch`. Where the code's own result differs from the formula's, it says so.
    """

    text: str

    def __post_init__(self) -> None:
        self._sections()

    def _sections(self) -> dict[str, list[str]]:
        sections: dict[str, list[str]] = {}
        for line in filter(str.strip, textwrap.dedent(self.text).splitlines()):
            if not line[0].isspace():
                sections[line] = []
            elif sections and line.split(" = ")[0].strip().isidentifier() and " = " in line:
                sections[next(reversed(sections))].append(line.strip())
            else:
                raise ValueError(f"Write `name = formula` under a heading; got {line.strip()!r}.")
        return sections

    def _record(self, fields: dict[str, Any], seen: Nest, first: Nest) -> Step:
        return EquationStep(**fields, equations=self._sections(), draw=draw_equation_step)


@dataclasses.dataclass(frozen=True)
class SearchView(Equations):
    """The search for the rollout's first action, and then these equations.

    It does that search again, from the `_search_key` that `act` has left in the state.
    """

    looks_twice: ClassVar[bool] = False

    def _of_rollout(self, agent: Any, rollout: Rollout) -> Nest:
        planner: Searches = agent
        first = tree_map(lambda x: x[0, :1], rollout)
        percept = Percept(first.observation, first.episode_start, first.reward, None)
        key = first.next_state["_search_key"][0]
        plan, *rounds = planner.search(percept, first.state, key)
        actions = planner.plan.actions(plan[0])
        start = tree_map(lambda x: x[0], first.observation)
        return {
            "search": Search(plan[0], *(x[:, 0] for x in rounds)),
            "plan": actions,
            "imagined": imagined_futures(planner, start, actions, Random(key)),
        }

    def _record(self, fields: dict[str, Any], seen: Nest, first: Nest) -> Step:
        more = seen["before"] or {}  # offline, there is no action
        return SearchStep(**fields, **more, equations=self._sections(), draw=draw_search_step)


@dataclasses.dataclass(frozen=True)
class TreeView(Equations):
    """The tree of the rollout's first move, and then these equations.

    It does that search again, from the `_noise` that `act` has left in the state.
    """

    looks_twice: ClassVar[bool] = False

    def _of_rollout(self, agent: Any, rollout: Rollout) -> Nest:
        first = tree_map(lambda x: x[0, :1], rollout)
        percept = Percept(first.observation, first.episode_start, first.reward, first.action_mask)
        position = agent.rules.position(percept, first.state)
        tree = agent.search(position, first.next_state["_noise"], agent.config.simulations)
        _, moves = scan(lambda _, node: ((), tree.moves(node)), (), tree.visits.shape[0])
        nodes = {
            "moves": moves,
            "children": tree.children,
            "scale": tree.scale,
            "visits": tree.visits,
        }
        return tree_map(lambda x: x[:, 0], nodes), first.next_state["_policy"][0]

    def _record(self, fields: dict[str, Any], seen: Nest, first: Nest) -> Step:
        more: dict[str, Any] = {}
        if seen["before"]:  # offline, there is no move
            nodes, policy = seen["before"]
            more = {"tree": _tree_table(**nodes), "value": float(nodes["moves"].value[0])}
            more["search_policy"] = policy
        return TreeStep(**fields, **more, equations=self._sections(), draw=draw_tree_step)


def _tree_table(
    moves: Moves, children: np.ndarray, scale: np.ndarray, visits: np.ndarray
) -> pd.DataFrame:
    is_open = (visits > 0) & (scale != 0)
    parent, move = np.nonzero(moves.legal & is_open[:, None])
    node = children[parent, move]
    return pd.DataFrame(
        {
            "parent": parent,
            "move": move,
            "prior": softmax(moves.logits, axis=1)[parent, move],
            "visits": moves.visits[parent, move].astype(int),
            "q": np.where(node > 0, moves.q[parent, move], np.nan),
            "node": node,
            "ends": scale[node] == 0,
        }
    )


@dataclasses.dataclass(frozen=True)
class ValueView(StepView[LearnsValues]):
    """For an agent whose `network` gives Q, and whose `td_target` computes `formula`.

    An agent that names this view uses these settings as the built-in ones do, if it has them:
    `td_loss` for a mean of the rows' losses, and `rate_decay` for a table.
    """

    formula: str

    def _of_batch(self, agent: LearnsValues, batch: Batch) -> Nest:
        q = agent.network(batch.observation)
        q.shape.assert_has_rank(2)
        seen, next_seen = without_past(batch.observation), without_past(batch.next_observation)
        shown = batch._replace(observation=seen, next_observation=next_seen)
        return {"batch": shown, "q": q, "target": agent.td_target(batch)}

    def _record(self, fields: dict[str, Any], seen: Nest, first: Nest) -> Step:
        more: dict[str, Any] = {}
        if fields["updates"]:
            before, notes = first["before"], taken(first["notes"])
            q = before["q"][np.arange(len(before["q"])), before["batch"].action]
            # The loss's own notes, unless it is the user's and takes none.
            more = {"q": notes.get("q", q), "target": notes.get("target", before["target"])}
            more |= {"batch": before["batch"], "q_before": before["q"]}
            more |= {"q_after": first["after"]["q"], "first_rewards": before.get("first_rewards")}
        return ValueStep(**fields, **more, formula=self.formula, draw=draw_value_step)


@dataclasses.dataclass(frozen=True)
class PolicyView(StepView[LearnsAPolicy]):
    """For an agent with `policy_and_value`, which notes what PPO's `experience` does.

    An agent that names this view uses these settings as the built-in ones do, if it has them:
    `gae_lambda` for its advantages, `clip_range` for PPO's loss, and `min_batch_size` for GA3C's.
    """

    def _of_rollout(self, agent: LearnsAPolicy, rollout: Rollout) -> Nest:
        policy, _ = agent.policy_and_value(rollout)
        chances = None
        if isinstance(policy, Categorical | MultiCategorical):
            chances = policy.probabilities()
        return {"log_prob": policy.log_prob(rollout.action), "probabilities": chances}

    def _of_batch(self, agent: LearnsAPolicy, batch: Experience) -> Nest:
        log_prob = agent.policy_and_value(batch)[0].log_prob(batch.action)
        fixed = {name: getattr(batch, name) for name in ("advantage", "old_log_prob", "valid")}
        return fixed | {"log_prob": log_prob}

    def _record(self, fields: dict[str, Any], seen: Nest, first: Nest) -> Step:
        more = {k: fields["notes"][k] for k in ("rewards", "values", "next_values", "advantages")}
        for moment in "before", "after":
            more |= {f"{name}_{moment}": x for name, x in seen[moment].items()}
        more["loss_terms"] = {k: float(x) for k, x in first["figures"].items() if k != "loss"}
        more["returns"] = more["advantages"] + more["values"]
        if (batch := first["before"]) is not None:
            more["sample"] = {name: x[batch["valid"] > 0] for name, x in batch.items()}
        return PolicyStep(**fields, **more, draw=draw_policy_step)


@dataclasses.dataclass(frozen=True)
class ImitationView(StepView[Imitates]):
    """For an agent with `policy_and_value` and `correct_actions`."""

    def _of_rollout(self, agent: Imitates, rollout: Rollout) -> Nest:
        correct, known = agent.correct_actions(rollout)
        return correct, known, agent.policy_and_value(rollout)[0].log_prob(correct)

    def _record(self, fields: dict[str, Any], seen: Nest, first: Nest) -> Step:
        (correct, known, before), after = seen["before"], seen["after"][2]
        more = {"correct_actions": correct, "known": known}
        more |= {"log_prob_before": before, "log_prob_after": after}
        return ImitationStep(**fields, **more, draw=draw_imitation_step)
