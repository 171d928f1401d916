"""Bad input to WILDS's programs, and how we join them."""

import shutil
import sys

import pytest

import registry
from tests import wilds_folders

FAILED_DOWNLOAD = """
import os, sys, types
def download(download_root, filename, **_):
    os.makedirs(download_root)
    open(os.path.join(download_root, filename), "w").close()
    raise OSError("cut off")
stand_in = types.SimpleNamespace(download_and_extract_archive=download)
sys.modules["wilds.datasets.download_utils"] = stand_in
"""
NO_HOOK = """
import sys
sys.meta_path[:] = [f for f in sys.meta_path if "wgdro" not in type(f).__module__]
"""


def only_line(outcome):
    (line,) = (line for line in outcome.err.splitlines() if "error" in line)
    assert "Traceback" not in outcome.err
    return line


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--algorithm WGDRO_EM --group_nosie uniform:0.1", "Did you mean '--group_noise'?"),
        ("--algorithm groupDRO --group_noise uniform:1", "needs a rate in [0, 1)"),
        ("--algorithm groupDRO --smoothing 0.1", "applies only to WeightedGroupDRO"),
        ("--algorithm ERM --n_components 5", "n_components applies only"),
        ("--algorithm JTT --group_dro_step_size 1", "step_size applies only to"),
        ("--algorithm DFR", "fits on validation rows"),
        ("--algorithm GroupDRO", "invalid choice"),
        ("--algorithm WGDRO_EM --train_loader group", "Leave train_loader out"),
        ("--algorithm WGDRO_EM --selection average --val_metric acc_wg", "Give one"),
        ("--algorithm WGDRO_EM --unlabeled_split extra_unlabeled", "unlabeled_split does not"),
        ("--algorithm WGDRO_EM --dataset poverty", "poverty is regression"),
        ("--algorithm WGDRO_EM --groupby_fields place y", "Choose from: background, y"),
        ("--algorithm IRM --labeled_fraction 0.1", "too few for a batch of 24"),
        ("--algorithm ERM --split_scheme other", "Split scheme other not recognized"),
    ],
)
def test_bad_flags(run_expt, flags, words):
    assert words in only_line(run_expt(flags, status=2))


def test_missing_dataset_is_named_and_not_created(run_expt, tmp_path):
    line = only_line(run_expt("--algorithm ERM", root_dir=tmp_path / "data", status=2))
    assert f"no folder {tmp_path}/data/waterbirds_v1.0" in line
    assert not (tmp_path / "data").exists()


def test_failed_download_is_named(run_expt, tmp_path):
    run = run_expt(
        "--algorithm ERM --download", root_dir=tmp_path, before=FAILED_DOWNLOAD, status=2
    )
    assert "a download left archive.tar.gz there (0 bytes)" in only_line(run)


def test_folder_without_release_file_works_if_it_is_whole(run_expt, tmp_path):
    folder = wilds_folders.make_waterbirds(tmp_path)
    (folder / "RELEASE_v1.0.txt").unlink()
    assert len(run_expt("--algorithm ERM", root_dir=tmp_path).table("test_eval")) == 1
    shutil.rmtree(folder / "bird_1")
    line = only_line(run_expt("--algorithm ERM", root_dir=tmp_path, status=2))
    assert "lacks 48 of 96 images" in line


def test_host_that_lacks_a_seam(run_expt):
    before = """
import argparse, sys
stock = argparse.ArgumentParser.add_argument
def add_argument(*arguments, **options):
    vars(sys.modules["__main__"]).pop("initialize_algorithm", None)
    return stock(*arguments, **options)
argparse.ArgumentParser.add_argument = add_argument
"""
    line = only_line(run_expt("--algorithm ERM", before=before, status=2))
    assert "has no initialize_algorithm. Use WILDS 2.0.0" in line


def test_other_version(run_expt):
    before = "import sys, types\n"
    before += "sys.modules['wilds.version'] = types.SimpleNamespace(__version__='1.2.2')"
    assert "its version is 1.2.2" in only_line(run_expt("--algorithm ERM", before=before, status=2))


def test_register_after_the_imports(run_expt):
    before = f"""{NO_HOOK}
import argparse, transformers
from registry import register
sys.modules["outdated"] = transformers.AdamW = None
def at_main(frame, event, _):
    if frame.f_code.co_name == "main" and frame.f_code.co_filename.endswith("run_expt.py"):
        sys.setprofile(None)
        register()
        register()
sys.setprofile(at_main)
"""
    assert "selection_denoised" in run_expt("--algorithm WGDRO_EM", before=before).table("val_eval")


def test_register_does_nothing_in_other_programs():
    from wgdro_plugin.data.wilds._bridges import import_wilds

    wilds = import_wilds()
    before = wilds.get_dataset, list(sys.meta_path)
    registry.register()
    assert (wilds.get_dataset, sys.meta_path) == before
