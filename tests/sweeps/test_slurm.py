"""On a real Slurm, whose nodes must see pytest's temporary folder (--basetemp)."""

import os
import pickle
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from sweeps import _slurm
from sweeps._domainbed_launcher import slurm_launcher
from sweeps._folder import SweepFolder
from tests import wilds_folders
from tests.sweeps import helpers
from tests.sweeps.helpers import AWKWARD, logs, start, summaries, wait_for, write_sweep
from wgdro_plugin._errors import InputError

pytestmark = pytest.mark.usefixtures("no_plots")
ENDLESS = (
    "steps = 100000000\nalgorithm = 'ERM'\n[grid]\nseed = [0, 1]\n[slurm]\narray_parallelism = 1"
)


@pytest.fixture(scope="module")
def slurm():
    # Without a configuration, Slurm's commands would search the network for one.
    places = [
        os.environ.get("SLURM_CONF", ""),
        "/etc/slurm/slurm.conf",
        "/run/slurm/conf/slurm.conf",
    ]
    if not shutil.which("sbatch") or not any(map(os.path.isfile, places)):
        pytest.skip("there is no sbatch with a slurm.conf")
    if subprocess.run(["sbatch", "--test-only", "--wrap", "true"], capture_output=True).returncode:
        pytest.skip("sbatch does not work here")


def states(out):
    folder, known = SweepFolder(out), _slurm.job_states()
    return [known.get(folder.job(run)) for run in folder.read_plan().runs]


def test_a_preempted_job_is_requeued_and_ends_as_a_local_run_does(slurm, tmp_path, sweeps):
    wilds_folders.make_waterbirds(tmp_path)
    wilds_folders.save_image_backbone(tmp_path / "net")
    (tmp_path / "s.toml").write_text(
        "dataset = 'waterbirds'\nroot_dir = '.'\nbackbone = 'net'\nimage_size = 32\n"
        "[[variant]]\nalgorithm = 'GroupDRO'\nfinetune = true\nepochs = 80\nbatch_size = 8\n"
        "[[variant]]\ngroup_noise = 'uniform:0.1'\n[slurm]\ntime = 30"
    )
    out, arguments = tmp_path / AWKWARD, ("launch", tmp_path / "s.toml", "--threads", 1)
    launch = start(*arguments, "--output_dir", out, "--launcher", "slurm", "--retries", 0)
    (records,) = wait_for(lambda: list(out.glob("runs/GroupDRO*/results.jsonl")))
    folder = SweepFolder(out)
    job = folder.job(folder.read_plan().runs[0])
    subprocess.run(["scancel", "--signal=USR2", job], check=True)  # what pre-emption sends
    wait_for(lambda: _slurm.job_states()[job] == "PENDING")
    epochs = [records.read_text().count("\n")]
    assert "queued" in sweeps("status", out)[1]
    wait_for(lambda: epochs.append(records.read_text().count("\n")) or epochs[-1] == 80, 600)
    assert epochs == sorted(epochs) and 0 < epochs[0] < 80  # it never went back to the start
    assert "[2/2]" in launch.communicate()[1] and launch.returncode == 0
    assert "Resuming from the checkpoint" in logs(out)[records.parent.name]
    assert sweeps(*arguments, "--output_dir", tmp_path / "local")[0] == 0
    assert summaries(out) == summaries(tmp_path / "local")
    assert records.read_text() == (tmp_path / "local" / records.relative_to(out)).read_text()


def test_a_second_launch_submits_nothing_and_ctrl_c_cancels(slurm, tmp_path, sweeps):
    out = tmp_path / "out"
    arguments = (
        "launch",
        write_sweep(tmp_path, ENDLESS),
        "--output_dir",
        out,
        "--launcher",
        "slurm",
    )
    launch = start(*arguments)
    try:
        workers = wait_for(lambda: helpers.worker_ids(out))
        assert sweeps(*arguments, "--no_wait")[0] == 0
        assert len(list(out.glob("slurm/*_submitted.pkl"))) == 2
        assert sweeps("status", out)[1].endswith("2 runs: 1 running, 1 queued\n")
    finally:
        launch.send_signal(signal.SIGINT)
    assert launch.wait() == 130
    wait_for(lambda: not any(map(_slurm.is_alive, states(out))))
    assert not any(map(helpers.is_alive, workers))


def test_runs_share_jobs_and_a_failed_one_stops_no_other(slurm, tmp_path, sweeps):
    sweep = write_sweep(tmp_path, "[grid]\nlr = [1e30, 0.1, 0.2]\n[slurm]\nruns_per_job = 3")
    status, table, _ = sweeps("launch", sweep, "--output_dir", tmp_path, "--launcher", "slurm")
    assert status == 1 and "1 of 3 runs failed" in table and len(helpers.worker_ids(tmp_path)) == 1


def test_refused_resources_are_one_line(slurm, tmp_path, sweeps):
    sweep = write_sweep(tmp_path, "[slurm]\npartition = 'no_such_partition'")
    status, _, error = sweeps("launch", sweep, "--output_dir", tmp_path, "--launcher", "slurm")
    assert status == 2 and "invalid partition" in error.splitlines()[-1].lower()


def test_domainbeds_sweep_runs_on_slurm(slurm, tmp_path, sweeps, domainbed):
    out, data = tmp_path / AWKWARD, helpers.make_features(tmp_path / "f.npz")
    command = [sys.executable, "-m", "domainbed.scripts.sweep", "launch", "--output_dir", out]
    command += ["--data_dir", data, "--datasets", "GroupedFile", "--algorithms", "ERM", "WGDRO_EM"]
    command += ["--command_launcher", "slurm", "--n_hparams", "1", "--n_trials", "1"]
    flags = ["--steps", "20", "--single_test_envs", "--skip_confirmation"]
    subprocess.run([*command, *flags], cwd=domainbed, check=True)
    wait_for(lambda: len(list(out.glob("*/done"))) == 2)
    assert "All 2 runs finished" in sweeps("report", out)[1]


def test_domainbeds_commands_run_without_a_shell_and_with_the_named_resources(
    tmp_path, monkeypatch
):
    submitted = []
    monkeypatch.setattr(_slurm, "check_usable", lambda folder: None)
    monkeypatch.setattr(_slurm, "submit", lambda *given: submitted.extend(given) or ["5"])
    monkeypatch.setenv("WGDRO_SLURM", write_sweep(tmp_path, "[slurm]\ngpus_per_node = 1"))
    code = "import sys, os; os.mkdir(sys.argv[2])"
    slurm_launcher([f"python -c '{code}' --output_dir '{tmp_path}/a b; c'"])
    folder, resources, (call,) = submitted
    call()
    assert (tmp_path / "a b; c").is_dir() and Path(folder) == tmp_path / "slurm"
    assert resources["gpus_per_node"] == 1


def test_a_launch_follows_its_jobs_and_resubmits_one_that_timed_out(tmp_path, sweeps, monkeypatch):
    """In a stand-in for the queue, where one job ends in each pause."""
    jobs, states = {}, {}

    def submit(folder, resources, calls):
        for call in calls:
            jobs[job := f"7_{len(jobs)}"], states[job] = call, "PENDING"
            yield job

    def advance(seconds):
        job = next(job for job, state in states.items() if state == "PENDING")
        states[job] = "TIMEOUT" if job == "7_1" else "COMPLETED"
        if states[job] == "COMPLETED":
            pickle.loads(pickle.dumps(jobs[job]))()  # as submitit hands it over

    monkeypatch.setattr(_slurm, "check_usable", lambda folder: None)
    monkeypatch.setattr(_slurm, "submit", submit)
    monkeypatch.setattr(_slurm, "job_states", states.copy)
    monkeypatch.setattr("sweeps._cluster.time", SimpleNamespace(sleep=advance))
    sweep = write_sweep(tmp_path, "steps = 5\n[grid]\nseed = [0, 1]")
    arguments = ("launch", sweep, "--output_dir", tmp_path / "out", "--launcher", "slurm")
    assert sweeps(*arguments, "--no_wait")[0] == sweeps(*arguments, "--no_wait")[0] == 0
    assert states == {"7_0": "PENDING", "7_1": "PENDING"}
    status, table, progress = sweeps(*arguments)
    assert status == 0 and "All 2 runs finished" in table and len(jobs) == 3
    assert "will be tried again: its Slurm job 7_1 ended as TIMEOUT" in progress


def test_without_slurm_the_launch_says_so(tmp_path, sweeps, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    arguments = ("launch", write_sweep(tmp_path, ""), "--output_dir", tmp_path / "out")
    status, _, error = sweeps(*arguments, "--launcher", "slurm")
    assert status == 2 and "not on PATH" in error and not (tmp_path / "out").exists()
    with pytest.raises(InputError, match="not on PATH"):
        slurm_launcher(["python x"])
