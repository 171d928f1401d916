import numpy as np
import pytest

from tests.synthetic import denoised, flipped, shortcut, split_of
from wgdro_plugin.data._observed import MISSING
from wgdro_plugin.data.noise._simulation import observe
from wgdro_plugin.groups._pipeline import denoise
from wgdro_plugin.groups.label_model._denoised import belief_about
from wgdro_plugin.labelling._audit import audit_labels


def recovered(memberships, attribute):
    return (memberships.argmax(1) % (attribute.max() + 1) == attribute).mean()


@pytest.mark.parametrize(("classes", "values", "rate"), [(2, 2, 0), (2, 2, 0.3), (3, 5, 0.25)])
def test_it_finds_the_rate_and_the_true_groups(classes, values, rate):
    x, y, attribute = shortcut(3000, classes, values, agreement=0.7)
    labels = flipped(attribute, rate)
    estimate = denoised(split_of(x, y, labels)).estimate
    low, high = estimate.noise_rate_interval
    assert estimate.identifiable
    assert estimate.noise_rate == pytest.approx((labels != attribute).mean(), abs=0.015)
    assert low <= estimate.noise_rate <= high < low + 0.06
    assert recovered(estimate.memberships, attribute) > 0.97
    own_class = estimate.memberships.reshape(-1, classes, values)[np.arange(len(y)), y]
    assert own_class.sum(1) == pytest.approx(1)


def test_it_learns_an_uneven_matrix_with_labels_missing_too():
    x, y, attribute = shortcut(6000, agreement=0.7)
    labels = np.where(attribute == 1, flipped(attribute, 0.3), flipped(attribute, 0.05))
    labels[::2] = MISSING
    estimate = denoised(split_of(x, y, labels)).estimate
    assert estimate.transition == pytest.approx(np.array([[0.95, 0.05], [0.3, 0.7]]), abs=0.03)
    assert recovered(estimate.memberships[::2], attribute[::2]) > 0.97


def test_groups_that_contradict_the_class_count_as_noise():
    train = split_of(*shortcut(3000, agreement=0.7))
    truth = train.observed
    config = {"seed": 0, "group_noise": "uniform:0.4", "labeled_fraction": 1}
    train.observed = observe(truth, "train", config)
    estimate = denoised(train).estimate
    actual = (train.observed.group != truth.group).mean()
    assert estimate.noise_rate == pytest.approx(actual, abs=0.01)


@pytest.mark.parametrize("clarity", [0, 0.6])
@pytest.mark.parametrize("seed", range(3))
def test_labels_are_kept_where_the_features_do_not_reveal_the_attribute(clarity, seed):
    train = split_of(*shortcut(agreement=0.3, clarity=clarity, seed=seed))
    estimate = denoised(train).estimate
    assert estimate.identifiable is False
    assert np.isnan(estimate.noise_rate)
    assert np.array_equal(estimate.memberships, train.observed.one_hot())
    assert "cannot be identified" in estimate.note


def test_a_stated_rate_is_used_as_given():
    train = split_of(*shortcut(agreement=0.3, clarity=0.6))
    estimate = denoised(train, noise_rate=0.2).estimate
    assert estimate.noise_rate == 0.2
    assert estimate.transition == pytest.approx(np.array([[0.8, 0.2], [0.2, 0.8]]), abs=0.02)
    assert 0.7 < (estimate.memberships * train.observed.one_hot()).sum(1).mean() < 0.9


def test_validation_labels_help_where_few_training_labels_cannot_identify_the_noise():
    x, y, attribute = shortcut(2000, agreement=0.95)
    labels = np.where(np.arange(2000) < 120, flipped(attribute, 0.2), MISSING)
    train = split_of(x, y, labels)
    x_val, y_val, attribute_val = shortcut(1000, agreement=0, seed=1)
    val = train.held_out(x_val, split_of(x_val, y_val, flipped(attribute_val, 0.2)).observed)
    assert not denoised(train).estimate.identifiable
    estimate = denoised(train, val).estimate
    assert estimate.noise_rate == pytest.approx(0.2, abs=0.04)


def test_held_out_rows_get_their_own_group_shares():
    x, y, attribute = shortcut(4000, clarity=2.5)
    train = split_of(x, y, flipped(attribute, 0.2))
    x, y, attribute = shortcut(3000, agreement=0, clarity=2.5, seed=1)
    val = train.held_out(x, split_of(x, y, flipped(attribute, 0.2)).observed)
    belief = belief_about(val, denoised(train).models).posterior
    shares = val.observed.space.spread(y, belief).mean(0)
    assert shares == pytest.approx(np.full(4, 0.25), abs=0.03)


@pytest.mark.parametrize("noise_model", ["auto", "instance"])
def test_mistakes_on_ambiguous_rows_are_mended(noise_model):
    x, y, attribute = shortcut(3000, agreement=0.5)
    distance = np.abs(x[:, 2] - x[:, 3])
    labels = np.where(distance < np.quantile(distance, 0.35), flipped(attribute, 0.55), attribute)
    constant, instance = (
        denoised(split_of(x, y, labels), noise_model=name).estimate
        for name in ("constant", noise_model)
    )
    assert recovered(instance.memberships, attribute) > 0.97
    assert recovered(constant.memberships, attribute) < 0.9
    assert instance.noise_rate == pytest.approx((labels != attribute).mean(), abs=0.02)


def test_a_value_that_occurs_once_keeps_its_label_and_an_unused_one_stays_empty():
    x, y, attribute = shortcut()
    labels = flipped(attribute, 0.2)
    labels[7] = 2
    estimate = denoised(split_of(x, y, labels, n_values=4)).estimate
    by_value = estimate.memberships.reshape(-1, 2, 4).sum(1)
    assert by_value[7].tolist() == [0, 0, 1, 0]
    assert by_value.sum(0)[2:].tolist() == [1, 0]


@pytest.mark.parametrize("noise_model", ["auto", "instance"])
@pytest.mark.parametrize("labels", [[0], [0, 1], [1, 1, 1, 1], [0, 0, 1], [0, 1, 2]])
def test_a_handful_of_labels_gives_valid_memberships(labels, noise_model):
    x, y, _ = shortcut(50)
    attribute = np.array([*labels, *[MISSING] * (50 - len(labels))])
    estimate = denoised(split_of(x, y, attribute, 3), noise_model=noise_model).estimate
    assert estimate.memberships.sum(1) == pytest.approx(1)
    assert estimate.transition.sum(1) == pytest.approx(1)


def test_the_audit_ranks_wrong_labels_and_doubtful_gaps_first():
    x, y, attribute = shortcut(2000, agreement=0.7)
    labels = flipped(attribute, 0.1)
    labels[::4] = MISSING
    audit = audit_labels(split_of(x, y, labels), {"seed": 0})
    top = audit.suspects[:120]
    assert (labels[top] != attribute[top]).mean() > 0.95
    assert (audit.suggestion[top] == attribute[top]).mean() > 0.95
    assert sorted(audit.wanted) == list(range(0, 2000, 4))
    distance = np.abs(x[audit.wanted, 2] - x[audit.wanted, 3])
    assert distance[:20].mean() < 0.6 * distance.mean()


@pytest.mark.parametrize("rates", [(0.3, 0), (0, 0.3)])
def test_the_rate_is_the_training_labels_where_validation_labels_differ(rates):
    x, y, attribute = shortcut(3000, agreement=0.7)
    train = split_of(x[:2000], y[:2000], flipped(attribute[:2000], rates[0]))
    val = split_of(x[2000:], y[2000:], flipped(attribute[2000:], rates[1]))
    found = denoise(train, train.held_out(val.features, val.observed), {"seed": 0})
    assert found.estimate.noise_rate == pytest.approx(rates[0], abs=0.025)
    assert recovered(found.beliefs[1].posterior, attribute[2000:]) > 0.96
