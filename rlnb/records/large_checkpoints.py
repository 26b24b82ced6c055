"""Handles the replay in a checkpoint as a stream, since it may be larger than the RAM."""

import json
import shutil
import tempfile
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import IO

import numpy as np

from rlnb.records.files import atomic_write

HEADER = "agent.json"
LARGE = 2**28  # bytes of an array that is mapped, and not read into RAM


def drop_replay(path: Path, replays: Iterable[str]) -> None:
    """Write the checkpoint again as `save(path, replay=False)` would have, given their names."""
    left_out = tuple(f"state/{name}/" for name in replays)
    with (
        atomic_write(path) as file,
        zipfile.ZipFile(path) as old,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as new,
    ):
        header = json.loads(old.read(HEADER)) | {"replay_left_out": True}
        new.writestr(HEADER, json.dumps(header, indent=1))
        for name in old.namelist():
            if name != HEADER and not name.startswith(left_out):
                with old.open(name) as source, new.open(name, "w", force_zip64=True) as target:
                    shutil.copyfileobj(source, target)


def mapped_array(member: IO[bytes]) -> np.ndarray:
    """The array in an open .npy member, unpacked into a temporary file that lasts as it does."""
    major, _ = np.lib.format.read_magic(member)
    if major == 1:
        shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(member)
    else:
        shape, fortran_order, dtype = np.lib.format.read_array_header_2_0(member)
    if dtype.hasobject:
        raise ValueError("it holds Python objects")
    with tempfile.TemporaryFile() as file:
        shutil.copyfileobj(member, file)
        file.flush()
        return np.memmap(file, dtype, "r", shape=shape, order="F" if fortran_order else "C")
