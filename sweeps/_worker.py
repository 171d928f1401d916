"""A warm worker: it reads a run from each line of its input, and answers with a line."""

import faulthandler
import json
import os
import sys
import threading
from dataclasses import asdict
from queue import SimpleQueue

from filelock import Timeout

from sweeps._execute import execute, failure_of
from sweeps._folder import Run, SweepFolder


def serve(folder: SweepFolder, threads: int) -> None:
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    faulthandler.enable()
    requests: SimpleQueue[str] = SimpleQueue()
    threading.Thread(target=_listen, args=(requests,), daemon=True).start()
    while True:
        try:
            failure = execute(folder, Run(**json.loads(requests.get())), threads, wait=False)
            answer: object = failure and asdict(failure)
        except Timeout:
            answer = "busy"
        except OSError as error:  # the run's folder cannot be made
            answer = asdict(failure_of(error))
        print(json.dumps(answer), file=answers)


def _listen(requests: SimpleQueue[str]) -> None:
    for line in sys.stdin:
        requests.put(line)
    os._exit(0)  # the launch has ended or was killed, and no worker may outlive it


if __name__ == "__main__":
    serve(SweepFolder(sys.argv[1]), int(sys.argv[2]))
