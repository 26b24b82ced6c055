"""Replay for a recurrent network, as in R2D2 (Kapturowski et al. 2019).

What a recurrent network makes of an observation depends on the steps before it. So:
    keep with each transition the state that the network had as it acted
    make a batch of a few stretches of consecutive transitions
    give each observation its past: the steps before it, from a stored state on
That state is stale, as the weights have moved since. So the past starts with a *burn-in*: a few
more steps, which bring the state up to date and get no loss of their own.

Each row of a batch is still one transition, and so DQN's target and loss need no change.
"""

import math
from collections.abc import Mapping

import rlnb
from rlnb import core
from rlnb.core import Batch, Nest, Random, Rollout, Sequences, Tensor, setting, tf

FEWEST_STRETCHES = 8  # in a preset's batch, as the steps of one stretch are much alike


class RecurrentReplay(core.Replay):
    """Its batches' observations are `core.Recalled`, which a `core.RecurrentNetwork` takes."""

    class Settings(core.RecurrentNetwork.Settings):
        sequence_length = setting(
            16,
            "With recurrent layers, the consecutive transitions in each stretch of a batch.",
            low=1,
            in_use=lambda config: bool(config.recurrent),
        )
        burn_in = setting(
            8,
            "The steps before a stretch that bring the stored recurrent state up to date.",
            in_use=lambda config: bool(config.recurrent),
        )

        @classmethod
        def adapt_preset(cls, preset: Nest, given: Nest, python_task: bool) -> Nest:
            """A batch has several stretches, if the memory has room for them."""
            changes, chosen = super().adapt_preset(preset, given, python_task), preset | given
            length, room = chosen["sequence_length"], chosen["buffer_size"]
            if chosen["recurrent"]:
                wanted = max(preset["batch_size"], FEWEST_STRETCHES * length)
                changes["batch_size"] = min(wanted, max(64, room))
            return changes

        def check(self: Nest) -> None:
            super().check()
            span = self.burn_in + self.sequence_length
            if self.recurrent and span > getattr(self, "buffer_size", span):
                raise ValueError(
                    f"burn_in and sequence_length come to {span:,} steps, which is more than "
                    f"buffer_size ({self.buffer_size:,}): lower them or raise that."
                )

    def __init__(self, agent: rlnb.Agent, network: core.Network) -> None:
        if not isinstance(network, core.RecurrentNetwork):
            raise TypeError(
                "A RecurrentReplay stores the state of a RecurrentNetwork: give it one."
            )
        self.network = network
        super().__init__(agent, extras={"state": ((network.state_size,), "float32")})

    def add(self, rollout: Rollout, extras: Mapping[str, Tensor] | None = None) -> None:
        if rollout.valid.shape[0]:  # it is empty when the agent learns offline
            state = self.network.packed(rollout.state, rollout.episode_start)
            super().add(rollout, {"state": state, **(extras or {})})

    def stored_state(self, extras: Nest) -> Nest:
        return self.network.unpacked(extras["state"])

    def draw(self, random: Random, batch_size: int) -> Batch:
        config = self.config
        length, burn_in = config.sequence_length, config.burn_in
        n = math.ceil(batch_size / length)

        # Draw a step for each of n stretches, with all that it could need on either side.
        drawn = burn_in + length - 1  # its time in the sequence
        steps = self.sample_sequences(random, length + config.td_steps - 1, drawn, n)
        real = tf.cast(steps.valid, tf.int64)
        first_real = drawn - tf.reduce_sum(real[:drawn], axis=0)
        last_real = drawn + tf.reduce_sum(real[drawn + 1 :], axis=0)

        # The drawn step lies anywhere in its stretch, which is then cut to fit its episode.
        start = drawn - random.integers([n], length)
        first = tf.maximum(start, first_real)
        last = tf.minimum(start + length - 1, last_real)
        time, column = _rows(first, last, drawn, batch_size)
        batch = self.transitions_at(_at(steps.position, time, column))

        # Give each observation its past, and say where in that past it is.
        begin = tf.maximum(first - burn_in, first_real)
        state, past = self._past(steps, begin)
        now = time - tf.gather(begin, column)
        later = now + tf.cast(batch.steps, tf.int64)
        shorter = tf.nest.map_structure(lambda x: x[: burn_in + length], past)  # all `now` needs
        return batch._replace(
            observation=core.Recalled(batch.observation, shorter, state, now * n + column),
            next_observation=core.Recalled(batch.next_observation, past, state, later * n + column),
            weight=tf.gather(steps.weight[drawn], column),
        )

    def _past(self, steps: Sequences, begin: Tensor) -> tuple[Nest, Nest]:
        """The state that each column had at the time `begin`, and its observations from then on."""
        config, columns = self.config, tf.range(begin.shape[0], dtype=tf.int64)
        count = config.burn_in + config.sequence_length + config.td_steps - 1
        times = begin + tf.range(count, dtype=tf.int64)[:, None]
        times = tf.minimum(times, steps.valid.shape[0] - 1)  # no row needs what lies past that

        def observations(seen: Tensor, next_seen: Tensor) -> Tensor:
            # Those that the steps led to, so that an episode's real last one is among them.
            return tf.concat([_at(seen, times[:1], columns), _at(next_seen, times, columns)], 0)

        past = tf.nest.map_structure(observations, steps.observation, steps.next_observation)
        extras = tf.nest.map_structure(lambda x: _at(x, begin, columns), steps.extras)
        return self.stored_state(extras), past


def _rows(first: Tensor, last: Tensor, drawn: int, batch_size: int) -> tuple[Tensor, Tensor]:
    """The time and the column of each row of a batch, for stretches from `first` to `last`.

    The stretches take turns. Each starts at its drawn step, and goes round again if it is short.
    So every stored step is as likely to be a row as in DQN, however long its episode is.
    """
    row, n = tf.range(batch_size, dtype=tf.int64), first.shape[0]
    turn, column = row // n, row % n
    first, last = tf.gather(first, column), tf.gather(last, column)
    return first + (drawn - first + turn) % (last - first + 1), column


def _at(values: Tensor, time: Tensor, column: Tensor) -> Tensor:
    """values[time, column], for each pair."""
    return tf.gather(core.merge_time(values), time * values.shape[1] + column)
