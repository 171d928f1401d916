"""Each public name has an example in its docstring, which prints what it says."""

import doctest
import importlib

import pytest

NAMES = [
    (module, name)
    for module in ("wgdro_plugin", "wgdro_plugin.extend", "trees", "registry")
    for name in importlib.import_module(module).__all__
]


@pytest.mark.parametrize(("module", "name"), NAMES)
def test_the_examples_of(module, name, tmp_path, monkeypatch, plugins):
    monkeypatch.chdir(tmp_path)
    public = getattr(importlib.import_module(module), name)
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE)
    for test in doctest.DocTestFinder().find(public, name, globs={"__name__": "example"}):
        runner.run(test)
    assert runner.tries, "Give it an example"
    assert not runner.failures
