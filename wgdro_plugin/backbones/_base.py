"""Pretrained models that turn images or text into features. Importing this loads no torch."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

from wgdro_plugin._runtime import default_device, fast_inference, gains_from_bfloat16
from wgdro_plugin.backbones._feature_cache import cached_rows, folder_digest
from wgdro_plugin.backbones._inputs import Images, Inputs, Texts
from wgdro_plugin.backbones._preprocessing import ImagePreprocessing, TextPreprocessing

if TYPE_CHECKING:
    from torch import Tensor, nn

    from wgdro_plugin.backbones._image_format import Pixels

_Preprocessing = TypeVar("_Preprocessing", ImagePreprocessing, TextPreprocessing)


@dataclass(frozen=True)
class Backbone(ABC, Generic[_Preprocessing]):
    """A timm model for images or a Hugging Face encoder for text, by name or in a folder."""

    preprocessing: _Preprocessing

    @abstractmethod
    def network(self, pretrained: bool = True) -> "nn.Module":
        """A new copy, which takes what `batch` gives and returns features."""

    @abstractmethod
    def batch(self, items: list[str]) -> "Tensor":
        """The network's input for these paths or texts."""

    def embed_batch(self, items: list[str]) -> np.ndarray:
        """The frozen network's features."""
        network, batch = self._frozen, self.batch(items)
        with fast_inference():
            return network(batch).float().cpu().numpy()

    @cached_property
    def _frozen(self) -> "nn.Module":
        return self.network().to(default_device()).eval()

    def embed(self, inputs: Images | Texts) -> np.ndarray:
        return np.stack(self.cached(inputs, self.embed_batch, bfloat16=gains_from_bfloat16()))

    def cached(
        self, inputs: Images | Texts, compute: Callable[[list[str]], np.ndarray], **key: Any
    ) -> list[np.ndarray]:
        """A row of `compute` for each input. `key` holds what else its result depends on."""
        key |= self.describe() | {"files": self._files()}
        return cached_rows(key, inputs, compute, self.is_in_one_piece)

    def describe(self) -> dict[str, Any]:
        return asdict(self.preprocessing)

    def pixels(self, inputs: Images | Texts) -> "Pixels":
        return lambda rows: self.batch(list(inputs.items[rows]))

    def example(self, inputs: Inputs) -> "Tensor":
        assert not isinstance(inputs, np.ndarray)
        return self.batch(list(inputs.items[[0, -1]]))

    def _files(self) -> list[str]:
        return [folder_digest(self.preprocessing.backbone)]

    def is_in_one_piece(self, item: str) -> bool:
        return True
