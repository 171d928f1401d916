"""Which labels are most likely wrong, and which missing ones are most worth having."""

from dataclasses import dataclass, replace

import numpy as np

from wgdro_plugin._settings import Config
from wgdro_plugin.data._observed import MISSING
from wgdro_plugin.data._split import Split
from wgdro_plugin.groups._estimate import GroupEstimate
from wgdro_plugin.groups._estimators import estimate_memberships


@dataclass(frozen=True)
class Audit:
    estimate: GroupEstimate
    suspects: np.ndarray  # the labelled rows, most likely wrong first
    wrong: np.ndarray  # per row: the posterior probability that its label is wrong
    suggestion: np.ndarray  # per row: the likeliest attribute value other than its label
    wanted: np.ndarray  # the unlabelled rows, most useful first
    usefulness: np.ndarray  # per row


def audit_labels(split: Split, config: Config) -> Audit:
    estimate, denoiser = estimate_memberships("em", split, config)
    assert denoiser is not None
    observed, memberships = split.observed, estimate.memberships
    labeled, unlabeled = np.flatnonzero(observed.labeled), np.flatnonzero(~observed.labeled)
    blind = replace(observed, group=np.full(len(observed), MISSING))
    prior = denoiser.memberships(denoiser.training_scores(split), blind)
    others = 1 - observed.one_hot()
    wrong, surprise = (memberships * others).sum(1), (prior * others).sum(1)
    # Where no noise is found every posterior is 0, and the features' surprise orders the rows.
    suspects = labeled[np.lexsort((-surprise[labeled], -wrong[labeled]))]
    suggestion = ((memberships + 1e-9 * prior) * others).argmax(1) % observed.space.n_attributes
    # A label removes a row's uncertainty, which weighs most in the loss of a small group.
    usefulness = (memberships * (1 - memberships)) @ (1 / np.maximum(memberships.sum(0), 1))
    wanted = unlabeled[np.argsort(-usefulness[unlabeled], kind="stable")]
    return Audit(estimate, suspects, wrong, suggestion, wanted, usefulness)
