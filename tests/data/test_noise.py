import numpy as np
import pytest

from wgdro_plugin._errors import InputError
from wgdro_plugin._settings import resolve
from wgdro_plugin.data._observed import MISSING, GroupSpace, Observed
from wgdro_plugin.data.noise._realistic import Reference
from wgdro_plugin.data.noise._simulation import NOISE_SETTINGS, observe

N = 80_000
TRUTH = Observed.of(np.arange(N) // 2 % 2, np.arange(N) % 2, GroupSpace(2, 2))


def seen(truth=TRUTH, split="train", seed=0, **settings):
    return observe(truth, split, resolve(NOISE_SETTINGS, settings, {"seed": seed}))


@pytest.mark.parametrize(
    ("noise", "matrix"),
    [
        ("uniform:0.3", [[70, 10, 10, 10], [10, 70, 10, 10], [10, 10, 70, 10], [10, 10, 10, 70]]),
        ("variable:0.6", [[40, 20, 20, 20], [15, 40, 30, 15], [20, 20, 40, 20], [30, 15, 15, 40]]),
        ("attribute:0.2", [[80, 20, 0, 0], [20, 80, 0, 0], [0, 0, 80, 20], [0, 0, 20, 80]]),
    ],
)
def test_each_kind_has_its_transition_matrix(noise, matrix):
    percent = 400 / N * TRUTH.one_hot().T @ seen(group_noise=noise).one_hot()
    assert percent == pytest.approx(np.array(matrix), abs=1)


def realistic(noise, train, features=None, split="train", truth=None):
    config = resolve(NOISE_SETTINGS, {"group_noise": noise}, {"seed": 0})
    return observe(truth or train, split, config, Reference(train, features))


@pytest.mark.parametrize(
    ("noise", "matrices"),
    [
        ("one_way:0.3", [[[100, 0, 0], [0, 100, 0], [30, 0, 70]]] * 2),
        (
            "by-class:0.3",
            [[[70, 30, 0], [0, 100, 0], [0, 30, 70]], [[70, 0, 30], [0, 70, 30], [0, 0, 100]]],
        ),
    ],
)
def test_mistakes_go_the_way_that_the_training_rows_set(noise, matrices):
    space = GroupSpace(2, 4)  # only test rows have the last value
    train = Observed.of(np.repeat([0, 1], 4), np.array([0, 1, 1, 2, 0, 1, 2, 2]), space)
    val = Observed.of(np.arange(N) % 2, np.arange(N) % 3, space)
    noisy, percent = realistic(noise, train, split="val", truth=val), np.zeros((2, 3, 3))
    np.add.at(percent, (val.y, val.attribute, noisy.attribute), 600 / N)
    assert not noisy.contradicted.any()
    assert percent == pytest.approx(np.array(matrices), abs=1.5)


@pytest.mark.parametrize(("n_values", "rate"), [(2, 0.2), (2, 0.5), (3, 0.1)])
def test_the_chance_falls_with_the_distance_from_the_boundary(n_values, rate):
    """The values are sectors of a circle, so the boundaries and the nearest other are known."""
    x = np.random.default_rng(0).normal(size=(2, 20_000, 2))
    angles = 2 * np.pi * np.arange(n_values) / n_values
    logits = x @ np.array([np.cos(angles), np.sin(angles)])
    space = GroupSpace(2, n_values)
    train, val = (Observed.of(np.arange(20_000) % 2, own.argmax(1), space) for own in logits)
    features = {"train": x[0], "val": x[1]}.get
    noisy = realistic(f"near_boundary:{rate}", train, features, "val", val)
    wrong, margin = noisy.group != val.group, np.diff(np.sort(logits[1]))[:, -1]
    chance = 0.8 * (1 - np.linspace(0, 1, 20_000)) ** (0.8 / rate - 1)
    by_fifth = wrong[margin.argsort()].reshape(5, -1).mean(1)
    assert by_fifth == pytest.approx(chance.reshape(5, -1).mean(1), abs=0.025)
    assert wrong.mean() == pytest.approx(rate, abs=0.01)
    assert (noisy.attribute == logits[1].argsort()[:, -2])[wrong].mean() > 0.98


def test_the_seed_and_split_fix_each_rows_fate():
    first = seen(group_noise="uniform:0.3").group
    assert np.array_equal(first, seen(group_noise=" Uniform: .30").group)
    assert not np.array_equal(first, seen(group_noise="uniform:0.3", seed=1).group)
    assert not np.array_equal(first, seen(group_noise="uniform:0.3", split="val").group)
    milder = seen(group_noise="uniform:0.1").group
    assert np.array_equal(first[milder != TRUTH.group], milder[milder != TRUTH.group])


def test_wrong_classes_keep_their_attributes_and_leave_other_noise_as_it_is():
    truth = Observed.of(np.arange(N) % 3, np.arange(N) % 2, GroupSpace(3, 2))
    noisy = seen(truth, class_noise=0.3)
    shares = np.bincount((noisy.y - truth.y) % 3) / N
    assert shares == pytest.approx([0.7, 0.15, 0.15], abs=0.01)
    assert np.array_equal(noisy.group, 2 * noisy.y + truth.attribute)
    others = {"group_noise": "attribute:0.3", "labeled_fraction": 0.5}
    both = seen(truth, class_noise=0.3, **others)
    assert np.array_equal(both.y, noisy.y)
    assert np.array_equal(both.attribute, seen(truth, **others).attribute)
    wrong = (both.attribute != truth.attribute)[both.labeled & (both.y != truth.y)]
    assert wrong.mean() == pytest.approx(0.3, abs=0.02)


def test_noise_keeps_gaps_and_invents_no_value():
    attribute = np.array([0, 2, MISSING] * 100)
    truth = Observed.of(np.arange(300) % 2, attribute, GroupSpace(2, 4))
    noisy = seen(truth, group_noise="uniform:0.9")
    assert np.array_equal(noisy.labeled, truth.labeled)
    assert set(noisy.group) == {MISSING, 0, 2, 4, 6}


def test_hiding_spares_validation_unless_asked():
    assert seen(labeled_fraction=0.1).labeled.sum() == N / 10
    assert seen(split="val", labeled_fraction=0.1).labeled.all()
    assert seen(split="val", labeled_fraction=0.1, hide_val_labels=True).labeled.sum() == N / 10


def test_the_thesis_sample_doubles_the_minority_groups():
    group = np.repeat([0, 1, 2, 3], [50_000, 8_000, 8_000, 30_000])
    truth = Observed(group // 2, group, GroupSpace(2, 2))
    kept = seen(truth, labeled_fraction=0.1, label_sampling="minority_doubled").labeled
    shares = np.array([kept[group == g].mean() for g in range(4)])
    assert kept.mean() == pytest.approx(0.1)
    assert shares / shares[0] == pytest.approx([1, 2, 2, 1], rel=0.08)


@pytest.mark.parametrize("noise", ["uniform:1", "uniform:-0.1", "uniform", "uniform:nan", "x:0.1"])
def test_bad_noise_is_refused(noise):
    with pytest.raises(InputError, match=r"\[0, 1\)|Choose from"):
        seen(group_noise=noise)
