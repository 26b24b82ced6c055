"""Runs code that holds on to its variables, as a Keras optimiser does, on other variables."""

from collections.abc import Callable, Sequence

from rlnb.backend.frameworks import Nest, tf


def call_rebound(
    function: Callable[..., None],
    own: Sequence[tf.Variable],
    others: Sequence[tf.Variable],
    *arguments: Nest,
) -> None:
    """`function(*arguments)`, with each read and write of one of `own` going to one of `others`.

    The function is traced alone. Its variables are then inputs of its graph, which can be swapped.
    """
    if all(mine is other for mine, other in zip(own, others, strict=True)):
        function(*arguments)
        return
    specs = tf.nest.map_structure(lambda x: tf.TensorSpec(x.shape, x.dtype), arguments)
    traced = tf.function(function, autograph=False).get_concrete_function(*specs)
    handles = {id(mine.handle): other.handle for mine, other in zip(own, others, strict=True)}
    traced.set_external_captures([handles.get(id(x), x) for x in traced.captured_inputs])
    traced(*arguments)
