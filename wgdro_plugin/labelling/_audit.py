"""Which attributes and classes are most likely wrong, and which missing labels are worth most."""

from dataclasses import dataclass

import numpy as np

from wgdro_plugin._settings import Config
from wgdro_plugin.data._observed import MISSING, Observed, one_hot
from wgdro_plugin.data._split import Split
from wgdro_plugin.groups._estimate import GroupEstimate
from wgdro_plugin.groups._pipeline import denoise
from wgdro_plugin.groups.label_model._classes import ClassNoise
from wgdro_plugin.labelling._choice import usefulness

_LEAST_NOISE = 0.01


@dataclass(frozen=True)
class ClassSuspects:
    """The rows whose class no person has verified, most likely wrong first."""

    rows: np.ndarray
    suggestion: np.ndarray  # the likeliest other class
    wrong: np.ndarray  # the posterior probability; NaN where no such mistakes were found

    @classmethod
    def of(cls, noise: ClassNoise | None, observed: Observed) -> "ClassSuspects":
        if noise is None:
            return cls(np.empty(0, int), np.empty(0, int), np.empty(0))
        is_given = one_hot(observed.y, observed.space.n_classes) > 0
        rows = np.argsort(noise.prior[is_given], kind="stable")
        if observed.class_is_verified is not None:
            rows = rows[~observed.class_is_verified[rows]]
        wrong = np.where(is_given, 0, noise.belief).sum(1)[rows]
        suggestion = np.where(is_given, -1, noise.prior).argmax(1)[rows]
        return cls(rows, suggestion, np.where(wrong > 0, wrong, np.nan))


@dataclass(frozen=True)
class Audit:
    estimate: GroupEstimate
    suspects: np.ndarray  # the labelled rows, most likely wrong first
    wrong: np.ndarray  # per row: the posterior probability that its label is wrong
    suggestion: np.ndarray  # per row: the likeliest attribute value other than its label
    wanted: np.ndarray  # the unlabelled rows, most useful first
    usefulness: np.ndarray  # per row
    checked: np.ndarray  # per attribute value: whether its labels could be checked
    classes: ClassSuspects


def audit_labels(split: Split, config: Config) -> Audit:
    denoised, observed = denoise(split, None, config), split.observed
    estimate, (posterior, prior) = denoised.estimate, denoised.beliefs[0]
    labeled, unlabeled = np.flatnonzero(observed.labeled), np.flatnonzero(~observed.labeled)
    label = one_hot(observed.attribute, observed.space.n_attributes)
    others = posterior * (1 - label)
    # Where no noise is found, a little is assumed, so that the rows still have an order.
    assumed = prior * np.where(label, 1, _LEAST_NOISE)
    is_sure = ~others.any(1) & (observed.sources.verified == MISSING)
    others[is_sure] = (assumed * (1 - label) / assumed.sum(1, keepdims=True))[is_sure]
    wrong = others.sum(1)
    suggestion = np.where(wrong > 0, others.argmax(1), observed.attribute)
    suspects = labeled[np.argsort(-wrong[labeled], kind="stable")]
    worth = usefulness(estimate.memberships)
    wanted = unlabeled[np.argsort(-worth[unlabeled], kind="stable")]
    classes = ClassSuspects.of(denoised.classes, observed)
    return Audit(estimate, suspects, wrong, suggestion, wanted, worth, denoised.reviewed, classes)
