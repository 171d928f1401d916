"""The tutorial and the guides run as they are printed, and print what they show.

A `text` block shows lines of the block before it, in order. A final ` ...` cuts a line short.
"""

import contextlib
import copy
import io
import re
import shlex
import shutil
from pathlib import Path

import pytest

from tests.synthetic import image_table
from wgdro_plugin.cli import main

DOCS = Path(__file__).parents[1] / "docs"
GUIDES = ["training.md", "auditing.md", "failures.md"]
NUMBER = re.compile(r"\d[\d,]*(?:\.\d+)?%?(?<!,)")

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", (DOCS / page).read_text("utf-8"), re.S | re.M)


def run(language, code, names):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        if language == "python":
            exec(code, names)
        else:
            for line in code.replace("\\\n", "").splitlines():
                program, *arguments = shlex.split(line)
                assert program == "wgdro" and main(arguments) == 0, line
    return printed.getvalue()


def is_near(shown, printed):
    """Another machine's rounding may select another step, which moves a small group's figures."""
    ours, theirs = (float(number.strip("%").replace(",", "")) for number in (shown, printed))
    if shown.endswith("%"):
        return abs(ours - theirs) <= 3
    return abs(ours - theirs) <= (0.03 if ours < 1 else 0.05 * ours)


def shows(shown, printed):
    pieces = NUMBER.split(" ".join(shown.removesuffix(" ...").split()))
    pattern = f"({NUMBER.pattern})".join(map(re.escape, pieces)) + ".*" * shown.endswith(" ...")
    found = re.fullmatch(pattern, " ".join(printed.split()))
    return bool(found) and all(map(is_near, NUMBER.findall(shown), found.groups()))


def follow(page, names, backbone=""):
    printed = ""
    for language, code in blocks(page):
        if language == "text":
            lines = iter(printed.splitlines())
            for shown in filter(None, code.splitlines()):
                assert any(shows(shown, line) for line in lines), f"{shown}\nis not in\n{printed}"
        else:
            printed = run(language, code.replace("resnet18.a1_in1k", str(backbone)), names)


@pytest.mark.parametrize(
    ("shown", "expected"),
    [
        ("worst  81.0% of 1,000, 0.21 ...", True),
        ("worst 81.0% of 1,000, 0.21", False),
        ("worst 71.0% ...", False),
        ("worst 80.0% of 1,000, 0.3 ...", False),
        ("best 80.0% ...", False),
    ],
)
def test_a_shown_line_must_have_the_printed_words_and_nearly_its_numbers(shown, expected):
    assert shows(shown, "worst 80.0% of 1,010, 0.2 or so") == expected


@pytest.fixture(scope="module")
def tutorial(tmp_path_factory):
    folder, names = tmp_path_factory.mktemp("tutorial"), {}
    with contextlib.chdir(folder):
        follow("tutorial.md", names)
    return folder, names


@pytest.mark.parametrize("page", GUIDES)
def test_a_guide_continues_the_tutorial(page, tutorial, tmp_path, monkeypatch, tiny_backbone):
    folder, names = tutorial
    monkeypatch.chdir(shutil.copytree(folder, tmp_path / "tutorial"))
    image_table(Path(), n=24).rename("photos.csv")
    shutil.copytree("images", "new_photos")
    follow(page, {**names, "rng": copy.deepcopy(names["rng"])}, tiny_backbone)


@pytest.mark.parametrize("page", ["tutorial.md", *GUIDES])
def test_a_guide_shows_output_and_a_picture(page):
    assert "text" in dict(blocks(page))
    assert "](images/" in (DOCS / page).read_text("utf-8")
