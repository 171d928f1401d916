"""What the classifier and the regressor share."""

from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from wgdro_plugin._errors import InputError
from wgdro_plugin._settings import Config
from wgdro_plugin.data._arguments import warn_of_indexes
from wgdro_plugin.data._components import Components
from wgdro_plugin.data._label_encoding import LabelEncoding
from wgdro_plugin.data._matrix import MatrixEncoding
from wgdro_plugin.data._split import Split
from wgdro_plugin.estimator import _arguments, _wrapped
from wgdro_plugin.estimator._accepted import as_given, needs_encoding
from wgdro_plugin.estimator._arguments import Array, Names, Seed, TrainingData
from wgdro_plugin.estimator._evidence import evidence_columns
from wgdro_plugin.groups._estimate import GroupEstimate
from wgdro_plugin.groups._options import FULL_BATCH_STEP_SIZE, STEP_SIZE, estimator_setting
from wgdro_plugin.groups._pipeline import Groups, find_groups
from wgdro_plugin.groups._selection import Validation
from wgdro_plugin.groups._supplied import checked_memberships
from wgdro_plugin.groups.label_model._model import PARTS
from wgdro_plugin.models._reweighting import MAX_ROUNDS, Ensemble, Reweighting
from wgdro_plugin.pickles import Pickled
from wgdro_plugin.tables import FeatureRule, TableEncoder
from wgdro_plugin.tasks import Regression
from wgdro_plugin.training._fit import fit_model

_SETTINGS = ("noise_rate", "step_size", "weight_decay", "n_components", "steps")


class WeightedGroupDROBase(Pickled, BaseEstimator):
    _parts: ClassVar = {
        "labels": LabelEncoding,
        "matrix": MatrixEncoding,
        "table": TableEncoder,
        "regression": Regression,
        "components": Components,
        **PARTS,
    }
    _is_numeric: ClassVar[bool]

    def __init__(
        self,
        group_estimator: str = "em",
        *,
        estimator: Any = None,
        noise_model: str = "auto",
        noise_rate: float | None = None,
        step_size: float = FULL_BATCH_STEP_SIZE,
        weight_decay: float | None = None,
        n_components: int | None = None,
        steps: int | None = None,
        validation_fraction: float = 0.2,
        random_state: Seed = None,
    ) -> None:
        self.group_estimator = group_estimator
        self.estimator = estimator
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
        sample_weight: Array = None,
        X_val: Array = None,
        y_val: Array = None,
        attributes_val: Array = None,
        memberships: Array = None,
        fit_params: dict[str, Any] | None = None,
    ) -> Self:
        """Estimate the groups, train, and choose the model on rows that are held out.

        `attributes` holds any labels, with None or NaN where there is none; several columns form
        their combinations. Without it, the groups are the classes. `memberships` (rows, groups)
        are your own, and take the place of an estimate. `sample_weight` weighs the rows within
        their groups; the estimate of groups does not read it. `fit_params` go to the `fit` of
        an `estimator`. The rows of one of the `subjects` stay in one fold; `X_val` should hold
        other subjects. `as_feature` names columns of `X` to learn from, though they look like
        identifiers or copy `y`.

        More evidence about the attribute may come with `attributes` or in their place. `votes`
        has a column for each annotator or labelling rule, and `proxy` a column of probabilities
        for each value, named by that value. `checked` holds the verified values of a random
        sample, and `known` those of rows that were chosen otherwise, with None elsewhere. None of
        it is an input of the model.

        Rows are paired by position, and a frame's columns by name. Labels are read as in a file:
        "" and "NA" are missing, "North" and "north" are one, and -1 is an ordinary value. Integer
        codes keep any labels apart. Without `X_val`, the groups are estimated on all rows, and a
        share of each is held out. A `sample_weight` of 2 is not exactly a second copy.

        Entries of `fit_params` with one value for each row are divided with the rows. For early
        stopping, give `eval_set`, `eval_X` and `eval_y`, or `X_val` and `y_val` there, in the form
        of `X` and `y`. A pipeline's last step takes them as "step__eval_set", untransformed.
        """
        warn_of_indexes(
            X=X, y=y, attributes=attributes, sample_weight=sample_weight, memberships=memberships
        )
        warn_of_indexes(X=X, subjects=subjects)
        warn_of_indexes(X_val=X_val, y_val=y_val, attributes_val=attributes_val)
        if (X_val is None) != (y_val is None) or (X_val is None and attributes_val is not None):
            raise InputError("validation data needs both X_val and y_val")
        config, training = self._settings(memberships is not None, fit_params)
        for stale in ("coef_", "intercept_", "coef_names_", "estimators_", "offsets_"):
            self.__dict__.pop(stale, None)
        self._reader, readable = _wrapped.reader_for(self.estimator, X, y)
        if self._reader is not None and isinstance(X, pd.DataFrame):
            FeatureRule.of_frame(X, as_feature, has_subjects=subjects is not None).check_names(X)
        evidence = evidence_columns(y, votes, proxy, checked, known)
        if memberships is not None and evidence:
            raise InputError(
                "memberships replace the estimate. Leave out votes, proxy, checked and known"
            )
        rows = TrainingData.of(
            readable,
            y,
            attributes,
            attributes_val,
            evidence=evidence,
            subjects=subjects,
            as_feature=as_feature if readable is X else None,
            for_model=True,
            n_components=self.n_components,
            is_numeric=self._is_numeric,
        )
        validate_data(self, X, skip_check_array=True)
        self._label_encoding, self._encoding = rows.label_encoding, rows.encoding
        n_rows = len(rows.split)
        weights, val = _arguments.checked_weights(sample_weight, n_rows), None
        if X_val is not None:
            val = rows.held_out(self._readable(X_val), y_val, attributes_val)
        if memberships is None:
            groups = find_groups(rows.split, val, config)
            self._store(_arguments.named(groups.estimate, rows.label_encoding))
        else:
            memberships = checked_memberships(memberships, n_rows, "the memberships")
            groups = find_groups(rows.split, val, config, supplied=memberships)
            # They cover the rows that are held out from them, but no validation data.
            groups = replace(groups, rule="denoised" if val is None else "observed")
            self._store(groups.estimate)
        self._label_models = groups.own_fit and groups.own_fit.models
        self._components = rows.split.components
        if self.estimator is None:
            self._fit_linear(groups, weights, training)
        else:
            self._fit_estimator(groups, weights, X, X_val, fit_params or {})
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def _settings(
        self, has_memberships: bool, fit_params: dict[str, Any] | None
    ) -> tuple[Config, Config]:
        """The checked parameters: those of the groups, and those of our linear model."""
        if not 0 < (share := self.validation_fraction) < 1:
            raise InputError(f"validation_fraction must be in (0, 1), not {share!r}")
        given = _arguments.given_settings(
            self.noise_model, self.random_state, **{name: getattr(self, name) for name in _SETTINGS}
        )
        config = _arguments.estimator_config(self.group_estimator, given)
        name = estimator_setting().of(config)
        if has_memberships and (name != "em" or given.keys() & {"noise_model", "noise_rate"}):
            raise InputError(
                "memberships replace the estimate. Leave out group_estimator and the noise settings"
            )
        if self.estimator is None:
            if fit_params:
                raise InputError("fit_params apply only with an estimator. Leave them out")
            return config, _arguments.training_config(name, given, has_memberships)
        _wrapped.check_estimator(self.estimator, self._is_numeric)
        STEP_SIZE.parse(self.step_size)
        idle = given.keys() & {"weight_decay", "steps"}
        if idle := idle | ({"validation_fraction"} if self.validation_fraction != 0.2 else set()):
            raise InputError(f"{min(idle)} applies only without an estimator. Leave it out")
        return config, {}

    def _fit_estimator(
        self, groups: Groups, weights: np.ndarray, X: Array, X_val: Array, params: dict[str, Any]
    ) -> None:
        observed, estimator = groups.train.observed, self.estimator
        self._encodes = self._reader is None and needs_encoding(estimator, X, self._encoding)
        x = groups.train.features if self._encodes else as_given(estimator, X)
        # XGBoost takes class codes alone, and a dictionary of class weights names the classes.
        own = estimator.get_params().items()
        names_classes = any(k.endswith("class_weight") and isinstance(v, dict) for k, v in own)
        y = self._label_encoding.classes[observed.y] if names_classes else observed.targets
        as_targets = np.asarray if names_classes or self._is_numeric else self._class_codes
        as_input = partial(self._estimator_input, estimator)
        params = _wrapped.with_validation_data(params, estimator, X, as_input, as_targets)
        fitter = _wrapped.Fitter(estimator, x, y, groups.seed, params)
        memberships = groups.memberships * weights[:, None]
        options = groups.strata[1], self.step_size, groups.seed
        reweighting = Reweighting(fitter.fit, fitter.inputs, observed, memberships, *options)
        rounds = list(islice(iter(reweighting.next_round, None), MAX_ROUNDS))
        if groups.val is None:
            scores = [
                -(r.losses.max() ** 0.5) if self._is_numeric else 1 - r.losses.max() for r in rounds
            ]
            outputs, y = [r.out_of_fold for r in rounds], observed.y
        else:
            outputs = [r.ensemble.outputs(as_input(X_val)) for r in rounds]
            predictions = (out[:, 0] if self._is_numeric else out.argmax(1) for out in outputs)
            scores = [groups.validation.score(predicted)[0] for predicted in predictions]
            y, weights = groups.val.observed.y, np.ones(len(groups.val))
        best = int(np.argmax(scores))
        ensemble = rounds[best].ensemble
        self.estimators_, self.offsets_ = ensemble.members, ensemble.offsets
        self.validation_score_ = float(scores[best])
        self._use_held_out(outputs[best], y, weights)

    def _class_codes(self, y: Array) -> np.ndarray:
        y, classes = np.ravel(y), self._label_encoding.classes
        codes = pd.Index(classes).get_indexer(y)
        if (codes < 0).any():
            raise InputError(
                f"the validation rows in fit_params have the class {y[codes < 0].tolist()[0]!r}, "
                f"and y has only {classes.tolist()}. Name the classes as in y"
            )
        return codes

    def _fit_linear(self, groups: Groups, weights: np.ndarray, config: Config) -> None:
        train, memberships, val, validation, val_weights = self._divided(groups, weights)
        progress = fit_model(train, memberships, val, validation, config)
        weight, bias = (progress.model[f"classifier.{p}"] for p in ("weight", "bias"))
        self.validation_score_ = progress.best_score[0]
        self.coef_names_ = np.array(self._encoding.names, object)
        self._set_head(self._encoding.weights(weight), bias)
        self._use_held_out(val.features @ weight.T + bias, val.observed.y, val_weights)

    def _divided(
        self, groups: Groups, weights: np.ndarray
    ) -> tuple[Split, np.ndarray, Split, Validation, np.ndarray]:
        """The training rows and their memberships; the others, their rule and their weights."""
        if groups.val is not None:
            memberships = groups.memberships * weights[:, None]
            ones = np.ones(len(groups.val))
            return groups.train, memberships, groups.val, groups.validation, ones
        train, memberships, val, validation = groups.hold_out(self.validation_fraction)
        kept, held = (weights[rows] for rows in groups.divided(self.validation_fraction))
        validation = replace(validation, memberships=validation.memberships * held[:, None])
        return train, memberships * kept[:, None], val, validation, held

    def _set_head(self, weight: np.ndarray, bias: np.ndarray) -> None:
        raise NotImplementedError

    def _use_held_out(self, outputs: np.ndarray, y: np.ndarray, weights: np.ndarray) -> None:
        """The model's `outputs` for rows that it was not trained on."""

    def _store(self, estimate: GroupEstimate) -> None:
        self.memberships_, self.groups_ = estimate.memberships, estimate.groups
        self.attribute_values_ = estimate.attribute_values
        self.noise_rate_ = np.nan if estimate.noise_rate is None else estimate.noise_rate
        self.noise_rate_interval_ = estimate.noise_rate_interval
        self.transition_, self.identifiable_ = estimate.transition, estimate.identifiable
        self.by_attribute_, self.by_source_ = estimate.by_attribute, estimate.by_source
        self.class_noise_rate_ = estimate.class_noise_rate
        self.class_noise_rate_interval_ = estimate.class_noise_rate_interval
        self.class_reliability_ = estimate.class_reliability
        self.identified_by_ = estimate.identified_by

    def _checked(self, X: Array) -> Array:
        if not hasattr(X, "columns"):
            X = check_array(X, "csr", dtype=None, ensure_all_finite=False, input_name="X")
        return validate_data(self, X, reset=False, skip_check_array=True)

    def _readable(self, X: Array) -> Array:
        return self._checked(X) if self._reader is None else self._reader.transform(X)

    def _estimator_input(self, estimator: Any, X: Array) -> Array:
        if self._encodes:
            return self._matrix(X)
        if self._reader is None:
            self._checked(X)
        return as_given(estimator, X)

    def _matrix(self, X: Array) -> np.ndarray:
        """As the estimate of groups saw it."""
        return self._encoding.transform(self._readable(X))

    def _outputs(self, X: Array) -> np.ndarray:
        check_is_fitted(self, ["coef_", "estimators_"], all_or_any=any)
        if hasattr(self, "estimators_"):
            x = self._estimator_input(self.estimators_[0], X)
            return Ensemble(self.estimators_, self.offsets_).outputs(x)
        encoding, coef, intercept = self._encoding, vars(self)["coef_"], vars(self)["intercept_"]
        stays_sparse = encoding.basis is not None or (
            sparse.issparse(X) and not encoding.rules["gap_columns"] and not encoding.encoder
        )
        if stays_sparse:
            return validate_data(self, X, accept_sparse="csr", reset=False) @ coef.T + intercept
        return self._matrix(X) @ coef.T + intercept
