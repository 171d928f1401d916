"""The features file: arrays x, y, split and perhaps attribute, and what `embed` adds to them."""

import json
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wgdro_plugin._arrays import read_arrays, write_arrays
from wgdro_plugin._errors import InputError
from wgdro_plugin.backbones._inputs import Images, Inputs
from wgdro_plugin.data import _labels
from wgdro_plugin.data._dataset import Dataset
from wgdro_plugin.data._evidence import MISSING, Evidence
from wgdro_plugin.data._evidence_columns import EvidenceColumns
from wgdro_plugin.data._options import DataOptions
from wgdro_plugin.data._splitting import check_subjects_apart, split_for_domains, without_copies
from wgdro_plugin.data._units import originals, subject_codes
from wgdro_plugin.migrations._steps import FORMAT, upgraded
from wgdro_plugin.tables import as_labels, warn_of_copied_labels, warn_once

_EVIDENCE = ("votes", "proxy", "proxy_values", "checked", "known")
_VERIFIED = "class_is_verified"


def load_features_file(options: DataOptions) -> Dataset:
    path, needed = options.data, ("x", "y") if options.has_domains else ("x", "y", "split")
    optional = ["split", "attribute", "attributes", "subject", _VERIFIED, "about", *_EVIDENCE]
    arrays = read_arrays(path, *needed, optional=optional)
    several = arrays.pop("attributes", None)
    more = {name: arrays.pop(name) for name in _EVIDENCE if name in arrays}
    about = _about(path, arrays.pop("about", None))
    x = checked_features(path, arrays.pop("x"))
    arrays.setdefault("split", np.full(len(x), "train"))
    if any(array.shape[:1] != (len(x),) or array.size != len(x) for array in arrays.values()):
        shapes = ", ".join(f"{name} {array.shape}" for name, array in arrays.items())
        raise InputError(
            f"the arrays of {path} differ in length: x {x.shape}, {shapes}. "
            "Give y, attribute, subject and split one entry per row of x"
        )
    columns = {name: _column(name, array) for name, array in arrays.items()}
    y, classes, numbers = _labels.target_codes(columns["y"], options.task or about.get("task"))
    parts = [columns["attribute"]] if "attribute" in columns else []
    if several is not None:
        parts = _several(path, "attributes", several, len(y), about.get("attribute_names", []))
    coded = {str(part.name): _labels.label_codes(_without_minus_one(part)) for part in parts}
    attributes = _labels.Attributes.of(coded, len(y))
    attribute, values = attributes.codes, attributes.values
    extra_splits = columns["split"].isin(about.get("extra_splits", []))
    split = _labels.split_names(columns["split"].mask(extra_splits, "test"))
    split = np.where(extra_splits, arrays["split"].astype(str).ravel(), split)
    subjects = subject_codes(columns["subject"]) if "subject" in columns else None
    if subjects is not None:
        used = ~extra_splits.to_numpy()
        check_subjects_apart(columns["subject"][used], subjects[used], split[used])
    if x.ndim == 2:
        warn_of_copied_labels(x, {"the target": y, "the attribute": attribute}, warn_once)
    dataset = Dataset(
        name=Path(path).stem,
        inputs=x,
        y=y,
        attribute=attribute,
        split=split,
        subjects=subjects,
        class_is_verified=(columns[_VERIFIED] == 1).to_numpy() if _VERIFIED in columns else None,
        column_names=tuple(about.get("column_names", ["y", *coded])),
        classes=classes,
        attribute_values=values,
        crossing=attributes.crossing,
        partial=attributes.partial,
        by_class=about.get("by_class", True),
        labels_are_true=about.get(
            "labels_are_true", bool(values) and not {"checked", "known"} & {*more}
        ),
        preprocessing=about.get("preprocessing", {}),
    ).with_numbers(numbers)
    if more:
        if options.hold_out or attributes.crossing:
            raise InputError(
                f"{min(more)} in {path} applies to one attribute, without hold_out. Remove it"
            )
        evidence = _evidence(path, more, len(y), about.get("vote_names", []))
        dataset = dataset.with_evidence(*evidence.coded(dataset.sources.column, values, warn_once))
    split, original = split_for_domains(dataset, options).split, originals(x.reshape(len(x), -1), y)
    return replace(dataset, split=without_copies(split, original, columns["y"].index))


def save_features_file(
    path: str,
    x: np.ndarray,
    inputs: Inputs,
    preprocessing: dict[str, Any],
    dataset: Dataset | None = None,
) -> None:
    """Without a `dataset` the file has no labels, and serves only for prediction."""
    about: dict[str, Any] = {"format": FORMAT, "preprocessing": preprocessing}
    arrays = {"x": x}
    if isinstance(inputs, Images):
        arrays["path"] = inputs.items.astype(str)
    if dataset is not None:
        about |= {
            "by_class": dataset.by_class,
            "labels_are_true": dataset.labels_are_true,
            "column_names": dataset.column_names,
            "extra_splits": sorted(set(dataset.split.tolist()) - {"train", "val", "test"}),
        }
        arrays["y"], about["task"] = np.array(dataset.classes)[dataset.y], "classification"
        if dataset.numbers is not None:
            arrays["y"], about["task"] = dataset.numbers, "regression"
        arrays |= _label_arrays(dataset.sources, dataset.attribute_values)
        about["vote_names"] = list(dataset.sources.votes)
        if crossing := dataset.space.crossing:
            about["attribute_names"] = crossing.names
            arrays["attributes"] = crossing.labels(dataset.attribute, dataset.partial)
        if dataset.subjects is not None:
            arrays["subject"] = dataset.subjects
        if dataset.class_is_verified is not None:
            arrays[_VERIFIED] = dataset.class_is_verified
        arrays["split"] = dataset.split.astype(str)
    write_arrays(path, **arrays, about=json.dumps(about))


def _label_arrays(evidence: Evidence, values: list[str]) -> dict[str, np.ndarray]:
    labels = {
        "attribute": evidence.column,
        "checked": np.where(evidence.sampled, evidence.verified, MISSING),
        "known": np.where(evidence.sampled, MISSING, evidence.verified),
        "votes": np.array([*evidence.votes.values()], int).T,
    }
    arrays = {k: np.array([*values, ""])[v] for k, v in labels.items() if (v != MISSING).any()}
    if evidence.proxy is not None:
        arrays |= {"proxy": evidence.proxy, "proxy_values": np.array(values)}
    return arrays


def _evidence(path: str, arrays: dict[str, Any], n_rows: int, voters: list[str]) -> EvidenceColumns:
    def labels(name: str, names: list[str]) -> list[pd.Series]:
        if name not in arrays:
            return []
        columns = _several(path, name, arrays[name].reshape(len(arrays[name]), -1), n_rows, names)
        return [as_labels(_without_minus_one(column)) for column in columns]

    proxy = _several(path, "proxy", arrays["proxy"], n_rows, []) if "proxy" in arrays else []
    values = as_labels(_column("proxy_values", arrays.get("proxy_values", np.arange(len(proxy)))))
    if len(set(values)) != len(proxy):
        raise InputError(f"proxy_values in {path} must name each column of proxy. Mend it")
    checked, known = (next(iter(labels(name, [name])), None) for name in ("checked", "known"))
    return EvidenceColumns(
        labels("votes", voters), dict(zip(values, proxy, strict=True)), checked, known
    )


def load_features(path: str) -> tuple[np.ndarray, dict[str, Any]]:
    """The array x alone, and how it was made, where the file says."""
    arrays = read_arrays(path, "x", optional=["about"])
    about = _about(path, arrays.get("about"))
    return checked_features(path, arrays["x"]), about.get("preprocessing", {})


def checked_features(path: str, x: np.ndarray) -> np.ndarray:
    if x.ndim not in (2, 3, 4) or not x.size or x.dtype.kind not in "biuf":
        raise InputError(
            f"x in {path} has shape {x.shape} and type {x.dtype}. Give numbers, (rows, features); "
            "or windows, (rows, channels, time); or images, (rows, channels, height, width)"
        )
    if x.ndim == 4 and x.shape[1] > 4 >= x.shape[3]:
        raise InputError(
            f"x in {path} has shape {x.shape}, with channels last. Save x.transpose(0, 3, 1, 2)"
        )
    x = x.astype(np.promote_types(x.dtype, np.float32), copy=False)
    if not np.isfinite(x).all():
        cell = np.argwhere(~np.isfinite(x))[0].tolist()
        raise InputError(
            f"x{cell} in {path} is {x[tuple(cell)]}. Features must be finite: "
            "fill it in or remove the row"
        )
    return x


def _about(path: str, text: np.ndarray | None) -> dict[str, Any]:
    if text is None:
        return {}
    try:
        about = dict(json.loads(text.item()))
    except (TypeError, ValueError) as error:
        raise InputError(f"the array 'about' in {path} is not ours. Rename it") from error
    return upgraded("features", about, path)


def _column(name: str, array: np.ndarray) -> pd.Series:
    array = array.astype(str) if array.dtype.kind == "S" else array
    return pd.Series(
        array.ravel().astype(np.float64 if array.dtype.kind == "f" else object), name=name
    )


def _several(
    path: str, name: str, array: np.ndarray, n_rows: int, names: list[str]
) -> list[pd.Series]:
    if array.ndim != 2 or len(array) != n_rows or not array.size:
        raise InputError(
            f"{name} in {path} has shape {array.shape}. Give {n_rows:,} rows, and a column for each"
            + "; or name a single one 'attribute'" * (name == "attributes")
        )
    if len(names) != array.shape[1]:
        names = [f"{name.removesuffix('s')} {i}" for i in range(array.shape[1])]
    return [_column(name, column) for name, column in zip(names, array.T, strict=True)]


def _without_minus_one(attribute: pd.Series) -> pd.Series:
    """Beside codes that start at 0, −1 marks a missing label; in ±1 it is a value."""
    marked = attribute == -1
    if marked.any() and (attribute == 0).any():
        print(f"The {marked.sum():,} attributes of -1 are read as unlabelled.", file=sys.stderr)
        return attribute.mask(marked)
    return attribute
