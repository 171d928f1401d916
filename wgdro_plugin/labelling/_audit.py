"""Which labels are most likely wrong, and which missing ones are most worth having."""

from dataclasses import dataclass

import numpy as np

from wgdro_plugin._settings import Config
from wgdro_plugin.data._observed import MISSING, one_hot
from wgdro_plugin.data._split import Split
from wgdro_plugin.groups._estimate import GroupEstimate
from wgdro_plugin.groups._pipeline import denoise
from wgdro_plugin.labelling._choice import usefulness

_LEAST_NOISE = 0.01


@dataclass(frozen=True)
class Audit:
    estimate: GroupEstimate
    suspects: np.ndarray  # the labelled rows, most likely wrong first
    wrong: np.ndarray  # per row: the posterior probability that its label is wrong
    suggestion: np.ndarray  # per row: the likeliest attribute value other than its label
    wanted: np.ndarray  # the unlabelled rows, most useful first
    usefulness: np.ndarray  # per row
    checked: np.ndarray  # per attribute value: whether its labels could be checked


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
    return Audit(estimate, suspects, wrong, suggestion, wanted, worth, denoised.reviewed)
