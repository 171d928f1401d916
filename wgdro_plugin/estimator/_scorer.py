"""The worst group's score, for scikit-learn's searches."""

from typing import Any

import numpy as np
from sklearn.base import is_regressor
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRequest

from wgdro_plugin._errors import InputError
from wgdro_plugin.data._evidence_columns import EvidenceColumns
from wgdro_plugin.data._observed import Observed
from wgdro_plugin.data._split import Split
from wgdro_plugin.estimator._arguments import (
    Array,
    TrainingData,
    estimator_config,
    labels_of,
    named,
)
from wgdro_plugin.estimator._evidence import evidence_columns
from wgdro_plugin.groups._by_group import group_means, is_present
from wgdro_plugin.groups._pipeline import denoise
from wgdro_plugin.groups.label_model._denoised import belief_about
from wgdro_plugin.pickles import Pickled
from wgdro_plugin.reports._conditioning import Belief
from wgdro_plugin.reports._tally import Outcomes


def worst_group_scorer(*, denoise: bool = True) -> "_WorstGroupScorer":
    """A `scoring` for any model: the worst group's accuracy, or minus its root mean squared error.

    It asks for `attributes`, `votes` and `proxy` through metadata routing, and needs one of them.
    With `denoise` the groups are recovered from the noisy labels, as in `group_report`. Without it
    the labels are taken as true. Unlike a report, it counts small groups too.

    Our estimators, alone or last in a pipeline, lend it their model of the labels. For any other
    model that is fitted on the rows that are scored, which should be a thousand or more.

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> from wgdro_plugin import worst_group_scorer
    >>> X, y, site = [[0]] * 200, [0, 0, 0, 1] * 50, ["north"] * 100 + ["south"] * 100
    >>> model = DummyClassifier().fit(X, y)  # right on three rows in four
    >>> worst_group_scorer(denoise=False)(model, X, y, attributes=site)
    0.0
    """
    return _WorstGroupScorer(denoise)


class _WorstGroupScorer(Pickled):
    _public_name = "worst_group_scorer"

    def __init__(self, denoise: bool) -> None:
        self.denoise = denoise

    def __repr__(self) -> str:
        return f"worst_group_scorer(denoise={self.denoise})"

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner=repr(self))
        for name in ("attributes", "votes", "proxy"):
            request.score.add_request(param=name, alias=True)
        return request

    def __call__(
        self,
        estimator: Any,
        X: Array,
        y: Array,
        attributes: Array = None,
        *,
        votes: Array = None,
        proxy: Array = None,
    ) -> float:
        evidence = evidence_columns(y, votes, proxy, None, None)
        if attributes is None and not evidence:
            raise InputError(
                "the worst-group scorer got no attributes. Call sklearn.set_config("
                "enable_metadata_routing=True) and pass attributes= to the search's fit"
            )
        y, predictions = np.asarray(y).ravel(), np.asarray(estimator.predict(X)).ravel()
        is_numeric = hasattr(estimator, "__sklearn_tags__") and is_regressor(estimator)
        if self.denoise:
            observed, belief = _denoised(estimator, X, y, attributes, evidence, is_numeric)
        else:
            observed = labels_of(y, attributes, None, evidence, None, is_numeric)[1]
            belief = Belief.as_labeled(observed)
        target = observed.space.target
        coded = predictions if is_numeric else np.where(predictions == y, observed.y, -1)
        posterior = belief.given(observed, Outcomes.of(observed, coded)).posterior
        memberships = observed.space.spread(observed.y, posterior)
        present = memberships[:, is_present(memberships.sum(0))]
        scores = group_means(target.scores(predictions, y), present)
        return float(target.ranked(scores).min())


def _denoised(
    estimator: Any,
    X: Array,
    y: np.ndarray,
    attributes: Array,
    evidence: EvidenceColumns,
    is_numeric: bool,
) -> tuple[Observed, Belief]:
    """By the model's own fit of the labels, which saw more rows; or else from these rows."""
    last = estimator
    while isinstance(last, Pipeline):
        last = last[-1]
    if getattr(last, "_label_models", None) and not evidence:
        observed = last._label_encoding.extended(attributes).observed(y, attributes)
        split = Split(last._matrix(_last_input(estimator, X)), observed)
        split.components = last._components
        return observed, Belief(*belief_about(split, last._label_models))
    if getattr(last, "_reader", None) is not None:  # only its pipeline can read X
        X = last._matrix(_last_input(estimator, X))
    elif len(X.shape if hasattr(X, "shape") else np.shape(X[:1])) != 2:  # such as a list of texts
        X = _last_input(estimator, X)
    # A search cannot answer a question, and its own folds decide what is held out.
    rows = TrainingData.of(
        X, y, attributes, evidence=evidence, subjects=np.arange(len(y)), is_numeric=is_numeric
    )
    found = denoise(rows.split, None, estimator_config("em", {}))
    named(found.estimate, rows.label_encoding)  # warns, if the noise is unknown
    return rows.split.observed, Belief.of(found)


def _last_input(estimator: Any, X: Array) -> Array:
    while isinstance(estimator, Pipeline):
        X, estimator = estimator[:-1].transform(X) if len(estimator) > 1 else X, estimator[-1]
    return X
