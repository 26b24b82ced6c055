import numpy as np

from rlnb import core
from rlnb.backend.compiler.vectorizing import vectorized
from rlnb.backend.frameworks import tf


def test_each_row_may_scatter_into_its_variable_inside_a_loop():
    table = tf.Variable(tf.zeros([2, 2, 2]))

    def double(i):
        table.scatter_nd_add(tf.reshape(i, [1, 1]), tf.gather(table, i)[None])

    def double_the_first():
        core.repeat(1, double)
        return tf.reduce_sum(table)

    rows = np.arange(16, dtype=np.float32).reshape(2, 2, 2, 2)
    values, sums = vectorized(double_the_first, {"table": table}, {"table": tf.constant(rows)}, {})
    assert sums.numpy().tolist() == [2 * 6 + 22, 2 * 38 + 54]
    np.testing.assert_array_equal(values["table"][:, 0], 2 * rows[:, 0])
    assert not table.numpy().any()
