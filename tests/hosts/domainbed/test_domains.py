"""Noise and hiding on the host's own datasets."""

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import ConcatDataset, Subset, TensorDataset

import sweeps._cli
from tests import wilds_folders
from wgdro_plugin.hosts.domainbed._domains import _classes

FLAT = {"mlp_width": 8, "mlp_depth": 2, "mlp_dropout": 0.0}


@pytest.fixture
def domains(host, monkeypatch):
    """A dataset that a user added to the host. Columns 0 and 1 are the domain and the row."""

    class Domains(host.datasets.MultipleDomainDataset):
        ENVIRONMENTS = ("a", "b", "c", "d")

        def __init__(self, root, test_envs, hparams):
            generator = torch.Generator().manual_seed(0)
            self.input_shape, self.num_classes, self.datasets = (6,), 2, []
            for domain, n in enumerate([100, 500, 1000, 300]):
                x = torch.randn(n, 6, generator=generator)
                x[:, 0], x[:, 1] = domain, torch.arange(n) / 1024
                x[:, 2 + domain] += 4
                self.datasets.append(TensorDataset(x, torch.arange(n) % 2))

    monkeypatch.setattr(host.datasets, "Domains", Domains, raising=False)


def members(splits):
    return [{tuple(x[:2].tolist()) for x, _ in part} for part, _ in splits]


def test_noise_moves_rows_between_training_domains_only(train, domains):
    flags = "--test_envs 1 --trial_seed 3 --holdout_fraction 0.3"
    clean = train("ERM", "Domains", flags, **FLAT)
    noisy = train("ERM", "Domains", flags, group_noise="uniform:0.3", **FLAT)
    for splits in ("in_splits", "out_splits"):
        before, after = (members(getattr(run, splits)) for run in (clean, noisy))
        assert before[1] == after[1]
        assert set.union(*before) == set.union(*after)
        moved = [domain != env for env in (0, 2, 3) for domain, _ in after[env]]
        assert np.mean(moved) == pytest.approx(0.3, abs=0.05)


@pytest.mark.parametrize("algorithm", ["ERM", "WeightedGroupDRO"])
def test_class_noise_reaches_both_parts_of_the_training_domains_only(train, domains, algorithm):
    run = train(algorithm, "Domains", "--test_envs 1", class_noise=0.3, **FLAT)
    for splits in (run.in_splits, run.out_splits):
        wrong = [[int(y) != int(1024 * x[1]) % 2 for x, y in part] for part, _ in splits]
        assert not any(wrong.pop(1))
        assert np.concatenate(wrong).mean() == pytest.approx(0.3, abs=0.08)  # 280 rows in `out`
    assert run.summary["actual_class_noise_rate"] == pytest.approx(0.3, abs=0.04)
    assert run.summary["actual_noise_rate"] == 0


def test_every_algorithm_gets_the_same_mistakes_near_the_boundary(train, domains):
    one, other = (
        train(name, "Domains", f"--seed {seed}", group_noise="near_boundary:0.2", **FLAT)
        for seed, name in enumerate(["ERM", "WeightedGroupDRO"])
    )
    assert members(one.in_splits + one.out_splits) == members(other.in_splits + other.out_splits)
    assert one.summary["actual_noise_rate"] == pytest.approx(0.2, abs=0.03)


def test_our_algorithms_get_the_hosts_own_splits(train, domains):
    ours, theirs = (train(name, "Domains", **FLAT) for name in ("WeightedGroupDRO", "ERM"))
    assert members(ours.in_splits + ours.out_splits) == members(
        theirs.in_splits + theirs.out_splits
    )


def test_hidden_rows_form_one_more_environment_and_validation_keeps_its_labels(train, domains):
    clean = train("GroupDRO", "Domains", **FLAT)
    run = train("GroupDRO", "Domains", labeled_fraction=0.1, **FLAT)
    sizes = [len(part) for part, _ in run.in_splits]
    assert [sum(sizes[1:4]), *sizes[4:]] == [144, 1296]
    assert members(run.out_splits)[:4] == members(clean.out_splits)


def test_two_stage_em_recovers_the_domains(train, domains, tmp_path, capsys):
    run = train("WGDRO_EM", "Domains", group_noise="uniform:0.3", **FLAT)
    assert run.records[0]["noise_rate"] == pytest.approx(0.3, abs=0.04)
    source = run.algorithm.source
    truth = np.repeat([0, 1, 2], [400, 800, 240])
    assert (source.memberships.argmax(1).numpy() == truth).mean() > 0.97
    stored, (low, high) = (
        np.load(run.folder / "memberships.npz"),
        run.summary["estimated_noise_rate_interval"],
    )
    assert (stored["train"].argmax(1) == truth).mean() > 0.97
    assert 0.24 < low < run.summary["actual_noise_rate"] < high < 0.36
    assert sweeps._cli.main(["report", str(tmp_path / "runs")]) == 0  # the summary has no accuracy
    assert "training_domain" in capsys.readouterr().out


def test_the_hosts_algorithms_get_denoised_domains(train, domains):
    run = train("CORAL", "Domains", group_noise="uniform:0.3", group_estimator="em", **FLAT)
    found = members(run.in_splits)
    assert np.mean([domain == env for env in (1, 2, 3) for domain, _ in found[env]]) > 0.97


def test_a_domain_without_labels_does_not_stop_the_run(train):
    run = train("WeightedGroupDRO", "Debug28", steps=1, batch_size=4, labeled_fraction=0.01)
    assert "no training row is labelled" in run.printed
    assert (run.folder / "done").exists()


def test_a_stock_run_survives_environments_smaller_than_the_batch(train):
    run = train("ERM", "Debug28", steps=1)
    assert [len(y) for _, y in run.minibatches_device] == [64, 64]


def test_classes_are_read_from_each_kind_of_environment(host, tmp_path):
    for name in ("cat/0", "cat/1", "dog/2"):
        (tmp_path / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (4, 4)).save(tmp_path / "photos" / f"{name}.png")
    folder = host.datasets.ImageFolder(tmp_path / "photos")
    custom = host.datasets.CustomImageFolder(tmp_path / "photos/cat", 3)
    assert _classes(ConcatDataset([folder, custom, Subset(folder, [2])])).tolist() == [
        0,
        0,
        1,
        3,
        3,
        1,
    ]
    wilds_folders.make_camelyon17(tmp_path)
    from wgdro_plugin.data.wilds._folder import open_wilds

    hospital = host.datasets.WILDSEnvironment(open_wilds("camelyon17", tmp_path), "hospital", 3)
    assert _classes(hospital).tolist() == [int(y) for _, y in hospital]


def test_colored_mnist_trains_on_the_real_files(train, data_dir, monkeypatch, host):
    color = host.datasets.ColoredMNIST.color_dataset
    monkeypatch.setattr(  # the host scores all 70,000 images at every checkpoint
        host.datasets.ColoredMNIST,
        "color_dataset",
        lambda self, images, labels, share: color(self, images[:250], labels[:250], share),
    )
    run = train("WGDRO_EM", "ColoredMNIST", "--test_envs 2", data_dir, steps=12, batch_size=16)
    assert "cannot be identified" in run.printed
    assert run.records[-1]["env0_in_acc"] > 0.7
