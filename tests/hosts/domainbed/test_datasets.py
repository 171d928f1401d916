import numpy as np
import pytest
import torch

from tests import wilds_folders
from tests.synthetic import evidence_arrays
from wgdro_plugin._errors import InputError
from wgdro_plugin.data._dataset import Dataset
from wgdro_plugin.training._config import resolve_config
from wgdro_plugin.training._run import train_run

BASELINES = ["ERM", "GroupDRO", "IRM", "VREx", "CORAL", "DANN", "Mixup", "RSC"]
NOISE = "uniform:0.3"


def environment_rows(run):
    return [environment.rows for environment in run.dataset.datasets[1:]]


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    root = tmp_path_factory.mktemp("images")
    wilds_folders.make_waterbirds(root)
    wilds_folders.make_celeba(root)
    backbone = wilds_folders.save_image_backbone(root / "backbone")
    return {"data": root, "backbone": str(backbone), "image_size": 32, "batch_size": 4}


@pytest.mark.parametrize("name", BASELINES)
def test_the_hosts_baselines_run_and_invariance_methods_see_both_classes(train, arrays, name):
    run = train(name, group_noise="attribute:0.2")
    n_classes = {len(set(arrays["y"][rows])) for rows in environment_rows(run)}
    assert n_classes == ({2} if name in ("ERM", "IRM", "VREx", "CORAL", "DANN") else {1})
    assert run.summary["selection"]["rule"] == "observed"


@pytest.mark.parametrize("name", [*BASELINES, "WGDRO_EM"])
def test_they_run_on_images(train, images, name):
    dataset = "CelebA" if name in ("IRM", "WGDRO_EM") else "Waterbirds"
    run = train(name, dataset, steps=2, group_noise=NOISE, **images)
    assert len(run.summary["test"]["groups"]) == 4
    official = run.summary["official"]["test"]["acc_wg"]
    assert run.summary["test"]["worst_group_accuracy"] == pytest.approx(official)


def test_the_hosts_own_resnet_gets_its_usual_input(host, images):
    hparams = host.hparams_registry.default_hparams("ERM", "Waterbirds")
    dataset = host.datasets.Waterbirds(images["data"], [0], hparams)
    assert dataset.input_shape == (3, 224, 224)
    assert torch.equal(dataset[0][0][0], dataset[0][0][0])
    assert not torch.equal(dataset[1][0][0], dataset[1][0][0])  # only training is augmented


def test_environments_share_out_the_training_split(train, arrays):
    run = train("GroupDRO", group_noise=NOISE, labeled_fraction=0.25)
    rows = environment_rows(run)
    assert sorted(np.concatenate(rows)) == list(range(1200))
    assert [len(rows), len(rows[-1])] == [5, 900]
    true_group = 2 * arrays["y"] + arrays["attribute"]
    wrong = np.concatenate([true_group[own] != group for group, own in enumerate(rows[:-1])])
    assert wrong.mean() == pytest.approx(0.3, abs=0.08)
    assert run.summary["actual_noise_rate"] == pytest.approx(wrong.mean())
    assert len(environment_rows(train("ERM"))) == 1
    assert len(environment_rows(train("ERM", environments="group"))) == 4


@pytest.mark.parametrize("algorithm", ["GroupDRO", "WGDRO_EM"])
def test_class_noise_is_the_same_as_wrong_classes_on_disk(train, arrays, tmp_path, algorithm):
    noisy, y = train(algorithm, class_noise=0.2), arrays["y"].copy()
    for part in (*noisy.dataset.datasets[1:], noisy.dataset.datasets[1].parts[0]):
        y[part.rows] = [label for _, label in part]
    assert (y != arrays["y"])[1200:1600].mean() == pytest.approx(0.2, abs=0.05)
    assert noisy.summary["actual_class_noise_rate"] == (y != arrays["y"])[:1200].mean() > 0.15
    np.savez(tmp_path / "wrong.npz", **arrays | {"y": y})
    stored = train(algorithm, data=tmp_path / "wrong.npz")
    weights = (run.algorithm.state_dict() for run in (noisy, stored))
    torch.testing.assert_close(*weights, rtol=0, atol=0)
    assert noisy.summary["val"] == stored.summary["val"]


@pytest.mark.parametrize("kind", ["votes", "proxy"])
def test_a_files_evidence_takes_the_attributes_place(train, arrays, tmp_path, kind):
    others = {name: array for name, array in arrays.items() if name != "attribute"}
    np.savez(data := tmp_path / "a.npz", **others, **evidence_arrays(arrays["attribute"], kind))
    run = train("WGDRO_EM", data=data)
    likeliest = np.load(run.folder / "memberships.npz")["train"].argmax(1)
    assert (likeliest == (2 * arrays["y"] + arrays["attribute"])[:1200]).mean() > 0.97
    assert run.summary["test"]["groups_are"] == "denoised estimate"
    assert len(environment_rows(train("GroupDRO", data=data))) == 4


def test_the_trial_seed_alone_fixes_the_noise(train):
    def first(algorithm, flags, **hparams):
        run = train(algorithm, flags=flags, group_noise=NOISE, environments="group", **hparams)
        return environment_rows(run)[0].tolist()

    usual = first("ERM", "--trial_seed 1")
    assert usual == first("GroupDRO", "--trial_seed 1 --seed 5 --hparams_seed 2")
    assert usual == first("ERM", "--trial_seed 2", noise_seed=1)
    assert usual != first("ERM", "--trial_seed 2")


def test_records_and_summary_hold_worst_group_accuracies(train, arrays):
    run = train("GroupDRO", steps=60, flags="--checkpoint_freq 10", lr=0.01)
    with torch.no_grad():
        correct = run.algorithm.predict(torch.tensor(arrays["x"])).argmax(1).numpy() == arrays["y"]
    group = 2 * arrays["y"] + arrays["attribute"]

    def by_group(split):
        return [correct[(arrays["split"] == split) & (group == g)].mean() for g in range(4)]

    last = run.records[-1]
    assert last["env0_in_acc"] == pytest.approx(min(by_group("test")))
    assert [last[f"env{g + 1}_in_acc"] for g in range(4)] == pytest.approx(by_group("train"))
    assert [last[f"env{i}_out_acc"] for i in range(5)] == pytest.approx([min(by_group("val"))] * 5)
    best = max(run.records, key=lambda record: record["env1_out_acc"])
    assert run.summary["selection"]["step"] == best["step"]
    assert run.summary["selection"]["score"] == best["env1_out_acc"]
    assert run.summary["test"]["worst_group_accuracy"] == best["env0_in_acc"]


def test_em_wins_back_what_noise_costs_and_agrees_with_our_trainer(train, features_file, tmp_path):
    em, dro = (
        train(name, steps=300, lr=0.001, group_noise=NOISE).summary
        for name in ("WGDRO_EM", "GroupDRO")
    )
    assert em["test"]["worst_group_accuracy"] > dro["test"]["worst_group_accuracy"] + 0.05
    assert em["selection"]["rule"] == "denoised"
    config = resolve_config({"data": str(features_file), "group_noise": NOISE, "steps": 2})
    ours, _ = train_run(config, tmp_path / "ours")
    assert em.keys() == {*ours, "domainbed"} - {"group_names", "report", "feature_effects"}
    assert em["actual_noise_rate"] == ours["actual_noise_rate"]
    assert em["estimated_noise_rate"] == pytest.approx(ours["estimated_noise_rate"])


@pytest.mark.parametrize("name", ["WGDRO_EM", "GroupDRO"])
def test_true_groups_and_test_rows_reach_neither_weights_nor_selection(
    train, arrays, tmp_path, monkeypatch, name
):
    seen, observed = {}, Dataset.observed
    monkeypatch.setattr(
        Dataset,
        "observed",
        lambda self, split, config: seen.setdefault(split, observed(self, split, config)),
    )
    is_test = (arrays["split"] == "test")[:, None]
    other = {"attribute": arrays["attribute"][::-1], "x": np.where(is_test, 7, arrays["x"])}
    np.savez(tmp_path / "other.npz", **arrays | other)
    first = train(name, steps=30, group_noise=NOISE)
    second = train(name, steps=30, group_noise=NOISE, data=tmp_path / "other.npz")
    states = [run.algorithm.state_dict() for run in (first, second)]
    torch.testing.assert_close(*states, rtol=0, atol=0)
    for one, two in zip(first.records, second.records, strict=True):
        assert all(one[key] == two[key] for key in one if key.endswith("_out_acc"))
    assert first.summary["test"] != second.summary["test"]


def test_class_balanced_still_reaches_the_hosts_algorithms(train):
    run = train("IRM", class_balanced=True, batch_size=1000)
    for _, y in run.minibatches_device:
        assert y.float().mean() == pytest.approx(0.5, abs=0.06)


def test_an_unreadable_image_is_named_even_from_a_worker(
    host, train, images, tmp_path, monkeypatch
):
    monkeypatch.setattr(host.datasets.MultipleDomainDataset, "N_WORKERS", 1)
    (wilds_folders.make_waterbirds(tmp_path) / "bird_0/0.jpg").write_bytes(b"half")
    with pytest.raises(InputError, match=r"^cannot read the image .*0\.jpg[^\n]*$"):
        train("ERM", "Waterbirds", **images | {"data": tmp_path})


@pytest.mark.parametrize("random_head", [False, True])
def test_a_pretrained_network_starts_at_the_frozen_head(train, images, random_head):
    run = train("WGDRO_EM", "Waterbirds", steps=1, lr=0, random_head=random_head, **images)
    assert ("starts at the frozen head, with 100.0%" in run.printed) != random_head
    assert (run.summary["selection"]["score"] == 1) != random_head


def test_the_frozen_head_is_the_first_checkpoint_at_any_rate_and_then_training_starts(
    train, images
):
    run = train("WGDRO_EM", "Waterbirds", steps=2, lr=1.0, **images)
    first, last = (record["env1_out_acc"] for record in run.records)
    assert first == 1 > last
