"""One split, as group estimation, training and selection see it: without its true groups."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from wgdro_plugin.backbones._inputs import Inputs
from wgdro_plugin.data._components import Components
from wgdro_plugin.data._observed import Observed
from wgdro_plugin.data._units import originals, units_of

if TYPE_CHECKING:
    from wgdro_plugin.backbones._base import Backbone
    from wgdro_plugin.backbones._image_format import Pixels


class Examples:
    """Inputs without labels. Each form of them is computed when it is first needed."""

    def __init__(self, inputs: Inputs, backbone: "Backbone | None" = None) -> None:
        self.inputs, self.backbone = inputs, backbone

    def __len__(self) -> int:
        return len(self.inputs)

    @cached_property
    def features(self) -> np.ndarray:
        if isinstance(self.inputs, np.ndarray):
            return _summarized(self.inputs)
        assert self.backbone is not None
        return self.backbone.embed(self.inputs)

    @property
    def array(self) -> np.ndarray:
        """What a small network takes: windows and images as they are stored, else features."""
        return self.inputs if isinstance(self.inputs, np.ndarray) else self.features

    @cached_property
    def pixels(self) -> "Pixels":
        """A function from row numbers to a batch of network inputs."""
        assert self.backbone is not None and not isinstance(self.inputs, np.ndarray)
        return self.backbone.pixels(self.inputs)


class Split(Examples):
    def __init__(
        self,
        inputs: Inputs,
        observed: Observed,
        backbone: "Backbone | None" = None,
        train: "Split | None" = None,  # for a held-out split: whose components it uses
        n_components: int | None = None,
        fitted: dict[int | None, Components] | None = None,  # so far, on these same features
    ) -> None:
        super().__init__(inputs, backbone)
        self.observed, self.train, self.n_components = observed, train, n_components
        self._fitted = {} if fitted is None else fitted

    def held_out(self, inputs: Inputs, observed: Observed) -> "Split":
        return Split(inputs, observed, self.backbone, train=self)

    @cached_property
    def units(self) -> np.ndarray:
        """For each row, the first row of its subject or of its copies. No fold divides a unit."""
        return units_of(originals(self.features, self.observed.y), self.observed.subjects)

    @cached_property
    def components(self) -> Components:
        if self.train is not None:
            return self.train.components
        if self.n_components not in self._fitted:
            self._fitted[self.n_components] = Components.fit(self.features, self.n_components)
        return self._fitted[self.n_components]

    @cached_property
    def z(self) -> np.ndarray:
        """The features in the training split's principal components."""
        return self.components.transform(self.features)


def _summarized(x: np.ndarray) -> np.ndarray:
    """A row of numbers for each image, its pixels, or for each window, its channels' statistics."""
    if x.ndim != 3:
        return x.reshape(len(x), -1) if x.ndim > 2 else x
    pace = np.abs(np.diff(x, axis=2, prepend=x[..., :1])).mean(2)
    return np.hstack([x.mean(2), x.std(2), x.min(2), x.max(2), pace])
