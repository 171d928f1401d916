"""`python -m trees evaluate`: each environment held out in turn.

Beside the problem and the timings, `--json` holds:

- `scores`: by model, then by score, the `mean`, the `worst` and `by_environment`. Environments
  count equally. `auc` is one class against the rest, averaged, and `brier` is summed over classes.
  A score that an environment cannot give is null, and is left out of the mean.
- `regret_weights`: the weight of each regret model, by held-out environment.
- `least_stable_features`: columns by contrast regret, in an ordinary forest of depth 4 on all rows.
- `unstable_features`: the columns whose effect differs by more than chance, on all rows.
- `dropping`: ordinary boosting's `scores` for each choice of `dropped` columns, starting with none.
"""

import json
import time
import warnings
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from sklearn import ensemble, tree
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from trees._audit import audit
from trees._cli.problem import Learning, Problem, read_problem
from trees._engine.threads import Threads, count_threads
from trees._inputs import weighed_sample
from trees._instability import find_unstable
from trees._regrets import KINDS
from trees._scores import LOWER_IS_BETTER, fitted, hold_out
from wgdro_plugin._errors import InputError
from wgdro_plugin._limits import check_limit
from wgdro_plugin._render import frame_table
from wgdro_plugin._settings import Config, typed

FORMAT = 1
MAX_HELD_OUT = 256
MOST_FEATURES_SHOWN = 5


@dataclass(frozen=True)
class Options:
    models: list[str]
    json: bool


def run(config: Config) -> None:
    given, learning = typed(Options, config), typed(Learning, config)
    problem = _in_order_of_name(read_problem(config))
    assert problem.environments is not None
    names = list(problem.environments.categories)
    _check_sizes(problem, len(names))
    if len(names) == 2 and learning.regret_weight != 0:
        warnings.warn(
            "with one of two environments held out, training has no regret to measure, so the "
            "regret models are ordinary ones. Use a column with three environments or more",
            stacklevel=1,
        )
        learning = replace(learning, regret_weight=0)
    report = {
        "format": FORMAT,
        "task": "regression" if problem.is_regression else "classification",
        "target": problem.unused[0],
        "environment": problem.unused[1],
        "seed": learning.seed,
        "rows": dict(zip(names, np.bincount(problem.environments.codes).tolist(), strict=True)),
        **_held_out_results(
            problem, _models(given.models, problem.is_regression, learning), learning
        ),
        "least_stable_features": _least_stable(problem, learning),
        **_costs_of_dropping(problem, learning),
    }
    print(json.dumps(report, indent=2, allow_nan=False) if given.json else as_text(report))


def _in_order_of_name(problem: Problem) -> Problem:
    """So that scikit-learn's models, too, do not depend on the order of the file's columns."""
    return problem._replace(X=problem.X.sort_index(axis=1))


def _source_columns(problem: Problem) -> pd.Index:
    """The file's column behind each column of `problem.X`."""
    sources = pd.Series(problem.encoder.source_columns, problem.encoder.feature_names)
    return pd.Index(sources[problem.X.columns], name="feature")


def _check_sizes(problem: Problem, n_environments: int) -> None:
    if n_environments < 2:
        raise InputError(
            f"the environment {problem.unused[1]!r} has one value, so none can be held out. "
            "Name a column with several"
        )
    cure = f"Merge the values of {problem.unused[1]!r}, or name another column"
    check_limit("environments to hold out", n_environments, MAX_HELD_OUT, cure)


def _models(kinds: list[str], is_regression: bool, learning: Learning) -> dict[str, Any]:
    """Each of ours, then scikit-learn's with the same depth and size."""
    suffix, models = "Regressor" if is_regression else "Classifier", {}
    for kind in kinds:
        ours = models[f"regret_{kind}"] = learning.model(kind, is_regression)
        shared = ("max_depth", "min_samples_leaf", "random_state")
        settings = {name: getattr(ours, name) for name in shared}
        if kind == "tree":
            models["sklearn_tree"] = getattr(tree, f"DecisionTree{suffix}")(**settings)
        elif kind == "forest":
            forest = getattr(ensemble, f"RandomForest{suffix}")
            models["sklearn_forest"] = forest(ours.n_estimators, **settings)
        else:
            boosting = getattr(ensemble, f"HistGradientBoosting{suffix}")
            settings |= {"max_iter": ours.n_estimators, "early_stopping": ours.early_stopping}
            models["sklearn_boosting"] = boosting(**settings)
    return models


def _held_out_results(
    problem: Problem, models: dict[str, Any], learning: Learning
) -> dict[str, Any]:
    assert problem.environments is not None
    X, codes, names = (
        problem.X.to_numpy(),
        problem.environments.codes,
        problem.environments.categories,
    )
    y = problem.targets
    found: dict[str, dict[str, dict[str, float]]] = {name: {} for name in models}
    weights: dict[str, dict[str, float]] = {}
    seconds = dict.fromkeys(models, 0.0)
    fits = list(product(models, enumerate(names)))
    with threadpool_limits(count_threads(learning.n_jobs), "openmp"):
        for name, (code, label) in tqdm(fits, unit="fit", leave=False, disable=None):
            started = time.perf_counter()
            model, found[name][label] = hold_out(models[name], X, y, codes, code, problem.subjects)
            seconds[name] += time.perf_counter() - started
            if hasattr(model, "regret_weight_"):
                weights.setdefault(name, {})[label] = model.regret_weight_
    scores = {
        name: {metric: _summary(metric, row) for metric, row in pd.DataFrame(table).iterrows()}
        for name, table in found.items()
    }
    return {"scores": scores, "regret_weights": weights, "seconds": seconds}


def _summary(metric: str, values: pd.Series) -> dict[str, Any]:
    def plain(value: float) -> float | None:
        return float(value) if np.isfinite(value) else None

    return {
        "mean": plain(values.mean()),
        "worst": plain(values.max() if metric in LOWER_IS_BETTER else values.min()),
        "by_environment": {label: plain(value) for label, value in values.items()},
    }


def _least_stable(problem: Problem, learning: Learning) -> list[dict[str, Any]]:
    """The table's columns by their contrast regret in an ordinary, shallow forest on all rows."""
    X = problem.X.to_numpy()
    shallow = replace(learning, regret_weight=0, n_estimators=30, max_depth=4)
    forest = fitted(shallow.model("forest", problem.is_regression), X, problem.y, None)
    found = audit(forest, X, problem.y, problem.environments).by_feature()
    columns = _source_columns(problem)[[int(name[1:]) for name in found.index]]
    found = found[["gain", *KINDS]].groupby(columns, sort=False).sum()
    found = found.sort_values("contrast_regret", ascending=False, kind="stable")
    return found[found["contrast_regret"] > 0].reset_index().to_dict("records")


def _costs_of_dropping(problem: Problem, learning: Learning) -> dict[str, Any]:
    """The unstable columns, and ordinary boosting's held-out scores with and without them."""
    y = problem.targets
    n_classes, sources = 0 if problem.is_regression else y.max() + 1, _source_columns(problem)
    X = np.ascontiguousarray(problem.X)
    with Threads(learning.n_jobs) as threads:
        sample, _ = weighed_sample(X, y, n_classes, problem.environments, None)
        unstable = list(sources[find_unstable(sample, threads)].unique())
    choices = [[name] for name in unstable[:MOST_FEATURES_SHOWN]] + [unstable] * (len(unstable) > 1)
    model = {"plain": replace(learning, regret_weight=0).model("boosting", problem.is_regression)}
    costs = []
    for dropped in [[], *choices] if unstable else []:
        if (kept := ~sources.isin(dropped)).any():
            found = _held_out_results(problem._replace(X=problem.X.loc[:, kept]), model, learning)
            costs.append({"dropped": dropped, "scores": found["scores"]["plain"]})
    return {"unstable_features": unstable, "dropping": costs}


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
