"""The test on domains that training never saw, and domains as groups."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from wgdro_plugin._errors import InputError, unknown_name
from wgdro_plugin.data._dataset import Dataset
from wgdro_plugin.data._labels import held_out_rows
from wgdro_plugin.data._observed import MISSING
from wgdro_plugin.data._options import DataOptions
from wgdro_plugin.data._splitting import HELD_OUT_SHARE, UNUSED
from wgdro_plugin.data._units import units_of
from wgdro_plugin.tables import label_key, warn_once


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
