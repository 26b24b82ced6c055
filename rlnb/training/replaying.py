"""Shows a recorded episode, by taking its actions again in environments that draw."""

import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from gymnasium import spaces

from rlnb.adapters.tap import Tap
from rlnb.envs.interface import Envs
from rlnb.parts.part import Appraisal
from rlnb.records.steps import Steps
from rlnb.training.recorder import Recorder, Round, checksum
from rlnb.views.playback import Playback, no_screen

Reopen = Callable[[int, Tap], AbstractContextManager[Envs]]  # so many environments, which draw


class Replayer:
    """It needs no agent, so an episode stays what it was however the agent trains on."""

    def __init__(self, recorder: Recorder, reopen: Reopen) -> None:
        task = recorder.task
        self._name = task.name
        self._fps = task.fps
        self._actions = task.actions
        self._action_names = task.action_names
        self._rounds = recorder.rounds
        self._options = recorder.options
        self._has_terms = bool(recorder.weights)
        self._reopen: Reopen | None = reopen

    def __getstate__(self) -> dict[str, Any]:
        """A pickle does not hold the task, so its episodes are shown without pictures."""
        return vars(self) | {"_reopen": None}

    def playback(self, episode: int, steps: Steps) -> Playback:
        """`steps` are those of this episode."""
        played = next(x for x in reversed(self._rounds) if x.first <= episode)
        row = episode - played.first
        playback = Playback(self._fps, self._action_names)
        playback.recorded = steps
        table = steps.table
        playback.cut = not table[["terminated", "truncated"]].iloc[-1].any()

        columns = ["value"] if "value" in table else [], steps.q, steps.probabilities
        values, q, probabilities = (table[x].to_numpy() if x else None for x in columns)
        for t, reward in enumerate(table["reward"]):
            action = played.actions[t][row]
            scored = self._actions.scored(action)
            appraisal = Appraisal(
                None if values is None else values[t, 0],
                None if q is None else q[t],
                None if probabilities is None else probabilities[t],
            )
            chosen = scored[0] if isinstance(self._actions.space, spaces.Discrete) else action
            playback.add_step(chosen, scored, appraisal, None, [])
            playback.add_reward(reward)
        self._draw(playback, played, row)
        return playback

    def _draw(self, playback: Playback, played: Round, row: int) -> None:
        """Add the pictures, if the task draws any and goes as it did before."""
        if self._reopen is None:
            return
        # The whole round is played again, as its environments may share their random numbers.
        tap = Tap(self._options[played.first :], shown=row, one_episode=True)
        with no_screen(), self._reopen(played.width, tap) as envs:
            envs.reset(played.seed)
            for t in range(playback.length):
                playback.capture(envs.render, t)
                if not playback.frames:
                    return
                outcome, _ = envs.step(np.array(played.actions[t]))
                if checksum(outcome, self._has_terms) != played.checksums[t]:
                    playback.frames.clear()
                    warnings.warn(
                        f"At step {t}, {self._name} did not go as it had gone before, so the "
                        "episode is shown without pictures. The task has changed since, or does "
                        "not follow its seed.",
                        stacklevel=4,
                    )
                    return
