"""Group label smoothing (Schechter 2024, equation 3.2)."""

import numpy as np

from wgdro_plugin.data._observed import Observed, one_hot, symmetric_transition


def smoothed_memberships(observed: Observed, groups: np.ndarray, alpha: float) -> np.ndarray:
    """Each label keeps 1 − `alpha` and shares the rest among the other `groups`.

    An unlabelled row gets the mean memberships of the labelled rows of its class.
    """
    smoothed = observed.one_hot()[:, groups] @ symmetric_transition(len(groups), alpha)
    totals = one_hot(observed.y, observed.space.n_classes).T @ smoothed
    totals[totals.sum(1) == 0] = smoothed.sum(0)
    unlabeled = ~observed.labeled
    smoothed[unlabeled] = (totals / totals.sum(1, keepdims=True))[observed.y[unlabeled]]
    memberships = np.zeros((len(observed), observed.space.n_groups))
    memberships[:, groups] = smoothed
    return memberships
