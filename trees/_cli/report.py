"""The report of `python -m trees evaluate` as text."""

from itertools import product
from typing import Any

import pandas as pd

from wgdro_plugin._render import frame_table

MOST_FEATURES_SHOWN = 5


def as_text(report: dict[str, Any]) -> str:
    scores, rows = report["scores"], report["rows"]
    metrics = list(next(iter(scores.values())))
    each = pd.DataFrame(
        {name: found[metrics[0]]["by_environment"] for name, found in scores.items()}
    )
    each = each.astype(float)
    each.insert(0, "rows", pd.Series(rows))
    weights = pd.DataFrame(report["regret_weights"]).T
    unstable = pd.DataFrame(report["least_stable_features"][:MOST_FEATURES_SHOWN])
    sections = [
        f"{report['task'].title()} of {report['target']!r} on {sum(rows.values()):,} rows, with "
        f"each of the {len(rows)} values of {report['environment']!r} held out in turn\n\n"
        + _summaries(scores),
        f"{metrics[0]} in each held-out environment\n" + frame_table(each, ".3f"),
        "Regret weights\n"
        + "\n".join(
            f"{name}: {', '.join(f'{w:g}' for w in row)}" for name, row in weights.iterrows()
        ),
        "Least stable features, in an ordinary forest\n"
        + (frame_table(unstable.set_index("feature"), ".3g") if len(unstable) else "none"),
        _instability(report),
    ]
    return "\n\n".join(sections)


def _summaries(scores: dict[str, Any]) -> str:
    table = {
        f"{summary} {metric}": {name: found[metric][summary] for name, found in scores.items()}
        for metric, summary in product(next(iter(scores.values())), ("mean", "worst"))
    }
    return frame_table(pd.DataFrame(table, dtype=float), ".3f")


def _instability(report: dict[str, Any]) -> str:
    title, names = (
        "Effects that differ between environments by more than chance",
        report["unstable_features"],
    )
    if not names:
        return f"{title}: none found"

    def label(dropped: list[str]) -> str:
        if len(dropped) > 1:
            return f"without all {len(dropped)}"
        return f"without {dropped[0]!r}" if dropped else "with every column"

    costs = {label(entry["dropped"]): entry["scores"] for entry in report["dropping"]}
    return (
        f"{title}: {', '.join(map(repr, names))}\n"
        f"What dropping them costs ordinary boosting in these environments\n{_summaries(costs)}\n"
        "A shortcut that helps in all of these may still fail in the next one. To do without it,\n"
        "use --drop, or --regret_weight 100 --max_depth 3"
    )
