"""`rlnb.dashboard`: makes a dashboard, and has it replace those that it makes out of date."""

import sys

from rlnb.backend.checks import check_argument
from rlnb.core.agent import Agent
from rlnb.lab import registry
from rlnb.lab.commands import Commands
from rlnb.lab.dashboard import SPEED, Dashboard
from rlnb.lab.subjects import Subject
from rlnb.populations.population import Population
from rlnb.views.cells import running_cell


def dashboard(
    agent: Subject,
    *,
    speed: float | None = None,
    threaded: bool | None = None,
    panels: list[str] | None = None,
) -> Dashboard:
    """Controls and live curves for an agent or a population. Make it a cell's last line to show it.

    `speed` limits the steps a second, to give you time to steer. With `threaded=False`, the default
    on Colab, the browser drives the training and no thread is used. `panels` names the curves.
    """
    if not isinstance(agent, Agent | Population):
        raise TypeError(
            f"dashboard takes an agent, such as rlnb.DQN('CartPole-v1'); got {agent!r}."
        )
    speed = check_argument("speed", speed, SPEED)
    if threaded is None:
        threaded = "google.colab" not in sys.modules
    board = Dashboard(agent, speed, threaded, running_cell(), panels)
    board.screen.channel.listen(Commands(board).obey)
    for other in list(registry.boards):
        if isinstance(other, Dashboard):
            rerun = board.cell.repeats(other.cell)  # which replaces that cell's dashboard
            if rerun or agent in other.agents:
                board.take_over(other, rerun)
    registry.add(board)
    return board
