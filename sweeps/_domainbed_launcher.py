"""DomainBed's `--command_launcher slurm`."""

import os
import shlex
import subprocess
import sys
from functools import partial
from pathlib import Path

from sweeps import _slurm
from sweeps._sweep_file import read_sweep_file
from wgdro_plugin._errors import InputError


def slurm_launcher(commands: list[str]) -> None:
    """Submit one job per command, as arrays, and return.

    Resources are the [slurm] table of the file that WGDRO_SLURM names. DomainBed cannot resume,
    so Slurm starts a pre-empted job afresh, and one that ran out of time is not repeated.
    """
    if not commands:
        return
    try:
        named = os.environ.get("WGDRO_SLURM")
        resources = _slurm.read_resources(read_sweep_file(named, {}).slurm if named else {})
        arguments = [_with_this_python(shlex.split(command)) for command in commands]
        folder = _sweep_folder(arguments[0]) / "slurm"
        _slurm.check_usable(folder)
        calls = [partial(subprocess.check_call, words, cwd=os.getcwd()) for words in arguments]
        jobs = list(_slurm.submit(folder, resources, calls))
    except InputError as error:
        raise InputError(f"{error}. Run delete_incomplete before you launch again") from error
    arrays = ", ".join(dict.fromkeys(job.partition("_")[0] for job in jobs))
    print(f"Submitted to Slurm as {arrays}. Logs are in {folder}")


def _with_this_python(words: list[str]) -> list[str]:
    """DomainBed writes `python`, which on a node may be another one, or none."""
    return [sys.executable, *words[1:]] if words[0] == "python" else words


def _sweep_folder(words: list[str]) -> Path:
    if "--output_dir" not in words:
        return Path.cwd()
    return Path(words[words.index("--output_dir") + 1]).resolve().parent
