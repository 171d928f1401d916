"""A fitted model of the labels, applied to rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wgdro_plugin.data._evidence import MISSING, PROXY
from wgdro_plugin.data._observed import one_hot
from wgdro_plugin.data._split import Split
from wgdro_plugin.groups.label_model._confusion import Confusion
from wgdro_plugin.groups.label_model._correction import Correction
from wgdro_plugin.groups.label_model._prior import Prior, Scored, posterior
from wgdro_plugin.groups.label_model._probe import Kernel, Probe
from wgdro_plugin.groups.label_model._sources import Scope, Sources

_LEAST_PROBABILITY = 0.005  # a proxy's 0 is a rounded figure, and no certainty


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
        return self.beliefs([split], rows, [prior.scored(rows) for prior in self.priors])[0]

    def terms(self, rows: Sources, scored: list[Scored]) -> tuple[list[np.ndarray], np.ndarray]:
        """Each prior's logits at the rows' own shares, then the proxy's; the labels' likelihood."""
        likelihood = self.confusion.likelihood(rows, scored[0].logits)
        proxy = np.log(rows.proxy + _LEAST_PROBABILITY)
        if self.scope.sources == (PROXY,) and (likelihood == 0).any():  # no mistake was found
            has_proxy = rows.proxy.any(1, keepdims=True)
            as_given = np.where(has_proxy, rows.proxy / posterior(scored[0].logits), 1)
            return [*(each.logits for each in scored), proxy], as_given
        known = zip(scored, [likelihood, np.ones(1)], strict=False)
        return [*(s.adapted(rows, rows.trusting(own)) for s, own in known), proxy], likelihood

    def beliefs(self, splits: list[Split], rows: Sources, scored: list[Scored]) -> list[Belief]:
        """`rows` are those of `splits`, and `scored` their priors'."""
        terms, likelihood = self.terms(rows, scored)
        prior = terms[0]
        if self.correction is not None:
            prior, likelihood = self.correction.applied(rows, terms, likelihood)
        whole = Belief(posterior(prior, rows.trusting(likelihood)), posterior(prior))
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
PARTS = {c.__name__: c for c in (LabelModel, Scope, Prior, Probe, Kernel, Confusion, Correction)}
