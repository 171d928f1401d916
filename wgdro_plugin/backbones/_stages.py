"""A backbone cut in two: its frozen first stages, and the rest, which is trained."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, Self

import torch
from torch import Tensor, nn

from wgdro_plugin.backbones._text_network import TextNetwork, passes


class _Reached(Exception):
    """Stops a network at the cut."""


def stages_of(network: Any) -> list[nn.Module]:
    """A text encoder's layers, or the stages that timm names: five in a ResNet."""
    if isinstance(network, TextNetwork):
        lists = [m for m in network.modules() if isinstance(m, nn.ModuleList)]
        return list(max(lists, key=len, default=[]))
    modules = dict(network.named_modules())
    names = [stage["module"] for stage in getattr(network, "feature_info", ())]
    return [modules[name] for name in names if name in modules]


def freeze(network: nn.Module, n_stages: int) -> None:
    """All that comes before the last of these stages, such as a stem, is frozen with them."""
    if not n_stages:
        return
    last = stages_of(network)[n_stages - 1]
    modules = list(network.modules())
    for module in modules[: modules.index(last) + len(list(last.modules()))]:
        for weight in module.parameters(recurse=False):
            weight.requires_grad_(False)


class TrainedStages(nn.Module):
    """`network` from the cut on. It takes `frozen_output`, which can therefore be stored."""

    def __init__(self, network: nn.Module, n_frozen: int, example: Tensor) -> None:
        """`example` is a batch of the network's own inputs."""
        super().__init__()
        self.network, self.blank = network, torch.zeros_like(example[:1])
        self.frozen = stages_of(network)[:n_frozen]
        self.num_features = getattr(network, "head_hidden_size", network.num_features)

    @classmethod
    def of(cls, network: nn.Module, n_frozen: int, example: Tensor) -> Self | None:
        """None where something goes round the cut, as T5's position biases do."""
        stages = cls(network.eval(), n_frozen, example)
        with torch.no_grad(), suppress(Exception):  # each architecture fails in its own way
            whole = network(example)
            if (stages(stages.frozen_output(example)) - whole).norm() <= 0.01 * whole.norm():
                return stages
        return None

    @torch.no_grad()
    def frozen_output(self, x: Tensor) -> Tensor:
        """The frozen stages' output, in half precision. Text keeps its marks as a last channel."""
        if not isinstance(self.network, TextNetwork):
            return self._up_to_cut(self.network, x)
        width = self.network.encoder.config.hidden_size
        output = torch.zeros(*x.shape[:2], width + 1, dtype=torch.half, device=x.device)
        output[..., -1] = x[..., -1]
        for pieces, places in passes(x):
            is_token = pieces[..., -1] > 0
            found = self._up_to_cut(self.network.states, pieces)
            output.flatten(0, 1)[places[is_token], :-1] = found[is_token]
        return output

    def _up_to_cut(self, run: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        def stop(_module: nn.Module, _inputs: Any, output: Tensor) -> None:
            raise _Reached(output)

        with self.frozen[-1].register_forward_hook(stop):
            try:
                run(x)
            except _Reached as reached:
                found = reached.args[0]
        return found.clamp(-6e4, 6e4).half()

    def forward(self, x: Tensor) -> Tensor:
        if isinstance(self.network, TextNetwork):
            return self.network.features(x, self._text_states)
        # The frozen stages work on one blank image, and their output is replaced.
        x = x.float().contiguous(memory_format=torch.channels_last) if x.dim() == 4 else x.float()
        with _replaced(self.frozen[-1:], x):
            return self.network(self.blank)

    def _text_states(self, x: Tensor) -> Tensor:
        with _replaced(self.frozen, x[..., :-1].float()):
            return self.network.states(x[..., -1:].long().expand(-1, -1, 2))  # type: ignore[operator]


@contextmanager
def _replaced(modules: list[nn.Module], output: Tensor) -> Iterator[None]:
    with ExitStack() as stack:
        for module in modules:
            vars(module)["forward"] = lambda *_, **__: output
            stack.callback(vars(module).pop, "forward")
        yield
