"""Dividing rows into train, val and test, at random or by domain, so that nothing leaks."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from wgdro_plugin._errors import InputError, unknown_name
from wgdro_plugin.data._dataset import SPLITS, Dataset
from wgdro_plugin.data._labels import held_out_rows
from wgdro_plugin.data._observed import MISSING
from wgdro_plugin.data._options import DataOptions
from wgdro_plugin.data._units import first_rows, units_of
from wgdro_plugin.tables import label_key, warn_once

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


def unseen_values(values: Sequence[str], hold_out: Sequence[str]) -> list[int]:
    """The positions in `values` of those that `hold_out` names."""
    if not values:
        raise InputError(
            "domains are the values of an attribute, and this data has none. Give --attribute "
            "COLUMN (in a features file, the array 'attribute')"
        )
    unseen = sorted({_position(name, values) for name in hold_out})
    if len(unseen) == len(values):
        raise InputError(f"hold_out names every domain: {', '.join(values)}. Leave one to train on")
    return unseen


def domain_split(
    dataset: Dataset, units: np.ndarray, unseen: Sequence[int], seed: int
) -> np.ndarray:
    """All rows of the `unseen` domains are the test, and no others, as in DomainBed.

    A source domain keeps its validation rows. Without any, a fifth is drawn. Without `unseen`
    domains, only the training rows are divided.
    """
    attribute, given, subjects = dataset.attribute, dataset.split, dataset.subjects
    split = given.astype(object)
    if unseen:
        split[:] = np.where(is_test := np.isin(attribute, unseen), "test", "train")
        _leave_out(split, attribute == MISSING, "have no domain, and may be from a held-out one")
        if subjects is not None:
            is_seen_there = np.isin(subjects, subjects[is_test])
            _leave_out(split, is_seen_there, "are of subjects who are also in a held-out domain")
    trains = np.flatnonzero(split == "train")
    _, first, unit = np.unique(units[trains], return_index=True, return_inverse=True)
    home = attribute[trains[first]][unit]  # a unit goes with the domain of its first row
    for domain in np.unique(home):
        rows = trains[home == domain]
        validates = given[rows] == "val"
        if validates.all() or not validates.any():
            # A stream each: a domain is split alike, whichever others are held out.
            rng = np.random.default_rng([seed, 3, domain + 1])
            validates = held_out_rows(dataset.y[rows], HELD_OUT_SHARE, rng, units[rows])
        split[rows[validates]] = "val"
    return split.astype(str)


def _leave_out(split: np.ndarray, rows: np.ndarray, why: str) -> None:
    if (rows := rows & (split == "train")).any():
        split[rows] = UNUSED
        if "train" not in split:
            raise InputError(f"all rows that could train {why}. Hold out another")
        warn_once(f"{rows.sum():,} rows {why}, so they are left out")


def split_for_domains(dataset: Dataset, options: DataOptions) -> Dataset:
    """For data with stored splits. Without hold_out, only missing validation rows are drawn."""
    has_windows = getattr(dataset.inputs, "ndim", 2) > 2
    lacks_val = (options.has_domains or has_windows) and "val" not in dataset.split
    if not (options.hold_out or lacks_val):
        return dataset
    values = dataset.attribute_values
    unseen = unseen_values(values, options.hold_out) if options.has_domains else []
    units = units_of(np.arange(len(dataset.y)), dataset.subjects)
    return replace(dataset, split=domain_split(dataset, units, unseen, options.seed))


def with_domains(dataset: Dataset, options: DataOptions) -> Dataset:
    """`dataset`, whose split is final, with the groups that `options` ask for."""
    if options.groups or options.hold_out:
        dataset = replace(dataset, by_class=options.groups != "domain")
    values = dataset.attribute_values
    if not (unseen := unseen_values(values, options.hold_out) if options.has_domains else []):
        return dataset
    order = [*(i for i in range(len(values)) if i not in unseen), *unseen]
    return replace(
        dataset,
        attribute=np.append(np.argsort(order), MISSING)[dataset.attribute],
        attribute_values=[values[i] for i in order],
        n_unseen=len(unseen),
        official_metrics=None,  # they are defined on the official splits
        scored_groups=None,
    )


def _position(name: str, values: Sequence[str]) -> int:
    if name in values:
        return values.index(name)
    for position, value in enumerate(values):  # WILDS's values read "hospital=3"
        if label_key(name) in (label_key(value), label_key(value.partition("=")[2] or value)):
            return position
    raise unknown_name("domain to hold out", name, values)
