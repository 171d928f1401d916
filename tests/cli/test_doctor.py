import os
import shutil
from importlib import metadata

import pytest

from tests import wilds_folders
from wgdro_plugin.cli import main
from wgdro_plugin.hosts import _hook


@pytest.fixture
def doctor(monkeypatch, capsys, tmp_path):
    """Gives the exit status, and each subject's line."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        for variable in ("DOMAINBED_DIR", "WILDS_DIR"):
            monkeypatch.delenv(variable, raising=False)
        status = main(["doctor", *map(str, arguments)])
        lines = [line.split(maxsplit=2) for line in capsys.readouterr().out.splitlines()]
        return status, {subject: f"{state}: {detail}" for state, subject, detail in lines}

    return run


def test_what_is_optional_may_be_absent(doctor, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    status, lines = doctor()
    assert status == 0
    assert f"wilds {metadata.version('wilds')}" in lines["packages"]
    assert lines["WILDS"].startswith(
        "absent: no checkout is named. Clone github.com/p-lambda/wilds"
    )
    assert lines["Slurm"].startswith("absent: sbatch is not on the PATH")
    assert all(lines[subject].startswith("ok") for subject in ("torch", "hook", "cache"))


def test_missing_and_old_packages(doctor, monkeypatch):
    real = metadata.version

    def version(name):
        if name in ("timm", "transformers"):
            raise metadata.PackageNotFoundError(name)
        return "1.9.0" if name == "numpy" else real(name)

    monkeypatch.setattr(metadata, "version", version)
    status, lines = doctor()
    assert status == 1
    assert "pip install 'numpy>=" in lines["packages"]
    assert "'timm>=" in lines["packages"]
    assert lines["transformers"].endswith("pip install transformers")


@pytest.mark.parametrize(("variable", "status", "words"), [("1", 0, "off"), ("", 1, "did not run")])
def test_hook_that_is_not_running(doctor, monkeypatch, variable, status, words):
    monkeypatch.setattr(_hook, "is_installed", lambda: False)
    monkeypatch.setenv("WGDRO_NO_AUTOREGISTER", variable)
    found, lines = doctor()
    assert found == status
    assert words in lines["hook"]


def test_cache_that_cannot_be_written(doctor, monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("WGDRO_CACHE_DIR", str(tmp_path / "file/cache"))
    status, lines = doctor()
    assert status == 1
    assert "Set WGDRO_CACHE_DIR" in lines["cache"]


@pytest.mark.parametrize(
    ("trainer", "words"),
    [(None, "has no examples/run_expt.py"), ("import absent", "'absent'"), ("", "is not hooked")],
)
def test_checkout_that_does_not_work(doctor, tmp_path, trainer, words):
    if trainer is not None:
        (tmp_path / "examples").mkdir()
        (tmp_path / "examples/run_expt.py").write_text(trainer)
    status, lines = doctor("--wilds_dir", tmp_path)
    assert status == 1
    assert words in lines["WILDS"]


def test_real_checkouts(wilds_dir, domainbed_dir, doctor, monkeypatch, tmp_path):
    with wilds_folders.offline(tmp_path) as environment:
        for variable in environment.keys() - os.environ.keys() | {"PYTHONPATH"}:
            monkeypatch.setenv(variable, environment[variable])
        status, lines = doctor("--wilds_dir", wilds_dir, "--domainbed_dir", domainbed_dir)
    assert status == 0, lines
    assert "took a step" in lines["WILDS"]
    assert "took a step" in lines["DomainBed"]


def test_a_host_that_offers_the_algorithm_but_cannot_train_is_broken(
    domainbed_dir, doctor, tmp_path
):
    shutil.copytree(
        domainbed_dir / "domainbed", tmp_path / "domainbed", ignore=shutil.ignore_patterns("misc")
    )
    with (tmp_path / "domainbed/networks.py").open("a") as file:
        file.write("\nResNet.forward = lambda self, x: 1 / 0\n")
    status, lines = doctor("--domainbed_dir", tmp_path)
    assert status == 1
    assert "cannot train WGDRO_EM: ZeroDivisionError" in lines["DomainBed"]
