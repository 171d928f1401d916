import errno
import json
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest

from tests import wilds_folders
from wgdro_plugin.cli import main
from wgdro_plugin.data.wilds._dataset import load_wilds

SPLITS = ("id_val", "test", "val")


def name(split, seed, dataset="camelyon17"):
    return f"{dataset}_split:{split}_seed:{seed}_epoch:best_pred.csv"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("wilds")
    wilds_folders.make_camelyon17(root)
    wilds_folders.make_celeba(root)
    return root


@pytest.fixture
def runs(root, tmp_path):
    """The run of seed s gets its first s rows wrong."""
    dataset = load_wilds("camelyon17", str(root))
    for seed in range(10):
        folder = tmp_path / "runs" / str(seed)
        folder.mkdir(parents=True)
        summary = {"format": 1, "config": {"seed": seed, "group_noise": "none"}}
        (folder / "summary.json").write_text(json.dumps(summary))
        for split in SPLITS:
            y = dataset.y[dataset.rows(split)]
            np.savetxt(folder / name(split, seed), y ^ (np.arange(len(y)) < seed), "%d")
    return tmp_path / "runs"


@pytest.fixture
def leaderboard(root, capsys):
    def run(*arguments, status=0):
        assert main(["leaderboard", *map(str, arguments), "--root_dir", str(root)]) == status
        printed = capsys.readouterr()
        assert printed.err.count("\n") == bool(status)
        return printed.err or printed.out

    return run


def test_gathers_and_gives_mean_and_sample_deviation(leaderboard, runs):
    output = runs / "submission"
    table = leaderboard(runs, "--output_dir", output)
    assert "test    81.2 (12.6)" in table
    expected = {name(split, seed) for split in SPLITS for seed in range(10)}
    assert {path.name for path in (output / "camelyon17").iterdir()} == expected
    assert leaderboard(runs, "--output_dir", output) == table

    accuracies = 1 - np.arange(10) / 24
    figures = json.loads(leaderboard(output, "--json"))["camelyon17"]["test"]
    assert figures == pytest.approx(
        {"acc_avg": accuracies.mean(), "acc_avg_std": accuracies.std(ddof=1)}
    )


@pytest.fixture
def no_colons(monkeypatch):
    """As on Windows, once the runs are there."""
    stock = Path.open

    def opened(path, mode="r", *arguments, **options):
        if ":" in path.name and "w" in mode:
            raise OSError(errno.EINVAL, "Invalid argument")
        return stock(path, mode, *arguments, **options)

    monkeypatch.setattr(Path, "open", opened)


def test_where_colons_are_forbidden_a_zip_file_has_the_names(
    leaderboard, runs, no_colons, tmp_path
):
    output = tmp_path / "out"
    for _ in range(2):
        assert "submission.zip" in leaderboard(runs, "--output_dir", output)
    with ZipFile(output / "submission.zip") as archive:
        packed = {member: archive.read(member) for member in archive.namelist()}
    assert packed == {f"camelyon17/{p.name}": p.read_bytes() for p in runs.glob("*/*.csv")}
    assert leaderboard(output, "--json") == leaderboard(runs, "--json")


def test_where_colons_are_forbidden_a_run_finishes_and_is_found(
    leaderboard, root, no_colons, tiny_backbone, tmp_path, capsys
):
    flags = f"--dataset celebA --root_dir {root} --backbone {tiny_backbone} --image_size 16"
    assert main(f"train {flags} --algorithm ERM --steps 2 --output_dir {tmp_path}".split()) == 0
    capsys.readouterr()
    assert (tmp_path / "celebA_split=test_seed=0_epoch=best_pred.csv").exists()
    official = json.loads((tmp_path / "summary.json").read_text())["official"]["test"]
    found = json.loads(leaderboard(tmp_path, "--json"))["celebA"]["test"]
    assert found["acc_avg"] == pytest.approx(official["acc_avg"])


def test_further_seeds_are_left_out_and_named(leaderboard, runs, tmp_path):
    (runs / "0" / name("test", 10)).write_text("0\n" * 24)
    assert "does not take them: seed 10" in leaderboard(runs, "--output_dir", tmp_path / "out")
    assert not (tmp_path / "out/camelyon17" / name("test", 10)).exists()


def test_a_dataset_without_a_leaderboard_takes_any_seed(leaderboard, tmp_path):
    for split in ("val", "test"):
        (tmp_path / name(split, 7, "celebA")).write_text("1\r\n" * 24)
    assert "test      50.0     0.0\ncelebA has no leaderboard" in leaderboard(tmp_path)


def remove(pattern):
    return lambda runs: [path.unlink() for path in runs.glob(pattern)]


def write(path, text):
    return lambda runs: (runs / path).write_text(text)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (remove("[37]/*"), "takes seeds 0 to 9, and there is no run with seeds 3, 7"),
        (remove("4/*id_val*"), "no predictions for the split id_val with seed 4"),
        (remove("*/*"), "holds no file named"),
        (write(f"0/{name('test', 0)}", "0\n" * 23), "has 23 predictions, and its split has 24"),
        (write(f"0/{name('test', 0)}", "y\n" + "0\n" * 24), "line 1 of"),
        (write(f"0/{name('test', 0)}", "0\n" * 23 + "2\n"), "line 24 of"),
        (write(f"1/{name('test', 0)}", ""), "both hold"),
        (write(f"0/{name('train', 0)}", ""), "is for the split train"),
        (write("0/camelyon17_test_best_pred.csv", ""), "Rename or remove"),
        (write(f"0/{name('test', 0, 'camelyon')}", ""), "Did you mean 'camelyon17'"),
        (write("0/poverty_split:test_fold:A_epoch:best_pred.csv", ""), "poverty is regression"),
        (
            write("5/summary.json", '{"format": 1, "config": {"group_noise": "uniform:0.3"}}'),
            "group_noise is none in",
        ),
    ],
)
def test_a_bad_submission_is_refused_and_not_written(leaderboard, runs, tmp_path, damage, words):
    damage(runs)
    assert words in leaderboard(runs, "--output_dir", tmp_path / "out", status=2)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("line", ["Class noise: 0.2", "Random head: True", "Irm lambda: 10.0"])
def test_the_hosts_runs_are_compared_on_every_setting(leaderboard, runs, line):
    for seed in range(10):
        (runs / f"{seed}/summary.json").unlink()
        own = f"Seed: {seed}\nLog dir: runs/{seed}\nProgress bar: {seed < 5}"
        (runs / f"{seed}/log.txt").write_text(f"Algorithm: IRM\n{own}\n\nLoss: {seed}\n")
    assert "81.2 (12.6)" in leaderboard(runs)
    (runs / "4/log.txt").write_text(f"Algorithm: IRM\n{line}\n\n")
    assert f"and {line.split()[-1]} in {runs / '4'}" in leaderboard(runs, status=2)


def test_two_revisions_of_a_method_are_not_averaged(leaderboard, runs):
    config = {"seed": 5, "group_noise": "none", "tensorboard": True}
    summary = {"format": 2, "config": config, "revisions": {}}
    (runs / "5/summary.json").write_text(json.dumps(summary))
    assert "81.2 (12.6)" in leaderboard(runs)
    (runs / "5/summary.json").write_text(json.dumps(summary | {"revisions": {"EM": 2}}))
    assert "the revision of EM is not set in" in leaderboard(runs, status=2)


def test_another_submission_is_not_overwritten(leaderboard, runs, tmp_path):
    earlier = tmp_path / "out/camelyon17" / name("test", 0)
    earlier.parent.mkdir(parents=True)
    earlier.write_text("1\n")
    assert "another submission" in leaderboard(runs, "--output_dir", tmp_path / "out", status=2)
    assert [path.read_text() for path in earlier.parent.iterdir()] == ["1\n"]


def test_missing_folder(leaderboard, tmp_path):
    assert "there is no folder" in leaderboard(tmp_path / "nowhere", status=2)
