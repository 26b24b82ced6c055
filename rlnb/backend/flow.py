"""Loops and branches that compile, and that run as plain Python when eager."""

import contextlib
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from optree import tree_flatten, tree_leaves, tree_map

from rlnb.backend.frameworks import Nest, Tensor, tf
from rlnb.backend.notes import Notes, open_notebook, taking_notes

Figures = dict[str, Tensor]  # the numbers that an update reports, by name
# The `step` of the innermost `repeat` that is running.
repeating: ContextVar[object] = ContextVar("repeating", default=None)


def _traced(function: Callable[..., Nest], *examples: Nest) -> Callable[..., Nest]:
    """Trace once ahead of a loop or branch, which needs to know the shapes of the results."""
    specs = tf.nest.map_structure(lambda x: tf.TensorSpec(x.shape, x.dtype), examples)
    # TensorFlow would name its inputs after the function's own, and it complains of `_`.
    nameless = tf.function(lambda *inputs: function(*inputs), autograph=False)
    return nameless.get_concrete_function(*specs)


def _zeros_like_results(traced: Nest) -> Nest:
    return tree_map(lambda x: tf.zeros(x.shape, x.dtype), traced.structured_outputs)


def scan(
    step: Callable[[Nest, Tensor], tuple[Nest, Nest]],
    carry: Nest,
    length: int,
    keep_going: Callable[[Nest, Tensor], Tensor] | None = None,
) -> tuple[Nest, Nest]:
    """Run `carry, output = step(carry, t)` for t < length; return the carry and stacked outputs.

    If `keep_going(carry, t)` ends the loop early, the remaining outputs are zero.
    """
    t = tf.constant(0, tf.int64)

    def more(t: Tensor, carry: Nest, *_: Nest) -> Tensor:
        return t < length if keep_going is None else (t < length) & keep_going(carry, t)

    if tf.executing_eagerly() or (length == 1 and keep_going is None):
        outputs: list[Nest] = []
        while not outputs or (len(outputs) < length and more(t, carry)):
            carry, output = step(carry, t)
            outputs.append(output)
            t += 1

        def stack(*rows: Tensor) -> Tensor:
            padding = [tf.zeros_like(rows[0])] * (length - len(rows))
            return tf.stack([*rows, *padding])

        return carry, tree_map(stack, *outputs)

    traced = _traced(step, carry, t)
    example = traced.structured_outputs[1]  # type: ignore[attr-defined]
    arrays = [
        tf.TensorArray(x.dtype, size=length, element_shape=x.shape) for x in _present(example)
    ]

    def body(t: Tensor, carry: Nest, arrays: list[Nest]) -> Nest:
        carry, output = traced(carry, t)
        row = tf.cast(t, tf.int32)
        pairs = zip(arrays, _present(output), strict=True)
        return t + 1, carry, [array.write(row, x) for array, x in pairs]

    _, carry, arrays = tf.while_loop(more, body, (t, carry, arrays), maximum_iterations=length)
    stacked = iter(arrays)
    return carry, tree_map(
        lambda x: tf.ensure_shape(next(stacked).stack(), [length, *x.shape]), example
    )


def repeat(
    times: Tensor, step: Callable[[Tensor], Figures | None], *, until: str | None = None
) -> Figures:
    """Run `step(i)` for i < times, and average its figures. The first pass's notes are kept.

    `until` names a figure. The loop ends after a pass in which that is true, or above 0.
    """
    i = tf.constant(0, tf.int64)
    times = tf.cast(times, tf.int64)

    @_with_notes
    def run(i: Tensor) -> Figures | None:
        token = repeating.set(step)
        try:
            figures: Any = step(i)
        finally:
            repeating.reset(token)
        return figures | {until: tf.cast(figures[until], tf.float32)} if until else figures

    def goes_on(i: Tensor, so_far: Nest) -> Tensor:
        if not until:
            return i < times
        sums, _ = so_far
        return (i < times) & (sums[until] <= 0)

    def added(i: Tensor, so_far: Nest, latest: Nest) -> Nest:
        """The sums of the figures, and the first pass's notes."""
        sums, kept_notes = so_far
        figures, notes = latest
        first_notes = tree_map(lambda old, new: tf.where(i == 0, new, old), kept_notes, notes)
        return tree_map(tf.add, sums, figures), first_notes

    if tf.executing_eagerly():
        results = run(i) if times > 0 else ({}, {})
        while times > 0 and goes_on(i := i + 1, results):
            results = added(i, results, run(i))
    else:
        traced = _traced(run, i)
        zeros, structure = tree_flatten(_zeros_like_results(traced))
        i, leaves = tf.while_loop(
            lambda i, xs: goes_on(i, structure.unflatten(xs)),
            lambda i, xs: (i + 1, tree_leaves(added(i, structure.unflatten(xs), traced(i)))),
            (i, zeros),
        )
        results = structure.unflatten(leaves)
    count = tf.maximum(i, 1)
    return {name: x / tf.cast(count, x.dtype) for name, x in _keep_notes(*results).items()}


def when(condition: Tensor, action: Callable[[], Nest]) -> Nest:
    """Run `action` if the condition holds. Otherwise its figures are zero, or absent when eager."""
    run = _with_notes(action)
    if tf.executing_eagerly():
        return _keep_notes(*run()) if condition else {}
    traced = _traced(run)
    return _keep_notes(*tf.cond(condition, traced, lambda: _zeros_like_results(traced)))


def _with_notes(function: Callable[..., Nest]) -> Callable[..., tuple[Nest, Notes]]:
    book = open_notebook()

    def run(*arguments: Tensor) -> tuple[Nest, Notes]:
        taking: Any = taking_notes(book.look_at) if book else contextlib.nullcontext({})
        with taking as notes:
            result = function(*arguments)
        return tree_map(tf.convert_to_tensor, {} if result is None else result), notes

    return run


def _keep_notes(result: Nest, notes: Notes) -> Nest:
    if book := open_notebook():
        book.notes.update(notes | book.notes)
    return result


def where_rows(condition: Tensor, chosen: Nest, otherwise: Nest) -> Nest:
    """Take the rows of `chosen` where the condition holds, for tensors of any rank."""

    def select(a: Tensor, b: Tensor) -> Tensor:
        padding = [1] * (a.shape.rank - condition.shape.rank)
        return tf.where(tf.reshape(condition, [*condition.shape, *padding]), a, b)

    return tree_map(select, chosen, otherwise)


def _present(nest: Nest) -> list[Tensor]:
    """The leaves of a nest that are not None."""
    return [x for x in tf.nest.flatten(nest) if x is not None]
