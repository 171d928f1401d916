import shutil
import subprocess
import sys

import pytest

from sweeps._plan import plan_runs
from sweeps._sweep_file import read_sweep_file
from tests.sweeps.helpers import make_features, write_sweep


def plan(folder, text, **flags):
    return plan_runs(read_sweep_file(write_sweep(folder, text), flags))


def test_runs_that_a_setting_does_not_touch_are_one_run(tmp_path):
    runs = plan(tmp_path, '[grid]\nalgorithm = ["erm", "ERM", "GroupDRO"]\nstep_size = [0.1, 1]')
    found = [(run.config["algorithm"], run.config.get("step_size")) for run in runs]
    assert found == [("ERM", None), ("GroupDRO", 0.1), ("GroupDRO", 1.0)]


def test_a_name_follows_the_configuration_and_the_content_of_the_data(tmp_path):
    (name,) = (run.name for run in plan(tmp_path, 'group_noise = "uniform:0.3"'))
    assert name.startswith("WGDRO_EM-uniform0.3-seed0-")
    assert plan(tmp_path, 'seed = 0\n[grid]\ngroup_noise = ["Uniform:.30"]')[0].name == name
    assert plan(tmp_path, 'group_noise = "uniform:0.3"\nlr = 0.07')[0].name != name
    moved = shutil.copytree(tmp_path, tmp_path / "moved")
    assert plan(moved, 'group_noise = "uniform:0.3"')[0].name == name
    make_features(moved / "features.npz", seed=1)
    assert plan(moved, 'group_noise = "uniform:0.3"')[0].name != name


def test_flags_variants_and_extends(tmp_path):
    (tmp_path / "base").mkdir()
    write_sweep(
        tmp_path / "base", 'steps = 5\n[grid]\nseed = [0, 1]\n[[variant]]\nalgorithm = "ERM"'
    )
    (tmp_path / "child.toml").write_text(
        'extends = "base/sweep.toml"\n[grid]\nsteps = [7, 8]\n'
        '[[variant]]\nname = "ours"\ngrid.noise_model = ["constant", "instance"]'
    )
    runs = plan_runs(read_sweep_file(str(tmp_path / "child.toml"), {"seed": "4"}))
    assert [run.variant for run in runs] == ["", "", *["ours"] * 4]
    assert {(run.config["seed"], run.config["steps"]) for run in runs} == {(4, 7), (4, 8)}
    assert runs[0].config["data"] == str(tmp_path / "base" / "features.npz")


def test_search_is_seeded_and_more_trials_keep_the_earlier_ones(tmp_path):
    def draws(more):
        ranges = "lr = { log_uniform = [0.01, 0.05] }\nsteps = { choice = [3, 9] }\n"
        runs = plan(tmp_path, f"[search]\n{ranges}{more}")
        return [(run.config["lr"], run.config["steps"]) for run in runs]

    default = plan(tmp_path, "")[0].config
    few, many = draws("trials = 4"), draws('trials = 30\nstep_size = "default"')
    assert few == many[:4] and few[0] == (default["lr"], default["steps"])
    assert all(0.01 <= lr <= 0.05 for lr, _ in many[1:])
    assert {steps for _, steps in many[1:]} == {3, 9}
    assert draws("trials = 4\nsearch_seed = 1")[1:] != few[1:]


def test_a_bare_search_draws_each_algorithms_own_ranges(tmp_path):
    runs = plan(tmp_path, '[grid]\nalgorithm = ["ERM", "LfF"]\n[search]\ntrials = 3')
    assert [run.config["algorithm"] for run in runs] == ["ERM"] * 3 + ["LfF"] * 3
    assert len({run.config["lff_q"] for run in runs[3:]}) == 3


def test_rates_are_searched_on_both_sides_of_each_runs_default(tmp_path):
    first, *others = (run.config for run in plan(tmp_path, "[search]\ntrials = 20"))
    for name in ("lr", "step_size"):
        factors = [config[name] / first[name] for config in others]
        assert 0.1 <= min(factors) < 1 < max(factors) <= 10
    assert {run.config["lr"] for run in plan(tmp_path, "lr = 0.5\n[search]\ntrials = 3")} == {0.5}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("algoritm = 'ERM'", "Did you mean 'algorithm'"),
        ("[gird]\nseed = [0]", "Did you mean 'grid'"),
        ("[grid]\nseeds = [0]", "Did you mean 'seed'"),
        ("[grid]\nalgorithm = ['ERM', 'GroupDOR']", "Did you mean 'GroupDRO'"),
        ("[grid]\ngroup_noise = ['none', 'unifrom:0.3']", "Did you mean 'uniform:P'"),
        ("[grid]\nseed = [0, 1.5]", "whole number"),
        ("[grid]\nseed = 3", "must be a list"),
        ("[grid]\nseed = []", "must be a list"),
        ("seed = [0, 1]", "under [grid]"),
        ("seed = 0\n[grid]\nseed = [1]", "both fixed and"),
        ("grid = 3", "must be a table"),
        ("algorithm = 3", "must be text"),
        ("seed = ", "not TOML"),
        ("epochs = 3", "effect on no run of this sweep (it applies only with finetune)"),
        ("dataset = 'waterbirds'", "both data and dataset"),
        ("[[variant]]\nalgorithm = 'ERM'\nstep_size = 1", "no run of its variant"),
        ("[variant]\nalgorithm = 'ERM'", "double brackets"),
        ("[[variant]]\nname = 'a'\n[[variant]]\nname = 'b'", "hold the same run"),
        ("[[variant]]\nnmae = 'a'", "Did you mean 'name'"),
        ("extends = 'sweep.toml'", "extends itself"),
        ("extends = 'table_32'", "Did you mean 'table_3_"),
        ("[grid]\nmemberships = ['gone.npy']\nalgorithm = ['WeightedGroupDRO']", "no file"),
        ("[search]\ntrails = 3", "Did you mean 'trials'"),
        ("[search]\nsteps = 'default'", "needs a range"),
        ("[search]\nlr = { loguniform = [1, 2] }", "Did you mean 'log_uniform'"),
        ("[search]\nlr = { uniform = [2, 1] }", "[low, high]"),
        ("[search]\nseed = { choice = [1, 2] }", "not chosen on validation"),
        ("lr = 1\n[search]\nlr = { uniform = [1, 2] }", "also has a value"),
        ("algorithm = 'DFR'\n[search]\ntrials = 3", "nothing to vary"),
        ("[search]\ntrials = 1000000000000", "the limit is 20,000"),
        ("[slurm]\npartiton = 'gpu'", "Did you mean 'partition'"),
        ('[slurm]\npartition = "a\\nb"', "one line"),
        ("[report]\nmetrics = ['worst_group_acc']", "Did you mean 'worst_group_accuracy'"),
        ("[report]\nbaseline = 'WGDRO-EM'", "Did you mean 'WGDRO_EM'"),
        ("[report]\nby = ['stepsize']", "Did you mean 'step_size'"),
        ("[published]\nERM = 3", "needs source"),
    ],
)
def test_a_bad_sweep_file_is_refused_before_anything_is_written(tmp_path, sweeps, text, words):
    status, _, error = sweeps("launch", write_sweep(tmp_path, text), "--output_dir", tmp_path / "o")
    assert (status, error.count("\n")) == (2, 1) and words in error
    assert not (tmp_path / "o").exists()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--dryrun"], "Did you mean '--dry_run'"),
        (["--no_wait"], "only with --launcher slurm"),
        (["--launcher", "slurm", "--workers", "2"], "only to the local launcher"),
        (["--threads", "2"], "only to fine-tuning"),
        (["--algorithm", "DFR"], "a variant or the search"),
    ],
)
def test_no_flag_is_ignored(tmp_path, sweeps, flags, words):
    sweep = write_sweep(tmp_path, "[[variant]]\nalgorithm = 'ERM'")
    status, _, error = sweeps("launch", sweep, "--output_dir", tmp_path / "o", *flags)
    assert status == 2 and words in error


def test_a_wrong_column_stops_the_sweep_and_not_each_run(tmp_path, sweeps):
    (tmp_path / "t.csv").write_text("x,label,sex\n" + "1,a,f\n2,b,m\n" * 20)
    (tmp_path / "s.toml").write_text("data = 't.csv'\ntarget = 'lable'\nattribute = 'sex'")
    status, _, error = sweeps("launch", tmp_path / "s.toml", "--output_dir", tmp_path / "o")
    assert status == 2 and "'label'" in error and not (tmp_path / "o").exists()


def test_a_dry_run_lists_the_runs_and_writes_nothing(tmp_path, sweeps):
    sweep = write_sweep(tmp_path, "[grid]\nseed = [3, 4]")
    status, out, _ = sweeps("launch", sweep, "--output_dir", tmp_path / "o", "--dry_run")
    assert status == 0 and "seed=4" in out and "2 runs, 2 to run" in out
    assert not (tmp_path / "o").exists()


def test_help_and_the_size_limit_do_not_wait_for_heavy_imports(tmp_path):
    sweep = write_sweep(tmp_path, f"[grid]\nseed = {[*range(999)]}\nsteps = {[*range(1, 999)]}")
    code = (
        "import sys, contextlib; from sweeps._cli import main\n"
        "for words in [], ['launch', '-h'], ['status', '-h'], ['report', '-h']:\n"
        "    with contextlib.suppress(SystemExit): main(words)\n"
        "assert 'numpy' not in sys.modules\n"
        f"assert main(['launch', {sweep!r}, '--output_dir', 'unused']) == 2\n"
        "assert not {'torch', 'pandas', 'matplotlib'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0 and "997,002 runs" in done.stderr, done.stderr
