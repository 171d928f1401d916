"""Memberships from few labels, which may be chosen ones, or lie in the validation rows alone."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from wgdro_plugin.data._observed import MISSING, symmetric_transition
from wgdro_plugin.data._split import Split
from wgdro_plugin.groups._denoiser import Denoiser
from wgdro_plugin.groups._folds import Folds
from wgdro_plugin.groups._labeled import positions
from wgdro_plugin.groups._likelihood import NoiseModel
from wgdro_plugin.groups._probe import Probe
from wgdro_plugin.groups._ridge import indicator
from wgdro_plugin.groups._self_training import Rows, evidence_of, fit_logits, posterior

_MOST_UNLABELED = 20_000  # more rows hardly move the fit
_SHIFT_STEPS = 50
_SHIFT_PADDING = 5.0  # imagined rows of each class, with the shares that the fit saw


@dataclass(frozen=True)
class FewLabelDenoiser(Denoiser):
    """It finds each split's shares of the values from its scores, so a split needs no label."""

    shares: np.ndarray  # (classes, values): the mean prior of the rows that set the model's bias

    @property
    def is_blind(self) -> bool:
        return isinstance(self.probe, Probe) and not self.probe.weights.any()

    def training(self, train: Split, least_noise: float = 0.0) -> np.ndarray:
        floor = symmetric_transition(len(self.values), 1.0) * least_noise
        return self._memberships(train, True, np.maximum(self._evidence, floor))

    def held_out(self, split: Split) -> np.ndarray:
        return self._memberships(split, False, self._evidence)

    def prior(self, split: Split, *, trained: bool) -> np.ndarray | None:
        """The belief about each row's value without its label."""
        prior = np.zeros((len(split), split.observed.space.n_attributes))
        prior[:, self.values] = posterior(self._logits(split, trained), np.ones(1))
        return prior

    def _memberships(self, split: Split, trained: bool, transition: np.ndarray) -> np.ndarray:
        evidence = _evidence(split, self.values, transition)
        return self._spread(posterior(self._logits(split, trained), evidence), split.observed)

    def _logits(self, split: Split, trained: bool) -> np.ndarray:
        """With the shares fitted anew by EM (Saerens et al. 2002)."""
        y, scores = split.observed.y, self.probe.scores(split.z)
        if trained:
            scores[positions(split.observed, self.values) != MISSING] = self.probe.out_of_fold
        logits, classes = scores + self.model.bias[y], indicator(y, len(self.shares))
        evidence, shift = _evidence(split, self.values, self._evidence), np.zeros_like(self.shares)
        for _ in range(_SHIFT_STEPS):
            counts = classes @ posterior(logits + shift[y], evidence) + _SHIFT_PADDING * self.shares
            shift = np.log(counts / self.shares)
        return logits + shift[y]


def fit_few_labels(
    train: Split, val: Split | None, values: np.ndarray, transition: np.ndarray, seed: int
) -> FewLabelDenoiser:
    """The labels of both splits teach it. `transition` is their noise, over `values`."""
    splits = [train] if val is None else [train, val]
    rows = _pooled(splits, values, transition, seed)
    logits = fit_logits(rows)
    slopes, n_classes = logits.slopes.mean(0), rows.n_contexts // 2
    # Each class takes its bias from the split that has more of its labels.
    counts = np.bincount(rows.context[rows.label != MISSING], minlength=rows.n_contexts)
    contexts = np.arange(n_classes) + n_classes * (counts[n_classes:] > counts[:n_classes])
    bias = logits.bias.mean(0)[contexts]
    priors = posterior(rows.z @ slopes + bias[rows.y], np.ones(1))
    shares = (indicator(rows.context, rows.n_contexts) @ priors)[contexts] + 1e-3
    n_own = counts[:n_classes].sum()
    out_of_fold = np.zeros((n_own, len(values)))
    for fold, own_slopes, own_bias in zip(rows.folds, logits.slopes, logits.bias, strict=True):
        own = np.flatnonzero(fold[:n_own])
        out_of_fold[own] = rows.z[own] @ own_slopes + (own_bias[contexts] - bias)[rows.y[own]]
    probe = Probe(slopes, np.zeros(len(values)), out_of_fold)
    model = NoiseModel(1.0, bias, transition)
    denoiser = FewLabelDenoiser(values, probe, model, shares / shares.sum(1, keepdims=True))
    return replace(denoiser, kept=tuple(range(len(values)))) if logits.is_blind else denoiser


def _pooled(splits: list[Split], values: np.ndarray, transition: np.ndarray, seed: int) -> Rows:
    n_classes = splits[0].observed.space.n_classes
    columns: list[dict[str, Any]] = [
        {
            "z": split.z,
            "y": split.observed.y,
            "context": split.observed.y + number * n_classes,
            "label": positions(split.observed, values),
            "evidence": _evidence(split, values, transition),
        }
        for number, split in enumerate(splits)
    ]
    label = np.concatenate([part["label"] for part in columns])
    labeled, others = np.flatnonzero(label != MISSING), np.flatnonzero(label == MISSING)
    kept = np.append(labeled, np.random.default_rng(seed).permutation(others)[:_MOST_UNLABELED])
    pooled = {name: np.concatenate([part[name] for part in columns])[kept] for name in columns[0]}
    units = np.concatenate([split.units * len(splits) + i for i, split in enumerate(splits)])
    y = pooled["y"][: len(labeled)]
    folds = Folds.of(units[labeled], y * len(values) + label[labeled], seed).held_out
    return Rows(**pooled, n_contexts=2 * n_classes, transition=transition, folds=folds)


def _evidence(split: Split, values: np.ndarray, transition: np.ndarray) -> np.ndarray:
    return evidence_of(positions(split.observed, values), transition, split.observed.trusted)
