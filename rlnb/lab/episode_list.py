"""The dashboard's tab of episodes: some are played and recorded, and listed from the worst."""

from rlnb.backend.quiet import no_warnings
from rlnb.core.agent import Agent
from rlnb.lab.channel import Channel
from rlnb.training.episodes import Episodes
from rlnb.views import markup
from rlnb.views.figure import png_of
from rlnb.views.markup import encoded

_ROWS = 20


class EpisodeList:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._played: Episodes | None = None
        self._title = ""

    def play(self, agent: Agent, name: str, episodes: int | None) -> Episodes:
        """Evaluate the agent that has this name, and show its worst episode."""
        self._channel.show("episodes", {"title": "Playing and recording episodes…"})
        try:
            with no_warnings():  # the title says if any were cut off
                self._played = agent.evaluate(episodes, record=True)
        except BaseException:
            self.forget()
            raise
        self._title = f"{name.capitalize()}, at step {agent.steps:,}. {self._played!r}."
        self.show(int(self._played.worst(1).index[0]))
        return self._played

    def show(self, episode: int) -> None:
        """Play one of the listed episodes again, beside its numbers along time."""
        if self._played is None:
            return
        worst = self._played.worst(_ROWS)
        rows = [[markup.number(cell) for cell in row] for row in worst.itertuples(index=False)]
        with no_warnings():  # one that cannot be played again is shown by its numbers alone
            playback = self._played.watch(episode)
        content = {
            "title": self._title,
            "columns": [str(name) for name in worst.columns],
            "rows": rows,
            "numbers": worst.index.tolist(),
            "shown": episode,
            "gif": encoded(playback.gif) if playback.frames else None,
            "plot": encoded(png_of(self._played.plot(episode))),
        }
        self._channel.show("episodes", content)

    def forget(self) -> None:
        self._played = None
        self._channel.show("episodes", None)
