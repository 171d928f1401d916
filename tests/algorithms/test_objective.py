import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from wgdro_plugin import SoftGroupDROLoss

SHAPES = {"seed": st.integers(0, 999), "n": st.integers(1, 12), "groups": st.integers(1, 5)}


def batch(rng, n, groups):
    return rng.exponential(size=n), rng.dirichlet(np.ones(groups), n)


def equation_2_4(losses, q):
    """Each group's sum of w_i(g) times the loss, where w_i(g) = q_i(g) / sum_j q_j(g)."""
    rows, groups = range(len(q)), range(len(q[0]))
    return [sum(q[i][g] / sum(q[j][g] for j in rows) * losses[i] for i in rows) for g in groups]


def reweighed(weights, group_losses, step_size):
    moved = [w * math.exp(step_size * loss) for w, loss in zip(weights, group_losses, strict=True)]
    return [w / sum(moved) for w in moved]


@given(**SHAPES)
def test_the_hard_maximum_is_equation_2_4(seed, n, groups):
    losses, q = batch(np.random.default_rng(seed), n, groups)
    value = SoftGroupDROLoss(groups, hard_max=True)(torch.tensor(losses), torch.tensor(q))
    assert value.item() == pytest.approx(max(equation_2_4(losses, q)))


@given(**SHAPES)
def test_value_and_gradient_follow_the_weights_of_the_same_step(seed, n, groups):
    rng, objective = np.random.default_rng(seed), SoftGroupDROLoss(groups, step_size=0.7)
    weights = [1 / groups] * groups
    for _ in range(3):
        losses, q = batch(rng, n, groups)
        weights = reweighed(weights, equation_2_4(losses, q), 0.7)
        tensor = torch.tensor(losses, requires_grad=True)
        value = objective(tensor, torch.tensor(q))
        value.backward()
        assert value.item() == pytest.approx(np.dot(weights, equation_2_4(losses, q)), rel=1e-5)
        assert tensor.grad.numpy() == pytest.approx(q / q.sum(0) @ weights, rel=1e-5)


@given(**SHAPES)
def test_one_hot_memberships_give_group_dro(seed, n, groups):
    rng, objective = np.random.default_rng(seed), SoftGroupDROLoss(groups, step_size=0.3)
    weights = [1 / groups] * groups
    for _ in range(3):
        losses, label = rng.exponential(size=n), rng.integers(groups, size=n)
        means = [losses[label == g].mean() if g in label else 0 for g in range(groups)]
        weights = reweighed(weights, means, 0.3)
        value = objective(torch.tensor(losses), torch.eye(groups)[label])
        assert value.item() == pytest.approx(np.dot(weights, means), rel=1e-5)


@pytest.mark.parametrize("hard_max", [False, True])
def test_huge_losses_and_empty_groups_stay_finite(hard_max):
    objective = SoftGroupDROLoss(3, step_size=1.0, hard_max=hard_max)
    for memberships in (torch.eye(3)[[0, 0, 1]], torch.zeros(3, 3), torch.eye(3)[[1, 1, 0]]):
        losses = torch.tensor([3e38, 3e38, 1.0], requires_grad=True)
        value = objective(losses, memberships)
        value.backward()
        assert torch.isfinite(torch.stack([value, *losses.grad, *objective.group_weights])).all()


def test_an_overflowed_batch_does_not_spoil_the_weights():
    objective = SoftGroupDROLoss(2, step_size=1.0)
    objective(torch.tensor([1.0, 2.0]), torch.eye(2))
    before = objective.group_weights.clone()
    objective(torch.tensor([math.inf, math.nan]), torch.eye(2))
    assert torch.equal(objective.group_weights, before)


def test_the_state_dict_carries_the_weights():
    first, second = SoftGroupDROLoss(2, step_size=0.5), SoftGroupDROLoss(2, step_size=0.5)
    losses = torch.tensor([1.0, 3.0])
    first(losses, torch.eye(2))
    second.load_state_dict(first.state_dict())
    assert first(losses, torch.eye(2)) == second(losses, torch.eye(2))
    assert second.group_weights[1] == pytest.approx(1 / (1 + math.exp(-2)))


def test_evaluation_mode_leaves_the_weights():
    objective = SoftGroupDROLoss(2, step_size=1.0).eval()
    assert objective(torch.tensor([1.0, 3.0]), torch.eye(2)) == 2
    assert objective.group_weights.tolist() == [0.5, 0.5]


def test_half_precision_does_not_round_small_updates_away():
    objective = SoftGroupDROLoss(2, step_size=1e-4).bfloat16()
    with torch.autocast("cpu", torch.bfloat16):
        for _ in range(100):
            value = objective(torch.tensor([1.0, 2.0]).bfloat16(), torch.eye(2).bfloat16())
    assert value.dtype == torch.float32
    assert objective.group_weights[1] == pytest.approx(1 / (1 + math.exp(-0.01)), abs=1e-5)


@pytest.mark.parametrize("device", ["meta", *["cuda"] * torch.cuda.is_available()])
def test_it_follows_the_losses_to_their_device(device):
    value = SoftGroupDROLoss(2)(torch.ones(2, device=device), torch.eye(2))
    assert value.device.type == device


def test_wrong_shapes_name_the_cure():
    with pytest.raises(ValueError, match="reduction='none'"):
        SoftGroupDROLoss(2)(torch.tensor(1.0), torch.eye(2))
    with pytest.raises(ValueError, match="one_hot"):
        SoftGroupDROLoss(2)(torch.ones(2), torch.tensor([0, 1]))
