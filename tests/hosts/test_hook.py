"""The start-up hook, in new interpreters, on a tiny package that poses as DomainBed."""

import os
import subprocess
import sys

import pytest

LAUNCHERS = "from domainbed import command_launchers as launchers\n"
SHOW = "print(*launchers.REGISTRY)"


@pytest.fixture
def python(tmp_path):
    package = tmp_path / "domainbed"
    package.mkdir()
    (package / "__init__.py").touch()
    (package / "command_launchers.py").write_text("REGISTRY = {'local': print}")
    (package / "hparams_registry.py").write_text("def _hparams(algorithm, seed): ...")
    (package / "other.py").write_text("name = 'other'")

    def run(code, off="0"):
        variables = os.environ | {"WGDRO_NO_AUTOREGISTER": off}
        command = [sys.executable, "-B", "-c", code]
        return subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)

    return run


def test_a_hosts_module_is_patched_as_it_is_imported(python):
    assert python(LAUNCHERS + SHOW).stdout == "local slurm\n"


def test_a_patched_module_keeps_its_own_loader_and_others_are_left_alone(python):
    code = "import inspect, domainbed.other as other\n"
    code += "print(type(launchers.__loader__).__name__, inspect.getsource(launchers), *vars(other))"
    printed = python(LAUNCHERS + code).stdout
    assert printed.startswith("SourceFileLoader REGISTRY = ")
    assert printed.endswith(" name\n")


def test_a_name_that_the_host_has_stays_its_own(python, tmp_path):
    (tmp_path / "domainbed" / "command_launchers.py").write_text("REGISTRY = {'slurm': 'theirs'}")
    assert python(LAUNCHERS + "print(launchers.REGISTRY['slurm'])").stdout == "theirs\n"


def test_the_variable_turns_it_off(python):
    assert python(LAUNCHERS + SHOW, off="1").stdout == "local\n"


@pytest.mark.parametrize("order", ["{register}{host}", "{host}{register}{register}"])
def test_registering_by_hand_works_before_and_after_the_import(python, order):
    code = order.format(register="import registry; registry.register()\n", host=LAUNCHERS)
    assert python(code + SHOW, off="1").stdout == "local slurm\n"


def test_an_unsupported_host_is_told_the_expected_version(python):
    done = python("import domainbed.hparams_registry")
    assert done.returncode != 0
    (line,) = done.stderr.splitlines()
    assert "_hparams(algorithm, dataset, random_seed)" in line
    assert "b93c22a" in line
    assert "WGDRO_NO_AUTOREGISTER=1" in line


def test_an_unsupported_host_is_not_half_registered(python):
    code = "import contextlib, registry, domainbed.hparams_registry\n"
    code += "with contextlib.suppress(ValueError): registry.register()\n"
    assert python(LAUNCHERS + code + SHOW, off="1").stdout == "local\n"


def test_other_errors_keep_their_traceback(python):
    assert "Traceback" in python(LAUNCHERS + "1 / 0").stderr


def test_an_unrelated_start_imports_five_small_modules_of_ours_and_nothing_else(python):
    code = "import json, sys; print(*sys.modules)"
    added = set(python(code).stdout.split()) - set(python(code, off="1").stdout.split())
    ours = "", ".hosts", ".hosts._hook", ".migrations", ".migrations._old_modules"
    assert added == {f"wgdro_plugin{name}" for name in ours}
