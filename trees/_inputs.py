"""Checking what `fit` and `audit` are given, and the form in which the models take it."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import validate_data

from trees._engine.binned import Binning
from trees._engine.state import RECORD
from wgdro_plugin._errors import InputError
from wgdro_plugin._limits import check_limit
from wgdro_plugin.data._arguments import check_weights, native, warn_of_spellings
from wgdro_plugin.data._units import checked_subjects
from wgdro_plugin.tables import FeatureRule

MAX_ENVIRONMENTS = 4096
MAX_ROWS = 2**31 - 1


@dataclass(frozen=True)
class Sample:
    """Rows with positive weights. For classification, `y` holds class numbers."""

    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    environments: np.ndarray  # numbered from 0, with no number unused
    n_classes: int  # 0 for regression
    binning: Binning | None = None  # of X, made once for all the fits of a model
    subjects: np.ndarray | None = None  # codes: no subject is both trained on and held out

    @property
    def n_environments(self) -> int:
        return int(self.environments.max()) + 1

    @property
    def n_columns(self) -> int:
        return self.n_classes if self.n_classes > 2 else 1

    @property
    def impurity_scale(self) -> int:
        """Two classes are searched as one column, whose variance is half their Gini impurity."""
        return 2 if self.n_classes == 2 else 1

    def subset(self, keep: np.ndarray) -> Self:
        rows = np.flatnonzero(keep) if keep.dtype == bool else keep
        environments = self.environments[rows]
        return replace(
            self,
            X=self.X.take(rows, axis=0),
            y=self.y[rows],
            weights=self.weights[rows],
            environments=(np.cumsum(np.bincount(environments) > 0) - 1)[environments],
            binning=self.binning and self.binning.subset(rows),
            subjects=None if self.subjects is None else self.subjects[rows],
        )

    def sorted_by_environment(self) -> Self:
        is_sorted = (self.environments[:-1] <= self.environments[1:]).all()
        return self if is_sorted else self.subset(self.rows_by_environment())

    def rows_by_environment(self) -> np.ndarray:
        return np.argsort(self.environments.astype(np.uint16), kind="stable")

    def pooled(self) -> Self:
        return replace(self, environments=np.zeros_like(self.environments))

    def class_weights(self) -> np.ndarray:
        """The (environments, classes) sums of the weights."""
        shape = self.n_environments, self.n_classes
        cells = self.environments * self.n_classes + self.y
        return np.bincount(cells, self.weights, shape[0] * shape[1]).reshape(shape)

    def balanced(self) -> Self:
        """Each environment keeps its weight, and gives the classes it has their pooled odds."""
        if not self.n_classes:
            return self
        found = self.class_weights()
        wanted = found.sum(axis=0) * (found > 0)
        wanted *= found.sum(axis=1, keepdims=True) / wanted.sum(axis=1, keepdims=True)
        factors = wanted / np.where(found > 0, found, 1)
        return replace(self, weights=self.weights * factors[self.environments, self.y])

    def shows_effects(self) -> np.ndarray:
        """For each environment, whether a cut can have an effect there: one class shows none."""
        if not self.n_classes:
            return np.ones(self.n_environments, np.bool_)
        return np.count_nonzero(self.class_weights(), axis=1) > 1

    def records(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        y = self.y[rows]
        records = np.zeros(len(y), RECORD)
        records["weight"], records["environment"] = self.weights[rows], self.environments[rows]
        records["count"] = 1
        if self.n_classes > 2:
            records["target"], records["column"] = 1, y
        else:
            records["target"] = y if self.n_classes else y - np.median(self.y)
        return records


def training_rows(is_held: np.ndarray, subjects: np.ndarray | None) -> np.ndarray:
    """A mask of the rows that may train, while the environments of `is_held` are held out."""
    trains = ~is_held if subjects is None else ~np.isin(subjects, subjects[is_held])
    if not trains.any():
        raise InputError(
            "every subject has rows in a held-out environment, so none is left to train on. If "
            "new rows will come from these same subjects, do not name the subjects"
        )
    return trains


def check_columns(X: Any, y: Any, as_feature: Any, *, has_subjects: bool, is_numeric: bool) -> None:
    """Refuse a frame's identifiers and copies of `y`. Any other fault is left to scikit-learn."""
    rule, frame = FeatureRule.of_frame(X, as_feature, has_subjects=has_subjects), native(X)
    if isinstance(frame, pd.DataFrame) and y is not None and np.size(y) == len(frame):
        target = np.ravel(y)
        has_numbers = is_numeric and target.dtype.kind in "iuf"
        rule.for_model(frame, target.astype(float) if has_numbers else pd.factorize(target)[0])


def check_features(estimator: Any, X: Any, y: Any = "no_validation", *, reset: bool) -> Any:
    """scikit-learn's checks of shapes and names, with an error that locates an infinite value."""
    with np.errstate(over="ignore"):
        checked = validate_data(
            estimator, X, y, reset=reset, dtype=np.float32, order="C", ensure_all_finite=False
        )
    matrix = checked[0] if isinstance(checked, tuple) else checked
    if np.isinf([np.fmin.reduce(matrix, axis=None), np.fmax.reduce(matrix, axis=None)]).any():
        row, column = np.argwhere(np.isinf(matrix))[0]
        name = getattr(estimator, "feature_names_in_", range(matrix.shape[1]))[column]
        raise InputError(
            f"X holds infinity, or a value too large for float32, in column {name!r} at row "
            f"{row}. Replace it with a finite number, or with NaN if it is missing"
        )
    check_limit("rows", len(matrix), MAX_ROWS, "Use a sample of them")
    return checked


def check_not_missing(name: str, labels: Any) -> None:
    values = labels if hasattr(labels, "dtype") else np.asarray(labels, dtype=object)
    missing = np.flatnonzero(np.asarray(pd.isna(values)))
    if len(missing):
        raise InputError(
            f"{name} is missing (NaN or None) in {len(missing):,} rows, first at row {missing[0]}. "
            "Fill them in, or drop those rows"
        )


def check_environments(environments: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's number, and the label of each number."""
    if environments is None:
        return np.zeros(n_rows, np.int64), np.array([], object)
    environments = native(environments)
    labels = np.asarray(environments, dtype=None if hasattr(environments, "dtype") else object)
    if labels.shape not in ((n_rows,), (n_rows, 1)):
        raise InputError(
            f"environments has shape {labels.shape}, but X has {n_rows:,} rows. "
            "Give one environment label for each row"
        )
    check_not_missing("environments", labels.ravel())
    codes, names = pd.factorize(labels.ravel(), sort=True)
    cure = "Merge them, or bin the column if it is a measurement"
    check_limit("environments", len(names), MAX_ENVIRONMENTS, cure)
    warn_of_spellings(names, "environments")
    return codes.astype(np.int64, copy=False), names


def weighed_sample(
    X: np.ndarray,
    y: np.ndarray,
    n_classes: int,
    environments: Any,
    sample_weight: Any,
    subjects: Any = None,
) -> tuple[Sample, np.ndarray]:
    """The rows that have any weight, and the labels of their environments."""
    codes, names = check_environments(environments, len(X))
    sample = Sample(X, y, check_weights(sample_weight, len(X)), codes, n_classes)
    if subjects is not None:
        sample = replace(sample, subjects=checked_subjects(subjects, len(X)))
    if (keep := sample.weights > 0).all():
        return sample, names
    return sample.subset(keep), names[np.unique(codes[keep])] if len(names) else names
