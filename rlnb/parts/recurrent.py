"""Networks with recurrent layers, for algorithms that learn from replay."""

import math
from collections.abc import Callable
from typing import Any

from optree import tree_map

from rlnb.backend.checks import check_argument, sizes
from rlnb.backend.flow import where_rows
from rlnb.backend.frameworks import Nest, Tensor, keras, tf
from rlnb.envs.interface import Percept
from rlnb.memory.rollout import Recalled, merge_time
from rlnb.models.custom import check_outputs
from rlnb.models.defaults import Layout, dense_stack, dueling_head, output_layer, recurrent_model
from rlnb.models.recurrent import CELLS
from rlnb.parts import settings
from rlnb.parts.action_values import QNetwork, count_actions
from rlnb.parts.context import HasContext
from rlnb.parts.network import Network
from rlnb.parts.part import Part
from rlnb.parts.settings import setting


class RecurrentNetwork(Network):
    """A `Network` with recurrent layers before its last hidden layer.

    Call it on observations with their pasts: those that `recall` gives, or those of a batch from
    a `RecurrentReplay`. It moves its own state on at each step that the agent takes.
    The agent's `model=` takes the place of the layers before the recurrent ones.
    """

    class Settings(settings.Settings):
        # fmt: off
        recurrent = setting((),
            "The sizes of stacked recurrent layers; one number for one.",
            check=sizes, kind="fixed", role="layers")
        cell = setting("lstm",
            "Their kind: 'lstm', or 'elman' for plain tanh units with Xavier's first weights.",
            choices=("lstm", "elman"), kind="fixed")
        # fmt: on

    _shape: tuple[int, ...]

    def __init__(self, agent: HasContext, outputs: int | tuple[int, ...], **given: Any) -> None:
        Part.__init__(self, agent, **given)
        self._shape = check_argument("outputs", outputs, sizes)
        self._hold(self._make_model(self._plain_head), "recurrent")

    def _plain_head(self, x: Tensor, last: Layout) -> Tensor:
        return output_layer(math.prod(self._shape), "outputs")(dense_stack(x, last))

    def _make_model(self, head: Callable[[Tensor, Layout], Tensor]) -> keras.Model:
        config, space, layout = self.config, self._context.window.space, self._context.layout
        if not config.recurrent:
            raise ValueError(f"A {type(self).__name__} needs sizes, as in recurrent=32.")
        if (own := self._context.models.claim()) is not None:
            check_outputs(own, space, {"the features for the recurrent layers": None})
        model = recurrent_model(space, layout, own, config.recurrent, config.cell, head)
        first = next(x for x in model.layers if isinstance(x, CELLS[config.cell]))
        if own is not None and first.kernel.shape[0] == (width := math.prod(self._shape)):
            raise ValueError(
                f"With recurrent layers, model= is to give them features, but it gives {width} "
                "numbers, just as the whole network does. Leave its last layer out, or widen it."
            )
        return model

    def recall(self, percept: Percept, state: Nest) -> Recalled:
        """The percept's observation, with the state that sums up its episode so far."""
        start = percept.episode_start
        cleared = where_rows(start, self._blank(start.shape[0]), self._own(state))
        one_step = tree_map(lambda x: x[None], percept.observation)
        return Recalled(percept.observation, one_step, cleared, None)

    def __call__(self, observation: Nest, action: Tensor = None, *, training: bool = False) -> Nest:
        if action is not None or not isinstance(observation, Recalled):
            raise TypeError(
                "A recurrent network takes just an observation with its past. In act, give it "
                "self.network.recall(percept, state). In a loss, give it batch.observation or "
                "batch.next_observation, as a RecurrentReplay draws them."
            )
        outputs, _ = self._unroll(observation, training)
        if observation.row is not None:
            outputs = tf.gather(outputs, observation.row)
        return tf.reshape(outputs, [-1, *self._shape])

    def initial_state(self, n: int) -> dict[str, Nest]:
        return {} if self._follows else self._blank(n)

    def remember(self, percept: Percept, state: Nest) -> dict[str, Nest]:
        if self._follows:
            return {}
        return {self.config.cell: self._unroll(self.recall(percept, state))[1]}

    # ---- For a replay, which keeps the state as one row of numbers ----

    @property
    def state_size(self) -> int:
        return sum(self._widths())

    def packed(self, state: Nest, episode_start: Tensor) -> Tensor:
        """Its part of an agent's state, as one tensor that is 0 where an episode starts."""
        return tf.where(episode_start[..., None], 0.0, tf.concat(state[self.config.cell], -1))

    def unpacked(self, packed: Tensor) -> dict[str, Nest]:
        return {self.config.cell: tf.split(packed, self._widths(), -1)}

    # ---- Internals ----

    def _widths(self) -> list[int]:
        return [CELLS[self.config.cell].parts * units for units in self.config.recurrent]

    def _blank(self, n: int) -> dict[str, Nest]:
        return {self.config.cell: [tf.zeros([n, width]) for width in self._widths()]}

    def _own(self, state: Nest) -> dict[str, Nest]:
        return {self.config.cell: state[self.config.cell]}

    def _unroll(self, recalled: Recalled, training: bool = False) -> tuple[Tensor, Nest]:
        """The outputs at each step of the past, [time × sequence, ...], and the last state."""
        past = merge_time(recalled.past)
        goes_on = tf.zeros([tf.nest.flatten(past)[0].shape[0], 1])  # a past is of one episode
        return self.run_model(past, goes_on, recalled.state[self.config.cell], training=training)

    def _other_inputs(self) -> list[Nest]:
        """Whether an episode starts, and the states."""
        return [keras.Input((1,)), [keras.Input((width,)) for width in self._widths()]]


class RecurrentQNetwork(RecurrentNetwork, QNetwork):
    """Gives [batch, actions]. With `dueling`, that is made of a value and advantages."""

    def __init__(
        self, agent: HasContext, *, dueling: bool = False, separate_streams: bool = True
    ) -> None:
        Part.__init__(self, agent)
        n = count_actions(self._context)
        self._shape = (n,)

        def streams(x: Tensor, last: Layout) -> Tensor:
            return dueling_head(x, n, last, separate_streams)

        model = self._make_model(streams if dueling else self._plain_head)
        self._hold(model, ("recurrent", dueling, separate_streams))

    def _input(self, percept: Percept, state: Nest) -> Nest:
        return self.recall(percept, state)
