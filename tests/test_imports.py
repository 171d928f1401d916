"""The import rules of docs/architecture.md."""

import ast
import graphlib
import subprocess
import sys
from pathlib import Path

import pytest

import wgdro_plugin
from wgdro_plugin.cli import _COMMANDS

ROOT = Path(__file__).parents[1]
HEAVY = {"torch", "sklearn", "pandas", "scipy", "matplotlib", "numba", "wilds", "timm"}
# The stages of wgdro_plugin, in order. Its private top-level modules come before them all.
STAGES = [
    *(
        "migrations",
        "pickles",
        "tasks",
        "objective",
        "tables",
        "backbones",
        "data",
        "groups",
        "discovery",
    ),
    "reports",
    *(
        "algorithms",
        "models",
        "training",
        "export",
        "labelling",
        "extend",
        "estimator",
        "hosts",
        "cli",
    ),
    "__main__",
]


def imports(folder):
    """Each (file, module that it imports), wherever in the file."""
    for path in [*(ROOT / folder).rglob("*.py"), *ROOT.glob(f"{folder}.py")]:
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
        ("sweeps", ("trees", "registry")),
        ("trees", ("torch", "sweeps", "registry")),
    ],
)
def test_imports_point_one_way(folder, forbidden):
    found = list(imports(folder))
    assert found
    assert [(path, name) for path, name in found if name.startswith(forbidden)] == []


def test_no_stage_imports_a_later_one():
    def rank(name):
        return -1 if name.startswith("_") and name not in STAGES else STAGES.index(name)

    package = ROOT / "wgdro_plugin"
    upward = [
        (path, name)
        for path, name in imports("wgdro_plugin")
        if name.startswith("wgdro_plugin.") and path != package / "__init__.py"
        if rank(name.split(".")[1]) > rank(path.relative_to(package).parts[0].removesuffix(".py"))
    ]
    assert upward == []


@pytest.mark.parametrize("package", ["wgdro_plugin", "sweeps", "trees"])
def test_no_imports_form_a_circle(package):
    def module(path):
        return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")

    graph = {module(path): set() for path in (ROOT / package).rglob("*.py")}
    for path, name in imports(package):
        target = name if name in graph else name.rpartition(".")[0]
        # The package's own file names the public API for type checkers, and imports it on use.
        if target in graph and module(path) != "wgdro_plugin":
            graph[module(path)].add(target)
    assert any(graph.values())
    graphlib.TopologicalSorter(graph).prepare()


def test_estimating_auditing_and_predicting_load_no_torch(tmp_path):
    fixtures = ROOT / "tests" / "fixtures"
    audit = ["audit", "--data", str(fixtures / "format_1" / "people.csv"), "--target", "outcome"]
    audit += ["--attribute", "site", "--output_dir", str(tmp_path)]
    code = f"""import pickle, numpy as np, wgdro_plugin.cli
assert wgdro_plugin.cli.main({audit}) == 0
stored = np.load({str(fixtures / "pickles_0.1.0" / "answers.npz")!r})
x, y, attributes = stored["x"], stored["y"], stored["constant_attributes"]
wgdro_plugin.estimate_groups(x, y, attributes)
model, scorer = pickle.load(open({str(fixtures / "pickles_0.1.0" / "constant.pkl")!r}, "rb"))
scorer(model, x, y, attributes)
from sklearn.linear_model import RidgeClassifier
model = wgdro_plugin.WeightedGroupDROClassifier(estimator=RidgeClassifier()).fit(x, y, attributes)
wgdro_plugin.group_report(y, model.predict(x), attributes, x)"""
    assert {"sklearn", "torch"} & loaded_by(code) == {"sklearn"}


def test_a_default_run_on_a_table_loads_none_of_the_slow_libraries(tmp_path):
    table = ROOT / "tests" / "fixtures" / "format_1" / "people.csv"
    words = ["train", "--data", str(table), "--target", "outcome", "--attribute", "site"]
    words += ["--output_dir", str(tmp_path)]
    code = f"from wgdro_plugin.cli import main; assert main({words}) == 0"
    assert {"pandas", "scipy.stats", "sklearn", "torch"} & loaded_by(code) == {"pandas"}


def test_only_scoring_and_the_run_hold_a_dataset_with_its_true_groups():
    folders = [
        f"wgdro_plugin/{name}" for name in STAGES[STAGES.index("groups") : STAGES.index("export")]
    ]
    holders = {path.name for f in folders for path, name in imports(f) if "data._dataset." in name}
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
    guides = ("training.md", "auditing.md", "failures.md")
    page = "".join((ROOT / "docs" / name).read_text("utf-8") for name in guides)
    assert [name for name in wgdro_plugin.__all__ if name not in page] == []
    assert all(callable(getattr(wgdro_plugin, name)) for name in wgdro_plugin.__all__)
