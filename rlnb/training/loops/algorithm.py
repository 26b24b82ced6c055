"""An algorithm, as a loop sees it. `rlnb.Agent` fits this protocol, and documents each member."""

from typing import ClassVar, Protocol

from rlnb.backend.flow import Figures
from rlnb.backend.frameworks import Nest, Tensor
from rlnb.envs.interface import Percept
from rlnb.maths.random import Random
from rlnb.memory.rollout import Rollout
from rlnb.parts.part import Appraisal


class Probe(Protocol):
    """Says which tensors the stepped loop is to compare before and after an update."""

    looks_twice: ClassVar[bool]

    def look_at_rollout(self, algorithm: "Algorithm", rollout: Rollout, /) -> Nest: ...

    def look_at_batch(self, algorithm: "Algorithm", /, *arguments: Nest) -> Nest: ...


class Algorithm(Protocol):
    """All that a loop may use of it. Its parts and variables are found among its attributes."""

    whole_episodes: bool
    acts_by_search: bool
    plays_both_seats: bool
    group_size: int
    learns_offline: bool

    @property
    def rollout_length(self) -> int: ...

    @property
    def step_view(self) -> Probe: ...

    def initial_state(self, n: int) -> dict[str, Nest]: ...

    def act(self, percept: Percept, state: Nest, random: Random, explore: bool) -> Nest: ...

    def update(self, rollout: Rollout, random: Random) -> Figures | None: ...

    def appraise(self, percept: Percept, state: Nest) -> Appraisal: ...

    def appraise_returns(self, percept: Percept, state: Nest) -> Tensor | None: ...

    def on_restart(self) -> None: ...

    def own_attributes(self) -> dict[str, object]: ...
