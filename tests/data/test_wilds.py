import json
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from tests import wilds_folders
from wgdro_plugin._errors import InputError
from wgdro_plugin.cli import main
from wgdro_plugin.data.wilds._bridges import import_wilds, scatter_available
from wgdro_plugin.data.wilds._catalog import BENCHMARKS, benchmark
from wgdro_plugin.data.wilds._dataset import load_wilds
from wgdro_plugin.data.wilds._folder import open_wilds
from wgdro_plugin.groups._selection import Validation


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return wilds_folders.make_all(tmp_path_factory.mktemp("wilds"))


@pytest.fixture(scope="module")
def backbone_flags(tmp_path_factory):
    images = wilds_folders.save_image_backbone(tmp_path_factory.mktemp("images"))
    text = wilds_folders.save_text_backbone(tmp_path_factory.mktemp("text"))
    for_images = f"--backbone {images} --image_size 32"
    return lambda name: f"--backbone {text}" if name in wilds_folders.TEXT else for_images


def load(name, root, fields=None):
    return load_wilds(name, str(root), fields)


def test_every_dataset_of_the_package_is_supported_or_refused_by_its_task():
    assert set(BENCHMARKS) == {*wilds_folders.TEXT, *wilds_folders.IMAGES}
    for name in set(import_wilds().supported_datasets) - set(BENCHMARKS):
        with pytest.raises(InputError, match=f"^{name} is .*Choose from: amazon"):
            benchmark(name)


@pytest.mark.parametrize("name", BENCHMARKS)
def test_rows_are_those_of_the_packages_own_subsets(root, name):
    dataset, source = load(name, root), open_wilds(name, str(root))
    assert source.version == source.latest_version
    assert set(dataset.split) == set(source.split_dict)
    for split in source.split_dict:
        subset, rows = source.get_subset(split), dataset.rows(split)
        assert dataset.y[rows].tolist() == subset.y_array.tolist()
        for position in (0, -1):
            ours, theirs = dataset.inputs.items[rows[position]], subset[position][0]
            assert np.array_equal(ours if isinstance(theirs, str) else Image.open(ours), theirs)


@pytest.mark.parametrize("name", BENCHMARKS)
def test_train_is_scored_by_the_datasets_own_eval(root, backbone_flags, tmp_path, name):
    flags = f"--dataset {name} --root_dir {root} {backbone_flags(name)} --output_dir {tmp_path}"
    assert main(["train", *flags.split(), "--group_noise", "uniform:0.1", "--steps", "20"]) == 0
    official = json.loads((tmp_path / "summary.json").read_text())["official"]
    source = open_wilds(name, str(root))
    assert set(official) == set(source.split_dict) - {"train"}
    for split, figures in official.items():
        subset = source.get_subset(split)
        predicted = np.loadtxt(tmp_path / f"{name}_split:{split}_seed:0_epoch:best_pred.csv")
        with scatter_available():
            own, _ = subset.eval(
                torch.tensor(predicted).long(), subset.y_array, subset.metadata_array
            )
        for metric in BENCHMARKS[name].metrics:
            assert figures[metric] == pytest.approx(float(own[metric]))


@pytest.mark.parametrize("name", ["celebA", "civilcomments"])
def test_embed(root, backbone_flags, tmp_path, name):
    flags = f"--dataset {name} --root_dir {root} {backbone_flags(name)}"
    assert main(["embed", *flags.split(), "--output", str(tmp_path / "x.npz")]) == 0
    with np.load(tmp_path / "x.npz") as stored:
        assert len(stored["x"]) == 96
        assert stored["split"].tolist() == load(name, root).split.tolist()


def test_groups_with_and_without_the_class(root):
    assert load("waterbirds", root).group_names[1] == "y=landbird, background=water"
    domains = load("waterbirds", root, ["background"])
    assert (domains.by_class, domains.group_names) == (
        False,
        ["background=land", "background=water"],
    )
    assert load("waterbirds", root, ["y"]).group_names == ["y=landbird, all", "y=waterbird, all"]


def test_several_fields_form_one_attribute(root):
    dataset = load("civilcomments", root, ["y", "black", "male"])
    table = pd.read_csv(root / "civilcomments_v1.0/all_data_with_identities.csv")
    expected = [
        f"male={row.male >= 0.5:d}, black={row.black >= 0.5:d}" for row in table.itertuples()
    ]
    assert [dataset.attribute_values[value] for value in dataset.attribute] == expected


def test_official_metrics_by_hand_and_without_absent_groups(root):
    dataset = load("celebA", root)
    rows = dataset.rows("test")
    rows = rows[(dataset.y[rows] == 0) | (dataset.attribute[rows] == 0)]
    predictions = dataset.y[rows].copy()
    predictions[np.flatnonzero(predictions)[:2]] = 0
    figures = dataset.official_metrics(rows, predictions)
    assert (figures["acc_wg"], figures["acc_avg"]) == pytest.approx((4 / 6, 16 / 18))
    assert "acc_y:blond_male:0" in figures
    assert "acc_y:blond_male:1" not in figures


def test_bridges_leave_nothing_behind(root):
    def state():
        return pd.read_csv, pd.to_datetime, pd.Series.values, sys.modules.get("torch_scatter")

    before, dataset = state(), load("fmow", root)
    dataset.official_metrics(dataset.rows("test"), dataset.y[dataset.rows("test")])
    assert state() == before


def test_real_waterbirds(data_dir):
    dataset = load("waterbirds", data_dir / "sample")
    assert np.bincount(dataset.given(dataset.rows("train")).group).tolist() == [150, 20, 10, 60]


def test_the_datasets_own_folder_serves_as_root_and_needs_no_release_file(tmp_path):
    folder = wilds_folders.make_celeba(tmp_path, 16).rename(tmp_path / "faces")
    (folder / "RELEASE_v1.0.txt").unlink()
    assert len(load("celebA", folder).y) == 16


def test_empty_comment_is_empty_text(tmp_path):
    path = wilds_folders.make_civilcomments(tmp_path) / "all_data_with_identities.csv"
    pd.read_csv(path, index_col=0).replace({"comment_text": {"awful north": ""}}).to_csv(path)
    assert "" in load("civilcomments", tmp_path).inputs.items


def test_missing_folder_is_named_and_not_created(tmp_path):
    with pytest.raises(InputError, match=r"no folder .*nowhere/celebA_v1.0.*wilds.stanford.edu"):
        load("celebA", tmp_path / "nowhere")
    assert not list(tmp_path.iterdir())
    (tmp_path / "amazon_v2.0").mkdir()
    with pytest.raises(InputError, match=r"amazon_v2.1, only amazon_v2.0"):
        load("amazon", tmp_path)
    with pytest.raises(InputError, match="needs --root_dir"):
        load_wilds("celebA", None)


def leave_empty_archive(folder):
    (folder / "metadata.csv").unlink()
    (folder / "archive.tar.gz").touch()


def stop_unpacking(folder):
    (folder / "RELEASE_v1.0.txt").rename(folder / "archive.tar.gz").write_text("part")


def cut_metadata(folder):
    path = folder / "metadata.csv"
    path.write_text(path.read_text()[:-7])


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (leave_empty_archive, r"no metadata.csv, and a download left archive.tar.gz .*0 bytes"),
        (lambda folder: shutil.rmtree(folder / "bird_1"), "lacks 8 of 16 images, such as .*1.jpg"),
        (lambda folder: (folder / "metadata.csv").write_text(""), "cannot read it .EmptyDataError"),
        (lambda folder: (folder / "metadata.csv").write_text("a\n1\n"), "cannot read it .KeyError"),
        (stop_unpacking, r"no RELEASE file, and a download left archive.tar.gz .*4 bytes"),
        (cut_metadata, "is not a whole waterbirds"),
    ],
)
def test_broken_folder_is_named(tmp_path, damage, words):
    damage(wilds_folders.make_waterbirds(tmp_path, 16))
    with pytest.raises(InputError, match=words):
        load("waterbirds", tmp_path)


def test_text_table_that_ends_in_mid_row(tmp_path):
    path = wilds_folders.make_civilcomments(tmp_path) / "all_data_with_identities.csv"
    path.write_text(path.read_text().removesuffix(",test\n"))
    with pytest.raises(InputError, match="cut short"):
        load("civilcomments", tmp_path)


def test_bad_groupings(root, tmp_path):
    with pytest.raises(InputError, match="Did you mean 'hospital'"):
        load("camelyon17", root, ["hospitals"])
    wilds_folders.make_amazon(tmp_path, 2100)
    with pytest.raises(InputError, match=r"600 values of user.*Choose coarser groupby_fields"):
        load("amazon", tmp_path, ["user"])


@pytest.mark.parametrize("name", ["civilcomments", "fmow"])
def test_the_worst_group_is_that_of_wilds(backbone_flags, tmp_path, name):
    folder = getattr(wilds_folders, f"make_{name}")(tmp_path, 240)
    if name == "fmow":  # a country that the mapping lacks is in the region "Other"
        table = pd.read_csv(folder / "rgb_metadata.csv")
        table.loc[::3, "country_code"] = "ATA"
        table.to_csv(folder / "rgb_metadata.csv", index=False)
        assert "region=Other" in load(name, tmp_path).group_names
    flags = f"--dataset {name} --root_dir {tmp_path} {backbone_flags(name)} --algorithm GroupDRO"
    assert main(["train", *flags.split(), "--steps", "1", "--output_dir", str(tmp_path / "r")]) == 0
    summary = json.loads((tmp_path / "r" / "summary.json").read_text())
    metric, n_groups = {"fmow": ("acc_worst_region", 2), "civilcomments": ("acc_wg", 16)}[name]
    for split in ("val", "test"):
        assert len(summary[split]["groups"]) == n_groups
        official = summary["official"][split][metric]
        assert summary[split]["worst_group_accuracy"] == pytest.approx(official)
    assert summary["selection"]["score"] == pytest.approx(summary["official"]["val"][metric])


def test_a_benchmarks_own_validation_groups_follow_the_observed_classes(root):
    dataset = load("civilcomments", root)
    config = {"group_noise": "none", "class_noise": 0.5, "labeled_fraction": 1, "seed": 0}
    seen, rows = dataset.observed("val", config), dataset.rows("val")
    validation = Validation.of("observed", seen, seen.one_hot(), np.ones(4))
    groups = validation.over(dataset.scored_groups, rows).memberships
    assert groups[seen.y != dataset.y[rows]].any()
    assert not groups[seen.y == 0, 1::2].any() and not groups[seen.y == 1, ::2].any()


@pytest.mark.parametrize("name", ["waterbirds", "civilcomments"])
def test_noise_near_the_boundary_needs_no_backbone(root, name):
    config = {"group_noise": "near_boundary:0.4", "labeled_fraction": 1, "seed": 0}
    dataset, again = load(name, root), load(name, root)
    seen = dataset.observed("train", config).group
    assert np.array_equal(seen, again.observed("train", config).group)
    assert 0.2 < (seen != dataset.given(dataset.rows("train")).group).mean() < 0.6


def test_noise_reaches_the_identity_that_forms_the_groups(root):
    dataset = load("civilcomments", root)
    seen = dataset.observed(
        "val", {"group_noise": "attribute:0.5", "labeled_fraction": 1, "seed": 0}
    )
    judged = dataset.as_scored("val", seen.one_hot())
    black = [g for g, name in enumerate(dataset.scored_names) if name.endswith("black")]
    assert (judged[:, black] == seen.one_hot()[:, [1, 3]]).all()
    assert (seen.group != dataset.given(dataset.rows("val")).group).any()
