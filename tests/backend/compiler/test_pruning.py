from rlnb.backend.compiler.canonical import canonical_library
from rlnb.backend.compiler.internals import DirectCall
from rlnb.backend.compiler.pruning import pruned
from rlnb.backend.frameworks import tf


def operations(library):
    functions = tf.compat.v1.GraphDef.FromString(library).library.function
    return {node.op for function in functions for node in function.node_def}


def test_unused_text_goes_from_a_loop_too_and_effects_and_gradients_stay():
    calls = tf.Variable(0.0)

    @tf.function(jit_compile=True)
    def slope_of_the_eighth_power(x):
        def square(y):
            tf.strings.upper(tf.where(y > 0, "up", "down"))
            calls.assign_add(1.0)
            return [y * y]

        tf.strings.as_string(x)
        with tf.GradientTape() as tape:
            tape.watch(x)
            (y,) = tf.while_loop(lambda _: True, square, [x], maximum_iterations=3)
        return tape.gradient(y, x)

    two = tf.constant(2.0)
    concrete = slope_of_the_eighth_power.get_concrete_function(two)
    library = canonical_library(concrete)
    on_text = {"AsString", "StringUpper"}
    assert on_text <= operations(library)
    assert not on_text & operations(pruned(library))
    (slope,) = DirectCall(pruned(library))([], [two, *concrete.captured_inputs])
    assert slope == 8 * 2**7
    assert calls == 3
