"""An agent's replay memory: where it lives, and what becomes of it in forks and checkpoints."""

from pathlib import Path
from typing import Any

from optree import tree_leaves

from rlnb.agents.value_based import ValueBased, ValueSettings
from rlnb.loops.settings import Settings, setting, settings_class
from rlnb.memory.bridge import Bridge
from rlnb.memory.disk import is_free, spare_path
from rlnb.memory.layout import Layout
from rlnb.memory.replay import ReplayMemory
from rlnb.memory.ring import Ring
from rlnb.runtime.backend import Tensor
from rlnb.runtime.checks import COUNT, FRACTION, Number, flag, optional_path
from rlnb.runtime.state import paths_of


def _memory(value: Any) -> Any:
    cls = value if isinstance(value, type) else type(value)
    if value is not None and not issubclass(cls, ReplayMemory):
        raise ValueError("an rlnb.ReplayMemory, a subclass of that, or None")
    return value


@settings_class
class ReplaySettings(ValueSettings):
    # fmt: off
    learning_starts: Any = setting(1000, "scalar", Number(whole=True),
        "Steps of the rollout policy that fill the memory before the first update.")
    train_freq: int = setting(4, "shape", COUNT, "Steps of each environment in each iteration.")
    batch_size: int = setting(64, "shape", COUNT, "Transitions in each update.")
    buffer_size: int = setting(100_000, "fixed", COUNT, "Transitions that the memory holds.")
    td_steps: int = setting(1, "switch", COUNT, "Real rewards in a target before it bootstraps.")
    prioritized: bool = setting(False, "fixed", flag,
        "Replay transitions with large TD errors more often.")
    priority_alpha: Any = setting(0.6, "scalar", FRACTION,
        "How much the TD error counts in that: 0 is uniform, and 1 in proportion.")
    priority_beta: Any = setting(0.5, "scalar", FRACTION,
        "How much of the resulting bias the loss's weights undo: 1 is all.")
    replay_path: str | None = setting(None, "fixed", optional_path,
        "An HDF5 file to keep the memory in. One that exists is reopened.")
    memory: Any = setting(None, "fixed", _memory,
        "A ReplayMemory, or your subclass of it, to use in place of the built-in memory.")
    # fmt: on

    def check(self) -> None:
        super().check()
        needs = {
            "batch_size": self.batch_size,
            "train_freq × n_envs": self.train_freq * self.n_envs,
        }
        for name, size in needs.items():
            if size > self.buffer_size:
                raise ValueError(
                    f"{name} ({size}) is larger than buffer_size ({self.buffer_size}): "
                    "lower the one or raise the other."
                )


class Replaying(ValueBased):
    """`_memory` has the tensor methods that `update` calls, and `memory` is the same for users."""

    _config: ReplaySettings
    _memory: Ring | Bridge

    @property
    def memory(self) -> ReplayMemory:
        """The replay memory, to look inside, sample or add to."""
        return self._users_memory

    @property
    def rollout_length(self) -> int:
        return self.config.train_freq

    def on_restart(self) -> None:
        self._memory.end_episodes()

    def close(self) -> None:
        super().close()
        if self._owns_memory:
            self.memory.close()

    def _warming_up(self) -> Tensor:
        return self.steps < self.config.learning_starts

    def _before_advancing(self) -> None:
        super()._before_advancing()
        if self.memory._added and isinstance(self._memory, Ring):
            self._memory.end_episodes()  # the user's steps do not lead to the agent's next
            self.memory._added = False

    def _why_python(self) -> str | None:
        if self._config.memory is not None:
            return "its memory is a Python object"
        return "its replay is on disk" if self._config.replay_path else None

    # ---- Construction ----

    def _fit_preset(self, values: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
        if isinstance(memory := given.get("memory"), ReplayMemory):
            own = memory._layout.settings()
            values = self._fit_preset(values, {"n_envs": own["n_envs"]} | given | {"memory": None})
            return values | own
        # With another number of environments, keep the preset's updates for each step.
        steps = values["train_freq"] * values["n_envs"]
        return values | {"train_freq": max(1, steps // given.get("n_envs", values["n_envs"]))}

    def _build(self) -> None:
        config, task = self.config, self._task
        layout = Layout(
            self._window, config.buffer_size, config.n_envs, task.has_mask, config.prioritized
        )
        self._owns_memory = not isinstance(config.memory, ReplayMemory)
        if not self._why_python():
            self._memory = Ring.in_tensors(layout._replace(gaps=task.has_gaps))
            self._users_memory = ReplayMemory._view_of(
                self._memory, self._seed_for("memory"), self._lock
            )
            return
        self._users_memory = config.memory
        if self._owns_memory:
            self._users_memory = (config.memory or ReplayMemory)(
                self.observation_space,
                self.action_space,
                config.buffer_size,
                history_sizes=config.history_sizes,
                prioritized=config.prioritized,
                path=config.replay_path,
                n_envs=config.n_envs,
                action_masks=task.has_mask,
                seed=self._seed_for("memory"),
            )
        elif wrong := self.memory._layout.differences(layout):
            raise ValueError(f"The memory does not fit this agent: it has {wrong}.")
        elif config.replay_path and self.memory.path != Path(config.replay_path).resolve():
            raise ValueError("Give memory= or replay_path=, not both: a memory has its own path=.")
        self._memory = Bridge(self.memory)
        self._memory.end_episodes()

    def _traced_settings(self) -> dict[str, Any]:
        return super()._traced_settings() | {"memory": bool(self._why_python()), "replay_path": ""}

    # ---- Forks and checkpoints ----

    def _twin(self, config: Settings, lock: Any = None) -> Any:
        path = self.memory.path and spare_path(self.memory.path)
        own = None if self.config.memory is None else self.memory._empty_copy(path)
        twin = super()._twin(config.replace(memory=own, replay_path=path), lock)
        twin._owns_memory = twin.memory._spare = True
        return twin

    def _replay_on_disk(self) -> bool:
        return self.memory.path is not None

    def _holds_replay(self) -> bool:
        return len(self.memory) > 0

    def _stored_state(self, replay: bool) -> dict[str, Any]:
        state = super()._stored_state(replay)
        if replay and isinstance(self._memory, Bridge):
            del state["memory/number"]
            columns = {"memory": self.memory._ring().columns()}
            state |= zip(tree_leaves(paths_of(columns)), tree_leaves(columns), strict=True)
        return state

    @classmethod
    def _settings_to_load(
        cls, saved: dict[str, Any], file: Path, has_replay: bool
    ) -> dict[str, Any]:
        """Reopen the replay file if it is there and free. Never write over it, nor far afield."""
        if not saved["replay_path"] or isinstance(saved["memory"], ReplayMemory):
            return saved | {"replay_path": None}
        path = Path(saved["replay_path"]).expanduser()
        if not path.exists():
            path = file.with_name(path.name)
        if path.exists() and (has_replay or not is_free(path.resolve())):
            path = spare_path(path)
        return saved | {"replay_path": str(path)}
