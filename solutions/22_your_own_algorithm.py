import tensorflow as tf

import rlnb
from rlnb import core, maths


def expected_value(next_q, epsilon):
    best, average = tf.reduce_max(next_q, axis=1), tf.reduce_mean(next_q, axis=1)
    return (1 - epsilon) * best + epsilon * average


class OnlineQ(rlnb.Agent):
    def build(self):
        self.network = rlnb.Network(self, self.n_actions)
        self.descent = rlnb.Descent(self, self.network)

    def act(self, percept, state, random, explore):
        best = maths.greedy(self.network(percept.observation), None)
        other = maths.random_action(random, best.shape[0], self.n_actions, None)
        return tf.where(random.uniform(best.shape) < 0.3 * explore, other, best)

    def loss(self, batch):
        next_value = tf.reduce_max(self.network(batch.next_observation), axis=1)
        target = batch.reward + self.config.gamma * (1 - batch.terminated) * next_value
        q = maths.pick(self.network(batch.observation), batch.action)
        return tf.reduce_mean(maths.squared(tf.stop_gradient(target) - q))

    def update(self, rollout, random):
        return self.descent.step(self.loss, rollout.transitions())

    def appraise(self, percept, state):
        q = self.network(percept.observation)
        return core.Appraisal(value=tf.reduce_max(q, axis=1), q=q)
