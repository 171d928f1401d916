"""What a paper needs of a report: its own metric, held-out domains, LaTeX, and named plots."""

import re
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image
from scipy.stats import binomtest

from sweeps._plan import plan_runs
from sweeps._report._comparison import compare
from sweeps._report._figures import comparison_plots
from sweeps._report._options import report_options
from sweeps._report._results import Result
from sweeps._report._statistics import mean_interval, share_interval
from sweeps._sweep_file import read_sweep_file
from tests.sweeps.helpers import cells, invent_sweep, seeds, sheet, write_sweep
from wgdro_plugin._errors import InputError

TWO_METHODS = seeds("ERM", [0.5, 0.7]) + seeds("GroupDRO", [0.8, 0.9])


def held_out(algorithm, by_domain):
    return [
        entry
        for domain, figures in by_domain.items()
        for entry in seeds(algorithm, figures, groups="domain", hold_out=[domain])
    ]


def test_the_chosen_metric_drives_every_table(tmp_path, sweeps, no_plots):
    invent_sweep(tmp_path, TWO_METHODS)
    text = sweeps("report", tmp_path, "--metrics", "average_accuracy")[1]
    assert "worst-group" not in text
    low, high = np.mean([binomtest(k, 1000).proportion_ci(method="wilson") for k in (941, 961)], 0)
    assert cells(text, "ERM", 1)[1] == f"{100 * low:.1f} to {100 * high:.1f}"
    assert cells(text, "ERM", 2)[1] == "-2.5 ± 6.4"
    assert cells(text, "GroupDRO", 3)[1] == "97.6 ↑"
    row = next(r for r in sheet(tmp_path / "report.csv") if r["metric"] == "average_accuracy")
    assert float(row["interval_low"]) == pytest.approx(low)


def test_the_chosen_metric_drives_the_plots(tmp_path):
    entries = [*seeds("ERM", [0.5]), *seeds("ERM", [0.3], group_noise="uniform:0.3")]
    runs = invent_sweep(tmp_path, entries)
    results = [
        Result.planned(run.config, tmp_path / "runs" / run.name, run.variant).read_summary()
        for run in runs
    ]
    (comparison,) = compare(results, report_options({"metrics": "average_accuracy"}))
    panel = next(comparison_plots(comparison)).figure.axes[0]
    assert panel.get_ylabel() == "average accuracy (%)"
    assert list(panel.lines[0].get_ydata()) == pytest.approx([94.1, 92.1])


def test_a_metric_that_the_runs_lack_is_named(tmp_path, sweeps, no_plots):
    invent_sweep(tmp_path, TWO_METHODS)
    status, _, error = sweeps("report", tmp_path, "--metrics", "recall")
    assert status == 2 and "has recall. They have: worst_group_accuracy" in error
    status, text, error = sweeps("report", tmp_path, "--metrics", "recall", "average_accuracy")
    assert status == 0 and "has recall" in error and "has recall" in text
    assert cells(text, "ERM")[1] == "95.1 ± 1.4"


def test_an_unknown_rate_is_in_no_mean_or_interval(tmp_path, sweeps, no_plots):
    def rate(value, ends, known):
        keys = ("estimated_noise_rate", "estimated_noise_rate_interval", "identifiable")
        return {"worst": 0.5, "more": dict(zip(keys, (value, ends, known), strict=True))}

    unknown, found = rate(0.0, [0, 1], False), rate(0.3, [0.2, 0.4], True)
    invent_sweep(tmp_path, [unknown, found | {"seed": 1}, unknown | {"labeled_fraction": 0.1}])
    text = sweeps("report", tmp_path, "--metrics", "estimated_noise_rate")[1]
    assert cells(text, "WGDRO_EM")[1:3] == ["30.0 (1 unknown)", "unknown"]
    assert cells(text, "WGDRO_EM", 1)[1:3] == ["20.0 to 40.0", "-"]


def test_a_row_states_its_seeds_and_trials(tmp_path, sweeps, no_plots):
    tuned = [e for lr in (0.1, 0.2, 0.3) for e in seeds("GroupDRO", [0.8, 0.9], lr=lr)]
    invent_sweep(tmp_path, [*seeds("ERM", [0.5]), *tuned[:-1]])
    text = sweeps("report", tmp_path)[1]
    assert cells(text, "ERM")[-2:] == ["1", "1"] and cells(text, "GroupDRO")[-2:] == ["2", "2 to 3"]


def test_held_out_domains_get_a_column_each_and_their_mean(tmp_path, sweeps, no_plots):
    entries = held_out("ERM", {"photo": [0.1, 0.3], "sketch": [0.5, 0.5]})
    invent_sweep(tmp_path, entries + held_out("GroupDRO", {"photo": [0.9, 0.9], "sketch": [1, 1]}))
    text = sweeps("report", tmp_path)[1]
    assert "worst-group" not in text and "minus that of ERM" in text
    assert cells(text, "method")[:4] == ["selection", "photo", "sketch", "mean"]
    assert cells(text, "ERM")[:4] == ["average", "91.1 ± 1.4", "94.1 ± 0.0", "92.6 ± 0.7"]
    assert cells(text, "GroupDRO", 3) == ["average", "98.6 ↑", "+1"]
    assert len(sheet(tmp_path / "runs.csv")) == 8


def test_the_interval_of_a_mean_over_domains_covers():
    rng, shares, counts = np.random.default_rng(0), np.array([0.6, 0.9, 0.75]), [200, 50, 400]
    ends = np.array(
        [
            mean_interval(
                [(s, share_interval(s, n)) for s, n in zip(drawn, counts, strict=True)], [1] * 3
            )
            for drawn in rng.binomial(counts, shares, (4000, 3)) / counts
        ]
    )
    assert 0.94 <= ((ends[:, 0] <= 0.75) & (ends[:, 1] >= 0.75)).mean() <= 0.99


@pytest.mark.parametrize("text", ["hold_out = 'each'", "[grid]\nhold_out = [0, 1]"])
def test_a_sweep_holds_out_each_domain_in_turn(tmp_path, text):
    runs = plan_runs(read_sweep_file(write_sweep(tmp_path, text), {}))
    assert [run.config["hold_out"] for run in runs] == [["0"], ["1"]]


def test_data_without_domains_cannot_be_held_out_in_turn(tmp_path):
    np.savez(tmp_path / "features.npz", x=np.eye(20), y=np.arange(20) % 2)
    with pytest.raises(InputError, match="attribute"):
        plan_runs(read_sweep_file(write_sweep(tmp_path, "hold_out = 'each'"), {}))


def test_latex_has_labels_grouped_headers_and_the_best_in_bold(tmp_path, sweeps, no_plots):
    noisy = [entry | {"group_noise": "uniform:0.3"} for entry in TWO_METHODS]
    invent_sweep(tmp_path, TWO_METHODS + noisy)
    text = sweeps("report", tmp_path, "--format", "latex")[1]
    labels = re.findall(r"\\label\{(tab:[a-z0-9:-]+)\}", text)
    assert len(set(labels)) == len(labels) == text.count(r"\begin{table}") == 4
    assert r"\multicolumn{2}{c}{worst-group accuracy}" in text and r"\cmidrule(lr){5-6}" in text
    lines = [line for line in text.splitlines() if line.startswith(("ERM &", "GroupDRO &"))]
    assert [line.count(r"\textbf") for line in lines[:2]] == [0, 4]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not on PATH")
def test_latex_compiles_and_fits_a_page(tmp_path, sweeps, no_plots):
    entries = [
        entry | {"group_noise": f"uniform:0.{rate + 10}", "variant": f"[{row}] é λ 中 \\x & 5%_"}
        for row in range(40)
        for rate in range(9)
        for entry in seeds("ERM", [0.5, 0.7], lr=1 / (row + 1))
    ]
    invent_sweep(tmp_path, entries)
    assert sweeps("report", tmp_path)[0] == 0
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs}\usepackage{graphicx}"
        r"\begin{document}\input{report}\end{document}"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0 and not re.search("Overfull|too large|multiply", done.stdout)


def test_flags_size_title_and_name_the_plots(tmp_path, sweeps, monkeypatch):
    invent_sweep(tmp_path, [*held_out("ERM", {"a": [0.1], "b": [0.5]})])
    drawn = []

    def remembered(comparison):
        drawn.extend(comparison_plots(comparison))
        return drawn

    monkeypatch.setattr("sweeps._report._write.comparison_plots", remembered)
    flags = ["--plot_size", "4x2.5", "--plot_title", "Mine", "--names", "ERM=Plain", "a=Art"]
    text = sweeps("report", tmp_path, *flags)[1]
    assert cells(text, "Plain")[1] == "90.1" and cells(text, "method")[1] == "Art"
    assert Image.open(tmp_path / "figures" / "domains.png").size == (520, 325)
    figure = drawn[0].figure
    assert figure.get_suptitle() == "Mine" and figure.legends[0].texts[0].get_text() == "Plain"
    assert [tick.get_text() for tick in figure.axes[0].get_xticklabels()] == ["Art", "b", "mean"]
    for flag, value, words in [
        ("--names", "EMR=Plain", "Did you mean 'ERM'"),
        ("--names", "ERM", "OLD=NEW"),
        ("--plot_size", "400x300", "inches"),
    ]:
        assert words in sweeps("report", tmp_path, flag, value)[2]


def test_the_least_error_is_the_best(tmp_path, sweeps):
    def run(algorithm, seed, error):
        groups = [{"name": "north", "count": 50, "error": error}]
        test = {"groups_are": "true", "worst_group_error": error, "groups": groups}
        more = {"test": test | {"average_error": error / 2}}
        return {"algorithm": algorithm, "seed": seed, "worst": 0, "more": more}

    errors = {"ERM": [300.0, 320.0], "GroupDRO": [200.0, 210.0]}
    invent_sweep(tmp_path, [run(a, *pair) for a in errors for pair in enumerate(errors[a])])
    text = sweeps("report", tmp_path)[1]
    assert cells(text, "ERM")[1:3] == ["310.0 ± 14.14", "155.0 ± 7.071"] and "ercent" not in text
    assert cells(text, "GroupDRO", 2)[1:] == ["205.0 ↑", "+1"]
    assert r"\textbf{\boldmath 205.0" in (tmp_path / "report.tex").read_text()


def test_an_oracle_is_marked_and_is_never_the_best(tmp_path, sweeps, no_plots):
    invent_sweep(tmp_path, TWO_METHODS + seeds("JTT", [0.95, 0.97], selection="oracle"))
    text = sweeps("report", tmp_path)[1]
    assert cells(text, "JTT§")[:2] == ["oracle", "96.0 ± 1.4"] and "§ An oracle" in text
    assert r"\textbf{\boldmath 85.0" in (tmp_path / "report.tex").read_text()
