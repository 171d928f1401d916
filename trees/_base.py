"""What trees, forests and boosting share: checks, the choice of the weight, and predictions."""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.utils import Tags, check_array, check_random_state
from sklearn.utils._param_validation import Interval, RealNotInt, StrOptions
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from trees._engine.binned import MAX_BINS, bin_features
from trees._engine.grower import Grower, Table
from trees._engine.state import CONTRAST, CRITERIA, LEAF, ORDINARY, Rules
from trees._engine.threads import FEWEST_CELLS, Threads
from trees._engine.tree import Tree, feature_shares
from trees._inputs import Sample, check_columns, check_features, check_not_missing, weighed_sample
from trees._instability import find_unstable
from trees._selection import AIMS, WEIGHTS, choose_weight
from wgdro_plugin._errors import InputError
from wgdro_plugin._limits import MAX_CLASSES, check_limit
from wgdro_plugin.data._arguments import (
    check_no_totals,
    check_target_codes,
    warn_of_classes,
    warn_of_indexes,
)
from wgdro_plugin.pickles import Pickled

COUNT = Interval(Integral, 1, None, closed="left")
AMOUNT = Interval(Real, 0, None, closed="left")
SHARE = Interval(RealNotInt, 0, 1, closed="right")
UNSTABLE = "a feature's effect differs between environments by more than chance"
_MOST_SHOWN = 5


def order_by_name(names: Sequence[Any]) -> np.ndarray | None:
    """The columns in order of name, or None if they are. Ties and draws follow this order."""
    order = sorted(range(len(names)), key=names.__getitem__)
    return None if order == list(range(len(names))) else np.array(order)


def scorable_environments(sample: Sample, rules: Rules) -> np.ndarray:
    """For each environment, whether its regret can count."""
    if rules.criterion == CONTRAST:
        return sample.shows_effects()
    return np.ones(sample.n_environments, np.bool_)


class RegretModel(Pickled, BaseEstimator, ABC):
    """A subclass grows its trees in `_grow` and combines them in `_combine`."""

    _parts: ClassVar = {"tree": Tree}
    __metadata_request__fit: ClassVar = {"environments": True}
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "regret": [StrOptions(set(CRITERIA))],
        "regret_weight": [AMOUNT, StrOptions(set(AIMS))],
        "max_depth": [COUNT, None],
        "min_samples_leaf": [COUNT, SHARE],
        "min_samples_environment": [COUNT],
        "max_features": [COUNT, SHARE, StrOptions({"auto", "sqrt", "log2"}), None],
        "max_bins": [Interval(Integral, 2, MAX_BINS, closed="both"), None],
        "oblique": ["boolean"],
        "strict_tolerance": [AMOUNT],
        "n_jobs": [COUNT, Interval(Integral, None, -1, closed="right"), None],
        "random_state": ["random_state"],
    }

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Store the constructor's arguments unchanged, as scikit-learn asks."""
        for name in self._parameter_constraints:
            setattr(self, name, arguments[name])

    @abstractmethod
    def _grow(self, sample: Sample, weight: float, seed: int, threads: Threads) -> list[Tree]: ...

    @abstractmethod
    def _combine(self, trees: list[Tree], X: np.ndarray) -> np.ndarray:
        """Class probabilities, or predictions as one column."""

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        environments: Any = None,
        subjects: Any = None,
        as_feature: Any = None,
    ) -> Self:
        """Learn from `X` (NaN is missing) and `y`, given each row's environment label.

        Wherever rows are held out, the other rows of their `subjects` do not train. `as_feature`
        names columns to learn from, though they look like identifiers or copy `y`.

        Notes
        -----
        - With fewer than two environments the model is an ordinary one. With metadata routing on,
          `environments` reaches it through pipelines and searches without `set_fit_request`.
        - Each cut learns a side for NaN, or sends it to the heavier child if training had none
          there. Infinity is an error. As in scikit-learn, features become float32.
        - Named columns are fitted in order of name, so their order changes no result. `predict`
          wants the order that `fit` got.
        - A sample weight counts as repeats of its row, except under a forest's `bootstrap`.
          Contrast regret reads it as a sample size, so scale other weights to a mean of 1.
        - A regressor refuses a `y` with a code for a missing value, such as -999, and a row of
          totals. Codes in `X` are left as they are, since a tree cuts them off.
        """
        is_numeric = not is_classifier(self)
        check_columns(X, y, as_feature, has_subjects=subjects is not None, is_numeric=is_numeric)
        return self._fit(X, y, environments, subjects, sample_weight, is_read=False)

    def _fit(
        self,
        X: Any,
        y: Any,
        environments: Any,
        subjects: Any = None,
        sample_weight: Any = None,
        *,
        is_read: bool = True,
    ) -> Self:
        """Rows that the table reader has read have passed its checks, or been excused by a flag."""
        self._validate_params()
        for name in [name for name in vars(self) if name.endswith("_") or name == "_trees"]:
            delattr(self, name)  # a fit that fails must not leave new names on old trees
        warn_of_indexes(
            X=X, y=y, environments=environments, sample_weight=sample_weight, subjects=subjects
        )
        if y is not None:
            check_not_missing("y", y)
        X, y = check_features(self, X, y, reset=True)
        y, n_classes = self._encode_target(y)
        if not (is_read or n_classes):  # among features, a tree cuts such values off
            check_target_codes(y)
            check_no_totals(X, y)
        sample, self.environments_ = weighed_sample(
            X, y, n_classes, environments, sample_weight, subjects
        )
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        names = getattr(self, "feature_names_in_", range(X.shape[1]))
        if (order := order_by_name(names)) is not None:
            sample = replace(sample, X=sample.X.take(order, axis=1))
        with Threads(self.n_jobs) as threads:
            if self.max_bins is not None:
                sample = replace(sample, binning=bin_features(sample.X, self.max_bins, threads))
            self.regret_weight_ = self._choose_weight(sample, seed, threads)
            grown = self._grow_with(sample, self.regret_weight_, seed, threads)
            is_tested = self.regret_weight in AIMS and sample.n_environments > 1
            unstable = find_unstable(sample, threads) if is_tested else []
        if order is not None:
            grown, unstable = [tree.renumbered(order) for tree in grown], order[unstable].tolist()
        self._trees = grown
        self.unstable_features_ = [names[f] for f in unstable] if is_tested else None
        if self.unstable_features_:
            warnings.warn(self._instability_warning(self.unstable_features_), stacklevel=3)
        return self

    def _instability_warning(self, features: list[Any]) -> str:
        names = [repr(f) if isinstance(f, str) else f"column {f}" for f in features]
        shown = ", ".join(names[:_MOST_SHOWN])
        if len(names) > _MOST_SHOWN:
            shown += f" and {len(names) - _MOST_SHOWN} more"
        problem = f"{UNSTABLE}: {shown}"
        if self.regret == "contrast" and self.regret_weight_ == WEIGHTS[-1]:
            return (
                f"{problem}. The chosen regret_weight={WEIGHTS[-1]:g} avoids cuts on such effects"
            )
        settings = [f"regret_weight={WEIGHTS[-1]:g}"]
        settings += ["regret='contrast'"] * (self.regret != "contrast")
        settings += ["max_depth=3"] * ((self.max_depth or math.inf) > 3)
        return (
            f"{problem}. The model may rely on that effect, and fail in a new environment. To do "
            f"without it, set {' and '.join(settings)}, or drop the column. "
            "`python -m trees evaluate` shows what dropping it costs"
        )

    def _for_trials(self) -> Self:
        """A cheaper model that stands in for this one while the weight is chosen."""
        return self

    def _encode_target(self, y: np.ndarray) -> tuple[np.ndarray, int]:
        if not is_classifier(self):
            return check_array(y, ensure_2d=False, dtype=np.float64, input_name="y"), 0
        check_classification_targets(y)
        self.classes_ = np.unique(y)
        check_limit("classes", len(self.classes_), MAX_CLASSES, "Use a regressor for a number")
        warn_of_classes(y)
        return np.searchsorted(self.classes_, y), len(self.classes_)

    def _choose_weight(self, sample: Sample, seed: int, threads: Threads) -> float:
        self.cv_losses_: dict[float, float] = {}
        if self.regret_weight == 0:
            return 0.0
        if sample.n_environments == 1:
            problem = "regret needs two environments or more"
            cure = "Pass environments= to fit, or set regret_weight=0"
        elif self.regret_weight not in AIMS:
            return float(self.regret_weight)
        elif sample.n_environments == 2:
            problem = (
                f"regret_weight={self.regret_weight!r} needs three environments, to leave one out "
                "of two or more"
            )
            cure = "Set regret_weight to a number"
        else:
            trial = self._for_trials()
            weight, self.cv_losses_ = choose_weight(
                sample,
                lambda part, weight, X: self._combine(
                    trial._grow_with(part, weight, seed, threads), X
                ),
                aim=self.regret_weight,
                is_strict=self.regret == "strict",
                drops_early=trial is not self,
            )
            return weight
        warnings.warn(f"{problem}, so this is an ordinary model. {cure}", stacklevel=4)
        return 0.0

    def _grow_with(self, sample: Sample, weight: float, seed: int, threads: Threads) -> list[Tree]:
        if weight == 0:
            sample = sample.pooled()
        elif self.regret == "contrast":
            sample = sample.balanced()
        return self._grow(sample, weight, seed, threads)

    def _rules(self, sample: Sample, weight: float) -> Rules:
        n_rows, n_features = sample.X.shape
        leaf = self.min_samples_leaf
        return Rules(
            criterion=CRITERIA[self.regret] if weight > 0 else ORDINARY,
            regret_weight=float(weight),
            strict_tolerance=float(self.strict_tolerance) / sample.impurity_scale,
            max_depth=int(min(self.max_depth or n_rows, n_rows)),
            min_samples_leaf=int(leaf) if isinstance(leaf, Integral) else math.ceil(leaf * n_rows),
            min_samples_environment=int(self.min_samples_environment),
            max_features=self._count_features(n_features),
        )

    def _count_features(self, n_features: int) -> int:
        wanted = self.max_features
        if wanted == "auto":
            wanted = "sqrt" if is_classifier(self) else None
        if isinstance(wanted, Integral):
            if int(wanted) > n_features:
                raise InputError(f"max_features is {wanted}, but X has {n_features}. Lower it")
            return int(wanted)
        named = {None: n_features, "sqrt": math.sqrt(n_features), "log2": math.log2(n_features)}
        return max(1, int(named[wanted] if wanted in named else wanted * n_features))

    def _grower(
        self, table: Table, sample: Sample, weight: float, n_columns: int, threads: Threads
    ) -> Grower:
        rules = self._rules(sample, weight)
        return Grower(
            table, rules, scorable_environments(sample, rules), n_columns, self.oblique, threads
        )

    def _checked(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return check_features(self, X, reset=False)

    def _outputs(self, X: Any) -> np.ndarray:
        X = self._checked(X)
        if len(X) * len(self._trees) < FEWEST_CELLS:
            return self._combine(self._trees, X)
        with Threads(self.n_jobs) as threads:
            blocks = np.array_split(X, min(len(X), max(threads.count, len(X) // 50_000)))
            return np.vstack([*threads.map(lambda X: self._combine(self._trees, X), blocks)])

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the impurity that the cuts remove."""
        check_is_fitted(self)
        totals = np.zeros(self.n_features_in_)
        for tree in self._trees:
            inner = np.flatnonzero(tree.children_left != LEAF)
            positions, features, shares = feature_shares(tree, inner, len(totals))
            removed = (tree.gain * tree.weighted_n_node_samples)[inner]
            np.add.at(totals, features, removed[positions] * shares)
        return totals / (totals.sum() or 1)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_trees")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class RegretClassifier(ClassifierMixin, RegretModel):
    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each of `classes_`."""
        return self._outputs(X)

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class."""
        best = self._outputs(X).argmax(axis=1)
        return self.classes_[best]


class RegretRegressor(RegressorMixin, RegretModel):
    def predict(self, X: Any) -> np.ndarray:
        """The predicted value."""
        return self._outputs(X)[:, 0]
