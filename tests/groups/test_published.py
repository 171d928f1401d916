"""The thesis's estimators."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.synthetic import flipped, shortcut, split_of
from wgdro_plugin.data._observed import MISSING
from wgdro_plugin.groups._estimators import estimate_memberships
from wgdro_plugin.groups._networks import group_network
from wgdro_plugin.groups._pipeline import find_groups
from wgdro_plugin.groups._published import GroupLearner


def em_problem(seed):
    x, y, attribute = shortcut(60, seed=seed)
    torch.manual_seed(seed)
    learner = GroupLearner("em_published", None, x.shape[1:], 2, 4).double()
    return learner, [torch.tensor(a) for a in (x, y, flipped(2 * y + attribute, 0.2))]


def literal_joint(learner, x, y, observed):
    """P(g | x, y) P(observed | g), with 0.9 on the diagonal."""
    prior = learner.network(x, y).softmax(1).detach().numpy()
    return np.array(
        [
            [p * (0.9 if g == o else 0.1 / 3) for g, p in enumerate(row)]
            for row, o in zip(prior, observed, strict=True)
        ]
    )


def test_the_e_step_is_line_6_of_algorithm_2():
    learner, batch = em_problem(0)
    joint = literal_joint(learner, *batch)
    expected = joint / joint.sum(1, keepdims=True)
    assert learner.posterior(*batch).numpy() == pytest.approx(expected, abs=1e-6)


@settings(max_examples=8)
@given(seed=st.integers(0, 999))
def test_full_batch_em_never_lowers_the_likelihood(seed):
    learner, batch = em_problem(seed)
    # The guarantee needs an M-step that does not overshoot, which Adam's may.
    learner.optimizer = torch.optim.SGD(learner.network.parameters(), lr=0.1)
    likelihoods = []
    for _ in range(40):
        likelihoods.append(np.log(literal_joint(learner, *batch).sum(1)).sum())
        learner.update(*batch)
    assert (np.diff(likelihoods) > -1e-9).all()
    assert likelihoods[-1] > likelihoods[0] + 10


@pytest.mark.parametrize(
    ("estimator", "parameters"),
    [
        ("em_published", [896, 18_496, 36_928, 1025 * 128, 130 * 64, 65 * 4]),
        ("few_label", [896, 18_496, 66 * 128, 129 * 4]),
    ],
)
def test_the_cnns_have_the_layers_of_the_appendix(estimator, parameters):
    network = group_network(estimator, (3, 32, 32), 2, 4)
    layers = [layer for layer in network.modules() if hasattr(layer, "weight")]
    assert [layer.weight.numel() + layer.bias.numel() for layer in layers] == parameters
    assert network(torch.zeros(2, 3, 32, 32), torch.tensor([0, 1])).shape == (2, 4)


def test_few_label_keeps_labels_and_predicts_the_rest():
    x, y, attribute = shortcut(1200, agreement=0.3)
    labels = np.where(np.arange(1200) % 2, attribute, MISSING)
    train = split_of(x, y, labels)
    config = {"group_estimator": "few_label", "group_epochs": 100, "seed": 0}
    soft = estimate_memberships("few_label", train, config)[0].memberships
    hard = find_groups(train, None, config | {"hard_assignments": True}).estimate
    assert np.array_equal(soft[1::2], train.observed.one_hot()[1::2])
    assert (soft.argmax(1)[::2] % 2 == attribute[::2]).mean() > 0.85
    assert np.array_equal(hard.memberships, np.eye(4)[soft.argmax(1)])


def test_smoothing_is_equation_3_2_over_the_groups_of_training():
    train = split_of(np.eye(4), np.array([0, 0, 1, 1]), np.array([0, 1, 1, MISSING]), n_values=3)
    memberships = estimate_memberships("smoothing", train, {"smoothing": 0.06})[0].memberships
    assert memberships[0] == pytest.approx([0.94, 0.02, 0, 0.02, 0.02, 0])
    assert memberships[3] == pytest.approx(memberships[2])
