"""`--help` lists the flags that most users need, and `--help_all` every one."""

import re

import pytest

from wgdro_plugin.cli import main
from wgdro_plugin.training._config import all_settings


def listed(capsys, *words):
    with pytest.raises(SystemExit) as stop:
        main(list(words))
    assert stop.value.code == 0
    return set(re.findall(r"^  --(\w+)", capsys.readouterr().out, re.MULTILINE))


def test_train_lists_about_twenty_flags_and_the_rest_on_request(capsys):
    short = listed(capsys, "train", "--help")
    assert {"data", "target", "attribute", "algorithm", "help_all"} <= short and len(short) < 26
    assert listed(capsys, "train", "--data", "a.csv", "--help") == short
    assert listed(capsys, "train", "--help_all") == {"output_dir", *all_settings()}


@pytest.mark.parametrize(
    ("command", "own"),
    [("evaluate", "prediction"), ("label", "n"), ("audit", "attribute"), ("embed", "backbone")],
)
def test_other_commands_list_what_they_need_and_not_how_files_are_read(capsys, command, own):
    assert listed(capsys, command, "--help") & {own, "separator"} == {own}
    assert {own, "separator"} <= listed(capsys, command, "--help_all")


def test_a_plugins_flags_are_listed(capsys, plugins):
    plugins("@register\nclass Mine(Algorithm):\n settings = (Setting('fade', int, 1, 'a'),)")
    assert listed(capsys, "train", "--help") & {"fade", "jtt_upweight"} == {"fade"}
