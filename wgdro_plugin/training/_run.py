"""One run, from a configuration to a finished folder."""

import hashlib
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import log_softmax

from wgdro_plugin._errors import InputError
from wgdro_plugin._files import write_json
from wgdro_plugin._runtime import one_thread
from wgdro_plugin._settings import Config, typed
from wgdro_plugin.algorithms import algorithm_class
from wgdro_plugin.data._dataset import Dataset
from wgdro_plugin.data._options import DataOptions, matrix_file
from wgdro_plugin.data._split import Split
from wgdro_plugin.data.loaders._load import load_dataset
from wgdro_plugin.data.noise._matrix import read_matrix
from wgdro_plugin.data.wilds._file_names import write_predictions
from wgdro_plugin.groups._estimate import inferred_names
from wgdro_plugin.groups._pipeline import Groups, check_has_attribute, estimator_for, find_groups
from wgdro_plugin.groups._selection import Validation
from wgdro_plugin.groups._supplied import read_memberships
from wgdro_plugin.migrations._data import excuses_other_data
from wgdro_plugin.models import model_class
from wgdro_plugin.models._calibration import Calibration, fit_calibration, probabilities
from wgdro_plugin.models._options import ModelOptions
from wgdro_plugin.models._stored import class_logits
from wgdro_plugin.reports._measures import Outputs
from wgdro_plugin.training import _tensorboard
from wgdro_plugin.training._config import RunOptions
from wgdro_plugin.training._effects import effects_of
from wgdro_plugin.training._fit import fit_model, plain_predictions
from wgdro_plugin.training._folder import RunFolder
from wgdro_plugin.training._identity import revisions_of
from wgdro_plugin.training._loop import Progress
from wgdro_plugin.training._scoring import Scorer, oracle_validation, scores_on_given_groups
from wgdro_plugin.training._summary import read_summary, summary_header
from wgdro_plugin.training._test_predictions import save_test_predictions


def train_run(
    config: Config,
    output_dir: str | Path,
    dataset: Dataset | None = None,
    chosen: Iterable[str] | None = None,
) -> tuple[dict[str, Any], bool]:
    """Start or resume the run of a resolved `config`; a sweep hands in its loaded `dataset`.

    `chosen` names the settings that are not defaults. Returns the run's summary, and whether it
    was complete already.
    """
    folder = RunFolder(output_dir)
    folder.check(config)
    if typed(RunOptions, config).tensorboard:
        _tensorboard.check_installed()
    if folder.summary_file.exists():
        return _finished(config, folder, dataset), True
    run = _Run(config, dataset or load_dataset(config), folder)
    folder.check_data(run.fingerprint)
    named = [name for name in (config if chosen is None else chosen) if name in config]
    run.read_inputs()
    with one_thread() if run.model.on_features else nullcontext():
        # Whatever can refuse the input comes before the folder is tied to this configuration.
        groups = None if folder.memberships_file.exists() else run.estimate_groups()
        with folder.claimed(config, named, run.fingerprint):
            if groups is not None:
                folder.save_groups(*groups)
            summary = run.train_and_score()
            write_json(folder.summary_file, summary)
    return summary, False


def _finished(config: Config, folder: RunFolder, dataset: Dataset | None) -> dict[str, Any]:
    """The summary of a finished run, unless its data has changed."""
    summary = read_summary(folder.summary_file)
    try:
        dataset = dataset or load_dataset(config)
        folder.check_data(_Run(config, dataset, folder).fingerprint)
    except InputError:
        about = folder.load_checkpoint()[1]
        if not excuses_other_data(folder.path, summary, about, config, dataset):
            raise
    if typed(RunOptions, config).tensorboard:
        with _tensorboard.log(folder.path, summary["group_names"]) as log:
            log(folder.load_checkpoint()[0].records)
    return summary


def _digest(array: np.ndarray) -> str:
    return hashlib.sha256(array.tobytes()).hexdigest()[:16]


class _Run:
    def __init__(self, config: Config, dataset: Dataset, folder: RunFolder) -> None:
        self.config, self.dataset, self.folder = config, dataset, folder
        self.options = options = typed(RunOptions, config)
        self.model_options = typed(ModelOptions, config)
        self.algorithm = algorithm_class(options.algorithm)
        self.estimator = estimator_for(config, self.algorithm)
        self.has_truth = scores_on_given_groups(dataset, config)
        self.fingerprint, self.supplied = dataset.fingerprint(), None
        check_has_attribute(dataset.name, dataset.attribute_values, config, self.algorithm)
        self._check_target()
        if options.memberships:
            rows = dataset.rows("train")
            self.supplied = read_memberships(options.memberships, rows, len(dataset.y))
            self.fingerprint += _digest(self.supplied)
        if file := matrix_file(options.group_noise):
            self.fingerprint += _digest(read_matrix(file))
        self.train, self.val = dataset.training_splits(config)
        self.model = model_class(config, self.train)

    @cached_property
    def splits(self) -> dict[str, Split]:
        dataset, splits = self.dataset, {"train": self.train, "val": self.val}
        for name in sorted({"test", *np.unique(dataset.split).tolist()} - splits.keys()):
            rows = dataset.rows(name)
            splits[name] = self.train.held_out(dataset.inputs[rows], dataset.given(rows))
        return splits

    def _check_target(self) -> None:
        needs_classes = self.algorithm.needs_classes
        if self.dataset.numbers is None:
            return
        if needs_classes or self.options.selection == "worst_class":
            raise InputError(
                f"{self.algorithm.name if needs_classes else 'selection worst_class'} needs "
                "classes, and the target holds numbers. Choose another, or add "
                "--task classification if they are class codes"
            )

    def read_inputs(self) -> None:
        """Embed or decode everything now, on all cores, so a bad file stops the run early."""
        self.algorithm.check_data(self.train, self.config)
        self.model.check(self.algorithm, self.train, self.model_options)
        if isinstance(self.dataset.inputs, np.ndarray):
            return
        for split in self.splits.values():
            self.model.read(split)
            if not self.has_truth:
                len(split.features)

    @cached_property
    def groups(self) -> Groups:
        return find_groups(self.train, self.val, self.config, self.algorithm, self.supplied)

    def estimate_groups(self) -> tuple[Groups, Validation]:
        groups = self.groups
        if groups.rule == "oracle":
            return groups, oracle_validation(self.dataset, self.has_truth, self.val)
        return groups, groups.validation

    def train_and_score(self) -> dict[str, Any]:
        groups, rule = self.folder.load_groups(), self.options.selection or "observed"
        validation = Validation.of(rule, self.val.observed, groups["val"], groups["train_counts"])
        if self.dataset.scored_groups and rule != "inferred":
            validation = validation.over(self.dataset.scored_groups, self.dataset.rows("val"))
        about = self._about()
        progress, outputs = self._trained(groups["train"], validation, about)

        predictions = {name: validation.target.predictions(out) for name, out in outputs.items()}
        scorer = Scorer(self.dataset, None if self.has_truth else self.groups.denoised, predictions)
        shown = self._test_outputs(predictions["test"], outputs["test"], about.get("calibration"))
        if report := scorer.report(shown, self.splits["test"]):
            report.to_html(self.folder.path / "report.html", f"Test rows of {self.dataset.name}")
        self._write_predictions(predictions)
        is_estimate = self.supplied is None and self.estimator.reads_labels
        estimated = groups["train"] if is_estimate else None
        return {
            **summary_header(self.config),
            "revisions": revisions_of(self.config, not self.has_truth),
            "dataset": self.dataset.name,
            "classes": self._classes,
            "attribute_values": self.dataset.attribute_values,
            "group_names": self._group_names,
            "selection": self._selection(validation, progress),
            "fits_on_validation": self.algorithm.fits_on_validation,
            **groups["figures"],
            **scorer.by_split(self.splits, predictions, validation, estimated),
            "report": report and report.to_dict(),
            "feature_effects": effects_of(progress.model, self.val, about),
        }

    def _trained(
        self, memberships: np.ndarray, validation: Validation, about: dict[str, Any]
    ) -> tuple[Progress, dict[str, np.ndarray]]:
        """Also the chosen model's outputs, by split. `about` gains its calibration."""
        folder, train, val = self.folder, self.train, self.val
        resumed = folder.load_checkpoint()[0] if folder.checkpoint_file.exists() else None
        with _tensorboard.log(folder.path, self._group_names, self.options.tensorboard) as log:

            def save(progress: Progress) -> None:
                folder.save_checkpoint(progress, about)
                log(progress.records)

            progress = fit_model(train, memberships, val, validation, self.config, resumed, save)
            outputs = {name: class_logits(progress.model, own) for name, own in self.splits.items()}
            if self._classes:
                about["calibration"] = fit_calibration(outputs["val"], val.observed.y)
            save(progress)
        return progress, outputs

    def _test_outputs(
        self, predictions: np.ndarray, logits: np.ndarray, calibration: Calibration | None
    ) -> Outputs:
        shown = Outputs(predictions)
        if calibration:
            calibrated = probabilities(logits, calibration)
            shown = replace(shown, scores=log_softmax(logits, 1), probabilities=calibrated)
        if self.dataset.scored_groups:
            return shown
        plain = plain_predictions(self.train, self.val, self.splits["test"], self.model_options)
        return replace(shown, baseline=plain, baseline_name="the plain model")

    @property
    def _group_names(self) -> list[str]:
        if self.estimator.selection == "inferred":
            return inferred_names(self.dataset.space)
        return self.dataset.group_names

    def _about(self) -> dict[str, Any]:
        preprocessing, backbone = dict(self.dataset.preprocessing), self.train.backbone
        if backbone is not None:
            preprocessing |= backbone.describe()
        about = {"classes": self._classes, "preprocessing": preprocessing}
        regression = self.train.observed.space.regression
        return about | ({"regression": asdict(regression)} if regression else {})

    @property
    def _classes(self) -> list[str]:
        return self.dataset.classes if self.dataset.numbers is None else []

    def _selection(self, validation: Validation, progress: Progress) -> dict[str, Any]:
        rule = validation.describe()
        if self.algorithm.fits_on_validation:
            rule["description"] += ", on the half of the rows held back while tuning"
        rule["description"] += self.algorithm.validated_on
        return {**rule, "score": progress.best_score[0], **progress.best_position}

    def _write_predictions(self, predictions: dict[str, np.ndarray]) -> None:
        """The test rows', and for a WILDS dataset each split's in the form of a submission."""
        rows, has_own_groups = self.dataset.rows("test"), bool(self.dataset.scored_groups)
        given = self.dataset.given(rows)
        save_test_predictions(self.folder.path, rows, given, predictions["test"], has_own_groups)
        if not typed(DataOptions, self.config).dataset or self.dataset.n_unseen:
            return
        for name, predicted in predictions.items():
            if name != "train":
                stem = f"{self.dataset.name}_split:{name}_seed:{self.options.seed}_epoch:best"
                lines = "".join(f"{label}\n" for label in predicted)
                write_predictions(self.folder.path / f"{stem}_pred.csv", lines)
