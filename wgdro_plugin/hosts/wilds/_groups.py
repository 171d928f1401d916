"""Memberships and the validation rule, from the host's model as it is before training."""

from argparse import Namespace
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, WeightedRandomSampler
from tqdm import tqdm
from wilds.datasets.wilds_dataset import WILDSSubset

from wgdro_plugin._runtime import seeded
from wgdro_plugin.data._split import Split
from wgdro_plugin.data.images._decoding import Pixels
from wgdro_plugin.groups._estimate import GroupEstimate
from wgdro_plugin.groups._estimators import estimate_memberships, hardened
from wgdro_plugin.groups._supplied import read_memberships
from wgdro_plugin.hosts.wilds._options import Plan
from wgdro_plugin.models import _sampling
from wgdro_plugin.training._fit import without_empty_groups
from wgdro_plugin.training._selection import Validation

NewParts = Callable[[], tuple[nn.Module, nn.Linear]]  # the host's featurizer and classifier


class _HostSplit(Split):
    """Its `inputs` are row numbers. The host's loader and model turn them into features."""

    def __init__(
        self,
        name: str,
        subset: WILDSSubset,
        host: Namespace,
        featurizer: Callable[[], nn.Module],
        train: Split | None = None,
    ) -> None:
        observed = subset.dataset.observed(name, subset.indices)
        super().__init__(subset.indices, observed, train=train, n_components=host.n_components)
        self.subset, self.host, self.featurizer = subset, host, featurizer

    @cached_property
    def features(self) -> np.ndarray:
        host, featurizer = self.host, self.featurizer()
        loader = DataLoader(self.subset, host.batch_size, **host.loader_kwargs)
        batches = tqdm(loader, "embedding", disable=not host.progress_bar)
        with torch.no_grad():
            return np.concatenate([featurizer(x.to(host.device)).cpu() for x, _, _ in batches])

    @cached_property
    def pixels(self) -> Pixels:
        def batch(positions: np.ndarray) -> Tensor:
            with ThreadPoolExecutor(torch.get_num_threads()) as pool:
                return torch.stack([x for x, _, _ in pool.map(self.subset.__getitem__, positions)])

        return batch


def prepare_groups(
    plan: Plan,
    host: Namespace,
    datasets: dict[str, Any],
    new_parts: NewParts,
    write: Callable[[str], None],
) -> np.ndarray:
    """The training rows' memberships. This also sets the sampler and the validation rule."""
    dataset = datasets["train"]["dataset"].dataset
    with seeded(host.seed):
        train, val = _splits(host, datasets, new_parts)
        fitted = (
            (GroupEstimate(memberships=_supplied(plan, train)), None)
            if plan.config.get("memberships")
            else estimate_memberships(plan.estimator, train, plan.config, val)
        )
        if plan.rule:
            dataset.validation = Validation.of(train, val, plan.config, fitted)
            write(f"The epoch is chosen by {dataset.validation.describe()['description']}.\n")
    estimate = fitted[0]
    dataset.estimated_noise_rate = estimate.noise_rate
    if estimate.noise_rate is not None:
        write(f"Estimated noise rate: {estimate.noise_rate:.1%}. {estimate.note}".strip() + "\n")
    memberships = without_empty_groups(estimate.memberships)
    if plan.estimator == "none" or not host.uniform_over_groups:
        return memberships
    probabilities = _sampling.balanced_probabilities(memberships)
    datasets["train"]["loader"] = DataLoader(
        datasets["train"]["dataset"],
        host.batch_size,
        sampler=WeightedRandomSampler(probabilities.tolist(), len(train)),
        **host.loader_kwargs,
    )
    return _sampling.importance_corrected(memberships, probabilities)


def _splits(
    host: Namespace, datasets: dict[str, Any], new_parts: NewParts
) -> tuple[_HostSplit, _HostSplit]:
    featurizer = cache(lambda: new_parts()[0].to(host.device).eval())
    val = datasets["val"]["dataset"]
    unaugmented = WILDSSubset(val.dataset, datasets["train"]["dataset"].indices, val.transform)
    train = _HostSplit("train", unaugmented, host, featurizer)
    return train, _HostSplit("val", val, host, featurizer, train)


def _supplied(plan: Plan, train: _HostSplit) -> np.ndarray:
    dataset = train.subset.dataset
    all_rows = np.flatnonzero(np.asarray(dataset.split_array) == dataset.split_dict["train"])
    memberships = read_memberships(plan.config["memberships"], all_rows, len(dataset))
    memberships = memberships[dataset.positions("train", train.subset.indices)]
    return hardened(memberships) if plan.config["hard_assignments"] else memberships
