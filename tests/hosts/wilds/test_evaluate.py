import json

import pytest

from tests import wilds_folders
from wgdro_plugin.cli import main


def test_evaluate_accepts_a_submission_and_gives_the_same_figures(
    run_program, root, tmp_path, capsys
):
    backbone = wilds_folders.save_image_backbone(tmp_path / "model")
    for seed in range(10):  # two steps on few labels, so that the seeds disagree
        flags = f"--dataset camelyon17 --root_dir {root} --backbone {backbone} --image_size 32"
        flags += " --algorithm GroupDRO --labeled_fraction 0.1 --steps 2"
        flags += f" --seed {seed} --output_dir {tmp_path}/trained/{seed}"
        assert main(["train", *flags.split()]) == 0
    capsys.readouterr()
    flags = f"{tmp_path}/trained --root_dir {root} --output_dir {tmp_path}/submission --json"
    assert main(["leaderboard", *flags.split()]) == 0
    ours = json.loads(capsys.readouterr().out)["camelyon17"]

    run_program("evaluate.py", f"{tmp_path}/submission {tmp_path} --root_dir {root}")
    theirs = json.loads((tmp_path / "all_results.json").read_text())["camelyon17"]
    assert list(ours) == list(theirs) == ["id_val", "test", "val"]
    assert ours["test"]["acc_avg_std"] > 0
    for split, figures in theirs.items():
        assert ours[split] == pytest.approx(figures, abs=1e-12)


def test_leaderboard_takes_the_hosts_runs_and_keeps_noise_levels_apart(
    run_expt, root, tmp_path, capsys
):
    flags = "--algorithm groupDRO --save_best True"
    noisy = run_expt(f"{flags} --group_noise uniform:0.2").folder
    clean = run_expt(f"{flags} --seed 1")
    assert main(["leaderboard", str(clean.folder), "--root_dir", str(root), "--json"]) == 0
    figures = json.loads(capsys.readouterr().out)["waterbirds"]["test"]
    assert figures["adj_acc_avg"] == pytest.approx(clean.table("test_eval")["adj_acc_avg"].item())
    assert main(["leaderboard", str(noisy), str(clean.folder), "--root_dir", str(root)]) == 2
    assert "group_noise is uniform:0.2" in capsys.readouterr().err
