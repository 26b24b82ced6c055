"""The dashboards that are open in this process, and the kernel's events that reach them all."""

import atexit
from typing import Protocol

from rlnb.views.cells import after_each_cell
from rlnb.views.page import on_idle_interrupt


class Board(Protocol):
    """What the registry needs of a dashboard."""

    @property
    def running(self) -> bool: ...

    def ask_to_pause(self) -> None: ...

    def catch_up(self) -> None: ...

    def shut_down(self) -> None: ...


boards: list[Board] = []


def add(board: Board) -> None:
    """Until it is removed, Interrupt pauses this dashboard, and it follows what cells do."""
    boards.append(board)
    on_idle_interrupt(pause_all)
    after_each_cell(catch_up_all)


def remove(board: Board) -> None:
    if board in boards:
        boards.remove(board)


def pause_all() -> None:
    for board in boards:
        board.ask_to_pause()


def pause_others(board: Board) -> None:
    """Pause every dashboard but this one, as only one trains at a time."""
    for other in boards:
        if other is not board and other.running:
            other.ask_to_pause()


def catch_up_all(*_: object) -> None:
    """Have each dashboard show what the cell that has just run did to its agents."""
    for board in boards:
        board.catch_up()


@atexit.register
def _stop_training() -> None:
    """Python would abort if a thread were inside TensorFlow as it shuts down."""
    for board in boards:
        board.shut_down()
