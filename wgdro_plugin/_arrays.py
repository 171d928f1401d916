"""NumPy archives, read without unpickling."""

import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from wgdro_plugin._errors import InputError
from wgdro_plugin._files import atomic_write
from wgdro_plugin._limits import check_archive


def read_arrays(path: str | Path, *names: str, optional: Iterable[str] = ()) -> dict[str, Any]:
    if not Path(path).is_file():
        raise InputError(f"there is no file {path}. Check the path")
    try:
        check_archive(path, path)
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            present = list(archive)
            arrays = {name: archive[name] for name in (*names, *optional) if name in present}
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, OSError) as error:
        if "allow_pickle" in str(error):
            raise InputError(
                f"{path} holds Python objects, which are unsafe to load. Save text as "
                "array.astype(str), and numbers as floats, with NaN where one is missing"
            ) from error
        raise InputError(
            f"{path} is damaged or is no .npz file ({error}). Copy or create it again"
        ) from error
    if absent := [name for name in names if name not in arrays]:
        raise InputError(
            f"{path} has no array {absent[0]!r}. It needs {', '.join(names)}, "
            f"and has {', '.join(present) or 'none'}"
        )
    return arrays


def write_arrays(path: str | Path, /, **arrays: Any) -> None:
    with atomic_write(path) as file:
        np.savez(file, **arrays)
