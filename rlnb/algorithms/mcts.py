"""Monte Carlo tree search, in the form called UCT (Kocsis and Szepesvári 2006).

Nothing is learned. Before each real action it grows a tree of futures, on copies of the task.
Repeat, `simulations` times:
    select: go down the tree, by the action with the highest mean return + c √(ln N / n), where
        that node has been passed N times, and n of them by this action
    expand: on reaching an observation that is not in the tree, add a node for it
    simulate: from there, take random actions, and add up their rewards
    back up: add the return to the mean of each action on the way down
Then take the root's most tried action.
"""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from rlnb import core
from rlnb.core import Simulator, setting


class Node:
    def __init__(self, actions: np.ndarray) -> None:
        self.actions = actions
        self.visits, self.values = np.zeros(len(actions)), np.zeros(len(actions))
        self.children: dict[tuple[int, Hashable], Node] = {}  # by the action and what it led to


class MCTS(core.Planner):
    """Chooses each action by searching ahead. It needs no training, but a task to copy."""

    class Settings(core.Planner.Settings):
        simulations = setting(100, "Futures that it tries before each action.", low=1)
        depth = setting(50, "The steps of each, in the tree and beyond it.", low=1, high=10_000)
        ucb_coef = setting(0.7, "c, as a share of the range of the returns that it has seen.")

    def search(self, world: Simulator, random: np.random.Generator) -> pd.DataFrame:
        root, returns = Node(world.allowed), list[float]()
        for _ in range(self.config.simulations):
            spread = max(returns) - min(returns) if returns else 0
            total = self.simulate(root, world.copy(), self.config.ucb_coef * (spread or 1), random)
            returns = [min([*returns, total]), max([*returns, total])]
        bonus = self.bonus(root, self.config.ucb_coef * (returns[1] - returns[0] or 1))
        columns = {"visits": root.visits.astype(int), "value": root.values, "bonus": bonus}
        table = pd.DataFrame(columns, pd.Index(root.actions, name="action"))
        return table.sort_values(["visits", "value"], ascending=False)

    def bonus(self, node: Node, c: float) -> np.ndarray:
        """c √(ln N / n). An action that has not been tried comes before all others."""
        tried = c * np.sqrt(np.log(max(node.visits.sum(), 1)) / np.maximum(node.visits, 1))
        return np.where(node.visits > 0, tried, np.inf)

    def simulate(
        self, node: Node, world: Simulator, c: float, random: np.random.Generator
    ) -> float:
        """Try one future from this node, and return its discounted return."""
        config, path, is_new = self.config, list[tuple[Node, int, float]](), False
        while not (is_new or world.ended) and len(path) < config.depth:
            # Where the observation hides something, the allowed actions may differ between visits.
            scores = node.values + self.bonus(node, c)
            if not (allowed := np.isin(node.actions, world.allowed)).any():
                break
            best = np.flatnonzero(allowed & (scores == scores[allowed].max()))
            i = best[random.integers(len(best))]
            path.append((node, i, world.step(node.actions[i])))
            if is_new := (outcome := (i, world.key)) not in node.children:
                node.children[outcome] = Node(world.allowed)
            node = node.children[outcome]

        total = world.play_at_random(config.depth - len(path), config.gamma)
        for node, i, reward in reversed(path):
            total = reward + config.gamma * total
            node.visits[i] += 1
            node.values[i] += (total - node.values[i]) / node.visits[i]
        return total
