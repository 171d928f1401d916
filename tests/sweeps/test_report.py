import re
import shutil
from pathlib import Path

import pytest
from scipy.stats import binomtest

from sweeps._folder import Failure, SweepFolder
from sweeps._names import has_same_files
from tests.sweeps.helpers import AWKWARD, cells, invent_sweep, make_features, seeds, sheet
from wgdro_plugin.training._config import resolve_config
from wgdro_plugin.training._run import train_run

FIXTURE = Path(__file__).parents[1] / "fixtures" / "sweeps" / "format_1"
pytestmark = pytest.mark.usefixtures("no_plots")


def test_each_seed_chooses_on_validation_whatever_the_test_says(tmp_path, sweeps):
    entries = [
        {"seed": 0, "lr": 0.1, "score": 0.8, "worst": 0.5},
        {"seed": 0, "lr": 0.2, "score": 0.7, "worst": 0.9},
        {"seed": 1, "lr": 0.1, "score": 0.6, "worst": 0.9},
        {"seed": 1, "lr": 0.2, "score": 0.7, "worst": 0.6},
        {"seed": 1, "lr": 0.3, "score": 0.7, "worst": 0.9},
    ]
    invent_sweep(tmp_path, entries)
    _, text, _ = sweeps("report", tmp_path)
    assert cells(text, "WGDRO_EM")[:2] == ["denoised", "55.0 ± 7.1"]
    assert "Chosen by that rule, for each seed: lr" in text and "Seeds: 0, 1." in text
    chosen = [row["run"] for row in sheet(tmp_path / "runs.csv") if row["chosen"] == "True"]
    assert chosen == ["run0", "run3"]
    assert cells(sweeps("report", tmp_path, "--by", "lr")[1], "WGDRO_EM lr=0.2")[1] == "75.0 ± 21.2"


@pytest.mark.parametrize(
    "other",
    [
        {"selection": "average"},
        {"group_estimator": "em_published"},
        {"hard_max": True},
        {"noise_rate": 0.2},
        {"n_components": 3},
        {"group_noise": "uniform:0.1"},
        {"labeled_fraction": 0.5},
        {"data": "/other/birds.npz"},
        {"test_groups": "denoised"},
    ],
)
def test_runs_whose_scores_mean_different_things_never_compete(tmp_path, sweeps, other):
    invent_sweep(tmp_path, [{"worst": 0.5, "score": 0.1}, {"worst": 0.7, "score": 0.9, **other}])
    sweeps("report", tmp_path)
    assert [row["chosen"] for row in sheet(tmp_path / "runs.csv")] == ["True", "True"]


def test_class_noise_is_an_axis_and_its_rate_a_metric(tmp_path, sweeps):
    entries = [
        {"algorithm": "WGDRO_EM", "class_noise": rate, "worst": 0.9 - rate, "more": more}
        for rate, more in [
            (0, {"class_noise_rate": None, "identifiable": True}),
            (0.1, {"class_noise_rate": 0.11, "class_noise_rate_interval": [0.09, 0.13]}),
        ]
    ]
    invent_sweep(tmp_path, entries)
    _, text, _ = sweeps("report", tmp_path, "--metrics", "class_noise_rate")
    assert cells(text, "WGDRO_EM")[1:3] == ["unknown", "11.0"]
    assert "class_noise=0.1" in text and "9.0 to 13.0" in text


def test_mixed_rules_in_one_cell_are_refused(tmp_path, sweeps):
    invent_sweep(tmp_path, [{"worst": 0.5}, {"worst": 0.7, "lr": 0.3, "rule": "worst_class"}])
    assert "different rules" in sweeps("report", tmp_path)[2]


def test_differences_intervals_and_ranking(tmp_path, sweeps):
    entries = (
        seeds("ERM", [0.5, 0.7]) + seeds("GroupDRO", [0.65, 0.69]) + seeds("DFR", [0.75, 0.81])
    )
    invent_sweep(tmp_path, entries)
    _, text, _ = sweeps("report", tmp_path)
    low, high = (  # each group's upper bound gets half of the tail
        50 * sum(binomtest(right, 100).proportion_ci(level, "wilson")[end] for right in (50, 70))
        for end, level in enumerate((0.95, 0.975))
    )
    assert cells(text, "ERM", 1)[1] == f"{low:.1f} to {high:.1f}"
    assert "minus that of GroupDRO" in text and cells(text, "DFR‡", 2)[1] == "+11.0 ± 12.7"
    ranking = [cells(text, method, 3)[1:] for method in ("ERM", "GroupDRO", "DFR‡")]
    assert ranking == [["60.0 ± 7.1", "0"], ["67.0", "0"], ["78.0 ↑", "+1"]]
    assert "‡ Fits on validation data" in text
    assert "minus that of ERM" in sweeps("report", tmp_path, "--baseline", "ERM")[1]


@pytest.mark.parametrize("shown", ["terminal", "markdown", "latex"])
def test_every_format_names_what_is_missing_failed_or_estimated(tmp_path, sweeps, shown):
    entries = seeds("ERM", [0.5, 0.7], group_noise="uniform:0.3", groups_are="denoised estimate")
    entries += [{"algorithm": a, "seed": 2, "group_noise": "uniform:0.3"} for a in ("ERM", "LfF")]
    runs = invent_sweep(tmp_path, entries)
    SweepFolder(tmp_path).record_failure(runs[3], Failure("no luck", may_pass=False))
    text = " ".join(sweeps("report", tmp_path, "--format", shown)[1].split())
    for words in (
        *("uniform:0.3", "(n=2)", "1 of 4 runs missing: run2", "1 of 4 runs failed: run3"),
        *("denoised estimate", "Selection observed", "Seeds: 0, 1, 2", "standard deviation"),
    ):
        assert words in text


def test_csv_has_the_figures_in_full(tmp_path, sweeps):
    invent_sweep(tmp_path, [*seeds("ERM", [0.5, 0.7]), {"algorithm": "ERM", "seed": 2}])
    text = sweeps("report", tmp_path, "--format", "csv", "--output_dir", tmp_path / "paper")[1]
    row = sheet(tmp_path / "paper" / "report.csv")[0]
    assert text.startswith("dataset,") and not (tmp_path / "report.csv").exists()
    assert float(row["mean"]) == 0.6 and float(row["standard_deviation"]) == pytest.approx(
        0.02**0.5
    )
    assert (row["seeds"], row["runs_missing"], row["selection"]) == ("0 1", "1", "observed")


def test_labels_stay_text(tmp_path, sweeps):
    name = "=1+1 | <b>_x_</b> [a](b) \\input{x} 5% \x1b[2J"
    invent_sweep(tmp_path, seeds("ERM", [0.5], variant=name, data=f"/{AWKWARD}.npz"))
    assert "\x1b" not in sweeps("report", tmp_path)[1]
    assert sheet(tmp_path / "report.csv")[0]["method"].startswith("'=1+1")
    markdown = r"=1+1 \| \<b\>\_x\_\</b\> [a]\(b) \\input{x} 5%"
    assert markdown in (tmp_path / "report.md").read_text()
    assert r"\textbackslash{}input\{x\} 5\%" in (tmp_path / "report.tex").read_text()
    assert not re.search("<[bi]>", (tmp_path / "report.html").read_text())


@pytest.mark.parametrize(
    ("data", "expected"),
    [("/my_celeba.npz", "50.0 [40.0]"), ("/x.npz", "50.0 [Waterbirds 67.1] [CelebA 40.0]")],
)
def test_published_figures_stand_beside_ours(tmp_path, sweeps, data, expected):
    published = {"source": "a thesis"} | {
        name: {"worst_group_accuracy": {"ERM": {"none": figure, "uniform:0.3": 1.0}}}
        for name, figure in (("Waterbirds", 67.1), ("CelebA", 40.0))
    }
    invent_sweep(tmp_path, seeds("ERM", [0.5], data=data), published=published)
    text = sweeps("report", tmp_path)[1]
    assert cells(text, "ERM")[1] == expected and "a thesis" in " ".join(text.split())


def test_a_folder_of_train_runs_needs_no_plan(tmp_path, sweeps):
    data, figures = str(make_features(tmp_path / "f.npz")), []
    for seed in (0, 1):
        config = resolve_config({"data": data, "seed": seed, "group_noise": "uniform:0.3"})
        figures.append(train_run(config, tmp_path / str(seed))[0]["test"]["worst_group_accuracy"])
    assert cells(sweeps("report", tmp_path)[1], "WGDRO_EM")[1].startswith(
        f"{50 * sum(figures):.1f}"
    )


def test_a_folder_without_results_is_refused(tmp_path, sweeps):
    assert "no finished run" in sweeps("report", tmp_path)[2]
    assert "no folder" in sweeps("report", tmp_path / "absent")[2]
    assert "holds no sweep" in sweeps("status", tmp_path)[2]
    assert not list(tmp_path.iterdir())


def test_a_stored_sweep_of_format_1_opens(tmp_path, sweeps):
    folder = SweepFolder(shutil.copytree(FIXTURE, tmp_path / "sweep"))
    assert sweeps("status", folder.path)[1].endswith("3 runs: 2 done, 1 failed\n")
    assert cells(sweeps("report", folder.path)[1], "GroupDRO")[1] == "32.1 ± 25.3"
    run = folder.read_plan().runs[0]
    assert folder.job(run) == "7_0"
    # Were names to change, a launch on a user's old folder would redo every run.
    assert has_same_files(run.name, run, run.config | {"data": str(FIXTURE / "features.npz")})
