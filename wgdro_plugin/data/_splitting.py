"""Dividing rows into train, val and test, so that nothing held out was seen before."""

import numpy as np
import pandas as pd

from wgdro_plugin._errors import InputError
from wgdro_plugin.data._dataset import SPLITS
from wgdro_plugin.data._labels import held_out_rows
from wgdro_plugin.data._units import first_rows
from wgdro_plugin.tables import warn_once

HELD_OUT_SHARE = 0.2
UNUSED = "unused"  # the split of rows that would leak
_HARMLESS_SHARE = 0.01  # of a split's rows: official splits have a few copies, and stay as they are


def random_split(
    given: np.ndarray | None, y: np.ndarray, units: np.ndarray, seed: int
) -> np.ndarray:
    """Test rows are drawn if no split is `given`, and validation rows if it has none."""
    rng = np.random.default_rng([seed, 2])
    if given is None:
        split = np.where(held_out_rows(y, HELD_OUT_SHARE, rng, units), "test", "train")
    else:
        split = given.copy()
    if "val" not in split:
        train = np.flatnonzero(split == "train")
        split[train[held_out_rows(y[train], HELD_OUT_SHARE, rng, units[train])]] = "val"
    return split


def check_subjects_apart(column: pd.Series, subjects: np.ndarray, split: np.ndarray) -> None:
    """`subjects` are the codes of `column`, and `split` is the user's own."""
    first = first_rows(subjects)
    if (divided := split != split[first]).any():
        row, word = int(np.argmax(divided)), column.index.name or "row"
        raise InputError(
            f"{len(np.unique(subjects[divided])):,} subject(s) have rows in two splits, so "
            f"held-out figures would be too good: {column.name} {column.tolist()[row]!r} is in "
            f"{split[first[row]]} at {word} {column.index[first[row]]}, and in {split[row]} at "
            f"{word} {column.index[row]}. Put each in one split, or leave a table's split column "
            "out with --drop"
        )


def without_copies(split: np.ndarray, original: np.ndarray, places: pd.Index) -> np.ndarray:
    """Copies of held-out rows become UNUSED. `places` numbers the rows as the user does."""
    rank = np.select([split == name for name in SPLITS], range(len(SPLITS)), np.nan)
    by_original = pd.Series(rank).groupby(original)
    first, last = (by_original.transform(end).to_numpy() for end in ("min", "max"))
    if not (repeats := rank > first).any():
        return split
    row, word = np.argmax(repeats), places.name or "row"
    other = np.argmax((original == original[row]) & (rank < rank[row]))
    found = (
        f"{repeats.sum():,} held-out row(s) repeat the inputs of a row in another split: {word} "
        f"{places[row]} ({split[row]}) repeats {word} {places[other]} ({split[other]})"
    )
    share = max(repeats[split == name].mean() for name in np.unique(split[repeats]))
    if share <= _HARMLESS_SHARE:
        warn_once(f"{found}. They can raise an average accuracy by at most {share:.2%}")
        return split
    kept = np.where(rank < last, UNUSED, split)
    if emptied := [name for name in SPLITS if name in split and name not in kept]:
        raise InputError(f"{found}, and no {emptied[0]} row is left without them. Split them anew")
    warn_once(f"{found}. The {(rank < last).sum():,} rows that they repeat are left out")
    return kept
