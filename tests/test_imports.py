"""The import rules of docs/architecture.md."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import wgdro_plugin
from wgdro_plugin.cli import _COMMANDS

ROOT = Path(__file__).parents[1]
HEAVY = {"torch", "sklearn", "pandas", "scipy", "matplotlib", "numba", "wilds", "timm"}
OUTER = ("wgdro_plugin.cli", "wgdro_plugin.hosts")


def imports(folder):
    """Each (file, module that it imports), wherever in the file."""
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((path, prefix + alias.name) for alias in node.names)


def loaded_by(code):
    script = f"import atexit, sys; atexit.register(lambda: print(*sys.modules)); {code}"
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    return set(done.stdout.splitlines()[-1].split())


@pytest.mark.parametrize(
    ("folder", "forbidden"),
    [
        ("wgdro_plugin", ("sweeps", "trees", "registry")),
        ("wgdro_plugin/data", ("wgdro_plugin.groups", "wgdro_plugin.training", *OUTER)),
        ("wgdro_plugin/groups", ("wgdro_plugin.algorithms", "wgdro_plugin.training", *OUTER)),
        ("wgdro_plugin/algorithms", ("wgdro_plugin.training", *OUTER)),
        ("wgdro_plugin/training", OUTER),
        ("sweeps", ("trees", "registry")),
        ("trees", ("torch", "sweeps", "registry")),
    ],
)
def test_imports_point_one_way(folder, forbidden):
    found = list(imports(folder))
    assert found
    assert [(path, name) for path, name in found if name.startswith(forbidden)] == []


def test_only_scoring_and_the_run_hold_a_dataset_with_its_true_groups():
    folders = [f"wgdro_plugin/{name}" for name in ("groups", "algorithms", "training")]
    holders = {path.name for f in folders for path, name in imports(f) if "._dataset." in name}
    assert holders == {"_run.py", "_scoring.py"}


def test_the_trees_and_the_table_reader_load_no_torch():
    names = "from trees import *; from wgdro_plugin.tables import Table"
    assert {"numba", "torch"} & loaded_by(names) == {"numba"}


@pytest.mark.parametrize(
    "words", ["wgdro_plugin", "trees", "sweeps", *(f"wgdro_plugin {name}" for name in _COMMANDS)]
)
def test_help_loads_nothing_heavy(words):
    module, *arguments = words.split()
    code = f"import runpy; sys.argv[1:] = {[*arguments, '--help']}; "
    code += f"runpy.run_module({module!r}, run_name='__main__')"
    assert not HEAVY & loaded_by(code)


def test_the_docs_name_the_whole_public_api():
    page = (ROOT / "docs" / "python.md").read_text("utf-8")
    assert [name for name in wgdro_plugin.__all__ if name not in page] == []
    assert all(callable(getattr(wgdro_plugin, name)) for name in wgdro_plugin.__all__)
