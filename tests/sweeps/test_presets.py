import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from sweeps._folder import SweepFolder
from sweeps._sweep_file import preset_names, read_sweep_file
from tests import wilds_folders
from tests.sweeps.helpers import make_features, summaries

ROOT = Path(__file__).parents[2]
THESIS = [name for name in preset_names() if name.startswith(("table", "figure"))]
pytestmark = pytest.mark.usefixtures("no_workers", "no_plots")


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    root = tmp_path_factory.mktemp("images")
    wilds_folders.make_celeba(root, n=64)
    wilds_folders.make_waterbirds(root, n=32)
    backbone = wilds_folders.save_image_backbone(root / "net")
    return root, ["--root_dir", root, "--backbone", backbone, "--image_size", 16, "--seed", 0]


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=pytest.mark.slow) if "finetuned" in n else n for n in THESIS]
)
def test_the_thesis_presets_run_on_celeba_and_quote_its_figures(images, sweeps, name):
    root, flags = images
    flags = [*flags, "--dataset", "celebA"]
    flags += ["--epochs", 1, "--threads", 1] if "finetuned" in name else ["--steps", 1]
    if not name.startswith(("table_3_1", "table_3_3", "table_3_4")):
        flags += ["--group_epochs", 1]
    # In one folder, presets share the runs that they have in common.
    status, text, error = sweeps("launch", name, "--output_dir", root / "out", *flags)
    assert status == 0, error
    assert ("fine-tuned net" if "finetuned" in name else "frozen net") in text
    if name.startswith("figure"):
        assert (root / "out" / "figures" / "examples.png").exists()
        return
    published = read_sweep_file(name, {}).published
    dataset = "CelebA" if "CelebA" in published else "Waterbirds"
    for rows in published[dataset].values():
        for row, columns in rows.items():
            lines = "".join(line for line in text.splitlines() if line.startswith(f"{row}  "))
            assert all(f"{figure:.1f}]" in lines for figure in columns.values())
            assert row.startswith("thesis") or "observed" in lines  # beside a row of ours


def test_the_resnet18_preset_runs(images, tmp_path, sweeps):
    flags = [*images[1], "--epochs", 1]
    status, text, _ = sweeps(
        "launch", "waterbirds_resnet18", "--output_dir", tmp_path, *flags, "--threads", 1
    )
    assert status == 0 and "[74.6]" in text and len(summaries(tmp_path)) == 3
    threads = 7
    for more in (["--threads", threads], []):  # a later launch keeps the count
        sweeps("launch", "waterbirds_resnet18", "--output_dir", tmp_path, *flags, *more)
        assert SweepFolder(tmp_path).read_plan().threads == threads


@pytest.mark.parametrize(
    "name",
    [
        "waterbirds_frozen",
        "waterbirds_tuned",
        "celeba",
        "ablation",
        "labeled_share",
        *map(str, ROOT.glob("examples/*.toml")),
    ],
)
def test_the_other_presets_and_the_examples_plan(tmp_path, sweeps, name):
    flags = ["--data", make_features(tmp_path / "f.npz"), "--dry_run"]
    status, text, error = sweeps("launch", name, "--output_dir", tmp_path / "out", *flags)
    assert status == 0 and "Nothing was started" in text, error


def test_presets_and_the_page_come_with_the_wheel(tmp_path):
    builder = pytest.importorskip("hatchling.builders.wheel").WheelBuilder(str(ROOT))
    (wheel,) = builder.build(directory=str(tmp_path), versions=["standard"])
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    code = (
        "from sweeps import _sweep_file as f; print(f.__file__)\n"
        "print(*[name for name in f.preset_names() if f.read_sweep_file(name, {}).report])"
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    out = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=environment)
    place, names = out.decode().splitlines()
    assert place.startswith(str(tmp_path)) and names.split() == preset_names()
    assert (tmp_path / "site" / "sweeps" / "_report" / "report.html.j2").exists()
