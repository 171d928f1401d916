"""Embeddings on disk, found again by the content of the input and the model."""

import hashlib
import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from filelock import FileLock

from wgdro_plugin._arrays import read_arrays, write_arrays
from wgdro_plugin._errors import InputError
from wgdro_plugin._files import cache_root, check_format, remove_partial_files
from wgdro_plugin._runtime import progress_bar

_FORMAT = 1
_ITEMS_PER_BATCH = 32
_BATCHES_PER_SHARD = 4


def cached_features(
    model: dict[str, object],
    digests: Sequence[str],
    items: Sequence[str],
    embed: Callable[[list[str]], np.ndarray],
) -> np.ndarray:
    """One row per item. Only those that the cache lacks go to `embed`, a batch at a time."""
    return np.stack(cached_rows(model, digests, items, embed))


def padded(rows: list[np.ndarray]) -> np.ndarray:
    """Stacked, with zeros after the shorter ones."""
    stacked = np.zeros((len(rows), max(map(len, rows)), *rows[0].shape[1:]), rows[0].dtype)
    for place, row in zip(stacked, rows, strict=True):
        place[: len(row)] = row
    return stacked


def cached_rows(
    model: dict[str, object],
    digests: Sequence[str],
    items: Sequence[str],
    embed: Callable[[list[str]], np.ndarray],
) -> list[np.ndarray]:
    """The same for rows that differ in length. They may come back with more zeros at the end."""
    key = hashlib.sha256(json.dumps(model, sort_keys=True).encode()).hexdigest()[:16]
    label = re.sub(r"[^A-Za-z0-9.]+", "_", str(model["name"]))[-60:]
    folder = cache_root() / "features" / f"{label}-{key}"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):  # a second process waits, and then finds the work done
        remove_partial_files(folder)
        found = _stored(folder, set(digests))
        missing = {d: item for d, item in zip(digests, items, strict=True) if d not in found}
        # Texts of like length need little padding.
        order = sorted(missing, key=lambda digest: len(missing[digest]))
        per_shard = _ITEMS_PER_BATCH * _BATCHES_PER_SHARD
        for start in progress_bar(range(0, len(order), per_shard), "embedding"):
            shard = {digest: missing[digest] for digest in order[start : start + per_shard]}
            found |= _embed_shard(folder, shard, embed)
    return [found[digest] for digest in digests]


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
