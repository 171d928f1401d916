"""Scores of a finished model. Only here are a benchmark's true groups read."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from wgdro_plugin._errors import InputError
from wgdro_plugin._settings import Config
from wgdro_plugin.data._dataset import Dataset
from wgdro_plugin.data._split import Split
from wgdro_plugin.data.noise._simulation import is_simulated, with_classes
from wgdro_plugin.groups import _by_group
from wgdro_plugin.groups._estimate import inferred_names
from wgdro_plugin.groups._selection import Validation
from wgdro_plugin.groups.label_model._denoised import Denoised
from wgdro_plugin.reports._checked import Scored
from wgdro_plugin.reports._conditioning import Belief
from wgdro_plugin.reports._grouping import Grouping
from wgdro_plugin.reports._measures import Outputs
from wgdro_plugin.reports._report import GroupReport, report_on
from wgdro_plugin.training._config import TEST_GROUPS

_MAX_CELLS_RANKED = 100_000_000  # rows × classes × values; more would take long for the AUC


def scores_on_given_groups(dataset: Dataset, config: Config) -> bool:
    """Simulating noise takes the given labels for the truth."""
    choice = TEST_GROUPS.of(config) or "auto"
    if choice == "given" or not dataset.attribute_values or dataset.n_unseen:
        return True
    return choice == "auto" and (dataset.labels_are_true or is_simulated(config))


def oracle_validation(dataset: Dataset, has_truth: bool, val: Split) -> Validation:
    """The one way by which true attributes reach a choice. The classes stay as observed."""
    if not dataset.attribute_values or not has_truth:
        raise InputError(
            "selection oracle needs true validation groups, and this data's are not known. If its "
            "attribute labels are right, add --test_groups given"
        )
    assert val.train is not None
    train = _labeled_groups(dataset, "train", val.train.observed.y)
    truth = _labeled_groups(dataset, "val", val.observed.y)
    return Validation.of("oracle", val.observed, truth, train.sum(0))


def _labeled_groups(dataset: Dataset, split: str, y: np.ndarray | None = None) -> np.ndarray:
    given = _by_group.without_chosen_labels(dataset.given(dataset.rows(split)))
    return (given if y is None else with_classes(given, y)).one_hot()


@dataclass(frozen=True)
class Scorer:
    dataset: Dataset
    denoised: Denoised | None = None  # where there are no true groups
    # A finished model's, by split. The checked rows of the others then help to score the test.
    predictions: dict[str, np.ndarray] = field(default_factory=dict)

    def by_split(
        self,
        splits: dict[str, Split],
        predictions: dict[str, np.ndarray],
        validation: Validation,
        memberships: np.ndarray | None,  # of the training rows, if they estimate the true groups
    ) -> dict[str, Any]:
        """A summary's figures, in our own runs and in DomainBed's."""
        dataset, is_inferred = self.dataset, validation.rule == "inferred"
        names = inferred_names(dataset.space) if is_inferred else dataset.scored_names
        figures = self.label_figures(splits["train"], memberships) | {
            "train": self.figures("train", predictions["train"], splits["train"]),
            "val": validation.figures(predictions["val"], names),
            "test": self.figures("test", predictions["test"], splits["test"]),
        }
        if not dataset.attribute_values and not is_inferred:
            figures["val"]["groups_are"] = figures["test"]["groups_are"]
        if dataset.official_metrics is not None:
            figures["official"] = {
                name: dataset.official_metrics(dataset.rows(name), predicted)
                for name, predicted in predictions.items()
                if name != "train"
            }
        return figures

    def figures(
        self, name: str, predictions: np.ndarray, split: Split | None = None
    ) -> dict[str, Any]:
        """The entry of split `name`. `split` is needed only for a denoised estimate."""
        dataset, names = self.dataset, self.dataset.scored_names
        given = dataset.given(dataset.rows(name))
        target, y = given.space.target, given.targets
        worst = f"worst_group_{target.figure}"
        counts = dataset.as_scored("train", _labeled_groups(dataset, "train")).sum(0)
        if dataset.n_unseen and name == "test":  # training has none of their groups
            names, counts = given.space.group_names, np.zeros(given.space.n_groups)
        kind = _by_group.TRUE_GROUPS if dataset.attribute_values else _by_group.CLASSES
        labeled = dataset.as_scored(name, _labeled_groups(dataset, name))
        plain = _by_group.split_figures(predictions, y, labeled, counts, names, kind, None, target)
        if self.denoised is None:
            return plain
        grouping, estimate = self._grouping(name, predictions, split), self.denoised.estimate
        memberships = dataset.as_scored(name, given.space.spread(given.y, grouping.tally.weights))
        counts = dataset.as_scored("train", estimate.memberships).sum(0)
        return _by_group.split_figures(
            predictions, y, memberships, counts, names, _by_group.DENOISED_GROUPS, labeled, target
        ) | {f"{worst}_as_labeled": plain[worst], "note": estimate.note}

    def report(self, outputs: Outputs, test: Split) -> GroupReport | None:
        """On the test rows; None if they have no groups, or a benchmark has groups of its own."""
        dataset = self.dataset
        given = dataset.given(dataset.rows("test"))
        has_labels = _by_group.without_chosen_labels(given).labeled.any()
        if dataset.scored_groups or (self.denoised is None and not has_labels):
            return None
        if len(given) * given.space.n_classes * given.space.n_attributes > _MAX_CELLS_RANKED:
            outputs = replace(outputs, scores=None)
        grouping = self._grouping("test", outputs.predictions, test)
        return report_on(grouping, outputs, dataset.classes, dataset.attribute_values)

    def _grouping(self, name: str, predictions: np.ndarray, split: Split | None) -> Grouping:
        dataset, denoised = self.dataset, self.denoised
        given = dataset.given(dataset.rows(name))
        if denoised is None:
            return Grouping.given(given, predictions)
        assert split is not None
        belief, others = Belief.of(denoised, None if name == "train" else split), []
        if name == "test" and self.predictions and dataset.sources.is_checked.any():
            for number, other in enumerate(("train", "val")):
                guess = Belief.of(denoised, split=number).guess
                others.append(
                    Scored(dataset.given(dataset.rows(other)), self.predictions[other], guess)
                )
        return Grouping.of(given, predictions, (denoised.estimate, belief), others)

    def label_figures(self, train: Split, memberships: np.ndarray | None) -> dict[str, Any]:
        """How wrong the training labels were, and how well `memberships` recover the truth."""
        dataset, seen = self.dataset, train.observed
        truth = dataset.given(dataset.rows("train"))
        knows_classes = dataset.labels_are_true or (seen.y != truth.y).any()
        classes = _by_group.class_figures(seen, truth if knows_classes else None)
        if self.denoised is not None or not dataset.attribute_values:
            return {"actual_noise_rate": None, "group_estimation": None} | classes
        if truth.evidence is not None:
            truth = truth.of(truth.y, truth.evidence.column, truth.space)
        return _by_group.label_figures(seen, truth, memberships, dataset.group_names) | classes
