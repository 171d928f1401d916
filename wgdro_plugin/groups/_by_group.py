"""The one definition of each metric."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from wgdro_plugin.tasks import Classification, Target

TRUE_GROUPS = "true"
OBSERVED_GROUPS = "observed"
DENOISED_GROUPS = "denoised estimate"
CLASSES = "classes"  # where the data has no attribute
LEAST_COUNT = 0.5  # a group with less mass is likelier absent than present
FEWEST_JUDGED = 20  # rows; with fewer, an accuracy is uncertain by over 20 points
_ANY_CLASSES = Classification(2)


def group_accuracies(correct: np.ndarray, memberships: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each group's membership-weighted accuracy (0 without mass), and its mass."""
    counts = memberships.sum(0)
    return np.minimum(correct @ memberships / np.where(counts > 0, counts, 1), 1), counts


def present_group_accuracies(
    correct: np.ndarray, memberships: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The groups that these rows hold, and their accuracies."""
    accuracies, counts = group_accuracies(correct, memberships)
    present = np.flatnonzero(counts >= LEAST_COUNT)
    return present, accuracies[present]


def split_figures(
    correct: np.ndarray,
    memberships: np.ndarray,
    train_counts: np.ndarray,
    names: Sequence[str],
    groups_are: str,
    labeled: np.ndarray | None = None,
    target: Target = _ANY_CLASSES,
) -> dict[str, Any]:
    """A split's entry in a summary. Group figures are None where no row has a group.

    `correct` holds the rows' scores under `target`.
    `labeled` are the groups as labelled. One that the memberships empty is listed all the same,
    with the accuracy of the rows labelled so, and counts in no other figure.
    """
    present, accuracies = present_group_accuracies(correct, memberships)
    counts, weights = memberships.sum(0), train_counts[present]
    listed, labeled_counts = group_accuracies(correct, memberships if labeled is None else labeled)
    listed[present] = accuracies
    figure = target.figure

    def shown(score: Any) -> float:
        return float(target.shown(score))

    return {
        "groups_are": groups_are,
        f"worst_group_{figure}": shown(accuracies.min()) if len(present) else None,
        f"average_{figure}": shown(correct.mean()),
        f"train_weighted_{figure}": (
            shown(np.average(accuracies, weights=weights)) if weights.any() else None
        ),
        "count": len(correct),
        "groups": [
            {"name": names[g], "count": _plain(counts[g]), figure: shown(listed[g])}
            for g in np.union1d(present, np.flatnonzero(labeled_counts >= 1))
        ],
    }


def label_figures(
    seen: np.ndarray, true_group: np.ndarray, memberships: np.ndarray | None, names: Sequence[str]
) -> dict[str, Any]:
    """How wrong the `seen` labels are, and how well memberships over `names` recover the truth."""
    wrong, estimation = (seen != true_group)[seen >= 0], None
    if memberships is not None and memberships.shape[1] == len(names) and (true_group >= 0).any():
        estimation = estimation_figures(memberships, true_group, names)
    rate = float(wrong.mean()) if len(wrong) else None
    return {"actual_noise_rate": rate, "group_estimation": estimation}


def estimation_figures(
    memberships: np.ndarray, true_group: np.ndarray, names: Sequence[str]
) -> dict[str, Any]:
    """Precision and recall of each row's likeliest group, over rows whose true group is known."""
    known = true_group >= 0
    truth = true_group[known]
    likeliest = np.where(memberships.any(1), memberships.argmax(1), -1)[known]
    groups = []
    for g, count in zip(*np.unique(truth, return_counts=True), strict=True):
        named = truth[likeliest == g]
        hits = int((named == g).sum())
        groups.append(
            {
                "name": names[g],
                "count": int(count),
                "precision": hits / max(len(named), 1),
                "recall": hits / int(count),
            }
        )
    return {"smallest_group": min(groups, key=lambda group: group["count"]), "groups": groups}


def _plain(count: float) -> float:
    return int(count) if count == int(count) else float(count)
