"""The local launcher: a pool of warm worker processes."""

import json
import os
import selectors
import signal
import subprocess
import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from itertools import cycle, islice

from sweeps._folder import Failure, Run, SweepFolder
from wgdro_plugin._runtime import count_cores, count_gpus

_PAUSE = 0.2  # seconds, before asking again for a run that another launch holds


def worker_devices(threads: int, workers: int | None) -> list[str | None]:
    """The GPU of each worker: by default one worker per GPU, or else per `threads` cores."""
    gpus = _visible_gpus()
    count = workers or len(gpus) or max(1, count_cores() // threads)
    return list(islice(cycle(gpus), count)) if gpus else [None] * count


def run_locally(
    folder: SweepFolder, runs: list[Run], threads: int, workers: int | None
) -> Iterator[tuple[Run, Failure | None]]:
    """Each run as it ends. Closing the iterator kills the workers."""
    needed = threads if any(run.finetunes for run in runs) else 1
    pool = [_Worker(folder, threads, gpu) for gpu in worker_devices(needed, workers)[: len(runs)]]
    waiting, idle = deque(runs), list(pool)
    try:
        with selectors.DefaultSelector() as working:
            while waiting or working.get_map():
                while waiting and idle:
                    worker, run = idle.pop(), waiting.popleft()
                    working.register(worker.send(run), selectors.EVENT_READ, (worker, run))
                for key, _ in working.select():
                    working.unregister(key.fileobj)
                    worker, run = key.data
                    idle.append(worker)
                    outcome = worker.receive(run)
                    if isinstance(outcome, str):
                        waiting.append(run)
                        time.sleep(_PAUSE)
                    else:
                        yield run, outcome
    finally:
        for worker in pool:
            worker.stop()


class _Worker:
    def __init__(self, folder: SweepFolder, threads: int, gpu: str | None) -> None:
        self.folder = folder
        self.command = [sys.executable, "-m", "sweeps._worker", str(folder.path), str(threads)]
        self.environment = os.environ | ({} if gpu is None else {"CUDA_VISIBLE_DEVICES": gpu})
        self.process: subprocess.Popen[bytes] | None = None

    def send(self, run: Run) -> int:
        """Returns the descriptor on which the answer will come."""
        if self.process is None:
            self.process = subprocess.Popen(
                self.command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=self.environment,
                process_group=0,  # Ctrl-C reaches the launch alone, which stops its workers
            )
        assert self.process.stdin and self.process.stdout
        with suppress(BrokenPipeError):  # `receive` reports the death
            self.process.stdin.write(json.dumps(asdict(run)).encode() + b"\n")
            self.process.stdin.flush()
        return self.process.stdout.fileno()

    def receive(self, run: Run) -> Failure | str | None:
        """Text means that another launch holds the run."""
        assert self.process and self.process.stdout
        if line := self.process.stdout.readline():
            answer = json.loads(line)
            failure = Failure(**answer) if isinstance(answer, dict) else answer
            if isinstance(failure, Failure) and failure.may_pass:
                self.stop()  # a CUDA error, for one, would spoil every later run of the process
            return failure
        failure = Failure(_cause_of_death(self.process.wait()), may_pass=True)
        self.stop()
        if self.folder.is_done(run):
            return None
        self.folder.record_failure(run, failure)
        return failure

    def stop(self) -> None:
        if self.process is not None:
            with suppress(BrokenPipeError), self.process:
                self.process.kill()
            self.process = None


def _cause_of_death(status: int) -> str:
    if status == -signal.SIGKILL:
        return "its worker was killed. If memory ran out, launch with fewer --workers"
    how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
    return f"its worker died: {how}"


def _visible_gpus() -> list[str]:
    count = count_gpus()
    if count and "CUDA_VISIBLE_DEVICES" in os.environ:
        return [name.strip() for name in os.environ["CUDA_VISIBLE_DEVICES"].split(",")][:count]
    return [str(index) for index in range(count)]
