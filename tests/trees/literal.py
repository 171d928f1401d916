"""The criteria as their formulas read, one cut at a time. Slow, and shares no code with `trees`."""

from itertools import pairwise

import numpy as np

TIE = 1e-9


def impurity(Y, w):
    """Variance summed over columns: the Gini impurity if they are one-hot."""
    mean = np.average(Y, axis=0, weights=w)
    return np.average(((Y - mean) ** 2).sum(axis=1), weights=w)


def loss(left, rows, Y, w):
    sides = [side for side in (rows & left, rows & ~left) if side.any()]
    return sum(w[side].sum() * impurity(Y[side], w[side]) for side in sides) / w[rows].sum()


def candidates(x, fewest=1):
    """Which rows go left, for each cut in order: gaps right, gaps alone, gaps left."""
    gaps = np.isnan(x)
    cuts = [x <= (low + high) / 2 for low, high in pairwise(np.unique(x[~gaps]))]
    if gaps.any():
        cuts = [*cuts, ~gaps, *(left | gaps for left in cuts)]
    return [left for left in cuts if min(left.sum(), (~left).sum()) >= fewest]


def first_least(values):
    values = np.asarray(values)
    return int(np.flatnonzero(values <= values.min() + TIE)[0])


def contrast_terms(left, groups, Y, w):
    """Each group's term of R, for the groups with rows on both sides."""
    effects = {}
    for name, rows in groups.items():
        a, b = rows & left, rows & ~left
        if a.any() and b.any():
            delta = np.average(Y[a], 0, w[a]) - np.average(Y[b], 0, w[b])
            effects[name] = delta, w[a].sum() * w[b].sum() / w[rows].sum()
    terms = {}
    for name, (delta, h) in effects.items() if len(effects) > 1 else ():
        deltas, hs = zip(*(effects[k] for k in effects if k != name), strict=True)
        gap = ((delta - np.average(deltas, 0, hs)) ** 2).sum()
        terms[name] = h * (gap - 2 * impurity(Y, w) * (1 / h + 1 / sum(hs))) / w.sum()
    return terms


def balanced(y, e, w):
    out = w.copy()
    for name in np.unique(e):
        rows = e == name
        present = np.isin(y, y[rows])
        for label in np.unique(y[rows]):
            cell = rows & (y == label)
            pooled_share = w[y == label].sum() / w[present].sum()
            out[cell] *= pooled_share / (w[cell].sum() / w[rows].sum())
    return out


def best_of_feature(cuts, groups, Y, w, regret, weight, tolerance):
    """(objective, which rows go left), or None."""
    everyone = np.ones(len(Y), bool)
    pooled = np.array([loss(left, everyone, Y, w) for left in cuts])
    best = first_least(pooled)
    if len(groups) < 2:
        return pooled[best], cuts[best]
    if regret == "contrast":
        R = max(0, sum(contrast_terms(cuts[best], groups, Y, w).values()))
        return pooled[best] + weight * R, cuts[best]
    L = np.array([[loss(left, rows, Y, w) for left in cuts] for rows in groups.values()])
    regrets = L - L.min(axis=1, keepdims=True)
    if regret in ("invariance", "strict"):
        objective = pooled + weight * regrets.sum(axis=0)
        if regret == "strict":
            objective = np.where((regrets <= tolerance + TIE).all(axis=0), pooled, np.inf)
        best = first_least(objective)
        return (objective[best], cuts[best]) if np.isfinite(objective[best]) else None
    R = 0
    for i, rows in enumerate(groups.values()):
        others = np.delete(L, i, axis=0).sum(axis=0)
        if regret == "threshold_pooled":
            pool = np.any(list(groups.values()), axis=0) & ~rows
            others = [loss(left, pool, Y, w) for left in cuts]
        R += regrets[i, first_least(others)]
    return pooled[best] + weight * R, cuts[best]


def split(X, Y, e, w, scored, settings):
    """(feature, which rows go left), or None for a leaf."""
    if (Y[0] == Y).all():
        return None
    groups = {k: e == k for k in scored if (e == k).sum() >= settings["min_samples_environment"]}
    regret, found = settings["regret"], []
    for feature, x in enumerate(X.T):
        if cuts := candidates(x, settings["min_samples_leaf"]):
            arguments = regret, settings["regret_weight"], settings["strict_tolerance"]
            if best := best_of_feature(cuts, groups, Y, w, *arguments):
                found.append((best[0], feature, best[1]))
    if not found:
        return None
    objective, feature, left = found[first_least([entry[0] for entry in found])]
    if regret == "contrast" and impurity(Y, w) - objective <= TIE:
        return None
    return feature, left


def grow(X, Y, e, w, scored, settings, depth=0):
    """The (feature, rows) of each node in preorder; a leaf's feature is -2."""
    chosen = split(X, Y, e, w, scored, settings) if depth < settings["max_depth"] else None
    if chosen is None:
        return [(-2, len(X))]
    feature, left = chosen
    nodes = [(feature, len(X))]
    for side in (left, ~left):
        nodes += grow(X[side], Y[side], e[side], w[side], scored, settings, depth + 1)
    return nodes
