"""Weighted Group DRO for scikit-learn."""

import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.pipeline import Pipeline
from sklearn.utils import check_random_state
from sklearn.utils.metadata_routing import MetadataRequest
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, check_X_y, validate_data

from wgdro_plugin._errors import InputError
from wgdro_plugin._settings import SEED, Config, resolve
from wgdro_plugin.algorithms import algorithm_class
from wgdro_plugin.data._coding import Coding
from wgdro_plugin.data._split import Split
from wgdro_plugin.groups._estimate import GroupEstimate
from wgdro_plugin.groups._estimators import with_estimators
from wgdro_plugin.groups._options import FULL_BATCH_STEP_SIZE, estimator_setting
from wgdro_plugin.groups._supplied import checked_memberships
from wgdro_plugin.metrics._by_group import present_group_accuracies
from wgdro_plugin.pipeline import find_groups
from wgdro_plugin.tables import warn_caller, warn_of_copied_labels, warn_of_indexes
from wgdro_plugin.training._config import N_COMPONENTS, resolve_config

__all__ = ["WeightedGroupDROClassifier", "estimate_groups", "worst_group_scorer"]

_Array = Any  # whatever scikit-learn takes: an array, a list or a data frame
# Every other group_estimator is a choice of WGDRO_EM.
_ALGORITHMS = {
    "few_label": "WGDRO_FewLabel",
    "smoothing": "WeightedGroupDRO",
    "given": "GroupDRO",
}
_FLOATS = [np.float64, np.float32]


def estimate_groups(
    X: _Array,
    y: _Array,
    attributes: _Array,
    *,
    group_estimator: str = "em",
    noise_model: str = "constant",
    noise_rate: float | None = None,
    n_components: int | None = None,
    random_state: int | np.random.RandomState | None = None,
) -> GroupEstimate:
    """Soft group memberships from noisy or missing attribute labels, for use with any model.

    The arguments are those of `WeightedGroupDROClassifier` and its `fit`.
    """
    warn_of_indexes(X=X, y=y, attributes=attributes)
    names = getattr(X, "columns", None)
    X, y = check_X_y(X, y, dtype=_FLOATS)
    check_classification_targets(y)
    given = _given(noise_model, random_state, noise_rate=noise_rate, n_components=n_components)
    config = _estimator_config(group_estimator, given)
    coding = Coding.fit(y, attributes)
    split = Split(X, coding.observed(y, attributes), n_components=n_components)
    _warn_of_copies(split, names)
    return _named(find_groups(split, None, config).estimate, coding)


class WeightedGroupDROClassifier(ClassifierMixin, BaseEstimator):
    """A linear classifier for the worst (class, attribute) group, from imperfect attributes.

    Parameters
    ----------
    group_estimator : "em" (two-stage EM), "em_published", "smoothing", "few_label" (the thesis's
        estimators), or "given" (the attributes are true: plain Group DRO).
    noise_model : "constant", or "instance" if mistakes fall on ambiguous examples. For "em".
    noise_rate : the share of wrong labels, if you know it. For "em" and "em_published".
    step_size : how fast weight moves to the worst group.
    weight_decay : None chooses it on the validation rows.
    n_components : principal components kept. None keeps all up to 512 features, else 256.
    steps : full-batch gradient steps. None takes 100 for two classes, else 300.
    validation_fraction : the share of rows held out where `fit` gets no validation data.
    random_state : seeds the folds and the validation split.

    Attributes
    ----------
    memberships_ : (rows, groups), for every row of X.
    groups_ : the (class, attribute value) of each of its columns.
    attribute_values_, noise_rate_, noise_rate_interval_, transition_, identifiable_ :
        as in `GroupEstimate`, but `noise_rate_` is 0.0 where the method estimates none.
    validation_score_ : the worst-group validation accuracy that chose the model.
    classes_, coef_, intercept_ : as in `LogisticRegression`.
    """

    def __init__(
        self,
        group_estimator: str = "em",
        *,
        noise_model: str = "constant",
        noise_rate: float | None = None,
        step_size: float = FULL_BATCH_STEP_SIZE,
        weight_decay: float | None = None,
        n_components: int | None = None,
        steps: int | None = None,
        validation_fraction: float = 0.2,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.group_estimator = group_estimator
        self.noise_model = noise_model
        self.noise_rate = noise_rate
        self.step_size = step_size
        self.weight_decay = weight_decay
        self.n_components = n_components
        self.steps = steps
        self.validation_fraction = validation_fraction
        self.random_state = random_state

    def fit(
        self,
        X: _Array,
        y: _Array,
        attributes: _Array = None,
        *,
        X_val: _Array = None,
        y_val: _Array = None,
        attributes_val: _Array = None,
        memberships: _Array = None,
    ) -> Self:
        """Estimate the groups, train, and choose the model on validation rows.

        `attributes` holds any labels, with None or NaN where there is none; several columns form
        their combinations. Without it, the groups are the classes. `memberships` (rows, groups)
        are your own, and take the place of an estimate.
        """
        from wgdro_plugin.training._fit import fit_model  # predicting needs no torch

        warn_of_indexes(X=X, y=y, attributes=attributes, memberships=memberships)
        warn_of_indexes(X_val=X_val, y_val=y_val, attributes_val=attributes_val)
        X, y = validate_data(self, X, y, dtype=_FLOATS)
        check_classification_targets(y)
        if (X_val is None) != (y_val is None) or (X_val is None and attributes_val is not None):
            raise InputError("validation data needs both X_val and y_val")
        settings = self.get_params()
        share = settings.pop("validation_fraction")
        if not 0 < share < 1:
            raise InputError(f"validation_fraction must be in (0, 1), not {share!r}")
        config = _config(memberships is not None, **settings)
        if memberships is not None:
            memberships = checked_memberships(memberships, len(y), "the memberships")
        coding = Coding.fit(y, attributes, attributes_val)
        train = Split(X, coding.observed(y, attributes), n_components=self.n_components)
        _warn_of_copies(train, getattr(self, "feature_names_in_", None))
        val = None
        if X_val is not None:
            X_val, y_val = validate_data(self, X_val, y_val, dtype=_FLOATS, reset=False)
            val = train.held_out(X_val, coding.observed(y_val, attributes_val, "attributes_val"))
        groups = find_groups(train, val, config, algorithm_class(config["algorithm"]), memberships)
        estimate = groups.estimate if memberships is not None else _named(groups.estimate, coding)
        self._coding, self._denoiser, self._components = coding, groups.denoiser, train.components
        if val is None:
            if memberships is not None:  # they cover the rows that are held out, too
                groups = replace(groups, rule="denoised")
            progress = fit_model(*groups.hold_out(share), config)
        else:
            progress = fit_model(train, estimate.memberships, val, groups.validation, config)
        self._store(
            estimate, *(progress.model[f"classifier.{p}"].numpy() for p in ("weight", "bias"))
        )
        self.validation_score_ = progress.best_score[0]
        return self

    def decision_function(self, X: _Array) -> np.ndarray:
        check_is_fitted(self)
        X = validate_data(self, X, dtype=_FLOATS, reset=False)
        scores = X @ self.coef_.T + self.intercept_
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: _Array) -> np.ndarray:
        best = self._logits(X).argmax(1)
        return self.classes_[best]

    def predict_proba(self, X: _Array) -> np.ndarray:
        """These suit a world of equally likely groups, and are not calibrated."""
        return softmax(self._logits(X), axis=1)

    def _logits(self, X: _Array) -> np.ndarray:
        scores = self.decision_function(X)
        return np.column_stack([np.zeros_like(scores), scores]) if scores.ndim == 1 else scores

    def _store(self, estimate: GroupEstimate, weight: np.ndarray, bias: np.ndarray) -> None:
        self.classes_ = self._coding.classes
        binary = len(self.classes_) == 2
        self.coef_ = np.diff(weight, axis=0) if binary else weight
        self.intercept_ = np.diff(bias) if binary else bias
        self.memberships_, self.groups_ = estimate.memberships, estimate.groups
        self.attribute_values_ = estimate.attribute_values
        self.noise_rate_ = estimate.noise_rate or 0.0
        self.noise_rate_interval_ = estimate.noise_rate_interval
        self.transition_, self.identifiable_ = estimate.transition, estimate.identifiable


def worst_group_scorer(*, denoise: bool = True) -> "_WorstGroupScorer":
    """A `scoring` for scikit-learn's searches: the worst group's accuracy.

    It asks for `attributes` through metadata routing. With `denoise` the groups are those that
    the fitted `WeightedGroupDROClassifier` (alone, or last in a pipeline) recovers from the noisy
    labels. Without it the labels are taken as true, and any classifier can be scored.
    """
    return _WorstGroupScorer(denoise)


class _WorstGroupScorer:
    def __init__(self, denoise: bool) -> None:
        self.denoise = denoise

    def __repr__(self) -> str:
        return f"worst_group_scorer(denoise={self.denoise})"

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner=repr(self))
        request.score.add_request(param="attributes", alias=True)
        return request

    def __call__(self, estimator: Any, X: _Array, y: _Array, attributes: _Array = None) -> float:
        if attributes is None:
            raise InputError(
                "the worst-group scorer got no attributes. Call sklearn.set_config("
                "enable_metadata_routing=True) and pass attributes= to the search's fit"
            )
        y = np.asarray(y).ravel()
        if self.denoise:
            memberships = _denoised(estimator, X, y, attributes)
        else:
            memberships = Coding.fit(y, attributes).observed(y, attributes).one_hot()
        return float(present_group_accuracies(estimator.predict(X) == y, memberships)[1].min())


def _denoised(estimator: Any, X: Any, y: np.ndarray, attributes: _Array) -> np.ndarray:
    while isinstance(estimator, Pipeline):
        X, estimator = estimator[:-1].transform(X) if len(estimator) > 1 else X, estimator[-1]
    if getattr(estimator, "_denoiser", None) is None:
        raise InputError(
            "only a WeightedGroupDROClassifier with group_estimator='em' can denoise. "
            "Use worst_group_scorer(denoise=False)"
        )
    X = validate_data(estimator, X, dtype=_FLOATS, reset=False)
    split = Split(X, estimator._coding.extended(attributes).observed(y, attributes))
    split.components = estimator._components
    return estimator._denoiser.held_out(split)


def _given(noise_model: str, random_state: Any, **settings: Any) -> Config:
    """The settings that the caller chose."""
    if noise_model != "constant":
        settings["noise_model"] = noise_model
    is_number = isinstance(random_state, int | np.integer)
    seed = random_state if is_number else check_random_state(random_state).randint(2**31)
    return {"seed": seed} | {name: value for name, value in settings.items() if value is not None}


def _estimator_config(name: str, given: Config) -> Config:
    settings = with_estimators([estimator_setting("em_published", *_ALGORITHMS)])
    return resolve((*settings, N_COMPONENTS, SEED), given | {"group_estimator": name})


def _config(has_memberships: bool, group_estimator: str, **parameters: Any) -> Config:
    given = _given(**parameters)
    name = _estimator_config(group_estimator, given)["group_estimator"]
    if has_memberships and (name != "em" or given.keys() & {"noise_model", "noise_rate"}):
        raise InputError(
            "memberships replace the estimate. Leave out group_estimator and the noise settings"
        )
    algorithm = "WeightedGroupDRO" if has_memberships else _ALGORITHMS.get(name, "WGDRO_EM")
    if algorithm.startswith("WGDRO"):
        given["group_estimator"] = name
    return resolve_config({"algorithm": algorithm, **given})


def _warn_of_copies(split: Split, names: Any) -> None:
    features = pd.DataFrame(split.inputs, columns=names, copy=False)
    labels = {"y": split.observed.y, "the attribute": split.observed.attribute}
    warn_of_copied_labels(features, labels, warn_caller)


def _named(estimate: GroupEstimate, coding: Coding) -> GroupEstimate:
    if estimate._warns and len(coding.values) > 1:
        warnings.warn(estimate.note, stacklevel=3)
    groups = tuple((label, value) for label in coding.classes.tolist() for value in coding.values)
    if len(groups) != estimate.memberships.shape[1]:  # the estimator found groups of its own
        groups = ()
    return replace(estimate, groups=groups, attribute_values=tuple(coding.values))
