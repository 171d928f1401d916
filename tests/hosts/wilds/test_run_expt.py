"""Our algorithms and noise inside an unedited run_expt.py."""

import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch

from tests import wilds_folders
from tests.synthetic import SWAPS
from wgdro_plugin.cli import main
from wgdro_plugin.data.loaders._load import load_dataset
from wgdro_plugin.training._config import resolve_config

WITHOUT_US = """
import sys, types, transformers
sys.meta_path[:] = [f for f in sys.meta_path if "wgdro" not in type(f).__module__]
def scatter(src, index, dim_size, reduce):
    sums = src.new_zeros(dim_size).scatter_add(0, index, src)
    return sums / src.new_zeros(dim_size).scatter_add(0, index, src.new_ones(len(src))).clamp(min=1)
sys.modules["torch_scatter"] = types.SimpleNamespace(scatter=scatter)
sys.modules["outdated"] = transformers.AdamW = None
"""
FLAT = """
from wgdro_plugin.extend import Algorithm, Setting, register
@register
class Flat(Algorithm):
    settings = (Setting("flat_level", float, 0.0, "the objective"),)
    def loss(self, batch):
        return 0 * batch.losses.sum() + self.config["flat_level"] + self.group_sizes.sum()
"""


def with_plugins(*paths):
    return f"import os; os.environ['WGDRO_PLUGINS'] = {':'.join(map(str, paths))!r}"


def observed(root, split, **settings):
    config = resolve_config({"dataset": "waterbirds", "root_dir": str(root), **settings})
    return load_dataset(config).observed(split, config)


def relabelled(root, change, column="place"):
    """A Waterbirds with the same images, whose `column` is change(split name, its values)."""
    path = wilds_folders.make_waterbirds(root) / "metadata.csv"
    table = pd.read_csv(path)
    for number, split in enumerate(("train", "val")):
        rows = table["split"] == number
        table.loc[rows, column] = change(split, table.loc[rows, column].to_numpy())
    table.to_csv(path, index=False)
    return root


def assert_same_run(one, other):
    torch.testing.assert_close(one.state(), other.state(), rtol=0, atol=0)
    for name in ("train_algo", "train_eval", "val_algo", "val_eval", "test_eval"):
        pd.testing.assert_frame_equal(one.table(name), other.table(name), check_exact=True)


def test_plain_command_on_real_images(wilds_dir, data_dir, tmp_path):
    flags = "--dataset waterbirds --algorithm WGDRO_EM --model resnet18 --n_epochs 1"
    flags += " --model_kwargs pretrained=False --batch_size 16 --target_resolution 32 32"
    program = [sys.executable, wilds_dir / "examples/run_expt.py", *flags.split()]
    with wilds_folders.offline(tmp_path) as environment:
        command = [*program, "--root_dir", data_dir / "sample"]
        subprocess.run(command, cwd=tmp_path, env=environment, check=True)
    for split in ("val", "test"):
        name = f"waterbirds_split:{split}_seed:0_epoch:best_pred.csv"
        assert np.loadtxt(tmp_path / "logs" / name).shape == (120,)
    assert "on denoised memberships" in (tmp_path / "logs/log.txt").read_text()


def test_stock_run_is_unchanged(run_expt):
    flags = "--algorithm groupDRO --seed 3 --lr 0.01"
    with_us, without = run_expt(flags), run_expt(flags, before=WITHOUT_US)
    assert_same_run(with_us, without)
    assert with_us.out == without.out
    assert "invalid choice" in run_expt("--algorithm WGDRO_EM", before=WITHOUT_US, status=2).err


def test_noise_near_the_boundary_follows_the_thumbnails(run_expt, root, tmp_path):
    noise = {"group_noise": "near_boundary:0.3"}
    wrong = relabelled(tmp_path, lambda split, _: observed(root, split, **noise).attribute)
    noisy = run_expt("--algorithm groupDRO --group_noise near_boundary:0.3")
    assert_same_run(noisy, run_expt("--algorithm groupDRO", root_dir=wrong))
    assert float(re.search(r"([\d.]+)% of those were made wrong", noisy.out)[1]) > 15


@pytest.mark.parametrize("algorithm", ["groupDRO", "WGDRO_EM"])
def test_class_noise_is_the_same_as_wrong_classes_on_disk(run_expt, root, tmp_path, algorithm):
    wrong = relabelled(tmp_path, lambda split, _: observed(root, split, class_noise=0.3).y, "y")
    flags = f"--algorithm {algorithm} --lr 0.01"
    noisy = run_expt(f"{flags} --class_noise 0.3")
    assert_same_run(noisy, run_expt(flags, root_dir=wrong))
    assert float(re.search(r"([\d.]+)% of the classes were made wrong", noisy.out)[1]) > 15


@pytest.mark.parametrize("algorithm", ["groupDRO", "WGDRO_EM", "deepCORAL"])
def test_noise_is_the_same_as_wrong_labels_on_disk(run_expt, root, tmp_path, algorithm):
    """So the noise reaches the sampler, loss and validation metric, and the truth does not."""
    noise = {"group_noise": "attribute:0.3", "seed": 1}
    wrong = relabelled(tmp_path, lambda split, _: observed(root, split, **noise).attribute)
    flags = f"--algorithm {algorithm} --seed 1 --lr 0.01"
    noisy = run_expt(f"{flags} --group_noise attribute:0.3")
    assert_same_run(noisy, run_expt(flags, root_dir=wrong))
    assert noisy.table("val_eval").filter(like="count").iloc[0].tolist() != [6] * 4


@pytest.mark.parametrize("algorithm", ["groupDRO", "WGDRO_FewLabel", "ERM"])
def test_hidden_labels_change_nothing(run_expt, root, tmp_path, algorithm):
    hiding = {"labeled_fraction": 0.5, "hide_val_labels": True}

    def flip_hidden(split, place):
        return np.where(observed(root, split, **hiding).labeled, place, 1 - place)

    flags = f"--algorithm {algorithm} --labeled_fraction 0.5 --hide_val_labels --lr 0.01"
    run = run_expt(flags)
    assert_same_run(run, run_expt(flags, root_dir=relabelled(tmp_path, flip_hidden)))
    trained_on = run.table("train_algo")["count"].sum()
    assert trained_on == (24 if algorithm == "groupDRO" else 48)
    assert run.table("val_eval").filter(like="count").sum(axis=1).item() == 12


def test_uniform_noise_may_contradict_the_class_and_spares_the_test_split(run_expt, root):
    run = run_expt("--algorithm ERM --group_noise uniform:0.5")
    for split in ("train", "val"):
        seen = observed(root, split, group_noise="uniform:0.5")
        assert seen.contradicted.any()
        counts = run.table(f"{split}_eval").filter(like="count").iloc[0]
        assert counts.tolist() == np.bincount(seen.group).tolist()
    assert run.table("test_eval").filter(like="count").iloc[0].tolist() == [6] * 4


def test_em_finds_the_noise_in_the_frozen_features(run_expt, tmp_path):
    wilds_folders.make_waterbirds(tmp_path, 400)
    flags = "--algorithm WGDRO_EM --group_noise attribute:0.2 --noise_model instance"
    (figures,) = run_expt(flags, root_dir=tmp_path).table("val_eval").to_dict("records")
    assert figures["estimated_noise_rate"] == pytest.approx(0.2, abs=0.07)
    assert 0 <= figures["selection_denoised"] <= 1


@pytest.mark.parametrize(
    ("name", "words"), [("RISE", "class names"), ("SDMix", "--groupby_fields background")]
)
def test_methods_for_unseen_domains_say_what_they_lack(run_expt, name, words):
    assert words in run_expt(f"--algorithm {name}", status=2).err


def test_training_reaches_the_first_layer(run_expt):
    run = run_expt("--algorithm WGDRO_EM --group_noise uniform:0.2 --lr 0.01 --weight_decay 0")
    assert run.state()["model.0.bn1.bias"].any()  # it starts at zero


def test_a_plugins_algorithm_is_offered_with_its_flags(run_expt, tmp_path):
    (tmp_path / "flat.py").write_text(FLAT)
    run = run_expt("--algorithm Flat --flat_level 7", before=with_plugins(tmp_path / "flat.py"))
    assert run.table("train_algo")["objective"].item() == 7 + 48


def test_a_plugin_may_not_take_a_name_of_the_hosts(run_expt, tmp_path):
    (tmp_path / "irm.py").write_text(FLAT.replace("Flat", "IRM"))
    run = run_expt("--algorithm IRM", before=with_plugins(tmp_path / "irm.py"), status=2)
    assert "irm.py takes a name of WILDS's" in run.err


@pytest.mark.parametrize("algorithm", ["groupDRO", "deepCORAL"])
def test_the_hosts_algorithms_train_on_the_estimators_groups(run_expt, tmp_path, algorithm):
    """The plugin's noise swaps every third row's attribute, and its estimator swaps it back."""
    (tmp_path / "swap.py").write_text(
        SWAPS.replace("labels.y ==", "np.arange(len(labels.y)) % 3 ==")
    )
    flags = f"--algorithm {algorithm} --lr 0.01"
    clean, before = run_expt(flags), with_plugins(tmp_path / "swap.py")
    flags += " --group_noise swap:0.5 --swap_class 0"
    restored = run_expt(f"{flags} --group_estimator unswap", before=before)
    torch.testing.assert_close(restored.state(), clean.state(), rtol=0, atol=0)
    swapped = run_expt(flags, before=before).state()
    assert not all(torch.equal(swapped[name], value) for name, value in clean.state().items())


def test_the_em_gives_the_hosts_group_dro_every_row(run_expt):
    run = run_expt("--algorithm groupDRO --labeled_fraction 0.5 --group_estimator em")
    assert run.table("train_algo")["count"].sum() == 48
    assert "selection_denoised" in run.table("val_eval")


def test_an_unknown_rate_is_not_logged_as_zero(run_expt, tmp_path):
    rng = np.random.default_rng(0)
    unrelated = relabelled(tmp_path, lambda _, place: rng.integers(2, size=len(place)))
    run = run_expt("--algorithm WGDRO_EM", root_dir=unrelated)
    assert "unknown" in run.out
    assert "estimated_noise_rate" not in run.table("val_eval")


@pytest.mark.parametrize("dataset", sorted(set(wilds_folders.IMAGES) - {"waterbirds"}))
def test_each_image_dataset(run_expt, dataset):
    flags = "--algorithm WGDRO_EM --group_noise uniform:0.2 --labeled_fraction 0.8"
    run = run_expt(f"{flags} --save_last False --resize_scale 0.15", dataset)
    assert ("on denoised memberships" in run.out) == (dataset == "celebA")
    assert len(run.table("test_eval")) == 1


@pytest.mark.parametrize(
    ("dataset", "model", "flags"),
    [
        ("civilcomments", "distilbert", "--algorithm WGDRO_EM --group_noise uniform:0.2"),
        ("amazon", "distilbert", "--algorithm ERM"),
        ("yelp", "bert", "--algorithm WGDRO_EM --group_estimator em_published --group_epochs 1"),
    ],
)
def test_text_on_current_transformers(run_expt, tmp_path, dataset, model, flags):
    folder = tmp_path / "text"  # the host then finds a folder with the model's name
    wilds_folders.save_text_backbone(folder / f"{model}-base-uncased", model)
    assert run_expt(flags, dataset, folder=folder).state()


def test_published_estimator_on_pixels(run_expt):
    flags = "--algorithm WGDRO_FewLabel --group_estimator few_label --labeled_fraction 0.5"
    run = run_expt(f"{flags} --group_epochs 2 --hard_assignments")
    assert "Group model: cnn" in run.out
    assert "selection_observed" in run.table("val_eval")


def test_supplied_memberships_follow_their_rows(run_expt, root, tmp_path):
    np.save(tmp_path / "true.npy", observed(root, "train").one_hot())
    flags = "--algorithm WeightedGroupDRO --frac 0.75 --lr 0.01"
    supplied = run_expt(f"{flags} --memberships {tmp_path / 'true.npy'}")
    assert_same_run(supplied, run_expt(f"{flags} --smoothing 0"))


def test_resume_keeps_the_group_weights_and_eval_only_repeats_the_figures(run_expt):
    flags = "--algorithm WGDRO_EM --group_noise uniform:0.2 --save_best True"
    first = run_expt(f"{flags} --group_dro_step_size 0.5")
    weights = first.state()["model.2.objective.log_weights"]
    assert weights.std() > 0
    run = run_expt(f"{flags} --step_size 0 --resume --n_epochs 2", folder=first.folder)
    assert run.state()["batches_done"] == 4
    torch.testing.assert_close(run.state()["model.2.objective.log_weights"], weights)
    table = run_expt(f"{flags} --eval_only", folder=run.folder).table("val_eval")
    best = table["selection_denoised"][:2].argmax()
    assert table.iloc[-1].equals(table.iloc[best])


NO_COLONS = """
import pandas, torch
def refusing(stock, error):
    def write(content, path, **options):
        if ":" in path:
            raise error("Invalid argument")
        return stock(content, path, **options)
    return write
torch.save = refusing(torch.save, RuntimeError)
pandas.DataFrame.to_csv = refusing(pandas.DataFrame.to_csv, OSError)
"""


def test_where_colons_are_forbidden_a_run_finishes_resumes_and_is_found(run_expt, root, capsys):
    first = run_expt("--algorithm WGDRO_EM --save_best True", before=NO_COLONS)
    flags = "--algorithm WGDRO_EM --save_best True --resume --n_epochs 2"
    assert "Resuming from epoch 1" in run_expt(flags, folder=first.folder, before=NO_COLONS).out
    assert not list(first.folder.glob("logs/*:*"))
    leaderboard = ["leaderboard", str(first.folder), "--root_dir", str(root)]
    assert main(leaderboard) == 0
    log = first.folder / "logs/log.txt"
    log.write_text(log.read_text().rpartition("Validation:")[0])  # as if it had been killed there
    assert main(leaderboard) == 2
    assert "has not finished its 2 epochs" in capsys.readouterr().err


def test_workers_are_off_where_python_cannot_fork(run_program, root):
    flags = f"--dataset waterbirds --root_dir {root} --algorithm ERM --n_epochs 0 --model resnet18"
    before = "import multiprocessing; multiprocessing.set_start_method('spawn')"
    run = run_program("run_expt.py", f"{flags} --model_kwargs pretrained=False", before=before)
    assert "Loader kwargs: {'num_workers': 0" in run.out


def test_selection_for_a_stock_algorithm_and_val_metric_for_ours(run_expt):
    assert (
        "Validation selection_worst_class"
        in run_expt("--algorithm ERM --selection worst_class").out
    )
    assert "Validation adj_acc_avg" in run_expt("--algorithm WGDRO_EM --val_metric adj_acc_avg").out


def test_irm_under_noise_and_hiding(run_expt):
    run = run_expt("--algorithm IRM --group_noise uniform:0.3 --labeled_fraction 0.75")
    assert "36 of 48 training rows have a group label" in run.out
    assert np.isfinite(run.table("train_algo")["objective"]).all()


@pytest.mark.parametrize("name", ["DANN", "AFN", "FixMatch"])
def test_noise_reaches_an_unlabeled_split(run_expt, name):
    flags = f"--algorithm {name} --group_noise uniform:0.5 --unlabeled_split test_unlabeled"
    flags += " --batch_size 16 --unlabeled_batch_size 8 --resize_scale 0.15 --save_last False"
    if name == "DANN":
        flags += " --n_groups_per_batch 2 --unlabeled_n_groups_per_batch 2"
    run = run_expt(flags, "domainnet")
    counts = re.search(r"Unlabeled.*\n.* n = (\d+)\n.* n = (\d+)", run.out).groups()
    assert sum(map(int, counts)) == 32
    assert counts != ("16", "16")


def test_workers_where_python_would_not_fork(run_expt):
    before = "import multiprocessing.context as c\n"
    before += "c._default_context._actual_context = None\n"
    before += "c._default_context._default_context = c.ForkServerContext()"
    assert run_expt("--algorithm WGDRO_EM --loader_kwargs num_workers=1", before=before).state()


@pytest.mark.parametrize(
    ("flags", "rule"),
    [("WGDRO_EM", "on denoised memberships"), ("XRM --hide_val_labels", "that XRM found")],
)
def test_no_training_label_is_needed(run_expt, flags, rule):
    run = run_expt(f"--labeled_fraction 0 --algorithm {flags}")
    assert rule in run.out
    assert run.table("train_algo")["count"].sum() == 48


SAME_WEIGHTS = """
import torch, torchvision
stock = torchvision.models.resnet18
def resnet18(**options):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return stock(**options)
torchvision.models.resnet18 = resnet18
"""


def test_a_pretrained_network_starts_at_the_frozen_head(run_expt):
    flags = "--algorithm WGDRO_EM --lr 1e-12"
    started, plain = (
        run_expt(flags + more, before=SAME_WEIGHTS) for more in ("", " --random_head")
    )
    assert "starts at the frozen head" in started.out and "frozen head" not in plain.out
    assert not torch.allclose(started.state()["model.1.weight"], plain.state()["model.1.weight"])
    assert "frozen head" not in run_expt(flags).out  # random weights
