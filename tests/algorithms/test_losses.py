"""Each baseline's loss, against its published formula."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy

from tests.synthetic import shortcut, worst_group
from wgdro_plugin.algorithms import algorithm_class
from wgdro_plugin.algorithms._base import Batch, Task
from wgdro_plugin.tasks import Classification
from wgdro_plugin.training._config import resolve_config

N, WIDTH = 12, 6


def setup(name, progress=0.5, **settings):
    torch.manual_seed(0)
    task = Task(Classification(3), np.ones(4), WIDTH, lambda: nn.Linear(WIDTH, 3))
    algorithm = algorithm_class(name)(resolve_config({"algorithm": name, **settings}), task)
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
    algorithm, batch = setup("W2D", progress, w2d_rho=0.5, w2d_muted_rows=0.5)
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
    layer = algorithm_class("DFR").refit(100 + 3 * x, y, 2 * y + attribute, classes, config)
    x, y, attribute = shortcut(3000, classes, agreement=0, seed=1)
    predictions = np.argmax((100 + 3 * x) @ layer.weight.T + layer.bias, 1)
    assert worst_group(predictions, y, attribute) > 0.8
