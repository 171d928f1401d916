"""The host's sweep, collect_results and list_top_hparams."""

import json
import re
import shlex
import shutil

import pytest

NOISES = ["none", "uniform:0.3"]
KEYS = ("algorithm", "group_noise")
NAMES = ["GroupDRO", "WGDRO_EM"]


def table(printed, title):
    """The cells of the first table whose heading starts with `title`."""
    block = printed.split(f"-------- {title}")[1].split("\n\n")[0]
    header, *rows = (re.split(r"\s{2,}", line.strip()) for line in block.splitlines()[1:])
    return {row[0]: dict(zip(header[1:], row[1:], strict=True)) for row in rows}


@pytest.fixture
def sweep(host, script, monkeypatch, tmp_path):
    def launch_here(commands):
        for command in commands:
            script("train", command.removeprefix("python -m domainbed.scripts.train"))

    monkeypatch.setitem(host.command_launchers.REGISTRY, "here", launch_here)

    def run(flags, **hparams):
        fixed = f"--output_dir {tmp_path} --command_launcher here --skip_confirmation --n_trials 1"
        script("sweep", f"launch {fixed} {flags} --hparams {shlex.quote(json.dumps(hparams))}")

    return run


def test_a_sweep_gives_one_column_per_noise_level(sweep, script, features_file, tmp_path):
    flags = f"--datasets GroupedFile --data_dir {features_file} --single_test_envs --steps 60"
    for noise in NOISES:
        sweep(f"{flags} --algorithms {' '.join(NAMES)} --n_hparams 2", group_noise=noise)
    summaries = [json.loads(path.read_text()) for path in tmp_path.glob("*/summary.json")]
    assert len(summaries) == 8
    cells = table(script("collect_results", f"--input_dir {tmp_path}").printed, "Averages")
    for name in NAMES:
        assert list(cells[name]) == ["GroupedFile", "GroupedFile uniform:0.3", "Avg"]
        assert cells[name]["Avg"] == "X"
        for noise, cell in zip(NOISES, cells[name].values(), strict=False):
            runs = [s for s in summaries if [name, noise] == [*map(s["config"].get, KEYS)]]
            top = max(run["selection"]["score"] for run in runs)
            chosen = [run["test"] for run in runs if run["selection"]["score"] == top]
            assert cell in [f"{100 * test['worst_group_accuracy']:.1f} +/- 0.0" for test in chosen]
    flags = f"--input_dir {tmp_path} --dataset GroupedFile --algorithm WGDRO_EM --test_env 0"
    listed = script("list_top_hparams", flags).printed.split("Model selection")[1]
    sections = dict(part.split("\n", 1) for part in listed.split("trial_seed: ")[1:])
    assert sections["0"].count("group_noise: none") == 2
    assert sections["0 uniform:0.3"].count("group_noise: uniform:0.3") == 2


def test_files_and_variants_stay_apart_and_names_stay_text_in_latex(
    train, script, features_file, tmp_path
):
    other = shutil.copy(features_file, tmp_path / "a_b&50%.npz")
    train("WGDRO_EM", labeled_fraction=0.5)
    train("WGDRO_EM", labeled_fraction=0.5, group_estimator="em_published")
    train("WGDRO_EM", data=other, group_noise="Uniform:.30")
    flags = f"--input_dir {tmp_path / 'runs'}"
    cells = table(script("collect_results", flags).printed, "Averages")
    assert list(cells["WGDRO_EM"]) == [
        "GroupedFile a_b&50%.npz uniform:0.3",
        "GroupedFile toy.npz labeled_fraction=0.5",
        "Avg",
    ]
    assert sorted(cells) == ["WGDRO_EM", "WGDRO_EM group_estimator=em_published"]
    latex = script("collect_results", f"{flags} --latex").printed
    assert r"\textbf{GroupedFile a\_b\&50\char37{}.npz uniform:0.3}" in latex
    assert not re.search(r"(?<!\\)_", latex)
    assert latex.count("{") == latex.count("}")


def test_every_selection_method_works_on_a_stock_dataset_with_hidden_labels(
    sweep, script, tmp_path
):
    flags = "--datasets Debug28 --data_dir none --steps 1 --n_hparams 1"
    sweep(f"{flags} --algorithms WGDRO_FewLabel", labeled_fraction=0.5, batch_size=2)
    sweep(f"{flags} --algorithms GroupDRO WeightedGroupDRO --single_test_envs", batch_size=2)
    printed = script("collect_results", f"--input_dir {tmp_path}").printed
    for method in ("training-domain", "leave-one-domain-out", "test-domain"):
        title = f"Dataset: Debug28 labeled_fraction=0.5, model selection method: {method}"
        assert "X" not in table(printed, title)["WGDRO_FewLabel"].values()
    clean = table(printed, "Dataset: Debug28, ")
    assert {name for name, row in clean.items() if row["Avg"] != "X"} == {
        "GroupDRO",
        "WeightedGroupDRO",
    }


def test_the_hosts_stored_sweep_gives_the_hosts_stored_table(script, domainbed_dir, tmp_path):
    stored = domainbed_dir / "domainbed" / "misc"
    shutil.copytree(stored / "test_sweep_data", tmp_path / "sweep")
    printed = script("collect_results", f"--input_dir {tmp_path / 'sweep'}").printed
    assert printed == (stored / "test_sweep_results.txt").read_text()


def test_the_slurm_launcher_is_offered(host, monkeypatch):
    launched = []
    monkeypatch.setattr("sweeps._domainbed_launcher.slurm_launcher", launched.append)
    host.command_launchers.REGISTRY["slurm"](["python -V"])
    assert launched == [["python -V"]]
