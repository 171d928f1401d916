"""The host's splits, loaders and accuracy. They behave as ever on any dataset but our `Subset`."""

from dataclasses import replace
from typing import Any

import torch

from wgdro_plugin._errors import InputError
from wgdro_plugin.hosts._patching import wrap
from wgdro_plugin.hosts.domainbed._rows import Subset


def patch_loaders(loaders: Any) -> None:
    @wrap(loaders.InfiniteDataLoader, "__init__")
    def for_training(
        original: Any, self: Any, dataset: Any, weights: Any, batch_size: int, num_workers: int
    ) -> None:
        if not len(dataset):
            raise InputError(
                "an environment has no example to train on. Check its folder, or lower "
                "holdout_fraction"
            )
        if isinstance(dataset, Subset) and dataset.draws:
            self._wgdro_stream = dataset.draws.stream(
                dataset.source, dataset.rows, weights, batch_size, num_workers
            )
            return
        if weights is None and len(dataset) < batch_size:
            # The plain sampler would never fill a batch. The weighted one always does.
            weights = torch.ones(len(dataset))
        original(self, dataset, weights, batch_size, num_workers)

    @wrap(loaders.InfiniteDataLoader, "__iter__")
    def training_batches(original: Any, self: Any) -> Any:
        return self._wgdro_stream if hasattr(self, "_wgdro_stream") else original(self)

    @wrap(loaders.FastDataLoader, "__init__")
    def for_evaluation(
        original: Any, self: Any, dataset: Any, batch_size: int, num_workers: int
    ) -> None:
        if isinstance(dataset, Subset) and dataset.score:
            # `accuracy` never reads this loader, so it needs no waiting workers.
            self._wgdro_score, num_workers = dataset.score, 0
        original(self, dataset, batch_size, num_workers)


def patch_splits_and_accuracy(misc: Any) -> None:
    @wrap(misc, "split_dataset")
    def split_dataset(original: Any, dataset: Any, n: int, seed: int = 0) -> Any:
        if isinstance(dataset, Subset) and dataset.parts:
            return dataset.parts
        if isinstance(dataset, Subset) and n == 0:  # the test rows, when no `uda` part is wanted
            return replace(dataset, rows=dataset.rows[:0]), dataset
        return original(dataset, n, seed)

    @wrap(misc, "accuracy")
    def accuracy(original: Any, network: Any, loader: Any, weights: Any, device: Any) -> float:
        if hasattr(loader, "_wgdro_score"):
            return loader._wgdro_score(network, device)
        return original(network, loader, weights, device)
