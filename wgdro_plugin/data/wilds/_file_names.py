"""WILDS names its files with colons, which Windows and some shared drives forbid."""

from collections.abc import Callable
from pathlib import Path

from wgdro_plugin._errors import InputError
from wgdro_plugin._files import write_text


def without_colons(path: Path) -> Path:
    # run_expt.py --resume expects a colon in the name of every .pth file.
    return path.with_name(path.name.replace(":", "=").replace(".pth", ".pt"))


def official_name(path: Path) -> str:
    return path.name.replace("=", ":")


def write_named(path: Path, write: Callable[[Path], object]) -> Path:
    """Writes under WILDS's name where the file system allows it. Returns the path that it took."""
    try:
        write(path)
    except (InputError, OSError, RuntimeError):  # torch.save raises the last
        path = without_colons(path)
        write(path)
    return path


def write_predictions(path: Path, text: str) -> Path:
    return write_named(path, lambda named: write_text(named, text))
