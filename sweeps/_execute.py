"""One attempt at one run, in this process. Every launcher ends here."""

import json
import os
import platform
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from sweeps._folder import Failure, Run, SweepFolder
from sweeps._names import digest, has_same_files
from sweeps._roles import data_config
from wgdro_plugin._errors import InputError, one_line
from wgdro_plugin._files import is_disk_full
from wgdro_plugin._settings import typed
from wgdro_plugin.data._options import DataOptions

if TYPE_CHECKING:
    from wgdro_plugin.data._dataset import Dataset


def execute(folder: SweepFolder, run: Run, threads: int, *, wait: bool) -> Failure | None:
    """Unless `wait`, raises filelock's Timeout if another process works on `run`."""
    with folder.claim(run).acquire(blocking=wait):
        if folder.is_done(run):
            return None
        if failure := folder.failure(run):  # another launch tried it since this one began
            return failure
        try:
            with _logged_to(folder.log_file(run)):
                _train(run, folder.run_dir(run), threads)
        except Exception as error:
            if not folder.is_done(run):  # else only the log's last lines were lost
                failure = failure_of(error)
                folder.record_failure(run, failure)
        return failure


def _train(run: Run, path: Path, threads: int) -> None:
    from wgdro_plugin._runtime import thread_count
    from wgdro_plugin.training._run import train_run
    from wgdro_plugin.training._summary import group_table

    verb = "Resuming from the checkpoint" if (path / "checkpoint.pt").exists() else "Starting"
    gpu = os.environ.get("CUDA_VISIBLE_DEVICES")
    place = f"{platform.node()}, process {os.getpid()}" + (f", GPU {gpu}" if gpu else "")
    print(f"{verb} at {time.strftime('%F %T')} on {place}", flush=True)
    # A frozen run trains on one thread by itself, and only one at a time embeds, on all cores.
    with thread_count(threads) if run.finetunes else nullcontext():
        summary, _ = train_run(run.config, path, _dataset_of(run), run.chosen)
    print(group_table(summary))


def _dataset_of(run: Run) -> "Dataset":
    """The last one stays loaded, with its principal components, for the next run."""
    if not has_same_files(run.name, run, run.config):
        raise InputError("its data file changed after the launch. Launch the sweep again")
    file = typed(DataOptions, run.config).data
    return _load(json.dumps(data_config(run.config)), file and digest(file))


@lru_cache(maxsize=1)
def _load(settings: str, content: str) -> "Dataset":
    from wgdro_plugin.data.loaders._load import load_dataset

    return load_dataset(json.loads(settings))


def failure_of(error: Exception) -> Failure:
    words = one_line(error)
    if isinstance(error, InputError):
        return Failure(words, may_pass=False)
    if isinstance(error, OSError) and is_disk_full(error):
        return Failure(f"{error.strerror}. Free some space and launch again", may_pass=False)
    return Failure(f"{type(error).__name__}: {words}", may_pass=True)


@contextmanager
def _logged_to(path: Path) -> Iterator[None]:
    """By descriptor, so that the log also gets what native code prints."""
    saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    try:
        with path.open("ab") as log:
            for descriptor in saved:
                os.dup2(log.fileno(), descriptor)
        yield
    except InputError as error:
        print(f"error: {error}")
        raise
    except Exception:
        traceback.print_exc()
        raise
    finally:
        with suppress(OSError):  # a full disk
            sys.stdout.flush()
        for descriptor, copy in saved.items():
            os.dup2(copy, descriptor)
            os.close(copy)
