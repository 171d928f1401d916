import json
import os
import resource
import shlex
import signal
import threading

import numpy as np
import pytest

from sweeps._execute import execute
from sweeps._folder import SweepFolder
from sweeps._local import worker_devices
from sweeps._plan import plan_runs
from sweeps._sweep_file import read_sweep_file
from tests.sweeps import helpers
from tests.sweeps.helpers import AWKWARD, logs, start, summaries, wait_for, write_sweep
from tests.synthetic import benchmark_arrays, evidence_arrays
from wgdro_plugin.training._run import train_run

GRID = """steps = 150
[grid]
algorithm = ["ERM", "GroupDRO", "WGDRO_EM"]
group_noise = ["none", "uniform:0.3"]
seed = [0, 1]
"""
pytestmark = pytest.mark.usefixtures("no_plots")


def assert_same_as_alone(folder, scratch):
    """Each run against the same configuration trained by itself, with nothing kept warm."""
    runs, found = SweepFolder(folder).read_plan().runs, summaries(folder)
    assert len(found) == len(runs)
    for run in runs:
        assert found[run.name] == train_run(run.config, scratch / run.name)[0]


def files(folder):
    paths = folder.glob("runs/*/[!.]*")
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in paths}


@pytest.mark.parametrize("kind", ["votes", "proxy"])
def test_a_files_evidence_takes_the_attributes_place(tmp_path, sweeps, no_workers, kind):
    arrays = benchmark_arrays()
    truth = arrays.pop("attribute")
    np.savez(tmp_path / "features.npz", **arrays, **evidence_arrays(truth, kind))
    grid = write_sweep(tmp_path, 'steps = 20\n[grid]\nalgorithm = ["GroupDRO", "WGDRO_EM"]')
    status, table, _ = sweeps("launch", grid, "--output_dir", tmp_path / "out")
    assert status == 0 and "denoised estimate" in table
    (path,) = tmp_path.glob("out/runs/WGDRO_EM*/memberships.npz")
    assert (np.load(path)["train"].argmax(1) == (2 * arrays["y"] + truth)[:900]).mean() > 0.96


def test_each_kind_of_noise_is_the_same_in_a_sweep_and_alone(tmp_path, sweeps, no_workers):
    kinds = '["one_way:0.3", "by_class:0.5", "near_boundary:0.2"]'
    grid = f'steps = 20\nalgorithm = "ERM"\n[grid]\ngroup_noise = {kinds}\nclass_noise = [0, 0.1]'
    assert sweeps("launch", write_sweep(tmp_path, grid), "--output_dir", tmp_path / "out")[0] == 0
    assert_same_as_alone(tmp_path / "out", tmp_path)
    assert all(run["actual_noise_rate"] > 0.02 for run in summaries(tmp_path / "out").values())


@pytest.mark.slow
def test_two_launches_share_the_work_and_a_third_redoes_nothing(tmp_path, sweeps):
    out = tmp_path / AWKWARD
    arguments = ("launch", write_sweep(tmp_path, GRID), "--output_dir", out, "--workers", 1)
    launches = [start(*arguments), start(*arguments)]
    for launch in launches:
        table, progress = launch.communicate()
        assert launch.returncode == 0 and "All 12 runs finished" in table, progress
    assert [log.count("Starting") + log.count("Resuming") for log in logs(out).values()] == [1] * 12
    assert not any(map(helpers.is_alive, helpers.worker_ids(out)))
    assert_same_as_alone(out, tmp_path)
    before = files(out)
    status, _, progress = sweeps(*arguments)
    assert status == 0 and "12 done, 0 to run" in progress and files(out) == before
    assert sweeps("status", out)[1] == "12 runs: 12 done\n"


@pytest.mark.slow
def test_ctrl_c_and_kills_lose_nothing_and_leave_no_worker(tmp_path, sweeps):
    out = tmp_path / "out"
    arguments = ("launch", write_sweep(tmp_path, GRID), "--output_dir", out, "--workers", 1)
    for stop, status in ((signal.SIGINT, 130), (signal.SIGKILL, -9)):
        finished = summaries(out)
        launch = start(*arguments, process_group=0)
        wait_for(lambda: len(summaries(out)) > len(finished) < len(logs(out)) - 1)  # noqa: B023
        os.killpg(launch.pid, stop)
        assert "Traceback" not in launch.communicate()[1] and launch.returncode == status
        wait_for(lambda: not any(map(helpers.is_alive, helpers.worker_ids(out))))
        assert finished.items() < summaries(out).items() and len(summaries(out)) < 12
        assert "running" not in sweeps("status", out)[1]

    def kill_the_next_worker():
        os.kill(wait_for(lambda: helpers.worker_ids(out) - earlier).pop(), signal.SIGKILL)

    earlier = helpers.worker_ids(out)
    threading.Thread(target=kill_the_next_worker).start()
    status, _, progress = sweeps(*arguments)
    assert status == 0 and "will be tried again: its worker was killed" in progress
    assert_same_as_alone(out, tmp_path)


def test_a_failed_run_stops_no_other_and_its_log_is_a_command_away(tmp_path, sweeps, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "7,9")  # absent, so the runs use the processor
    monkeypatch.setattr("sweeps._local.count_gpus", lambda: 2)
    out, sweep = tmp_path / AWKWARD, write_sweep(tmp_path, "[grid]\nlr = [1e30, 0.1, 0.2]")
    status, table, progress = sweeps("launch", sweep, "--output_dir", out)
    assert status == 1 and len(summaries(out)) == 2 and "1 of 3 runs failed" in table
    assert "tried again" not in progress  # it would fail in the same way
    assert {log.splitlines()[0][-5:] for log in logs(out).values()} == {"GPU 7", "GPU 9"}
    line, counts = sweeps("status", out)[1].splitlines()
    assert counts == "3 runs: 2 done, 1 failed"
    command = shlex.split(line.partition("Its log: ")[2])
    assert "error: the training loss became" in sweeps(*command[3:])[1]
    assert "Did you mean" in sweeps("status", out, "--log", command[-1][:-1])[2]


def test_a_crash_is_retried_as_often_as_asked(tmp_path, sweeps, no_workers, monkeypatch):
    tries = []

    def flaky(*arguments):
        tries.append(arguments)
        if len(tries) < 5:
            raise RuntimeError("the device fell over")
        return train_run(*arguments)

    monkeypatch.setattr("wgdro_plugin.training._run.train_run", flaky)
    arguments = ("launch", write_sweep(tmp_path, "steps = 5"), "--output_dir", tmp_path / "out")
    status, _, progress = sweeps(*arguments, "--retries", 2)
    assert (status, len(tries)) == (1, 3) and "RuntimeError: the device fell over" in progress
    assert (sweeps(*arguments)[0], len(tries)) == (0, 5)
    assert not list(tmp_path.glob("out/runs/*/failure.json"))


def test_a_full_disk_is_named_and_spoils_nothing(tmp_path, sweeps, no_workers):
    out, sweep = tmp_path / "out", write_sweep(tmp_path, "steps = 5\n[grid]\nseed = [0, 1]")
    sweeps("launch", sweep, "--output_dir", out, "--seed", 0)
    before, limits = files(out), resource.getrlimit(resource.RLIMIT_FSIZE)
    for room in (100, 4000):  # too little for the plan, and then for a run
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            status, _, error = sweeps("launch", sweep, "--output_dir", out)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert status and "Free some space" in error and before.items() <= files(out).items()
    assert sweeps("launch", sweep, "--output_dir", out)[0] == 0
    assert_same_as_alone(out, tmp_path)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no /dev/full")
@pytest.mark.slow
def test_a_worker_outlives_a_log_that_cannot_be_written(tmp_path, sweeps):
    sweep = write_sweep(tmp_path, "steps = 5\n[grid]\nseed = [0, 1]")
    folder, first = SweepFolder(tmp_path / "out"), plan_runs(read_sweep_file(sweep, {}))[0]
    folder.run_dir(first).mkdir(parents=True)
    folder.log_file(first).symlink_to("/dev/full")
    status, table, progress = sweeps("launch", sweep, "--output_dir", folder.path, "--workers", 1)
    assert status == 1 and "Free some space" in progress and "1 of 2 runs failed" in table


def test_the_last_launch_decides_what_is_reported(tmp_path, sweeps, no_workers):
    out, sweep = tmp_path / "out", write_sweep(tmp_path, "steps = 5\n[grid]\nseed = [0, 1]")
    sweeps("launch", sweep, "--output_dir", out)
    folder = SweepFolder(out)
    run = folder.read_plan().runs[0]
    helpers.make_features(tmp_path / "features.npz", seed=1)
    (folder.run_dir(run) / "summary.json").unlink()
    assert "changed after the launch" in execute(folder, run, 1, wait=True).error
    _, table, progress = sweeps("launch", sweep, "--output_dir", out, "--seed", 5)
    assert "2 runs in the folder are not in this sweep" in progress and "Seeds: 5." in table


def test_a_table_is_split_anew_for_each_seed(tmp_path, sweeps, no_workers):
    rows = (f"{i % 7 + i % 2},{i % 2},{'fm'[i // 2 % 2]}\n" for i in range(200))
    (tmp_path / "t.csv").write_text("x,label,sex\n" + "".join(rows))
    (tmp_path / "s.toml").write_text(
        "data = 't.csv'\ntarget = 'label'\nattribute = 'sex'\nsteps = 5\n[grid]\nseed = [0, 1]"
    )
    status, table, _ = sweeps("launch", tmp_path / "s.toml", "--output_dir", tmp_path / "out")
    assert status == 0 and "† The true test groups are unknown" in table
    assert_same_as_alone(tmp_path / "out", tmp_path)


def test_workers_divide_the_cores_or_take_a_gpu_each(monkeypatch):
    monkeypatch.setattr("sweeps._local.count_cores", lambda: 8)
    monkeypatch.setattr("sweeps._local.count_gpus", lambda: 0)
    assert [len(worker_devices(threads, None)) for threads in (1, 4, 16)] == [8, 2, 1]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2, 5,")
    assert worker_devices(4, None) == [None, None]  # named, but CUDA cannot use them
    monkeypatch.setattr("sweeps._local.count_gpus", lambda: 2)
    assert worker_devices(1, None) == ["2", "5"]
    assert worker_devices(1, 4) == ["2", "5", "2", "5"]


@pytest.mark.parametrize(
    ("content", "words"),
    [("{", "damaged"), ('{"format": 1}', "damaged"), (json.dumps({"format": 3}), "Upgrade")],
)
def test_a_plan_that_cannot_be_read_is_named(tmp_path, sweeps, content, words):
    (tmp_path / "sweep.json").write_text(content)
    for command in ("status", "report"):
        status, _, error = sweeps(command, tmp_path)
        assert status == 2 and words in error
