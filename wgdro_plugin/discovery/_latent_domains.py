"""DIVERSIFY's search for hidden domains (Lu et al. 2023), on features that it does not train."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize, one_hot, pad

from wgdro_plugin._alignment import BOTTLENECK_WIDTH, adversary, bottleneck, reversed_gradient
from wgdro_plugin._runtime import seeded

_ROUNDS, _BATCH_SIZE, _LR, _DECAY = 20, 128, 0.003, 5e-4


class LatentDomains(nn.Module):
    """A head that learns the rows' current domains from features that hide their class."""

    labels: Tensor

    def __init__(
        self, n_rows: int, n_features: int, n_classes: int, n_domains: int, reversal: float
    ) -> None:
        super().__init__()
        self.bottleneck, self.head = bottleneck(n_features), nn.Linear(BOTTLENECK_WIDTH, n_domains)
        self.class_adversary, self.reversal = adversary(BOTTLENECK_WIDTH, n_classes), reversal
        self.register_buffer("labels", torch.zeros(n_rows, dtype=torch.long))

    def loss(self, features: Tensor, y: Tensor, rows: Tensor) -> Tensor:
        z = self.bottleneck(features)
        guess = self.class_adversary(reversed_gradient(z, self.reversal))
        return cross_entropy(self.head(z), self.labels[rows]) + cross_entropy(guess, y)

    @torch.no_grad()
    def beliefs(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The bottleneck's output, and the head's softmax."""
        was_training = self.training
        z = self.eval().bottleneck(features)
        self.train(was_training)
        return z, self.head(z).softmax(1)

    def relabel(self, features: Tensor) -> None:
        """Move every training row to the nearest centre by cosine, twice."""
        z, weights = self.beliefs(features)
        z = normalize(pad(z, (0, 1), value=1.0))
        for _ in range(2):
            self.labels = (z @ normalize(weights.T @ z).T).argmax(1)
            weights = one_hot(self.labels, self.head.out_features).to(z.dtype)


def latent_memberships(
    z: np.ndarray, classes: np.ndarray, n_domains: int, reversal: float, seed: int
) -> np.ndarray:
    features, y = torch.tensor(z), torch.tensor(classes)
    with seeded(seed), torch.enable_grad():
        latent = LatentDomains(len(z), z.shape[1], int(y.max()) + 1, n_domains, reversal)
        optimizer = torch.optim.Adam(latent.parameters(), _LR, (0.5, 0.9), weight_decay=_DECAY)
        for index in range(_ROUNDS):
            if index:
                latent.relabel(features)
            for rows in torch.randperm(len(z)).tensor_split(-(-len(z) // _BATCH_SIZE)):
                optimizer.zero_grad()
                latent.loss(features[rows], y[rows], rows).backward()
                optimizer.step()
    return latent.beliefs(features)[1].double().numpy()
