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
from wilds.common.data_loaders import get_train_loader
from wilds.datasets.wilds_dataset import WILDSSubset

from wgdro_plugin._runtime import seeded
from wgdro_plugin.backbones._image_format import Pixels
from wgdro_plugin.data._split import Split
from wgdro_plugin.groups._pipeline import Groups, find_groups
from wgdro_plugin.groups._report import estimate_figures, noise_remark
from wgdro_plugin.groups._supplied import read_memberships
from wgdro_plugin.hosts.wilds._observed_dataset import check_group_batches
from wgdro_plugin.hosts.wilds._options import Plan
from wgdro_plugin.models._sampling import Sampling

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
) -> Groups:
    """This also gives the dataset its validation rule."""
    dataset = datasets["train"]["dataset"].dataset
    with seeded(host.seed):
        train, val = _splits(host, datasets, new_parts)
        groups = find_groups(train, val, plan.config, plan.algorithm, _supplied(plan, train))
        if plan.rule:
            dataset.choose_by(groups.validation, val.subset.indices)
            write(f"The epoch is chosen by {groups.validation.describe()['description']}.\n")
    dataset.estimated_noise_rate = groups.known_noise_rate
    if remark := noise_remark(estimate_figures(groups.estimate)):
        write(remark + "\n")
    return groups


def draw_by_memberships(
    groups: Groups, balanced: bool, host: Namespace, train: dict[str, Any]
) -> Sampling:
    sampling = Sampling.of(groups.estimate.memberships, balanced=balanced)
    if sampling.probabilities is not None:
        sampler = WeightedRandomSampler(sampling.probabilities.tolist(), len(groups.train))
        train["loader"] = DataLoader(
            train["dataset"], host.batch_size, sampler=sampler, **host.loader_kwargs
        )
    return sampling


def regroup(groups: Groups, host: Namespace, train: dict[str, Any], grouper: Any) -> None:
    """For the host's algorithms. Its loader has read the observed groups, so it is made anew."""
    subset = train["dataset"]
    subset.dataset.relabel(subset.indices, groups.hard_labels())
    if host.train_loader == "group":
        check_group_batches(groups.hard_labels(), host)
    train["loader"] = get_train_loader(
        host.train_loader,
        subset,
        host.batch_size,
        uniform_over_groups=host.uniform_over_groups,
        grouper=grouper,
        distinct_groups=host.distinct_groups,
        n_groups_per_batch=host.n_groups_per_batch,
        **host.loader_kwargs,
    )


def _splits(
    host: Namespace, datasets: dict[str, Any], new_parts: NewParts
) -> tuple[_HostSplit, _HostSplit]:
    featurizer = cache(lambda: new_parts()[0].to(host.device).eval())
    val = datasets["val"]["dataset"]
    unaugmented = WILDSSubset(val.dataset, datasets["train"]["dataset"].indices, val.transform)
    train = _HostSplit("train", unaugmented, host, featurizer)
    return train, _HostSplit("val", val, host, featurizer, train)


def _supplied(plan: Plan, train: _HostSplit) -> np.ndarray | None:
    if not plan.config.get("memberships"):
        return None
    dataset = train.subset.dataset
    all_rows = np.flatnonzero(np.asarray(dataset.split_array) == dataset.split_dict["train"])
    memberships = read_memberships(plan.config["memberships"], all_rows, len(dataset))
    return memberships[dataset.positions("train", train.subset.indices)]
