"""Each baseline's loss, against its published formula."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy

from tests.synthetic import shortcut, worst_group
from wgdro_plugin.algorithms import algorithm_class
from wgdro_plugin.algorithms._base import Batch, Task
from wgdro_plugin.algorithms._losses import loss_module
from wgdro_plugin.data._observed import GroupSpace, Observed
from wgdro_plugin.tasks import Classification
from wgdro_plugin.training._config import resolve_config

N, WIDTH = 12, 6


def setup(name, progress=0.5, **settings):
    torch.manual_seed(0)
    task = Task(Classification(3), np.ones(4), WIDTH, lambda: nn.Linear(WIDTH, 3))
    config = resolve_config({"algorithm": name, **settings})
    algorithm = loss_module(algorithm_class(name), config, task)
    x, y, classifier = torch.randn(N, WIDTH), torch.arange(N) % 3, task.new_network()
    logits = classifier(x)
    losses = cross_entropy(logits, y, reduction="none")
    groups = torch.eye(4)[[0] * 9 + [1, 1, 3]]
    return algorithm, Batch(x, y, x, logits, losses, groups, nn.Identity(), classifier, progress)


def gradient(value, tensor):
    return torch.autograd.grad(value, tensor, retain_graph=True)[0]


def test_weighted_erm_is_the_mean_of_the_groups_present():
    algorithm, batch = setup("WeightedERM")
    expected = (batch.losses[:9].mean() + batch.losses[9:11].mean() + batch.losses[11]) / 3
    torch.testing.assert_close(algorithm.loss(batch), expected)


def test_arl_descends_in_the_learner_and_ascends_in_the_adversary():
    algorithm, batch = setup("ARL")
    nn.init.normal_(algorithm.adversary.weight)
    phi = algorithm.adversary(batch.x)[range(N), batch.y].sigmoid()
    objective = ((1 + N * phi / phi.sum()) * batch.losses).mean() / 2
    loss = algorithm.loss(batch)
    for weight, sign in [(batch.classifier.weight, 1), (algorithm.adversary.weight, -1)]:
        torch.testing.assert_close(gradient(loss, weight), sign * gradient(objective, weight))


def test_lff_weighs_by_relative_difficulty_and_biases_its_second_model():
    algorithm, batch = setup("LfF")
    algorithm._difficulties = lambda batch, losses: losses  # they have a test of their own
    p = algorithm.biased(batch.x).softmax(1)[range(N), batch.y]
    loss, weight = algorithm.loss(batch), algorithm.biased.weight
    torch.testing.assert_close(
        gradient(loss, batch.losses), -p.log() / (batch.losses - p.log()) / N
    )
    torch.testing.assert_close(
        gradient(loss, weight), gradient(((1 - p**0.7) / 0.7).mean(), weight)
    )


def test_jtt_trains_its_first_model_and_then_upweights_that_models_errors():
    algorithm, batch = setup("JTT", progress=0.1)
    torch.testing.assert_close(
        algorithm.loss(batch), cross_entropy(algorithm.first(batch.x), batch.y)
    )
    algorithm, batch = setup("JTT", progress=0.3, jtt_upweight=5)
    missed = algorithm.first(batch.x).argmax(1) != batch.y
    upsampled = torch.cat([batch.losses, *[batch.losses[missed]] * 4])
    torch.testing.assert_close(algorithm.loss(batch), upsampled.mean())


@pytest.mark.parametrize(("progress", "n_rows"), [(0.5, 6), (0.9, N)])
def test_w2d_mutes_the_most_helpful_features_of_the_hardest_rows(progress, n_rows):
    algorithm, batch = setup(
        "W2D", progress, w2d_rho=0.5, w2d_muted_rows=0.5, w2d_muted_features=1 / 3
    )
    rows = []
    for i in batch.losses.argsort(descending=True)[:n_rows]:
        x, y = batch.x[i].clone(), batch.y[i]
        x[batch.classifier.weight[y].argsort(descending=True)[: WIDTH // 3]] = 0
        muted = cross_entropy(batch.classifier(x), y)
        rows.append(((-batch.losses[i]).exp() - (-muted).exp(), muted, batch.losses[i]))
    rows.sort(reverse=True)
    losses = [muted if k < n_rows // 2 else plain for k, (_, muted, plain) in enumerate(rows)]
    torch.testing.assert_close(algorithm.loss(batch), torch.stack(losses).mean())


@pytest.mark.parametrize("classes", [2, 3])
def test_dfr_unlearns_the_shortcut_of_unbalanced_validation_rows(classes):
    x, y, attribute = shortcut(3000, classes, agreement=0.85)
    config = resolve_config({"algorithm": "DFR"})
    val = Observed.of(y, attribute, GroupSpace(classes, 2, by_class=True))
    layer = algorithm_class("DFR").refit(100 + 3 * x, val, (100 + 3 * x).copy, config)
    x, y, attribute = shortcut(3000, classes, agreement=0, seed=1)
    predictions = np.argmax((100 + 3 * x) @ layer.weight.T + layer.bias, 1)
    assert worst_group(predictions, y, attribute) > 0.8


def test_dfr_is_not_tuned_on_the_subjects_that_it_fitted():
    subjects = np.arange(800) // 10
    x = np.random.default_rng(0).normal(size=(80, 60))[subjects]  # they only tell subjects apart
    config = resolve_config({"algorithm": "DFR", "dfr_subsets": 1})
    val = Observed.of(subjects % 2, 0 * subjects, GroupSpace(2, 1, by_class=True))
    assert algorithm_class("DFR").refit(x, val, x.copy, config).score > 0.9
    assert (
        algorithm_class("DFR").refit(x, replace(val, subjects=subjects), x.copy, config).score < 0.7
    )


def test_lff_averages_each_rows_losses_and_divides_by_the_largest_of_its_class():
    algorithm, batch = setup("LfF")
    biased = cross_entropy(algorithm.biased(batch.x), batch.y, reduction="none")
    earlier = torch.rand(N)
    algorithm.loss(replace(batch, losses=earlier, rows=torch.arange(N)))
    half = {name: getattr(batch, name)[:6] for name in ("x", "y", "losses")}
    loss = algorithm.loss(replace(batch, **half, rows=torch.arange(6)))
    own = torch.cat([0.7 * earlier[:6] + 0.3 * batch.losses[:6], earlier[6:]])
    b, d = (
        torch.stack([v[i] / v[batch.y == i % 3].max() for i in range(6)]) for v in (biased, own)
    )
    torch.testing.assert_close(gradient(loss, half["losses"]), b / (b + d) / 6)


def test_jtt_keeps_its_error_set_also_after_a_restart():
    algorithm, batch = setup("JTT")
    batch = replace(batch, rows=torch.arange(N))
    first, augmented = algorithm.loss(batch), replace(batch, x=-batch.x)
    restarted, _ = setup("JTT")
    assert restarted.loss(augmented) != first
    restarted.load_state_dict(algorithm.state_dict())
    assert restarted.loss(augmented) == first


def test_arl_warms_up_without_its_adversary():
    algorithm, batch = setup("ARL", progress=0.05)
    assert algorithm.loss(batch) == batch.losses.mean()


def test_group_dro_adds_its_adjustment_before_it_moves_the_weights():
    _, batch = setup("GroupDRO")
    sizes = np.array([100.0, 25, 9, 4])
    config = resolve_config({"algorithm": "GroupDRO", "group_adjustment": 2, "step_size": 0.5})
    task = Task(Classification(3), sizes, WIDTH, None)
    algorithm = loss_module(algorithm_class("GroupDRO"), config, task)
    groups = torch.eye(4)[torch.arange(N) % 4]
    adjusted = batch.losses.reshape(3, 4).mean(0) + 2 / torch.tensor([10, 5, 3, 2])
    expected = (0.5 * adjusted).softmax(0) @ adjusted
    torch.testing.assert_close(algorithm.loss(replace(batch, memberships=groups)), expected)
