"""Runs one of WILDS's programs for each line of its input, in a fork, to import torch only once.

`wilds` and the program's own modules are imported anew each time, through the start-up hook.
"""

import importlib
import json
import os
import runpy
import sys

HEAVY = (
    "timm",
    "torch._dynamo",
    "torchvision",
    "pandas",
    "sklearn.linear_model",
    "transformers.optimization",
)


def run(job):
    os.chdir(job["cwd"])
    for stream, name in ((1, "stdout"), (2, "stderr")):
        os.dup2(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), stream)
    sys.argv, sys.path[0] = job["command"], os.path.dirname(job["command"][0])
    try:
        try:
            exec(job["before"], {})
            runpy.run_path(sys.argv[0], run_name="__main__")
        except Exception:
            sys.excepthook(*sys.exc_info())  # as Python does
            return 1
    except SystemExit as stop:
        return stop.code
    return 0


for module in HEAVY:
    importlib.import_module(module)
for name in ("BertModel", "BertTokenizerFast", "DistilBertModel", "DistilBertTokenizerFast"):
    getattr(sys.modules["transformers"], name)
for line in sys.stdin:
    if os.fork() == 0:
        status = run(json.loads(line))
        if not sys.stdout.closed:  # WILDS closes it
            sys.stdout.flush()
        os._exit(status)
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
