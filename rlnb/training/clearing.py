"""`clear_memory`: the agent forgets its stored steps, and keeps what it has learned."""

from rlnb.backend.frameworks import tf
from rlnb.backend.interrupts import deferred_interrupt
from rlnb.parts.memory import Memory
from rlnb.parts.part import parts_in
from rlnb.records.history import CLEARED
from rlnb.training.run import Run


def clear_memory(run: Run) -> None:
    """Empty all of the agent's memories, or else none of them."""
    with run.lock, deferred_interrupt():
        if run.closed:
            raise RuntimeError("This agent is closed. Clear the memory of a copy: agent.fork().")
        memories = parts_in(run.agent, Memory)
        if not memories:
            raise ValueError(f"{run.name} keeps no old steps, so it has no memory to clear.")
        for memory in memories:
            if reason := memory.why_not_clear():
                raise ValueError(reason)

        # Otherwise half a rollout, or a window, would bring old steps into the new memory.
        run.restart_episodes()
        held = sum(memory.held() for memory in memories)
        with tf.device(run.device):
            for memory in memories:
                memory.clear()
        run.history.record_change(run.steps, CLEARED, held, 0)
