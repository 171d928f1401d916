"""A built wheel, away from the checkout."""

import os
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("wheel"))
    return next(WheelBuilder(str(ROOT)).build(directory=folder, versions=["standard"]))


def test_the_wheel_holds_the_packages_with_their_data_and_nothing_else(wheel):
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info" not in name}
    files = [
        path for name in ("wgdro_plugin", "trees", "sweeps") for path in (ROOT / name).rglob("*.*")
    ]
    sources = {
        path.relative_to(ROOT).as_posix() for path in files if "__pycache__" not in path.parts
    }
    assert packed == sources | {"registry.py", "wgdro_hook.pth"}


def test_it_installs_its_hook_and_uninstalls_without_a_trace(wheel, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    python = tmp_path / "env" / "bin" / "python"
    (site,) = (tmp_path / "env" / "lib").glob("*/site-packages")
    # Our dependencies are borrowed; a folder named in a .pth file has its own .pth files ignored.
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment["XDG_CACHE_HOME"] = str(tmp_path / "cache")

    def run(*words):
        done = subprocess.run(
            [python, *words], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def contents():
        return {*site.rglob("*"), *python.parent.iterdir()}

    before, finders = contents(), "import sys; print(sys.meta_path)"
    run("-m", "pip", "install", "--no-deps", "--no-index", "--ignore-installed", wheel)
    assert "wgdro_plugin.hosts._hook" in run("-c", finders)
    assert run("-c", "import registry; registry.register(); print(registry.__file__)").startswith(
        str(site)
    )
    assert "demo" in run(python.with_name("wgdro"), "--help")
    assert "evaluate" in run("-m", "trees", "--help")
    compiled = "from trees._engine.binned import _bin_stops; import numpy; "
    run("-c", compiled + "_bin_stops(numpy.ones(3), 2)")  # one kernel, for numba's cache
    assert "table_3_2" in run("-m", "sweeps", "launch", "--help")
    run("-m", "pip", "uninstall", "--yes", "wgdro")
    assert "wgdro" not in run("-c", finders)
    assert contents() == before
