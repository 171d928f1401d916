import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
EARLIER = re.compile(
    r"\b0\.1\.0\b|c0548c2|bb89119|as_released|only_if_given"
    r"|(earlier|older|first|previous|old) (release|pickle)s?\b",
    re.IGNORECASE,
)


def test_only_the_migrations_know_of_an_earlier_release():
    packages = [(ROOT / name).rglob("*.py") for name in ("wgdro_plugin", "sweeps", "trees")]
    files = [path for found in packages for path in found]
    knowing = {path.parent for path in files if EARLIER.search(path.read_text("utf-8"))}
    assert knowing == {ROOT / "wgdro_plugin" / "migrations"}
