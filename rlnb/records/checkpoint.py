"""The checkpoint file: a zip archive of one JSON header and NumPy arrays, with no pickle."""

import json
import os
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rlnb.records import population_file
from rlnb.records.files import atomic_write
from rlnb.records.large_checkpoints import HEADER, LARGE, mapped_array

FORMAT, VERSION = "rlnb checkpoint", 3


def write(path: str | os.PathLike[str], header: dict[str, Any], arrays: Mapping[str, Any]) -> None:
    text = json.dumps({"format": FORMAT, "version": VERSION, **header}, indent=1)
    with (
        atomic_write(path) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        archive.writestr(HEADER, text)
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)


def read(path: str | os.PathLike[str]) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The header and the arrays as they were written, by this release or an earlier one."""
    with Path(path).expanduser().open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                if population_file.HEADER in archive.namelist():
                    raise ValueError("it is a population, which opens with rlnb.load_population")
                header = json.loads(archive.read(HEADER))
                if header["format"] != FORMAT:
                    raise ValueError(f"its format is {header['format']!r}")
                if header["version"] <= VERSION:
                    names = [name for name in archive.namelist() if name.endswith(".npy")]
                    arrays = {name[:-4]: _read_array(archive, name) for name in names}
                    return header, arrays
        except MemoryError:
            raise
        except Exception as error:  # damage shows as almost any kind of error
            raise ValueError(
                f"{path} is not an rlnb checkpoint, or it is damaged or incomplete ({error})."
            ) from error
    raise ValueError(
        f"{path} has format version {header['version']}, from a newer rlnb. This one reads up to "
        f"version {VERSION}: upgrade rlnb to open it."
    )


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(name) as member:
        if archive.getinfo(name).file_size > LARGE:
            return mapped_array(member)
        array = np.lib.format.read_array(member, allow_pickle=False)
        member.read()  # reaching the end is what checks the CRC
        return array
