"""A split's batches, as a network that is being fine-tuned takes them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from wgdro_plugin._runtime import count_gpus, on_device, prefetched
from wgdro_plugin.backbones._feature_cache import ITEMS_PER_SHARD, padded
from wgdro_plugin.backbones._image_format import View
from wgdro_plugin.backbones._images import ImageBackbone
from wgdro_plugin.backbones._inputs import Images, Texts
from wgdro_plugin.backbones._stages import TrainedStages
from wgdro_plugin.data._split import Examples, Split

_MAX_BYTES_KEPT = 1e9  # of the frozen stages' output, per split
_ROWS_PER_BATCH = 64
_LETTERS_PER_TOKEN = 4


@dataclass(frozen=True)
class BatchRequest:
    rows: np.ndarray
    views: dict[int, View]  # by place in the batch; the other rows are plain


class BatchLoader:
    """With `stages`, batches are the frozen stages' output. On a CPU the plain ones are cached."""

    def __init__(self, examples: Examples, stages: TrainedStages | None = None) -> None:
        self.examples, self.stages = examples, stages
        self.kept = self._kept(stages) if stages and isinstance(examples, Split) else None

    def batches(self, requests: Iterable[BatchRequest]) -> Iterator[Tensor]:
        for request, x in prefetched(self._read, requests):
            if self.kept is None:
                yield self.stages.frozen_output(x) if self.stages else x
                continue
            batch = on_device(padded([self.kept[row] for row in request.rows]))
            if request.views and self.stages:
                batch[list(request.views)] = self.stages.frozen_output(x)
            yield batch

    def in_order(self) -> Iterator[Tensor]:
        n = len(self.examples)
        parts = np.array_split(np.arange(n), -(-n // _ROWS_PER_BATCH))
        return self.batches(BatchRequest(rows, {}) for rows in parts)

    def _read(self, request: BatchRequest) -> tuple[BatchRequest, Tensor]:
        """The network's own inputs, for the rows that are not kept."""
        rows, places = request.rows, list(request.views)
        x = self.examples.pixels(rows) if self.kept is None else torch.empty(0)
        if places:
            inputs, backbone = self.examples.inputs, self.examples.backbone
            assert isinstance(inputs, Images) and isinstance(backbone, ImageBackbone)
            form = backbone.format
            paths = inputs.items[rows[places]]
            varied = form.normalized(form.decode_all(paths, request.views.values()))
            if self.kept is not None:
                return request, varied
            x[places] = varied
        return request, x

    def _kept(self, stages: TrainedStages) -> list[np.ndarray] | None:
        inputs, backbone = self.examples.inputs, self.examples.backbone
        assert isinstance(inputs, Images | Texts) and backbone is not None

        def frozen_output(items: list[str]) -> np.ndarray:
            return stages.frozen_output(backbone.batch(items)).cpu().numpy()

        one = frozen_output(list(inputs.items[:1]))[0]
        size = one.nbytes * len(inputs)
        if isinstance(inputs, Texts):
            lengths = [len(text) for text in inputs.items]
            padding = max(lengths) * min(len(lengths), ITEMS_PER_SHARD)  # of the last shard
            size = one[0].nbytes * max(sum(lengths), padding) // _LETTERS_PER_TOKEN
        if count_gpus() or size > _MAX_BYTES_KEPT:
            return None
        return backbone.cached(inputs, frozen_output, frozen_stages=len(stages.frozen))
