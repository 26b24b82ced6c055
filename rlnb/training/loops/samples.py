"""The real steps that a loop hands back with its progress, to measure a network's health on."""

from optree import tree_map

from rlnb.memory.rollout import Rollout
from rlnb.parts.network import Network
from rlnb.parts.part import parts_in
from rlnb.parts.replay import Replay
from rlnb.parts.tables import QTable
from rlnb.training.loops.learner import Learner

SAMPLE_SIZE = 64  # steps
FEWEST_STEPS = 16  # that say anything of a network


def measured_networks(learner: Learner) -> list[Network]:
    """The networks that the agent trains. A table has no units, and is not among them."""
    networks = [x for x in parts_in(learner.algorithm, Network) if not isinstance(x, QTable)]
    return [network for network in networks if network.is_trained] or networks


def needs_rollouts(learner: Learner, n_envs: int) -> bool:
    """Whether they are the place to find such steps. A replay memory is a better one."""
    is_enough = learner.algorithm.rollout_length * n_envs >= FEWEST_STEPS
    has_replay = bool(parts_in(learner.algorithm, Replay))
    return is_enough and not has_replay and bool(measured_networks(learner))


def thinned(learner: Learner, rollout: Rollout) -> Rollout:
    """Every few steps of a long rollout, so that little has to leave a compiled program."""
    length, n_envs = rollout.valid.shape
    width = min(n_envs, SAMPLE_SIZE)
    wanted = SAMPLE_SIZE
    if learner.algorithm.whole_episodes:  # which may be nearly all padding
        wanted *= 16
    stride = max(1, length * width // wanted)
    return tree_map(lambda x: x[::stride, :width], rollout._replace(info=None, next_info=None))
