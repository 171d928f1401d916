"""The head that trains in NumPy takes torch's steps, and its checkpoint is torch's file."""

import io
from collections import OrderedDict

import numpy as np
import pytest
import torch

from tests.synthetic import shortcut, split_of
from wgdro_plugin.algorithms import algorithm_class
from wgdro_plugin.models import model_class
from wgdro_plugin.models._numpy_head import NumpyHead
from wgdro_plugin.models._torch_head import TorchHead
from wgdro_plugin.training._config import resolve_config
from wgdro_plugin.training._torch_file import write_torch_file


def heads(n_classes, **given):
    train = split_of(*shortcut(200, n_classes))
    val = train.held_out(train.inputs[:50], train.observed.take(np.arange(50)))
    rng, config = np.random.default_rng(0), resolve_config({"steps": 8, **given})
    memberships = rng.dirichlet([1, 1, 0.2, 1e-4], 200) * rng.integers(3, size=(200, 1))
    assert model_class(config, train) is NumpyHead
    arguments = algorithm_class(config["algorithm"]), train, memberships, val, config
    return NumpyHead(*arguments), TorchHead(*arguments)


def assert_same_round(ours, theirs, index):
    for one, other in zip(ours.train_round(index), theirs.train_round(index), strict=True):
        assert one.position == other.position
        assert one.train_loss == pytest.approx(other.train_loss, rel=1e-5)
        assert np.array_equal(one.predictions, other.predictions)
        torch.testing.assert_close(one.weights(), other.weights(), atol=1e-5, rtol=1e-5)
        seen = vars(one.row_losses), vars(other.row_losses)
        torch.testing.assert_close(*seen, atol=1e-5, rtol=1e-5, check_dtype=False)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    "given",
    [
        {"algorithm": "ERM"},
        {"algorithm": "WeightedERM", "weight_decay": 0.1},
        {"algorithm": "WGDRO_EM"},
        {"algorithm": "GroupDRO", "group_adjustment": 2, "step_size": 1, "lr": 0.05},
    ],
)
def test_it_takes_the_steps_of_automatic_gradients(n_classes, given):
    ours, theirs = heads(n_classes, **given)
    for index in range(ours.n_rounds):
        assert_same_round(ours, theirs, index)


def stored(content):
    file = io.BytesIO()
    write_torch_file(file, content)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


@pytest.mark.parametrize("first", [0, 1])
def test_either_head_resumes_from_the_other(first):
    pair = heads(2)
    pair[first].train_round(0)
    pair[1 - first].load_state_dict(stored(pair[first].state_dict()))
    assert_same_round(*pair, 1)


def test_torch_loads_what_we_write():
    grid = np.arange(24.0).reshape(2, 3, 4)
    arrays = [
        grid,
        grid.T,
        grid[:0],
        grid[:, ::2],
        np.array(3),
        grid > 5,
        np.float16(grid),
        np.int32(grid),
    ]
    state, plain = torch.nn.BatchNorm1d(2).state_dict(), {"é": [None, 1.5, (2, True)], 3: "x"}
    found = stored({"arrays": arrays, "state": state, "plain": plain})
    torch.testing.assert_close(found["arrays"], [torch.tensor(array) for array in arrays])
    torch.testing.assert_close(found["state"], state)
    assert isinstance(found["state"], OrderedDict) and found["state"]._metadata == state._metadata
    assert found["plain"] == plain


def test_a_tensor_keeps_its_layout_in_memory():
    tensor = torch.randn(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
    torch.testing.assert_close(stored(tensor), tensor, check_stride=True)
