"""Gradient-boosted trees on the features, with sample weights in the place of a loss."""

from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from wgdro_plugin._errors import InputError
from wgdro_plugin.algorithms._method import Method
from wgdro_plugin.algorithms._weighted_sums import WeightedSum
from wgdro_plugin.data._split import Split
from wgdro_plugin.models._base import Candidate, Model, Weights
from wgdro_plugin.models._options import ModelOptions
from wgdro_plugin.models._quantile_binning import quantile_binned
from wgdro_plugin.models._reweighting import MAX_ROUNDS, Ensemble, Reweighting
from wgdro_plugin.models._stored import tree_outputs, trees_as_arrays

_CHECKED_ROWS = 50


class Boosted(Model):
    n_rounds = MAX_ROUNDS

    @staticmethod
    def check(algorithm: type[Method], train: Split, options: ModelOptions) -> None:
        """Refuse what sample weights cannot express."""
        observed = train.observed
        if len(np.unique(observed.y)) < observed.space.n_classes and observed.numbers is None:
            raise InputError("model boosted needs training rows of every class. Add some")
        if not issubclass(algorithm, WeightedSum) or algorithm.fits_on_validation:
            raise InputError(
                f"{algorithm.name} needs gradients, which model boosted has not. Choose ERM, "
                "ClassBalancedERM, WeightedERM, GroupDRO or one of the WGDRO algorithms"
            )
        if options.hard_max or options.group_adjustment:
            name = "hard_max" if options.hard_max else "group_adjustment"
            raise InputError(f"{name} does not apply to model boosted. Leave it out")

    def prepare(self, memberships: np.ndarray) -> None:
        x, observed, options = self.train.features, self.train.observed, self.options
        self.x = quantile_binned(x)
        self.rounds = Reweighting(
            self._fit,
            x.__getitem__,
            observed,
            memberships,
            self.train.units,
            options.step_size,
            options.seed,
        )

    def train_round(self, index: int) -> list[Candidate]:
        if (found := self.rounds.next_round()) is None:
            return []
        trees = self._stored(found.ensemble)
        predictions = self.target.predictions(tree_outputs(trees, self.val.features))
        weights = {f"trees.{name}": array for name, array in trees.items()}
        return [
            Candidate({"step": index + 1}, float(found.losses.max()), predictions, weights.copy)
        ]

    def state_dict(self) -> dict[str, Any]:
        return self.rounds.state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.rounds.state = state

    def _fit(self, rows: np.ndarray, weights: np.ndarray) -> Any:
        observed, options = self.train.observed, self.options
        y, regression = observed.targets[rows], observed.space.regression
        # Its early stopping holds out a part of every class.
        may_stop = regression is not None or (np.bincount(y).min() > 1 and y.max() < len(y) / 20)
        model = (HistGradientBoostingRegressor if regression else HistGradientBoostingClassifier)(
            learning_rate=options.lr,
            max_iter=options.steps or 100,
            l2_regularization=options.weight_decay or 0.0,
            early_stopping="auto" if may_stop and not options.steps else False,
            random_state=options.seed,
        )
        return model.fit(self.x[rows], y, sample_weight=weights)

    def _stored(self, ensemble: Ensemble) -> Weights:
        members, x = ensemble.members, self.train.features[:_CHECKED_ROWS]
        trees = trees_as_arrays(members, self.target.n_outputs)
        # The arrays come from private fields, which a later scikit-learn may change.
        raw = np.mean([getattr(m, "decision_function", m.predict)(x) for m in members], axis=0)
        raw = raw.reshape(len(x), -1)
        if not np.allclose(tree_outputs(trees, x)[:, -raw.shape[1] :], raw, atol=1e-6):
            raise InputError("this scikit-learn stores its trees in a new way. Upgrade wgdro")
        trees["bias"] += ensemble.offsets
        if regression := self.train.observed.space.regression:  # outputs are in standard units
            trees["bias"] = (trees["bias"] - regression.mean) / regression.scale
            trees["value"] /= regression.scale
        return trees
