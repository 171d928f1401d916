import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests.browser import browser  # noqa: F401
from wgdro_plugin._files import cache_root

# Tests have a cache folder of their own, in which each process would compile the trees anew.
os.environ.setdefault("NUMBA_CACHE_DIR", str(cache_root() / "kernels"))
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def _folder_from(variable):
    if not os.environ.get(variable):
        pytest.skip(f"{variable} is not set")
    return Path(os.environ[variable]).resolve()


@pytest.fixture(scope="session")
def data_dir():
    return _folder_from("WGDRO_DATA_DIR")


@pytest.fixture(scope="session")
def domainbed_dir():
    return _folder_from("DOMAINBED_DIR")


@pytest.fixture(scope="session")
def wilds_dir():
    return _folder_from("WILDS_DIR")


@pytest.fixture(autouse=True)
def private_feature_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("WGDRO_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "feature_cache"))


@pytest.fixture(scope="session")
def features_file(tmp_path_factory):
    import numpy as np

    from tests.synthetic import benchmark_arrays

    path = tmp_path_factory.mktemp("features") / "shortcut.npz"
    np.savez(path, **benchmark_arrays())
    return path


@pytest.fixture(scope="session")
def tiny_backbone(tmp_path_factory):
    from tests.wilds_folders import save_image_backbone

    folder = tmp_path_factory.mktemp("backbone")
    save_image_backbone(folder)
    return folder


@pytest.fixture
def no_workers(monkeypatch):
    """Trains in this process, which spares a worker's imports."""
    from sweeps._execute import execute

    def run_here(folder, runs, threads, workers):
        return ((run, execute(folder, run, threads, wait=True)) for run in runs)

    monkeypatch.setattr("sweeps._launch.run_locally", run_here)


@pytest.fixture
def plugins(monkeypatch, tmp_path):
    """Sets WGDRO_PLUGINS to files, or to their text. What they register ends with the test."""
    from sweeps._roles import column_settings
    from wgdro_plugin import _registry
    from wgdro_plugin.training._config import all_settings

    all_settings()  # ours register once, so they must be in the copy

    def use(*sources):
        paths = list(sources)
        for i, source in enumerate(sources):
            if isinstance(source, str):
                paths[i] = tmp_path / f"plugin_{i}.py"
                paths[i].write_text(f"from wgdro_plugin.extend import *\n{source}")
        monkeypatch.setenv("WGDRO_PLUGINS", os.pathsep.join(map(str, paths)))
        monkeypatch.setattr(_registry, "_plugins", None)
        column_settings.cache_clear()

    for home, classes in list(_registry._CLASSES.items()):
        monkeypatch.setitem(_registry._CLASSES, home, dict(classes))
    yield use
    column_settings.cache_clear()
