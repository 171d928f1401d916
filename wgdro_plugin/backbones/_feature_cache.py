"""Embeddings on disk, found again by the content of the input and the model."""

import hashlib
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from wgdro_plugin._arrays import read_arrays, write_arrays
from wgdro_plugin._errors import InputError
from wgdro_plugin._files import cache_root, check_format, remove_partial_files
from wgdro_plugin._runtime import progress_bar
from wgdro_plugin.backbones._inputs import Images, Texts
from wgdro_plugin.migrations._backbones import equivalent_cache_keys, equivalent_digests

_FORMAT = 1
_ITEMS_PER_BATCH = 32
ITEMS_PER_SHARD = 4 * _ITEMS_PER_BATCH


def cached_rows(
    key: dict[str, Any],
    inputs: Images | Texts,
    embed: Callable[[list[str]], np.ndarray],
    is_in_one_piece: Callable[[str], bool] = lambda item: True,
) -> list[np.ndarray]:
    """One row per item. Only those that the cache lacks go to `embed`, a batch at a time.

    `key` names the backbone and all else that a row depends on. Rows that differ in length may
    come back with more zeros at the end.
    """
    folder, digests = _folder(key["backbone"], key), inputs.digests()
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):  # a second process waits, and then finds the work done
        remove_partial_files(folder)
        found = _stored(folder, set(digests))
        missing = {d: item for d, item in zip(digests, inputs.items, strict=True) if d not in found}
        for other_key in equivalent_cache_keys(key):
            if (other := _folder(key["backbone"], other_key)).is_dir():
                alike = equivalent_digests(key, missing, is_in_one_piece)
                found |= {alike[d]: row for d, row in _stored(other, set(alike)).items()}
        # Texts of like length need little padding.
        order = sorted((d for d in missing if d not in found), key=lambda d: len(missing[d]))
        for start in progress_bar(range(0, len(order), ITEMS_PER_SHARD), "embedding"):
            shard = {digest: missing[digest] for digest in order[start : start + ITEMS_PER_SHARD]}
            found |= _embed_shard(folder, shard, embed)
    return [found[digest] for digest in digests]


def folder_digest(name: str) -> str:
    """Tells apart the models that one local folder holds over time."""
    digest = hashlib.sha256()
    if Path(name).is_dir():
        for path in sorted(path for path in Path(name).iterdir() if path.is_file()):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def padded(rows: list[np.ndarray]) -> np.ndarray:
    """Stacked, with zeros after the shorter ones."""
    stacked = np.zeros((len(rows), max(map(len, rows)), *rows[0].shape[1:]), rows[0].dtype)
    for place, row in zip(stacked, rows, strict=True):
        place[: len(row)] = row
    return stacked


def _folder(name: str, key: dict[str, Any]) -> Path:
    digest = hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()[:16]
    return cache_root() / "features" / f"{re.sub(r'[^A-Za-z0-9.]+', '_', name)[-60:]}-{digest}"


def _embed_shard(
    folder: Path, shard: dict[str, str], embed: Callable[[list[str]], np.ndarray]
) -> dict[str, np.ndarray]:
    digests = list(shard)
    done: dict[str, np.ndarray] = {}
    try:
        for start in range(0, len(digests), _ITEMS_PER_BATCH):
            batch = digests[start : start + _ITEMS_PER_BATCH]
            done |= dict(zip(batch, embed([shard[digest] for digest in batch]), strict=True))
    finally:  # an unreadable image or Ctrl-C loses no finished batch
        if done:
            features = padded(list(done.values()))
            path = folder / f"{digests[0]}.npz"
            write_arrays(path, format=_FORMAT, digests=np.array(list(done)), features=features)
    return done


def _stored(folder: Path, wanted: set[str]) -> dict[str, np.ndarray]:
    found: dict[str, np.ndarray] = {}
    for path in sorted(folder.glob("*.npz")):
        try:
            header = read_arrays(path, "format", "digests")
            useful = not wanted.isdisjoint(header["digests"].tolist())
            features = read_arrays(path, "features")["features"] if useful else ()
        except InputError as error:
            raise InputError(
                f"the feature cache file {path} is damaged. Delete it and run the command again; "
                "only its items are embedded anew"
            ) from error
        check_format(path, header["format"].item(), _FORMAT)
        pairs = zip(header["digests"].tolist(), features, strict=False)
        found |= {digest: row for digest, row in pairs if digest in wanted}
    return found
