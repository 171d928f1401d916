"""The files that each release stored. The releases themselves made them: never edit one."""

from pathlib import Path

FIXTURES = Path(__file__).parents[1] / "fixtures"
FIRST, SECOND = FIXTURES / "format_1", FIXTURES / "bb89119"


def contents(folder):
    """Of its files, apart from locks."""
    return {path: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}
