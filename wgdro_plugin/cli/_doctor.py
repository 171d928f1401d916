"""Show what is installed, whether each host can train, what is missing and how to get it."""

import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from wgdro_plugin import __version__
from wgdro_plugin._files import cache_root
from wgdro_plugin._flags import Parser
from wgdro_plugin.hosts import _hook
from wgdro_plugin.hosts._trial import domainbed_step, wilds_step

_OK, _ABSENT, _BROKEN = "ok", "absent", "BROKEN"  # what is absent is optional
_TRIAL_SECONDS = 300
Finding = tuple[str, str, str]  # its state, its subject, and the detail or cure


@dataclass(frozen=True)
class _Host:
    name: str
    repository: str
    trainer: str
    trial: Callable[[Path], list[str]]  # from an empty folder, the arguments of Python for one step

    @property
    def flag(self) -> str:
        return f"{self.name.lower()}_dir"


_HOSTS = (
    _Host("DomainBed", "facebookresearch/DomainBed", "domainbed/scripts/train.py", domainbed_step),
    _Host("WILDS", "p-lambda/wilds", "examples/run_expt.py", wilds_step),
)


def main(arguments: list[str]) -> int:
    parser = Parser("doctor", __doc__, epilog="The exit status is 1 if anything is broken.")
    for host in _HOSTS:
        words = f"a checkout to try (default: ${host.flag.upper()}, or the current folder)"
        parser.add_argument(f"--{host.flag}", help=words)
    broken = False
    for state, subject, detail in _findings(parser.given(arguments)):
        print(f"{state:<7} {subject:<13} {detail}", flush=True)
        broken |= state == _BROKEN
    return int(broken)


def _findings(given: dict[str, str]) -> Iterator[Finding]:
    yield _OK, "wgdro", f"{__version__}, on Python {platform.python_version()} ({sys.executable})"
    yield _required_packages()
    version = _version("transformers")
    cure = "needed for text inputs and WILDS's run_expt.py. Run: pip install transformers"
    yield _OK if version else _ABSENT, "transformers", version or cure
    yield from _torch()
    yield _start_up_hook()
    for host in _HOSTS:
        yield _checkout(host, given.get(host.flag) or os.environ.get(host.flag.upper()))
    yield _cache()
    yield _slurm()


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _required_packages() -> Finding:
    if not _version("wgdro"):
        return _BROKEN, "packages", "wgdro is not installed. Run in its folder: pip install ."
    needs = [need for need in metadata.requires("wgdro") or () if "extra ==" not in need]
    versions, unmet = [], []
    for need in needs:
        name, _, least = need.partition(">=")
        version = _version(name)
        versions.append(f"{name} {version}")
        if version is None or _release(version) < _release(least):
            unmet.append(f"'{need}'")
    if unmet:
        return _BROKEN, "packages", f"missing or too old. Run: pip install {' '.join(unmet)}"
    return _OK, "packages", ", ".join(versions)


def _release(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]


def _torch() -> Iterator[Finding]:
    try:
        import torch
        import torchvision
    except Exception as error:  # a pair that does not match fails in many ways
        cure = "Run: pip install --force-reinstall torch torchvision"
        yield _BROKEN, "torch", f"{_last_line(str(error))}. {cure}"
        return
    yield _OK, "torch", f"{torch.__version__}, with torchvision {torchvision.__version__}"
    if torch.cuda.is_available():
        yield (
            _OK,
            "GPU",
            ", ".join(map(torch.cuda.get_device_name, range(torch.cuda.device_count()))),
        )
    elif shutil.which("nvidia-smi"):
        cure = "Check CUDA_VISIBLE_DEVICES, or get a build for your driver from pytorch.org"
        yield _ABSENT, "GPU", f"there is an NVIDIA driver, but torch finds no GPU. {cure}"
    else:
        yield _ABSENT, "GPU", "training uses the CPU; frozen backbones need no more"


def _start_up_hook() -> Finding:
    if _hook.is_installed():
        return _OK, "hook", "joins DomainBed and WILDS as they start"
    if os.environ.get("WGDRO_NO_AUTOREGISTER", "0") not in ("", "0"):
        return (
            _ABSENT,
            "hook",
            "turned off. Unset WGDRO_NO_AUTOREGISTER, or use registry.register()",
        )
    return _BROKEN, "hook", "wgdro_hook.pth did not run. Install wgdro with pip, not by PYTHONPATH"


def _checkout(host: _Host, named: str | None) -> Finding:
    folder = Path(named).expanduser() if named else _usual_folder(host)
    if not (folder / host.trainer).is_file():
        cure = f"Clone github.com/{host.repository} and name it with --{host.flag}"
        if named:
            return _BROKEN, host.name, f"{folder} has no {host.trainer}. {cure}"
        return _ABSENT, host.name, f"no checkout is named. {cure}"
    if not _hook.is_installed():
        return _ABSENT, host.name, f"{folder} is not hooked, because the hook is not running"
    with tempfile.TemporaryDirectory() as scratch:
        try:
            done = subprocess.run(
                [sys.executable, "-B", *host.trial(Path(scratch))],
                cwd=folder,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,  # DomainBed mixes the two anyway
                errors="replace",
                timeout=_TRIAL_SECONDS,
            )
        except subprocess.TimeoutExpired:
            cure = "Run its trainer by hand"
            return _BROKEN, host.name, f"{folder} took no step in {_TRIAL_SECONDS} s. {cure}"
        has_trained = any(Path(scratch).glob("run/*model.*"))
    if done.returncode:
        return _BROKEN, host.name, f"{folder} cannot train WGDRO_EM: {_last_line(done.stdout)}"
    if not has_trained:
        guide = "docs/benchmarking.md"
        return _BROKEN, host.name, f"{folder} is not hooked. Use the version that {guide} names"
    return _OK, host.name, f"{folder} is hooked: WGDRO_EM took a step on its ResNet"


def _usual_folder(host: _Host) -> Path:
    """The current folder, unless the trainer's package is on the Python path."""
    spec = find_spec("domainbed") if host.name == "DomainBed" else None
    return Path(spec.origin).parents[1] if spec and spec.origin else Path.cwd()


def _cache() -> Finding:
    root = cache_root().absolute()
    nearest = next(folder for folder in (root, *root.parents) if os.path.exists(folder))
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        cure = "Set WGDRO_CACHE_DIR to a folder that you can write to"
        return _BROKEN, "cache", f"cannot write {root}: {error.strerror}. {cure}"
    used = sum(path.stat().st_size for path in root.rglob("*.npz"))
    free = shutil.disk_usage(nearest).free
    return _OK, "cache", f"{root} holds {used / 1e6:,.0f} MB; {free / 1e9:,.1f} GB are free"


def _slurm() -> Finding:
    commands = ("sbatch", "srun", "squeue", "scancel")
    if missing := [name for name in commands if not shutil.which(name)]:
        cure = "Sweeps run locally; launch them from a login node to use a cluster"
        return _ABSENT, "Slurm", f"{missing[0]} is not on the PATH. {cure}"
    return _OK, "Slurm", f"{shutil.which('sbatch')} is there; the cluster was not contacted"


def _last_line(text: str) -> str:
    return (text.strip().splitlines() or ["no message"])[-1]
