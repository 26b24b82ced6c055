"""Variables are saved, forked and rewound wherever on the agent they are kept."""

import collections
import dataclasses
import types

import numpy as np
import pytest
from helpers import small_dqn, train

import rlnb
from rlnb import core
from rlnb.backend.frameworks import keras, tf
from rlnb.backend.state import variables_of
from rlnb.records import checkpoint

ENDLESS = "rlnb/ProbeTruncation-v0"
Pair = collections.namedtuple("Pair", "count label")


class Holder:
    def __init__(self, agent):
        self.agent, self.count, self.step = agent, core.variable(0.0), 1.0


class Slotted:
    __slots__ = ("count",)

    def __init__(self):
        self.count = core.variable(0.0)


@dataclasses.dataclass(frozen=True)
class Frozen:
    count: tf.Variable


class CountLayer(keras.layers.Layer):
    def __init__(self, **keywords):
        super().__init__(**keywords)
        self.count = self.add_weight(shape=(), initializer="zeros", trainable=False)


class Keeper(rlnb.Agent):
    def __init__(self, *arguments, **keywords):
        self.given = Holder(self)
        self.given_layer = CountLayer()
        super().__init__(*arguments, **keywords)

    def build(self):
        self.own = Holder(self)
        self.slotted = Slotted()
        self.frozen = Frozen(core.variable(0.0))
        self.pair = Pair(core.variable(0.0), "a")
        self.ordered = collections.OrderedDict(count=core.variable(0.0))
        self.queue = collections.deque([types.SimpleNamespace(count=core.variable(0.0))])
        self.layer = CountLayer()
        self.of_keras = keras.Variable(0.0)
        self.count, self._count = core.variable(0.0), core.variable(0.0)

    def counts(self):
        holders = self.given, self.given_layer, self.own, self.slotted, self.frozen, self.pair
        direct = [self.ordered["count"], self.of_keras, self.count, self._count]
        return [x.count for x in (*holders, self.queue[0], self.layer)] + direct

    def act(self, percept, state, random, explore):
        return tf.zeros(percept.reward.shape, tf.int64)

    def update(self, rollout, random):
        for count in self.counts():
            count.assign_add(self.own.step)


def counted(agent):
    return {float(count.numpy()) for count in agent.counts()}


def test_they_are_saved_forked_stepped_and_rewound(tmp_path):
    agent = train(Keeper(ENDLESS), 100)
    agent.save(tmp_path / "a.rlnb")
    assert counted(rlnb.load(tmp_path / "a.rlnb", cls=Keeper)) == {100}

    agent.own.step = 2.0
    fork = train(agent.fork(), 10)
    assert (counted(agent), counted(fork)) == ({100}, {120})
    assert fork.own.agent is fork.given.agent is fork

    agent.step()
    earlier = agent.rewind(40)
    assert (counted(agent), counted(earlier), earlier.own.step) == ({102}, {40}, 1)


def test_a_checkpoint_from_before_they_were_saved_still_loads(tmp_path):
    agent = Keeper(ENDLESS)
    agent._count.assign(7.0)
    agent.save(path := tmp_path / "a.rlnb")
    header, arrays = checkpoint.read(path)
    kept = ("state/count", "state/clock/", "state/loop/", "history/")
    arrays = {k: np.array(x) for k, x in arrays.items() if k.startswith(kept) and k[-1] != "~"}

    checkpoint.write(tmp_path / "damaged.rlnb", header, arrays)
    with pytest.raises(ValueError, match="absent in the file"):
        rlnb.load(tmp_path / "damaged.rlnb", cls=Keeper)
    checkpoint.write(tmp_path / "old.rlnb", header | {"version": 2}, arrays)
    assert counted(rlnb.load(tmp_path / "old.rlnb", cls=Keeper)) == {0, 7}


def test_referring_to_the_agents_own_state_moves_no_path_and_forks_along():
    agent = small_dqn()
    paths = list(variables_of(agent))
    agent.notes = types.SimpleNamespace(model=agent.model, network=agent.network)
    assert list(variables_of(agent)) == paths
    fork = agent.fork()
    assert fork.notes.model is fork.model
    assert fork.notes.network is fork.network
