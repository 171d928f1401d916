"""Memberships that the user supplies."""

from pathlib import Path
from typing import Any

import numpy as np

from wgdro_plugin._errors import InputError


def read_memberships(path: str, train_rows: np.ndarray, n_rows: int) -> np.ndarray:
    """The training rows' memberships, from a file that has those rows or all `n_rows`."""
    if not Path(path).is_file():
        raise InputError(f"there is no memberships file {path}. Check the path")
    try:
        with open(path, "rb") as file:
            memberships = np.lib.format.read_array(file, allow_pickle=False).astype(np.float64)
    except (ValueError, EOFError) as error:
        raise InputError(f"{path} is no array of numbers. Write it with numpy.save") from error
    if memberships.ndim != 2 or len(memberships) not in (len(train_rows), n_rows):
        raise InputError(
            f"the memberships in {path} have shape {memberships.shape}. Give (rows, groups), for "
            f"the {len(train_rows):,} training rows or for all {n_rows:,}"
        )
    if len(memberships) == n_rows:
        memberships = memberships[train_rows]
    return checked_memberships(memberships, len(train_rows), f"the memberships in {path}")


def checked_memberships(
    given: Any, n_rows: int, source: str, *, allow_empty: bool = False
) -> np.ndarray:
    """`allow_empty` admits rows of zeros, which are in no group."""
    memberships = np.asarray(given, np.float64)
    if memberships.ndim != 2 or len(memberships) != n_rows:
        raise InputError(
            f"{source} have shape {memberships.shape}. Give (rows, groups), for the {n_rows:,} "
            "training rows"
        )
    totals = memberships.sum(1)
    valid = (memberships >= 0).all(1) & ((np.abs(totals - 1) < 1e-2) | allow_empty & (totals == 0))
    if not valid.all() or not totals.any():
        raise InputError(
            f"training row {np.argmin(valid)} of {source} is no distribution. Make each row "
            "non-negative, with sum 1"
        )
    return memberships
