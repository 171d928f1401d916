"""Figures by group, and the one rule for which groups and rows count in them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from wgdro_plugin.data._observed import MISSING, Observed
from wgdro_plugin.tasks import Classification, Target

TRUE_GROUPS = "true"
OBSERVED_GROUPS = "observed"
DENOISED_GROUPS = "denoised estimate"
KEPT_GROUPS = "as labelled"  # where denoising changed no label
UNVERIFIED_GROUPS = (DENOISED_GROUPS, KEPT_GROUPS)
CLASSES = "classes"  # where the data has no attribute
FEWEST_ROWS = 5  # the figure of a smaller group is too coarse to stand as the worst
_ANY_CLASSES = Classification(2)


def is_present(counts: Any) -> Any:
    """Memberships make counts fractional. Under half a row, a group is likelier absent."""
    return counts >= 0.5


def counted_groups(memberships: np.ndarray, y: np.ndarray, target: Target) -> np.ndarray:
    """A mask of the groups that the worst group is taken over, in selection and in every report.

    Small groups count after all where leaving them out would leave out a whole class.
    """
    counts = memberships.sum(0)
    counted = counts >= FEWEST_ROWS
    classes = y if target.figure == "accuracy" else np.zeros(len(y))
    for label in np.setdiff1d(classes, classes[is_present(memberships @ counted)]):
        counted |= is_present(memberships[classes == label].sum(0))
    return counted if counted.any() else counts > 0


def chosen_rows(observed: Observed) -> np.ndarray:
    """A mask of the rows that have a label only because they were picked, as being hard."""
    evidence = observed.evidence
    if evidence is None or observed.labeled.all():  # then nothing was picked over anything else
        return np.zeros(len(observed), bool)
    return evidence.chosen & (evidence.column == MISSING)


def without_chosen_labels(observed: Observed) -> Observed:
    """The labels that may stand for their groups."""
    return replace(observed, group=np.where(chosen_rows(observed), MISSING, observed.group))


def group_means(scores: np.ndarray, memberships: Any) -> np.ndarray:
    """Each group's weighted mean score, in selection and in every report; 0 for an empty group.

    `memberships` is (rows, groups), dense or sparse.
    """
    counts = memberships.sum(0)
    means = scores @ memberships / np.where(counts > 0, counts, 1)
    return np.minimum(means, scores.max(initial=0))  # rounding could give an accuracy above 1


def split_figures(
    predictions: np.ndarray,
    y: np.ndarray,
    memberships: np.ndarray,
    train_counts: np.ndarray,
    names: Sequence[str],
    groups_are: str,
    labeled: np.ndarray | None = None,
    target: Target = _ANY_CLASSES,
) -> dict[str, Any]:
    """A split's entry in a summary. Group figures are None where no row has a group.

    `labeled` are the groups as labelled. One that the memberships empty is listed all the same,
    with the accuracy of the rows labelled so, and counts in no other figure.
    """
    scores, counts, figure = target.scores(predictions, y), memberships.sum(0), target.figure
    present = is_present(counts)
    counted, weights = present & counted_groups(memberships, y, target), train_counts[present]
    means, listed = group_means(scores, memberships), present
    if labeled is not None:
        means = np.where(present, means, group_means(scores, labeled))
        listed = present | is_present(labeled.sum(0))
        groups_are = KEPT_GROUPS if np.array_equal(memberships, labeled) else groups_are

    def shown(score: Any) -> float:
        return float(target.shown(score))

    return {
        "groups_are": groups_are,
        f"worst_group_{figure}": shown(means[counted].min()) if counted.any() else None,
        f"average_{figure}": shown(scores.mean()),
        f"train_weighted_{figure}": (
            shown(np.average(means[present], weights=weights)) if weights.any() else None
        ),
        "count": len(scores),
        "groups": [
            {
                "name": names[g],
                "count": _plain(counts[g]),
                figure: shown(means[g]),
                "too_small": not counted[g],
            }
            for g in np.flatnonzero(listed).tolist()
        ],
    }


def worse_small_groups(groups: list[dict[str, Any]], figure: str, worst: float) -> list[Any]:
    """Of a summary's or a report's groups, those that did worse than `worst`, worst first."""
    sign = -1 if figure == "error" else 1
    present = (g for g in groups if is_present(g["rows" if "rows" in g else "count"]))
    worse = (g for g in present if sign * g[figure] < sign * worst)
    return sorted(worse, key=lambda group: sign * group[figure])


def label_figures(
    seen: Observed, truth: Observed, memberships: np.ndarray | None, names: Sequence[str]
) -> dict[str, Any]:
    """How wrong the `seen` labels are, and how well memberships over `names` recover the truth."""
    wrong, estimation = wrong_groups(seen, truth), None
    true_group = np.where(seen.y == truth.y, truth.group, MISSING)  # no membership changes a class
    if memberships is not None and memberships.shape[1] == len(names) and (true_group >= 0).any():
        estimation = estimation_figures(memberships, true_group, names)
    rate = float(wrong.mean()) if len(wrong) else None
    return {"actual_noise_rate": rate, "group_estimation": estimation}


def wrong_groups(seen: Observed, truth: Observed) -> np.ndarray:
    """For each labelled row. A group that only follows a wrong class is no mistake of its own."""
    return (seen.group != truth.space.group_of(seen.y, truth.attribute))[seen.labeled]


def class_figures(seen: Observed, truth: Observed | None) -> dict[str, float | None]:
    if truth is None or seen.numbers is not None:
        return {"actual_class_noise_rate": None}
    return {"actual_class_noise_rate": float((seen.y != truth.y).mean())}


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
