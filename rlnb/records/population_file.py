"""A population's file: a zip archive of a JSON header, and a checkpoint for each member."""

import json
import os
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from rlnb.records.files import atomic_write

FORMAT, VERSION, HEADER = "rlnb population", 1, "population.json"
T = TypeVar("T")


def write(
    path: str | os.PathLike[str], labels: list[str], save: Callable[[int, Path], None]
) -> None:
    """`save(i, file)` writes the checkpoint of member i."""
    with (
        tempfile.TemporaryDirectory() as folder,
        atomic_write(path) as file,
        zipfile.ZipFile(file, "w") as archive,
    ):
        archive.writestr(
            HEADER, json.dumps({"format": FORMAT, "version": VERSION, "labels": labels})
        )
        for i in range(len(labels)):
            save(i, member := Path(folder, "member.rlnb"))
            archive.write(member, f"{i}.rlnb")


def read(path: str | os.PathLike[str], load: Callable[[str], T]) -> list[tuple[str, T]]:
    """Each member's label, and what `load` makes of its checkpoint."""
    with Path(path).expanduser().open("rb") as file, tempfile.TemporaryDirectory() as folder:
        try:
            with zipfile.ZipFile(file) as archive:
                header = json.loads(archive.read(HEADER))
                if header["format"] != FORMAT or not header["labels"]:
                    raise ValueError(f"its header is {header!r:.100}")
                labels = [str(label) for label in header["labels"]] * (header["version"] <= VERSION)
                files = [archive.extract(f"{i}.rlnb", folder) for i in range(len(labels))]
        except (MemoryError, OSError):
            raise
        except Exception as error:  # damage shows as almost any kind of error
            raise ValueError(
                f"{path} is not an rlnb population, or it is damaged or incomplete ({error}). One "
                "agent's checkpoint opens with rlnb.load."
            ) from error
        if not labels:
            raise ValueError(f"{path} is from a newer rlnb: upgrade rlnb to open it.")
        return list(zip(labels, map(load, files), strict=True))
