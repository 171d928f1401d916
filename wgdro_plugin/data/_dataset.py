"""Data as it is stored, with the labels as given. Only scoring may read a benchmark's labels."""

import functools
import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from wgdro_plugin._errors import InputError
from wgdro_plugin._settings import Config, typed
from wgdro_plugin.backbones._backbone import backbone_for
from wgdro_plugin.backbones._base import Backbone
from wgdro_plugin.backbones._inputs import Inputs, plain_features
from wgdro_plugin.data._crossing import Crossing
from wgdro_plugin.data._evidence import MISSING, Evidence
from wgdro_plugin.data._labels import bands
from wgdro_plugin.data._observed import GroupSpace, Observed, ScoredGroups
from wgdro_plugin.data._split import Examples, Split
from wgdro_plugin.data.noise._realistic import Reference
from wgdro_plugin.data.noise._simulation import needs_reference, observe
from wgdro_plugin.tasks import Regression

SPLITS = ("train", "val", "test")


@dataclass(frozen=True)
class _FeatureOptions:
    n_components: int | None = None
    finetune: bool = False


@dataclass(frozen=True, kw_only=True)
class Dataset:
    name: str
    inputs: Inputs
    y: np.ndarray  # positions in `classes`
    attribute: np.ndarray  # positions in `attribute_values`, or MISSING
    split: np.ndarray  # names; a benchmark may have more than SPLITS
    classes: list[str]
    attribute_values: list[str]  # none without an attribute: the groups are then the classes
    numbers: np.ndarray | None = None  # a numeric target; see `with_numbers`
    crossing: Crossing | None = None  # of several attributes
    partial: np.ndarray | None = None  # as in `Observed`
    subjects: np.ndarray | None = None  # as in `Observed`
    class_is_verified: np.ndarray | None = None  # as in `Observed`
    y_in_file: np.ndarray | None = None  # where a person's answers have changed `y`
    column_names: tuple[str, ...] = ()  # as in `GroupSpace`
    by_class: bool = True  # else a group is a domain
    n_unseen: int = 0  # the last attribute values, which only test rows have
    labels_are_true: bool = True  # as in a benchmark; a user's own labels may be noisy
    evidence: Evidence | None = None  # as in `Observed`
    lines: np.ndarray | None = None  # where each row is in its table
    preprocessing: dict[str, Any] = field(default_factory=dict)  # what `predict` must repeat
    official_metrics: Callable[[np.ndarray, np.ndarray], dict[str, float]] | None = None
    """A benchmark's own scores, from row numbers and the predictions for them."""
    scored_groups: ScoredGroups | None = None
    # Principal components, for later runs on the same object. They depend on no label.
    _fitted: dict[Any, dict] = field(default_factory=dict, init=False, repr=False, compare=False)
    _references: dict[Any, Reference] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    @property
    def space(self) -> GroupSpace:
        """Without the held-out domains, which neither noise nor an estimate may name."""
        return self._space(self.attribute_values[: -self.n_unseen or None])

    def _space(self, values: list[str]) -> GroupSpace:
        numbers = self.numbers
        if numbers is not None and "train" in self.split:
            numbers = numbers[self.rows("train")]
        return GroupSpace(
            len(self.classes),
            len(values) or 1,
            self.by_class,
            tuple(values),
            None if numbers is None else Regression.of(numbers),
            self.crossing.over(values) if self.crossing and not self.n_unseen else None,
            tuple(self.classes),
            self.column_names,
        )

    @property
    def targets(self) -> np.ndarray:
        return self.y if self.numbers is None else self.numbers

    @property
    def sources(self) -> Evidence:
        column = self.attribute if self.attribute_values else np.full(len(self.y), MISSING)
        return self.evidence or Evidence.of(column)

    def with_evidence(self, evidence: Evidence, values: list[str]) -> "Dataset":
        best = evidence.best_label()
        return replace(self, attribute=best, attribute_values=values, evidence=evidence)

    def with_verified_classes(self, rows: np.ndarray, classes: np.ndarray) -> "Dataset":
        y, is_verified = self.y.copy(), np.isin(np.arange(len(self.y)), rows)
        y[rows] = classes
        if self.class_is_verified is not None:
            is_verified |= self.class_is_verified
        return replace(self, y=y, y_in_file=self.y, class_is_verified=is_verified)

    def with_numbers(self, numbers: np.ndarray | None) -> "Dataset":
        """For regression on `numbers`, if there are any. Their bands become `y` and `classes`."""
        if numbers is None:
            return self
        y, names = bands(numbers, numbers[self.rows("train")])
        return replace(self, numbers=numbers, y=y, classes=names, by_class=False)

    @property
    def group_names(self) -> list[str]:
        return self.space.group_names

    def rows(self, split: str) -> np.ndarray:
        rows = np.flatnonzero(self.split == split)
        if not len(rows):
            found = ", ".join(np.unique(self.split))
            raise InputError(
                f"{self.name} has no {split} rows. Its splits are {found}; it needs "
                "train, val and test" + ", and so more subjects" * (self.subjects is not None)
            )
        return rows

    @property
    def scored_names(self) -> list[str]:
        return self.scored_groups.names if self.scored_groups else self.group_names

    def as_scored(self, split: str, memberships: np.ndarray) -> np.ndarray:
        """A split's memberships, in the groups by which a model is scored."""
        scored, rows = self.scored_groups, self.rows(split)
        return scored.of(rows, self.y[rows], memberships) if scored else memberships

    def given(self, rows: np.ndarray) -> Observed:
        """Their space has the held-out domains only if these rows do."""
        space, attribute = self.space, self.attribute[rows]
        if (attribute >= space.n_attributes).any():
            space = self._space(self.attribute_values)
        partial = self.partial if space.crossing else None
        columns = {"numbers": self.numbers, "subjects": self.subjects, "partial": partial}
        columns["class_is_verified"] = self.class_is_verified
        taken: dict[str, Any] = {k: v[rows] for k, v in columns.items() if v is not None}
        evidence = self.evidence and self.evidence.take(rows)
        return replace(Observed.of(self.y[rows], attribute, space), evidence=evidence, **taken)

    def observed(self, split: str, config: Config, backbone: Backbone | None = None) -> Observed:
        """The labels of "train" or "val", after the simulated noise and hiding."""
        if needs_reference(config) and backbone not in self._references:
            features = functools.partial(self._features, backbone)
            self._references[backbone] = Reference(self.given(self.rows("train")), features)
        return observe(self.given(self.rows(split)), split, config, self._references.get(backbone))

    def _features(self, backbone: Backbone | None, split: str) -> np.ndarray:
        inputs = self.inputs[self.rows(split)]
        if backbone is None and not isinstance(inputs, np.ndarray):  # a host has its own network
            return plain_features(inputs)
        return Examples(inputs, backbone).features

    def training_splits(self, config: Config) -> tuple[Split, Split]:
        """All that training and selection may see."""
        backbone = backbone_for(self.inputs, config, self.rows("train"))
        options = typed(_FeatureOptions, config)
        train = Split(
            self.inputs[self.rows("train")],
            self.observed("train", config, backbone),
            backbone,
            n_components=options.n_components,
            fitted=self._fitted.setdefault((backbone, options.finetune), {}),
        )
        val = self.observed("val", config, backbone)
        return train, train.held_out(self.inputs[self.rows("val")], val)

    def fingerprint(self) -> str:
        """Changes whenever a run's result could."""
        digest = hashlib.sha256(repr([self.classes, self.attribute_values]).encode())
        inputs = self.inputs
        content = inputs if isinstance(inputs, np.ndarray) else np.array(inputs.digests())
        more = self.evidence.content() if self.evidence else []
        for array in (content, self.targets, self.attribute, self.split.astype(str), *more):
            digest.update(np.ascontiguousarray(array).view(np.uint8).data)
        for codes in (self.partial, self.subjects, self.class_is_verified):
            digest.update(b"" if codes is None else codes.tobytes())
        return digest.hexdigest()[:32]
