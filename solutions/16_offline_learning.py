import tensorflow as tf


def cloning_loss(chance):
    return -tf.reduce_mean(tf.math.log(chance))


def cql_penalty(all_q, taken_q):
    return tf.reduce_logsumexp(all_q, axis=1) - taken_q
