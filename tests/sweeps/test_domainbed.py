import csv
import json
import subprocess
import sys

import pytest

from tests.sweeps.helpers import make_features, sheet

pytestmark = pytest.mark.usefixtures("no_plots")


def write_run(folder, steps, done=True, **changed):
    """`steps` holds each checkpoint's validation and test accuracy."""
    arguments = {"algorithm": "ERM", "dataset": "PACS", "data_dir": "d", "test_envs": [0]}
    arguments |= {"hparams": None, "hparams_seed": 0, "trial_seed": 0, "seed": 0} | changed
    test, lines = arguments["test_envs"][0], []
    for step, (validation, accuracy) in enumerate(steps):
        record = {f"env{i}_{part}_acc": validation for i in range(3) for part in ("in", "out")}
        record |= {f"env{test}_in_acc": accuracy, f"env{test}_out_acc": accuracy}
        lines.append(json.dumps(record | {"step": step, "args": arguments}) + "\n")
    folder.mkdir(exist_ok=True)
    with (folder / "results.jsonl").open("a") as file:
        file.writelines(lines)
    if done:
        (folder / "done").touch()


def means(sweeps, folder, *flags):
    status, text, error = sweeps("report", folder, "--format", "csv", *flags)
    assert status == 0, error
    rows = [row for row in csv.DictReader(text.splitlines()) if row["mean"]]
    return {(row["method"], row["setting"], row["metric"]): float(row["mean"]) for row in rows}


def test_selection_uses_the_training_domains_alone(tmp_path, sweeps):
    write_run(tmp_path / "a", [(0.99, 0.1)], done=False)  # an earlier try in the same folder
    write_run(tmp_path / "a", [(0.5, 0.99), (0.8, 0.4), (0.7, 0.99)])
    write_run(tmp_path / "b", [(0.75, 0.99)], hparams_seed=1, seed=1)
    write_run(tmp_path / "c", [(0.9, 0.99)], hparams_seed=2, done=False)
    write_run(tmp_path / "d", [(0.9, 0.99)], test_envs=[0, 1])
    write_run(tmp_path / "e", [(0.9, 0.6)], test_envs=[1])
    (tmp_path / ("0" * 32)).mkdir()
    with (tmp_path / "c" / "results.jsonl").open("a") as file:
        file.write('{"step": 1, "ar')
    found = {setting: mean for (_, setting, _), mean in means(sweeps, tmp_path).items()}
    assert found == {"env 0": 0.4, "env 1": 0.6, "mean of envs": 0.5}
    text = sweeps("report", tmp_path)[1]
    assert "1 of 4 runs missing: c" in text and "0" * 32 in text and "training domains" in text


def test_runs_that_differ_in_hparams_or_seed_are_not_rivals(tmp_path, sweeps):
    write_run(tmp_path / "a", [(0.5, 0.2)])
    write_run(tmp_path / "b", [(0.9, 0.4)], seed=1)
    write_run(tmp_path / "c", [(0.9, 0.6)], hparams='{"group_noise": "uniform:.30"}')
    write_run(tmp_path / "d", [(0.9, 0.8)], hparams='{"resnet18": true}')
    assert {key[:2]: mean for key, mean in means(sweeps, tmp_path).items()} == {
        ("ERM resnet18=default", "env 0"): pytest.approx(0.3),
        ("ERM resnet18=default", "uniform:0.3 env 0"): 0.6,
        ("ERM resnet18=true", "env 0"): 0.8,
    }


def test_the_ranking_counts_each_dataset_once(tmp_path, sweeps):
    figures = {"ERM": (0.5, 0.5), "IRM": (0.9, 0.2), "MMD": (0.9, 0.9)}
    for algorithm, by_dataset in figures.items():
        for dataset, figure in zip(("PACS", "VLCS"), by_dataset, strict=True):
            for trial, env in ((0, 0), (0, 1), (1, 0), (1, 1)):
                folder = tmp_path / f"{algorithm}{dataset}{trial}{env}"
                names = {"algorithm": algorithm, "dataset": dataset}
                write_run(folder, [(0.5, figure)], trial_seed=trial, test_envs=[env], **names)
    ranking = sweeps("report", tmp_path)[1].partition("ranking score\n")[2].splitlines()[1:4]
    scores = [(line.split()[0], line.split()[-1]) for line in ranking]
    assert scores == [("MMD", "+2"), ("ERM", "0"), ("IRM", "0")]


def test_means_agree_with_domainbeds_own_selection(tmp_path, sweeps, domainbed_dir, monkeypatch):
    monkeypatch.syspath_prepend(domainbed_dir)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    from domainbed.lib import reporting
    from domainbed.model_selection import IIDAccuracySelectionMethod

    folder, theirs = domainbed_dir / "domainbed" / "misc" / "test_sweep_data", {}
    for group in reporting.get_grouped_records(reporting.load_records(str(folder))):
        key = (group["algorithm"], f"env {group['test_env']}", "average_accuracy")
        theirs.setdefault(key, []).append(IIDAccuracySelectionMethod.sweep_acc(group["records"]))
    ours = means(sweeps, folder, "--output_dir", tmp_path)
    assert len(theirs) == 4
    for key, figures in theirs.items():
        assert ours[key] == pytest.approx(sum(figures) / len(figures))


def test_a_run_on_our_dataset_is_read_from_its_summary(tmp_path, sweeps, domainbed):
    command = [sys.executable, "-m", "domainbed.scripts.train", "--dataset", "GroupedFile"]
    command += ["--data_dir", make_features(tmp_path / "f.npz"), "--algorithm", "WGDRO_EM"]
    command += ["--hparams", '{"group_noise": "uniform:0.3"}', "--steps", "20"]
    subprocess.run([*command, "--output_dir", tmp_path / "run"], cwd=domainbed, check=True)
    worst = json.loads((tmp_path / "run" / "summary.json").read_text())["test"]
    key = ("WGDRO_EM", "uniform:0.3", "worst_group_accuracy")
    assert means(sweeps, tmp_path)[key] == worst["worst_group_accuracy"]


def test_runs_of_two_versions_on_our_datasets_get_a_row_each(tmp_path, sweeps, no_plots):
    for trial, version in enumerate(["0.2.0", "0.3.0"]):
        write_run(tmp_path / version, [(0.5, 0.5)], trial_seed=trial)
        summary = {"format": 2, "packages": {"wgdro": version}, "selection": {"rule": "average"}}
        summary["selection"] |= {"score": 0.5, "description": "accuracy"}
        summary["test"] = {"groups_are": "true", "average_accuracy": 0.5}
        (tmp_path / version / "summary.json").write_text(json.dumps(summary))
    assert sweeps("report", tmp_path)[0] == 0
    assert {row["seeds"] for row in sheet(tmp_path / "report.csv")} == {"0", "1"}
