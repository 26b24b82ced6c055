"""Tree search in a batch of games at once, for two players whose rewards sum to zero.

Each *simulation* walks down from the root, adds one node, and counts the return that it has found
for every node on its way. A return is kept as the root's player sees it. Each node knows how to
turn that into its own player's view, so that one step backs it up to all of them.
"""

from collections.abc import Callable
from typing import NamedTuple

from optree import tree_map

from rlnb.backend.flow import scan
from rlnb.backend.frameworks import Nest, Tensor, tf


class Node(NamedTuple):
    """A position, and a first opinion of it. Each field has a row for each game."""

    position: Nest
    legal: Tensor
    logits: Tensor  # of the prior: how likely each move is to be the best
    value: Tensor  # for the player to move


class Moves(NamedTuple):
    """What the search knows at one node of each game. All but `value` are [game, move]."""

    legal: Tensor
    logits: Tensor
    value: Tensor
    visits: Tensor
    q: Tensor  # the mean return after the move, for the player who makes it; 0 if it is untried


class Tree(NamedTuple):
    """Each field starts with [node, game]. The root is node 0."""

    nodes: Node
    children: Tensor  # for each move, the node that it leads to, or 0 if there is none yet
    visits: Tensor
    total: Tensor  # of the returns found through this node
    # A value v of this node is worth gain + scale × v to the root's player.
    gain: Tensor  # the rewards on the way here
    scale: Tensor  # the discounts: negative where the other player moves, and 0 if the game is over

    def moves(self, node: Tensor | int = 0) -> Moves:
        """At this node of each game."""
        node = tf.zeros_like(self.children[0, :, 0]) + node
        children = _at(self.children, node)
        visits = tf.where(children > 0, _at(self.visits, children), 0.0)
        mean = tf.math.divide_no_nan(_at(self.total, children), visits)
        gain, scale = _at(self.gain, node)[:, None], _at(self.scale, node)[:, None]
        q = tf.where(children > 0, tf.math.divide_no_nan(mean - gain, scale), 0.0)
        opinion = self.nodes.legal, self.nodes.logits, self.nodes.value
        return Moves(*(_at(x, node) for x in opinion), visits, q)  # type: ignore[call-arg]


# Of positions, moves and the simulation's number: the next node, the mover's reward, and the
# discount, which is γ if the same player moves again, −γ if the other does, and 0 at the end.
Expand = Callable[[Nest, Tensor, Tensor], tuple[Node, Tensor, Tensor]]
Choose = Callable[[Moves, Tensor], Tensor]  # also of the simulation's number


def grow_tree(root: Node, expand: Expand, at_root: Choose, below: Choose, simulations: int) -> Tree:
    """The tree after so many simulations. `at_root` and `below` choose the moves to try."""
    size, n = simulations + 1, root.value.shape[0]
    zeros = tf.zeros([size, n])
    nodes = tree_map(lambda x: tf.broadcast_to(x, [size, *x.shape]), root)
    no_children = tf.zeros([size, *root.legal.shape], tf.int64)
    seed = Tree(nodes, no_children, visits=zeros, total=zeros, gain=zeros, scale=zeros + 1)

    def simulate(tree: Tree, i: Tensor) -> tuple[Tree, tuple[()]]:
        parent, move, path = _walk_down(tree, at_root(tree.moves(), i), below, i)
        position = tree_map(lambda x: _at(x, parent), tree.nodes.position)
        node, reward, discount = expand(position, move, i)
        gain = _at(tree.gain, parent) + _at(tree.scale, parent) * reward
        scale = _at(tree.scale, parent) * discount

        known = _child(tree, parent, move)  # if there is one, it ends the game
        leaf = tf.where(known > 0, known, i + 1)
        path = tf.cast(path | _marked(leaf, size), tf.float32)
        places = tf.stack([parent, tf.range(n, dtype=tf.int64), move], axis=1)
        return Tree(
            nodes=_with_row(tree.nodes, i + 1, node),
            children=tf.tensor_scatter_nd_update(tree.children, places, leaf),
            visits=tree.visits + path,
            total=tree.total + path * (gain + scale * node.value),
            gain=_with_row(tree.gain, i + 1, gain),
            scale=_with_row(tree.scale, i + 1, scale),
        ), ()

    return scan(simulate, seed, simulations)[0]


def _walk_down(tree: Tree, first: Tensor, choose: Choose, i: Tensor) -> Nest:
    """The last node, the move that leaves the tree there, and the path as flags: [node, game]."""
    size = tree.visits.shape[0]

    def goes_on(node: Tensor, move: Tensor) -> Tensor:
        child = _child(tree, node, move)
        return (child > 0) & (_at(tree.scale, child) != 0)

    def one_level(way: Nest, _: Tensor) -> Nest:
        node, move, path = way
        deeper = goes_on(node, move)
        node = tf.where(deeper, _child(tree, node, move), node)
        move = tf.where(deeper, choose(tree.moves(node), i), move)
        return (node, move, path | _marked(node, size)), ()

    root = tf.zeros_like(first)
    start = root, first, _marked(root, size)
    return scan(one_level, start, size, lambda way, _: tf.reduce_any(goes_on(*way[:2])))[0]


def _at(values: Tensor, node: Tensor) -> Tensor:
    """Of [node, game, ...]: each game's entry at its own node, or at each of a row of nodes."""
    size, n, *rest = values.shape
    game = tf.reshape(tf.range(n, dtype=tf.int64), [n] + [1] * (len(node.shape) - 1))
    return tf.gather(tf.reshape(values, [size * n, *rest]), node * n + game)


def _child(tree: Tree, node: Tensor, move: Tensor) -> Tensor:
    _, n, moves = tree.children.shape
    place = (node * n + tf.range(n, dtype=tf.int64)) * moves + move
    return tf.gather(tf.reshape(tree.children, [-1]), place)


def _marked(node: Tensor, size: int) -> Tensor:
    return tf.range(size, dtype=tf.int64)[:, None] == node


def _with_row(rows: Nest, i: Tensor, row: Nest) -> Nest:
    place = tf.reshape(i, [1, 1])
    return tree_map(lambda xs, x: tf.tensor_scatter_nd_update(xs, place, x[None]), rows, row)
