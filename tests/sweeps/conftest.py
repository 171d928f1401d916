import os

import pytest

from sweeps._cli import main


@pytest.fixture
def sweeps(capsys):
    """Runs the command in this process; gives its status, output and error output."""

    def run(*arguments):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def domainbed(domainbed_dir, tmp_path_factory, monkeypatch):
    """The checkout, for other processes. Its import of WILDS would ask PyPI for a version."""
    stubs = tmp_path_factory.mktemp("stubs")
    (stubs / "outdated.py").write_text("raise ImportError")
    monkeypatch.setenv("PYTHONPATH", str(stubs), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    return domainbed_dir


@pytest.fixture
def no_plots(monkeypatch):
    monkeypatch.setattr("sweeps._report._write.comparison_plots", lambda comparison: ())
