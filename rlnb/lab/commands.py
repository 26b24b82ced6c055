"""What the user does on the page. Each command is a method here, which calls the dashboard's verbs.

The agents may be busy when a command comes, so most of them only queue a job.
"""

import functools

from rlnb.lab import subjects
from rlnb.lab.curves import furthest
from rlnb.lab.dashboard import Dashboard
from rlnb.lab.steering import Job
from rlnb.lab.toolbar import OWN_BREAKPOINT


class Commands:
    def __init__(self, board: Dashboard) -> None:
        self._board = board
        self._at_once: dict[str, Job] = {
            "pause": board.ask_to_pause,
            "tick": self._tick,
            "set": board.change,
            "tab": self._open_tab,
        }
        self._in_turn: dict[str, Job] = {
            "start": board.start,
            "step": board.step,
            "fork": board.fork,
            "select": self._select,
            "reset": board.reset,
            "drop": self._drop,
            "undo": board.undo,
            "clear_memory": board.clear_memory,
            "save": board.save,
            "paint": board.paint,
            "rewind": self._rewind,
            "step_there": board.step_there,
            "branch": board.branch,
            "now": lambda: board.select(board.agent),
            "advise": board.ask_for_advice,
            "try_advice": board.try_advice,
            "worst_episodes": board.worst_episodes,
            "episode": board.episode_list.show,
            "speed": board.limit_speed,
            "breakpoint": self._set_breakpoint,
            "panels": self._choose_panels,
            "dismiss": lambda: board.screen.say(""),
        }

    def obey(self, command: str, **arguments: object) -> None:
        if command in self._at_once:
            self._at_once[command](**arguments)
        else:
            self._board.queue(functools.partial(self._in_turn[command], **arguments))

    def _tick(self) -> None:
        try:
            self._board.tick()
        finally:
            self._board.screen.channel.send("ticked")  # the page waits for this to send the next

    def _open_tab(self, name: str) -> None:
        self._board.screen.open_tab(name)
        self._board.queue(self._board.screen.draw_open_tab)

    def _select(self, key: str) -> None:
        subject = self._board.roster.find(key)
        if subject is not None and subject in self._board.agents:
            self._board.select(subject)

    def _drop(self, key: str) -> None:
        """A second click, made before the page heard of the first, must not take off another."""
        if subjects.key_of(self._board.agent) == key:
            self._board.drop()

    def _rewind(self, key: str, step: int) -> None:
        subject = self._board.roster.find(key)
        if subject is None:
            return
        if step >= subject.steps and subject in self._board.agents:
            self._board.select(subject)
        else:
            self._board.rewind(min(step, subject.steps), subject)

    def _set_breakpoint(self, name: str) -> None:
        if name != OWN_BREAKPOINT:
            self._board.pause_when(name or None)

    def _choose_panels(self, names: list[str]) -> None:
        self._board.screen.curves.choose(furthest(self._board.roster), names)
        self._board.screen.draw_agents()
