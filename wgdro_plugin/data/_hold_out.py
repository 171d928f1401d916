"""Domains as groups, and the test on domains that training never saw."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from wgdro_plugin._errors import InputError, unknown_name
from wgdro_plugin._settings import Config
from wgdro_plugin.data._dataset import Dataset
from wgdro_plugin.data._labels import held_out_rows
from wgdro_plugin.data._observed import MISSING
from wgdro_plugin.data._options import by_domain, splits_by_seed
from wgdro_plugin.tables import label_key, warn_once

_VALIDATION_SHARE = 0.2


def unseen_values(values: Sequence[str], config: Config) -> list[int]:
    """The positions in `values` of those that hold_out names."""
    if not values:
        raise InputError(
            "domains are the values of an attribute, and this data has none. Give --attribute "
            "COLUMN (in a features file, the array 'attribute')"
        )
    unseen = sorted({_position(name, values) for name in config.get("hold_out") or ()})
    if len(unseen) == len(values):
        raise InputError(f"hold_out names every domain: {', '.join(values)}. Leave one to train on")
    return unseen


def domain_split(
    given: np.ndarray | None,
    strata: np.ndarray,
    attribute: np.ndarray,
    unseen: Sequence[int],
    seed: int,
    original: np.ndarray | None = None,
) -> np.ndarray:
    """All rows of the `unseen` domains are the test, and no others, as in DomainBed.

    A source domain keeps its `given` validation rows. Without any, a fifth is drawn.
    """
    split = np.where(np.isin(attribute, unseen), "test", "train")
    if unseen and (n_blank := int((attribute == MISSING).sum())):
        warn_once(
            f"{n_blank:,} rows have no domain, and train. If some are from a held-out domain, it "
            "is not unseen: label or remove them"
        )
    for domain in np.setdiff1d(attribute, unseen):
        rows = np.flatnonzero(attribute == domain)
        validates = np.zeros(len(rows), bool) if given is None else given[rows] == "val"
        if validates.all() or not validates.any():
            # A stream each: a domain is split alike, whichever others are held out.
            rng = np.random.default_rng([seed, 3, domain + 1])
            copies = None if original is None else original[rows]
            validates = held_out_rows(strata[rows], _VALIDATION_SHARE, rng, copies)
        split[rows[validates]] = "val"
    return split


def split_for_domains(dataset: Dataset, config: Config) -> Dataset:
    """For data with stored splits. Without hold_out, only missing validation rows are drawn."""
    if not splits_by_seed(config) or ("val" in dataset.split and not config.get("hold_out")):
        return dataset
    unseen = unseen_values(dataset.attribute_values, config) if by_domain(config) else []
    split = dataset.split.astype(object)
    rows = np.arange(len(split)) if unseen else dataset.rows("train")
    columns = (dataset.split[rows], dataset.y[rows], dataset.attribute[rows])
    split[rows] = domain_split(*columns, unseen, config["seed"])
    return replace(dataset, split=split.astype(str))


def with_domains(dataset: Dataset, config: Config) -> Dataset:
    """`dataset`, whose split is final, with the groups that `config` asks for."""
    if not by_domain(config):
        return replace(dataset, by_class=True) if config.get("groups") else dataset
    values = dataset.attribute_values
    unseen = unseen_values(values, config)
    if not unseen:
        return replace(dataset, by_class=False)
    order = [*(i for i in range(len(values)) if i not in unseen), *unseen]
    return replace(
        dataset,
        attribute=np.append(np.argsort(order), MISSING)[dataset.attribute],
        attribute_values=[values[i] for i in order],
        by_class=False,
        n_unseen=len(unseen),
        official_metrics=None,  # they are defined on the official splits
    )


def _position(name: str, values: Sequence[str]) -> int:
    if name in values:
        return values.index(name)
    for position, value in enumerate(values):  # WILDS's values read "hospital=3"
        if label_key(name) in (label_key(value), label_key(value.partition("=")[2] or value)):
            return position
    raise unknown_name("domain to hold out", name, values)
