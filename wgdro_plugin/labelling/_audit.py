"""Which labels are most likely wrong, and which missing ones are most worth having."""

from dataclasses import dataclass

import numpy as np

from wgdro_plugin._settings import Config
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
    checked: np.ndarray  # per attribute value: whether its labels could be judged


def audit_labels(split: Split, config: Config) -> Audit:
    estimate, denoiser = denoise(split, None, config)
    observed, memberships = split.observed, estimate.memberships
    labeled, unlabeled = np.flatnonzero(observed.labeled), np.flatnonzero(~observed.labeled)
    # Where little or no noise is found, a little is assumed, so that the rows still have an order.
    others = denoiser.training(split, _LEAST_NOISE) * (1 - observed.one_hot())
    wrong, suggestion = others.sum(1), others.argmax(1) % observed.space.n_attributes
    suggestion = np.where(wrong > 0, suggestion, observed.attribute)
    suspects = labeled[np.argsort(-wrong[labeled], kind="stable")]
    worth = usefulness(memberships)
    wanted = unlabeled[np.argsort(-worth[unlabeled], kind="stable")]
    judged = np.delete(denoiser.values, denoiser.kept)
    has_rate = not np.isnan(estimate.noise_rate or 0) and estimate.noise_rate is not None
    checked = np.isin(np.arange(observed.space.n_attributes), judged) & has_rate
    return Audit(estimate, suspects, wrong, suggestion, wanted, worth, checked)
