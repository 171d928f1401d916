"""Opening a WILDS dataset's folder with the package's own loader, and naming a broken one."""

import os
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Self
from unittest.mock import patch

import numpy as np

from wgdro_plugin._errors import InputError
from wgdro_plugin.data.wilds._bridges import import_wilds, pandas_1_behaviour
from wgdro_plugin.data.wilds._catalog import benchmark

_ARCHIVE = "archive.tar.gz"  # WILDS deletes it once it is unpacked


def open_wilds(name: str, root_dir: str | None) -> Any:
    """The `WILDSDataset`, with its official splits."""
    known = benchmark(name)

    def load() -> Any:
        with warnings.catch_warnings(action="ignore"):
            return import_wilds().get_dataset(name, known.version, **known.loader_options)

    return open_folder(name, root_dir, load)


def open_folder(name: str, root_dir: str | None, load: Callable[[], Any]) -> Any:
    """The result of WILDS's `load`. It downloads and creates nothing, and needs no RELEASE file."""
    folder = _find_folder(name, root_dir)
    import_wilds()
    from wilds.datasets.wilds_dataset import WILDSDataset

    located = patch.object(WILDSDataset, "initialize_data_dir", return_value=str(folder))
    with located, pandas_1_behaviour():
        try:
            source = load()
        except Exception as error:  # the loaders check nothing, so damage shows in many ways
            reason = " ".join(f"{type(error).__name__}: {error}".split())[:200]
            if "not recognized" in reason or "unexpected keyword" in reason:
                raise InputError(
                    f"WILDS refuses an option of {name} ({reason}). Mend it"
                ) from error
            raise _incomplete(name, folder, f"WILDS cannot read it ({reason})") from error
    if np.isnan(np.asarray(source.split_array, float)).any():
        raise _incomplete(name, folder, "a row of its metadata is cut short")
    return source


def _find_folder(name: str, root_dir: str | None) -> Path:
    """`root_dir` holds the dataset's folder, as in WILDS, or is that folder."""
    known = benchmark(name)
    folder_name = f"{name}_v{known.version}"
    if not root_dir:
        raise InputError(f"{name} needs --root_dir, the folder that holds {folder_name}")
    root = Path(root_dir)
    folder = root / folder_name
    if not folder.is_dir() and (root.name == folder_name or (root / known.index_file).is_file()):
        folder = root
    if not folder.is_dir():
        others = ", ".join(sorted(path.name for path in root.glob(f"{name}_v*")))
        found = f", only {others}" if others else ""
        raise InputError(
            f"there is no folder {folder}{found}. Give the folder that holds {folder_name} as "
            f"--root_dir, or {_how_to_get(name, folder)}"
        )
    if not (folder / known.index_file).is_file():
        raise _incomplete(name, folder, f"it has no {known.index_file}")
    archive = folder / _ARCHIVE
    if archive.exists() and archive.stat().st_size and not any(folder.glob("RELEASE_*")):
        raise _incomplete(name, folder, "it has no RELEASE file")  # so a table may end early
    return folder


def image_paths(source: Any, rows: np.ndarray) -> list[str]:
    """The files that the loader would open for these rows. All of them exist."""
    loader = sys.modules[type(source).__module__]
    with patch.object(loader, "Image", SimpleNamespace(open=_UnopenedImage)):
        paths = [source.get_input(row).path for row in rows.tolist()]
    missing = [path for path in paths if not os.path.isfile(path)]
    if missing:
        problem = f"it lacks {len(missing):,} of {len(paths):,} images, such as {missing[0]}"
        raise _incomplete(source.dataset_name, Path(source.data_dir), problem)
    return paths


def check_unpacked(source: Any) -> None:
    """Look for every image, unless WILDS's own marks say that the download finished."""
    folder = Path(source.data_dir)
    finished = any(folder.glob("RELEASE_*")) and not (folder / _ARCHIVE).exists()
    if not finished and not benchmark(source.dataset_name).is_text:
        image_paths(source, np.flatnonzero(np.asarray(source.split_array) >= 0))


class _UnopenedImage:
    def __init__(self, path: str | Path) -> None:
        self.path = str(path)

    def convert(self, mode: str) -> Self:
        return self


def _incomplete(name: str, folder: Path, problem: str) -> InputError:
    if (folder / _ARCHIVE).exists():
        size = (folder / _ARCHIVE).stat().st_size
        problem += f", and a download left {_ARCHIVE} there ({size:,} bytes)"
    return InputError(
        f"{folder} is not a whole {name} dataset: {problem}. Restore it, or "
        f"{_how_to_get(name, folder)}"
    )


def _how_to_get(name: str, folder: Path) -> str:
    if name == "yelp":
        return f"build it in {folder} with dataset_preprocessing/amazon_yelp of WILDS's repository"
    return f"unpack its archive from https://wilds.stanford.edu/downloads into {folder}"
