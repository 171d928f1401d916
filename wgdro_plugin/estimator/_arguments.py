"""What Python users pass, as the pipeline takes it."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_array, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from wgdro_plugin._errors import InputError
from wgdro_plugin._settings import SEED, Config, resolve
from wgdro_plugin.data._arguments import (
    check_no_totals,
    check_target_codes,
    check_weights,
    native,
    warn_caller,
)
from wgdro_plugin.data._evidence import MISSING
from wgdro_plugin.data._evidence_columns import EvidenceColumns
from wgdro_plugin.data._label_encoding import LabelEncoding, as_frame, is_blank
from wgdro_plugin.data._matrix import MatrixEncoding
from wgdro_plugin.data._observed import Observed
from wgdro_plugin.data._split import Split
from wgdro_plugin.data._units import checked_subjects
from wgdro_plugin.estimator._evidence import check_not_among_features
from wgdro_plugin.groups._estimate import INFERRED_VALUES, GroupEstimate
from wgdro_plugin.groups._estimators import with_estimators
from wgdro_plugin.groups._options import estimator_setting
from wgdro_plugin.tables import FeatureRule, warn_of_copied_labels
from wgdro_plugin.training._config import N_COMPONENTS, resolve_config

Array = Any  # whatever scikit-learn takes: an array, a list, a data frame or a sparse matrix
Names = str | Sequence[str] | None
Seed = int | np.random.RandomState | None
# Every other group_estimator is a choice of WGDRO_EM.
_ALGORITHMS = {
    "few_label": "WGDRO_FewLabel",
    "smoothing": "WeightedGroupDRO",
    "given": "GroupDRO",
}


@dataclass(frozen=True)
class TrainingData:
    """The rows that groups are estimated from, and the means to read others alike."""

    split: Split
    label_encoding: LabelEncoding
    encoding: MatrixEncoding

    @classmethod
    def of(
        cls,
        X: Array,
        y: Array,
        attributes: Array,
        attributes_val: Array = None,
        *,
        evidence: EvidenceColumns | None = None,
        subjects: Array = None,
        as_feature: Names = None,
        for_model: bool = False,  # else identifiers can be left out, as no new rows will come
        n_components: int | None = None,
        is_numeric: bool = False,
    ) -> "TrainingData":
        X = native(X)
        rule = FeatureRule.of_frame(X, as_feature, has_subjects=subjects is not None)

        def select(frame: pd.DataFrame) -> pd.DataFrame:
            if evidence:
                check_not_among_features(evidence, frame, rule.as_feature)
            check_consistent_length(frame, target := checked_target(y, is_numeric))
            target = target if is_numeric else pd.factorize(target)[0]
            if for_model:
                return rule.for_model(frame, target)
            return rule.for_groups(frame, target, warn_caller)

        encoding, x = MatrixEncoding.fit(X, n_components, select)
        y = checked_target(y, is_numeric)
        check_consistent_length(x, y)
        check_no_totals(X, y)
        label_encoding, observed = labels_of(
            y, attributes, attributes_val, evidence, subjects, is_numeric
        )
        split = Split(x, observed, n_components=n_components)
        is_named = isinstance(X, pd.DataFrame)
        features = pd.DataFrame(x, columns=encoding.names if is_named else None, copy=False)
        labels = {"y": split.observed.y, "the attribute": split.observed.attribute}
        warn_of_copied_labels(features, labels, warn_caller)
        return cls(split, label_encoding, encoding)

    def held_out(self, X: Array, y: Array, attributes: Array) -> Split:
        x, y = (
            self.encoding.transform(X),
            checked_target(y, self.label_encoding.regression is not None),
        )
        check_consistent_length(x, y)
        return self.split.held_out(x, self.label_encoding.observed(y, attributes, "attributes_val"))


def labels_of(
    y: np.ndarray,
    attributes: Array,
    attributes_val: Array,
    evidence: EvidenceColumns | None,
    subjects: Array,
    is_numeric: bool,
) -> tuple[LabelEncoding, Observed]:
    if evidence and attributes is not None and is_blank(attributes):
        attributes = None
    label_encoding = LabelEncoding.fit(y, attributes, attributes_val, is_numeric=is_numeric)
    observed = label_encoding.observed(y, attributes)
    if evidence:
        if label_encoding.n_attributes > 1:
            raise InputError("votes, proxy, checked and known concern one attribute. Give one")
        for column in evidence.columns:
            if len(column) != len(y):
                raise InputError(
                    f"{column.name!r} has {len(column):,} rows for {len(y):,} examples. Give one "
                    "for each, with None where it is blank"
                )
        values = [] if label_encoding.values == [None] else label_encoding.values
        labels = observed.attribute if values else np.full(len(y), MISSING)
        is_idle = attributes_val is None or is_blank(attributes_val)
        val = None if is_idle else as_frame(attributes_val).iloc[:, 0].rename("attributes_val")
        found, values = evidence.coded(labels, values, warn_caller, val)
        observed = (label_encoding := replace(label_encoding, values=values)).observed(y, None)
        group = observed.space.group_of(observed.y, found.best_label())
        observed = replace(observed, group=group, evidence=found)
    if subjects is not None:
        observed = replace(observed, subjects=checked_subjects(subjects, len(observed)))
    return label_encoding, observed


def with_column_names(observed: Observed, y: Array, attributes: Array) -> Observed:
    """Its groups are then named by the names that `y` and `attributes` have, if any."""

    def name(values: Array, default: str) -> str:
        return own if isinstance(own := getattr(values, "name", None), str) and own else default

    space = observed.space
    single = name(attributes, str(next(iter(getattr(attributes, "columns", ())), "attribute")))
    names = name(y, "y"), *(space.crossing.names if space.crossing else [single])
    return replace(observed, space=replace(space, column_names=names))


def checked_target(y: Array, is_numeric: bool) -> np.ndarray:
    if y is None:
        raise InputError("this requires y to be passed, but the target y is None")
    y = column_or_1d(native(y), warn=True)
    y = check_array(y, ensure_2d=False, dtype=np.float64 if is_numeric else None, input_name="y")
    if is_numeric:
        check_target_codes(y)
    else:
        check_classification_targets(y)
    return y


def holds_fractions(y: np.ndarray) -> bool:
    return y.dtype.kind == "f" and bool((y % 1 > 0).any())


def checked_weights(sample_weight: Array, n_rows: int) -> np.ndarray:
    """Those above zero get a mean of 1, so that a group's mass stays near its number of rows."""
    weights = check_weights(sample_weight, n_rows)
    return weights / weights[weights > 0].mean()


def given_settings(noise_model: str, random_state: Seed, **settings: Any) -> Config:
    """The settings that the caller chose."""
    if noise_model != "auto":
        settings["noise_model"] = noise_model
    given = {name: value for name, value in settings.items() if value is not None}
    return {"seed": seed_of(random_state)} | given


def seed_of(random_state: Seed) -> int:
    if isinstance(random_state, int | np.integer):
        return random_state
    return check_random_state(random_state).randint(2**31)


def estimator_config(name: str, given: Config) -> Config:
    """For groups alone. It loads no torch."""
    settings = with_estimators([estimator_setting("em_published", *_ALGORITHMS)])
    return resolve((*settings, N_COMPONENTS, SEED), given | {"group_estimator": name})


def training_config(name: str, given: Config, has_memberships: bool) -> Config:
    algorithm = "WeightedGroupDRO" if has_memberships else _ALGORITHMS.get(name, "WGDRO_EM")
    chosen = {"group_estimator": name} if algorithm.startswith("WGDRO") else {}
    return resolve_config({"algorithm": algorithm, **given, **chosen})


def named(estimate: GroupEstimate, label_encoding: LabelEncoding) -> GroupEstimate:
    values = list(INFERRED_VALUES) if estimate._inferred else label_encoding.values
    if estimate._warns and len(values) > 1:
        warnings.warn(estimate.note, stacklevel=3)
    classes = [None] if label_encoding.regression else label_encoding.classes.tolist()
    groups = tuple((label, value) for label in classes for value in values)
    if len(groups) != estimate.memberships.shape[1]:  # the estimator found groups of its own
        groups = ()
    return replace(estimate, groups=groups, attribute_values=tuple(values))
