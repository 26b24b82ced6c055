"""What a loaded agent has to do with the files of the run that it comes from."""

from pathlib import Path
from typing import Any

from rlnb.backend.atomic_write import earlier_versions
from rlnb.memory import disk
from rlnb.memory.storage import Storage
from rlnb.training.run import Run


def replay_digest(run: Run) -> str | None:
    """For a checkpoint's header. By it, `load` knows whether the replay file has changed since."""
    for replay in run.replays.values():
        if replay.memory.path:
            return disk.digest(replay.memory.path)
    return None


def replay_file(header: dict[str, Any], checkpoint: Path) -> Path:
    """The file for a loaded agent's replay: the one that it had if it may, or else a new one."""
    path = Path(header["settings"]["replay_path"]).expanduser()
    if not path.exists():
        path = checkpoint.with_name(path.name)
    if not path.exists():
        return path
    # If another run has taken the file over, this one's steps are in a copy beside it.
    own = next((x for x in (path, *earlier_versions(path)) if _is_unchanged(x, header)), None)
    unchanged, path = own is not None, own or path
    left_out = header["replay_left_out"]
    if (unchanged or left_out) and disk.is_free(path.resolve()):
        return path
    spare = disk.spare_path(path)
    if unchanged and left_out:
        disk.copy(path, spare)
        if not _is_unchanged(path, header):  # its agent has trained meanwhile
            spare.unlink()
    return spare


def take_up(run: Run, header: dict[str, Any], checkpoint: Path) -> None:
    """To be called once the checkpoint has been restored into the run."""
    run.files.loaded_from(checkpoint, run.steps)
    if not run.replays:
        return
    memory = next(iter(run.replays.values())).memory
    storage = Storage.of(memory)
    if memory.path and _is_unchanged(memory.path, header):
        storage.inherited = False  # these are its own steps
    elif header["replay_left_out"]:
        storage.spare = not len(memory) and _has_new_file(run, header)
        if len(memory):
            then = f"It goes on with the {len(memory):,} steps now in {memory.path or 'memory='}."
        else:
            then = "Training will refill it for learning_starts steps before it updates again."
        run.files.missing_replay = (
            f"{checkpoint} is without its replay memory. {then} To go on exactly, load the newest "
            "periodic checkpoint, or one from save(path, replay=True)."
        )


def _is_unchanged(path: Path, header: dict[str, Any]) -> bool:
    """Whether the replay file holds just the steps that the agent had when it was saved."""
    saved = header.get("replay_digest")
    return saved is not None and disk.digest(path) == saved


def _has_new_file(run: Run, header: dict[str, Any]) -> bool:
    return getattr(run.settings, "replay_path", None) != header["settings"].get("replay_path")
