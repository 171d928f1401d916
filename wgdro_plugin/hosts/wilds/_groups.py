"""Memberships and the validation rule, from the host's model as it is before training."""

from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, WeightedRandomSampler
from tqdm import tqdm
from wilds.common.data_loaders import get_train_loader
from wilds.datasets.wilds_dataset import WILDSSubset

from wgdro_plugin.backbones._image_format import Pixels
from wgdro_plugin.data._split import Split
from wgdro_plugin.groups._pipeline import Groups, find_groups
from wgdro_plugin.groups._supplied import read_memberships
from wgdro_plugin.hosts._groups import FrozenFeatures
from wgdro_plugin.hosts.wilds._observed_dataset import check_group_batches
from wgdro_plugin.hosts.wilds._options import Plan
from wgdro_plugin.models._sampling import Sampling


class _HostSplit(Split):
    """Its `inputs` are row numbers. The host's loader and model turn them into features."""

    def __init__(
        self, subset: WILDSSubset, host: Namespace, read: FrozenFeatures, train: Split | None = None
    ) -> None:
        observed = subset.dataset.observed("train" if train is None else "val", subset.indices)
        super().__init__(subset.indices, observed, train=train, n_components=host.n_components)
        self.subset, self.host, self.read = subset, host, read

    @cached_property
    def features(self) -> np.ndarray:
        loader = DataLoader(self.subset, self.host.batch_size, **self.host.loader_kwargs)
        batches = tqdm(loader, "embedding", disable=not self.host.progress_bar)
        return np.concatenate([self.read(x) for x, _, _ in batches])

    @cached_property
    def pixels(self) -> Pixels:
        def batch(positions: np.ndarray) -> Tensor:
            with ThreadPoolExecutor(torch.get_num_threads()) as pool:
                return torch.stack([x for x, _, _ in pool.map(self.subset.__getitem__, positions)])

        return batch


def groups_of(
    plan: Plan, host: Namespace, datasets: dict[str, Any], read: FrozenFeatures
) -> Groups:
    """This also gives the dataset its validation rule."""
    rows, held_out = datasets["train"]["dataset"].indices, datasets["val"]["dataset"]
    dataset, supplied = held_out.dataset, None
    train = _HostSplit(WILDSSubset(dataset, rows, held_out.transform), host, read)  # unaugmented
    if path := plan.options.memberships:
        all_rows = np.flatnonzero(np.asarray(dataset.split_array) == dataset.split_dict["train"])
        supplied = read_memberships(path, all_rows, len(dataset))[dataset.positions("train", rows)]
    val = _HostSplit(held_out, host, read, train)
    groups = find_groups(train, val, plan.config, plan.algorithm, supplied)
    if plan.rule:
        dataset.choose_by(groups.validation, held_out.indices)
    dataset.estimated_noise_rate = groups.known_noise_rate
    return groups


def draw_by_memberships(
    groups: Groups, balanced: bool, host: Namespace, train: dict[str, Any]
) -> Sampling:
    sampling = Sampling.of(groups.memberships, balanced=balanced)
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
