"""Writing files: each is whole, and those of one result change together."""

import errno
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any, BinaryIO

from wgdro_plugin._errors import InputError

# The files of the open `written_together` block: each one's new content, or None to remove it.
_PENDING: ContextVar[dict[Path, Path | None] | None] = ContextVar("pending", default=None)


def cache_root() -> Path:
    usual = os.path.join(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "wgdro")
    return Path(os.path.expanduser(os.environ.get("WGDRO_CACHE_DIR") or usual))


@contextmanager
def written_together() -> Iterator[dict[Path, Path | None]]:
    """The files that the block writes or removes change at its end: all, or after an error none.

    Until then each lies beside its place under another name. An inner block joins the outer one.
    """
    if (pending := _PENDING.get()) is not None:
        yield pending
        return
    pending = {}
    token = _PENDING.set(pending)
    try:
        yield pending
        for path, partial in pending.items():
            if partial is None:
                path.unlink(missing_ok=True)
            else:
                partial.replace(path)
    finally:
        _PENDING.reset(token)
        for partial in filter(None, pending.values()):
            with suppress(OSError):
                partial.unlink()


@contextmanager
def atomic_write(path: str | Path) -> Iterator[BinaryIO]:
    """A binary file that replaces `path` only if the block ends without an error."""
    path = Path(path)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    with written_together() as pending:
        try:
            if path.is_dir():  # the renaming would fail, after that of other files
                raise IsADirectoryError("it is a folder")
            path.parent.mkdir(parents=True, exist_ok=True)
            with partial.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            pending[path] = partial
        except OSError as error:
            is_full = is_disk_full(error)
            cure = "Free some space" if is_full else "Choose a place that you can write to"
            raise InputError(
                f"cannot write {path}: {error.strerror or error}. {cure} and run the command "
                "again; earlier results are intact"
            ) from error
        finally:
            if pending.get(path) is None:
                with suppress(OSError):
                    partial.unlink()


def is_disk_full(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def remove_file(path: Path) -> None:
    """An output that the new ones outdate."""
    with written_together() as pending:
        pending[path] = None


def remove_partial_files(folder: Path) -> None:
    """Clear what killed writers left. Call it only while holding the folder's lock."""
    for partial in folder.glob(".*.partial"):
        partial.unlink(missing_ok=True)


def write_text(path: str | Path, text: str) -> None:
    with atomic_write(path) as file:
        file.write(text.encode())


def write_json(path: str | Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2, allow_nan=False) + "\n")


@contextmanager
def parsing(path: str | Path, cure: str) -> Iterator[None]:
    """A stored file that the block cannot make sense of is named as damaged."""
    try:
        yield
    except InputError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged. {cure}") from error


def check_format(path: str | Path, found: object, supported: int) -> None:
    """Refuse a stored file whose format version this release cannot read."""
    if not isinstance(found, int) or found < 1:
        raise InputError(f"{path} has no format version, so wgdro did not write it. Check the path")
    if found > supported:
        raise InputError(
            f"{path} has format {found}, and this release reads up to {supported}. Upgrade wgdro"
        )
