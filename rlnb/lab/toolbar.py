"""What the dashboard's buttons and menus need to know, to be on or off."""

from rlnb.core.agent import Agent
from rlnb.lab import subjects
from rlnb.lab.roster import Roster
from rlnb.lab.trainer import Trainer
from rlnb.training.inspecting import curve_names

_SPEEDS = 100, 1000, 3000, 10_000
_BREAKPOINTS = {
    "": "no breakpoint",
    "loss_jump": "pause if the loss jumps",
    "q_too_large": "pause if Q is too large",
    "first_reward": "pause at a reward",
}
OWN_BREAKPOINT = "own"  # stands for a function of the user's


def toolbar(roster: Roster, trainer: Trainer) -> dict[str, object]:
    subject = roster.selected
    past = None
    if roster.past is not None:
        past = {"name": roster.name(roster.past_of), "step": roster.past.steps}
    condition = trainer.condition
    return {
        "past": past,
        "isOneAgent": isinstance(subject, Agent),
        "canDrop": len(roster.agents) > 1,
        "hasMemory": subjects.has_memory(subject),
        "undoable": roster.undoable,
        "speed": trainer.speed or 0,
        "speeds": _speeds(trainer.speed),
        "breakpoint": OWN_BREAKPOINT if callable(condition) else condition or "",
        "breakpoints": _breakpoints(roster, trainer),
    }


def _speeds(speed: float | None) -> list[tuple[float, str]]:
    limits = sorted({*_SPEEDS, speed or _SPEEDS[0]})
    return [*((limit, f"{limit:,g} steps/s") for limit in limits), (0, "full speed")]


def _breakpoints(roster: Roster, trainer: Trainer) -> list[tuple[str, str]]:
    offered = dict(_BREAKPOINTS)
    if "mean_q" not in curve_names(subjects.run_of(roster.selected)):
        del offered["q_too_large"]
    if callable(trainer.condition):
        offered[OWN_BREAKPOINT] = "pause on your condition"
    return list(offered.items())
