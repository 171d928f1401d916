"""The thesis's models of P(group | input, class) (Schechter 2024, appendix A.0.2)."""

import torch
from torch import Tensor, nn


class GroupNetwork(nn.Module):
    def __init__(self, body: nn.Module, head: nn.Module, n_classes: int) -> None:
        super().__init__()
        self.body, self.head, self.n_classes = body, head, n_classes

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        summary = self.body(x)
        # With two classes this is the thesis's single input, y.
        indicators = nn.functional.one_hot(y, self.n_classes)[:, 1:].to(summary.dtype)
        return self.head(torch.cat([summary, indicators], 1))


def group_network(
    estimator: str, input_shape: tuple[int, ...], n_classes: int, n_groups: int
) -> GroupNetwork:
    """Linear for flat inputs; for images, the CNN of "em_published" or of "few_label"."""
    width, extra = input_shape[0], n_classes - 1
    if len(input_shape) == 1:
        return GroupNetwork(nn.Identity(), nn.Linear(width + extra, n_groups), n_classes)
    if estimator == "few_label":
        layers = [*_block(width, 32), *_block(32, 64)[:2], nn.AdaptiveAvgPool2d(1), nn.Flatten()]
        summary, hidden = 64, 128
    else:
        layers = [*_block(width, 32), *_block(32, 64), *_block(64, 64), nn.AdaptiveAvgPool2d(4)]
        layers += [nn.Flatten(), nn.Linear(1024, 128), nn.ReLU()]
        summary, hidden = 128, 64
    head = nn.Sequential(nn.Linear(summary + extra, hidden), nn.ReLU(), nn.Linear(hidden, n_groups))
    return GroupNetwork(nn.Sequential(*layers), head, n_classes)


def _block(channels: int, filters: int) -> list[nn.Module]:
    return [nn.Conv2d(channels, filters, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
