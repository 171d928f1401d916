"""Memberships alone."""

import numpy as np

from wgdro_plugin.estimator._arguments import (
    Array,
    Names,
    Seed,
    TrainingData,
    estimator_config,
    given_settings,
    holds_fractions,
    named,
)
from wgdro_plugin.estimator._evidence import evidence_columns
from wgdro_plugin.groups._estimate import GroupEstimate
from wgdro_plugin.groups._pipeline import find_groups
from wgdro_plugin.tables import warn_of_indexes


def estimate_groups(
    X: Array,
    y: Array,
    attributes: Array = None,
    *,
    votes: Array = None,
    proxy: Array = None,
    checked: Array = None,
    known: Array = None,
    subjects: Array = None,
    as_feature: Names = None,
    group_estimator: str = "em",
    noise_model: str = "auto",
    noise_rate: float | None = None,
    n_components: int | None = None,
    random_state: Seed = None,
) -> GroupEstimate:
    """Soft group memberships from noisy or missing attribute labels, for use with any model.

    The arguments are those of `WeightedGroupDROClassifier` and its `fit`. A `y` with fractions is
    a numeric target, whose groups are the attribute values.

    Examples
    --------
    >>> import numpy as np
    >>> from wgdro_plugin import estimate_groups
    >>> rng = np.random.default_rng(0)
    >>> y, site = rng.integers(2, size=(2, 1000))
    >>> X = rng.normal(size=(1000, 2)) + 6 * np.column_stack([y, site])
    >>> noted = np.where(rng.random(1000) < 0.2, 1 - site, site)  # a fifth is wrong
    >>> estimate = estimate_groups(X, y, noted, random_state=0)
    >>> print(f"{estimate.noise_rate:.1f}")
    0.2
    """
    warn_of_indexes(X=X, y=y, attributes=attributes, subjects=subjects)
    given = given_settings(
        noise_model, random_state, noise_rate=noise_rate, n_components=n_components
    )
    evidence = evidence_columns(y, votes, proxy, checked, known)
    config, y = estimator_config(group_estimator, given), np.asarray(y)
    rows = TrainingData.of(
        X,
        y,
        attributes,
        evidence=evidence,
        subjects=subjects,
        as_feature=as_feature,
        n_components=n_components,
        is_numeric=holds_fractions(y),
    )
    return named(find_groups(rows.split, None, config).estimate, rows.label_encoding)
