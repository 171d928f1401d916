"""A fitted model of the labels, applied to rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from wgdro_plugin.data._evidence import MISSING, PROXY
from wgdro_plugin.data._observed import one_hot
from wgdro_plugin.data._split import Split
from wgdro_plugin.groups.label_model._confusion import Confusion
from wgdro_plugin.groups.label_model._correction import Correction
from wgdro_plugin.groups.label_model._kernel_probe import KernelProbe, RBFRegression
from wgdro_plugin.groups.label_model._linear_probe import LinearProbe
from wgdro_plugin.groups.label_model._prior import Prior, posterior
from wgdro_plugin.groups.label_model._sources import Scope, Sources, centred_logs


class Belief(NamedTuple):
    """About each row's attribute value. Both arrays are (rows, values)."""

    posterior: np.ndarray
    prior: np.ndarray  # without the row's own labels


@dataclass(frozen=True)
class LabelModel:
    scope: Scope
    priors: tuple[Prior, ...]  # from the labels; then any from the verified rows alone
    confusion: Confusion
    correction: Correction | None = None

    def belief(self, split: Split) -> Belief:
        """For rows that the fit has not seen, whose groups may have other shares."""
        rows = Sources.of([split], self.scope)
        return self.beliefs([split], rows, [prior.logits(rows) for prior in self.priors])[0]

    def terms(self, rows: Sources, logits: list[np.ndarray]) -> tuple[list[np.ndarray], np.ndarray]:
        """Each prior's logits at the rows' own shares, then the proxy's; the labels' likelihood."""
        likelihood, proxy = self.confusion.likelihood(rows, logits[0]), centred_logs(rows.proxy)
        if self.scope.sources == (PROXY,) and (likelihood == 0).any():  # no mistake was found
            as_given = rows.proxy / softmax(logits[0], axis=1).clip(min=1e-150)
            return [*logits, proxy], np.where(as_given.any(1, keepdims=True), as_given, 1)
        known = [rows.trusting(likelihood), rows.trusting(np.ones(1))]
        parts = zip(self.priors, logits, known, strict=False)
        return [*(p.adapted(own, rows, k) for p, own, k in parts), proxy], likelihood

    def beliefs(self, splits: list[Split], rows: Sources, logits: list[np.ndarray]) -> list[Belief]:
        """`rows` are those of `splits`, and `logits` their priors'."""
        terms, likelihood = self.terms(rows, logits)
        prior = terms[0]
        if self.correction is not None:
            prior, likelihood = self.correction.applied(rows, terms, likelihood)
        whole = Belief(posterior(prior, rows.trusting(likelihood)), softmax(prior, axis=1))
        masks = (rows.split == number for number in range(len(splits)))
        return [self._widened(s, whole, own) for s, own in zip(splits, masks, strict=True)]

    def _widened(self, split: Split, belief: Belief, rows: np.ndarray) -> Belief:
        """Over all attribute values. A label that is too rare to model stands."""
        observed, values = split.observed, self.scope.values
        label = observed.sources.best_label()
        found, prior = np.zeros((2, len(split), observed.space.n_attributes))
        found[:, values], prior[:, values] = belief.posterior[rows], belief.prior[rows]
        is_rare = (label != MISSING) & ~np.isin(label, values)
        found[is_rare] = prior[is_rare] = one_hot(label[is_rare], found.shape[1])
        return Belief(found, prior)


# By their names in a pickle. After a change to one, a migration drops the model, which is refitted.
PARTS = {
    **{"label model": LabelModel, "scope": Scope, "prior": Prior, "confusion": Confusion},
    **{
        "correction": Correction,
        "linear": LinearProbe,
        "kernel": KernelProbe,
        "rbf": RBFRegression,
    },
}
