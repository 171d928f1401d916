"""Directions for oblique cuts (thesis 4.3.2). They compete with the features as equals."""

import numpy as np

from trees._engine.compiled import inlined, kernel

MOST_TERMS = 16
_ROWS_PER_TERM = 10
_UNSTABLE_DROPPED = (0, 1, 2, 4)
_RIDGE = 1e-3
_MOST_ROWS = 20_000  # more would hardly move a direction
MOST_DIRECTIONS = 2 * len(_UNSTABLE_DROPPED)

# A direction is MOST_TERMS of these; unused ones have a coefficient of 0.
TERM = np.dtype([("feature", "<i8"), ("centre", "<f8"), ("coefficient", "<f8")], align=True)
NO_DIRECTIONS = np.zeros((0, MOST_TERMS), TERM)


@inlined
def projection(x: np.ndarray, direction: np.ndarray) -> np.float32:
    """A missing value counts as the node's mean."""
    total = 0.0
    for term in direction:
        if not np.isnan(x[term.feature]):
            total += term.coefficient * (x[term.feature] - term.centre)
    return np.float32(min(max(total, -3e38), 3e38))


@kernel
def project(X: np.ndarray, rows: np.ndarray, directions: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(rows)):
        for d in range(len(directions)):
            out[i, d] = projection(X[rows[i]], directions[d])


def propose_directions(
    X: np.ndarray, rows: np.ndarray, features: np.ndarray, records: np.ndarray
) -> np.ndarray:
    """Ridge fits to the node: on its best features, on their best pair, and both again without
    the features whose link to the target differs most between environments."""
    if len(rows) < 2 * _ROWS_PER_TERM:
        return NO_DIRECTIONS
    stride = 1 + len(rows) // _MOST_ROWS
    rows, records = rows[::stride], records[::stride]
    weights = records["weight"] / records["weight"].sum()
    Z, centres, scales = _standardised(X[np.ix_(rows, features)].astype(np.float64), weights)
    target = _leading_target(Z, records, weights)
    links = np.einsum("i,ij->j", weights * target, Z)
    n_terms = min(MOST_TERMS, len(rows) // _ROWS_PER_TERM, int(np.count_nonzero(scales)))
    if n_terms < 2:
        return NO_DIRECTIONS
    best = np.argsort(np.where(scales > 0, -np.abs(links), 1), kind="stable")[:n_terms]
    Z, links = Z[:, best], links[best]
    gram = np.einsum("ij,ik->jk", Z * weights[:, None], Z) + _RIDGE * np.eye(n_terms)
    instability = _instability(Z, target, weights, records["environment"])
    stable_first = np.argsort(instability, kind="stable")
    fits = {}
    for dropped in _UNSTABLE_DROPPED if instability.any() else (0,):
        kept = np.sort(stable_first[: max(2, n_terms - dropped)])
        slopes = np.linalg.solve(gram[np.ix_(kept, kept)], links[kept])
        pair = np.sort(kept[np.argsort(-np.abs(slopes), kind="stable")[:2]])
        fits[tuple(pair)] = np.linalg.solve(gram[np.ix_(pair, pair)], links[pair])
        fits[tuple(kept)] = slopes
    directions = np.zeros((len(fits), MOST_TERMS), TERM)
    for direction, (used, slopes) in zip(directions, fits.items(), strict=True):
        terms, chosen = direction[: len(used)], best[list(used)]
        terms["feature"], terms["centre"] = features[chosen], centres[chosen]
        terms["coefficient"] = slopes / (np.abs(slopes).max() or 1) / scales[chosen]
    return directions


def _standardised(X: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    seen = ~np.isnan(X)
    varies = np.fmax.reduce(X) > np.fmin.reduce(X)
    shares = np.einsum("i,ij->j", weights, seen)
    centres = np.einsum("i,ij->j", weights, np.where(seen, X, 0)) / np.where(varies, shares, 1)
    Z = np.where(seen & varies, X - centres, 0)
    scales = np.sqrt(np.einsum("i,ij,ij->j", weights, Z, Z))
    return Z / np.where(scales > 0, scales, 1), centres, scales


def _leading_target(Z: np.ndarray, records: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The centred target; for several classes, the mix of them that the features follow best."""
    target = records["target"]
    if records["column"].any():
        links = np.zeros((records["column"].max() + 1, Z.shape[1]))
        np.add.at(links, records["column"], Z * weights[:, None])
        mix = np.linalg.svd(links, full_matrices=False)[0][:, 0]
        target = (mix * np.sign(mix[np.abs(mix).argmax()]))[records["column"]]
    return target - (weights * target).sum()


def _instability(
    Z: np.ndarray, target: np.ndarray, weights: np.ndarray, environments: np.ndarray
) -> np.ndarray:
    """For each feature, the variance over environments of its slope on the target."""
    codes = np.unique(environments, return_inverse=True)[1]
    centred = target - (np.bincount(codes, weights * target) / np.bincount(codes, weights))[codes]
    spreads = np.bincount(codes, weights * centred**2)
    varies = spreads > 1e-12 * (weights * target**2).sum()
    if varies.sum() < 2:
        return np.zeros(Z.shape[1])
    links = np.stack([np.bincount(codes, weights * centred * z)[varies] for z in Z.T], axis=1)
    spreads = spreads[varies, None]
    return (spreads * (links / spreads - links.sum(axis=0) / spreads.sum()) ** 2).sum(axis=0)
