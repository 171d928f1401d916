"""Without a model: the memberships, and the rows whose label would improve them most."""

from dataclasses import replace
from typing import Any

import numpy as np

from wgdro_plugin._errors import InputError
from wgdro_plugin.data._arguments import warn_of_indexes
from wgdro_plugin.data._label_encoding import is_blank
from wgdro_plugin.data._observed import MISSING
from wgdro_plugin.estimator._arguments import (
    Array,
    Names,
    Seed,
    TrainingData,
    estimator_config,
    given_settings,
    holds_fractions,
    named,
    seed_of,
)
from wgdro_plugin.estimator._evidence import evidence_columns
from wgdro_plugin.groups._estimate import GroupEstimate
from wgdro_plugin.groups._pipeline import find_groups
from wgdro_plugin.labelling._choice import choose_rows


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


def rows_to_label(
    X: Array,
    y: Array,
    attributes: Array = None,
    n: int = 100,
    random_state: Seed = None,
    *,
    votes: Array = None,
    proxy: Array = None,
    checked: Array = None,
    known: Array = None,
    subjects: Array = None,
    as_feature: Names = None,
) -> np.ndarray:
    """The positions of the `n` rows whose attribute is most worth knowing, most useful first.

    The other arguments are those of `WeightedGroupDROClassifier.fit`, to which the answers go as
    `known`. Rows without any label are chosen, so fewer than `n` may be left; where every row has
    a label, those that nobody has verified. A second row of one of the `subjects` waits until
    every other subject has had one.

    Examples
    --------
    >>> import numpy as np
    >>> from wgdro_plugin import rows_to_label
    >>> rng = np.random.default_rng(0)
    >>> y, site = rng.integers(2, size=(2, 1000))
    >>> X = rng.normal(size=(1000, 2)) + 6 * np.column_stack([y, site])
    >>> rows = rows_to_label(X, y, n=40, random_state=0)
    >>> answers = np.full(1000, None)
    >>> answers[rows] = site[rows]  # look at each row, and say
    >>> more = rows_to_label(X, y, n=20, known=answers, random_state=0)
    >>> len({*rows, *more})
    60
    """
    if isinstance(n, bool) or not isinstance(n, int | np.integer) or n < 0:
        raise InputError(f"n must be a whole number of rows, not {n!r}")
    warn_of_indexes(X=X, y=y, attributes=attributes, subjects=subjects)
    checked, known = (None if v is None or is_blank(v) else v for v in (checked, known))
    evidence, y = evidence_columns(y, votes, proxy, checked, known), np.asarray(y)
    if attributes is not None and is_blank(attributes) and len(attributes) == len(y):
        attributes = None
    options: dict[str, Any] = {"evidence": evidence, "subjects": subjects, "as_feature": as_feature}
    split = TrainingData.of(X, y, attributes, is_numeric=holds_fractions(y), **options).split
    if attributes is None and not evidence:
        split.observed = replace(split.observed, group=np.full(len(split), MISSING))
    return choose_rows(split, int(n), seed_of(random_state))
