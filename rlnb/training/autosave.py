"""The files that training writes into `save_dir`."""

from pathlib import Path

from rlnb.backend.atomic_write import earlier_name
from rlnb.records import checkpoint
from rlnb.records.large_checkpoints import drop_replay
from rlnb.records.save_dir import BEST, CURVES, periodic_name
from rlnb.training.run import Run


def save_best(run: Run, afresh: bool) -> None:
    """`afresh` says that the earlier best was for another task or objective, and is to be kept."""
    with run.files.folder(run.settings.save_dir) as folder:
        best = folder / BEST
        if afresh and best.exists():
            best.rename(earlier_name(best))
        run.agent.save(best, replay=False)


def save_periodic(run: Run) -> None:
    """A whole checkpoint, the history and the curves. Only the newest checkpoint keeps a replay."""
    name, files = periodic_name(run.steps), run.files
    with files.folder(run.settings.save_dir) as folder:
        run.agent.save(folder / name, replay=True)
        if run.replays:
            files.with_replay.add(name)
        # Only now, so that there is a whole checkpoint whenever the process is killed.
        for older in sorted(files.with_replay - {name}):
            if (folder / older).exists():
                drop_replay(folder / older, run.replays)
                files.with_replay.remove(older)
        if not (folder / BEST).exists():
            _write_inherited_best(run, folder / BEST)
        run.history.to_csv(folder)
        run.agent.plot().savefig(folder / CURVES)
    files.saved_at = run.steps


def save_at_the_end(run: Run) -> None:
    """Where `learn` stops, so that the folder holds all of the run."""
    if run.settings.save_dir and run.files.saved_at != run.steps and not run.closed:
        save_periodic(run)


def _write_inherited_best(run: Run, path: Path) -> None:
    """A loaded or forked agent has a best from before, which it may never beat."""
    if run.best is None:
        return
    header, arrays = run.best
    settings = header["settings"] | {"save_dir": run.settings.save_dir}
    header = header | {"settings": settings}
    own_best = {f"best/{name}": array for name, array in arrays.items()}
    checkpoint.write(path, header | {"best": header}, arrays | own_best)
