"""What the start-up hook adds to a Python start that has nothing to do with a host.

python benchmarks/hook_startup.py
"""

import os
import subprocess
import sys
import sysconfig
import time
from pathlib import Path
from statistics import median

STARTS = 200
HOOK = (Path(sysconfig.get_path("purelib")) / "wgdro_hook.pth").read_text()
TIMED = f"""
import time
start = time.perf_counter()
exec({HOOK.replace("WGDRO_NO_AUTOREGISTER", "UNSET")!r})
print(time.perf_counter() - start)
"""


def start(code, hook):
    """The seconds that a whole start takes, and what it prints."""
    variables = os.environ | {"WGDRO_NO_AUTOREGISTER": str(int(not hook))}
    variables.pop("PYTHONDONTWRITEBYTECODE", None)  # an install has compiled files
    began = time.perf_counter()
    printed = subprocess.check_output([sys.executable, "-c", code], env=variables, text=True)
    return time.perf_counter() - began, printed


def main():
    listing = "import sys; print(*sys.modules)"
    added = set(start(listing, True)[1].split()) - set(start(listing, False)[1].split())
    print("modules added:", *sorted(added))
    own = median(float(start(TIMED, False)[1]) for _ in range(STARTS))
    print(f"the hook's line, timed inside a new interpreter: {1000 * own:.2f} ms")
    pairs = [(start("pass", True)[0], start("pass", False)[0]) for _ in range(STARTS)]
    on, off = (1000 * median(times) for times in zip(*pairs, strict=True))
    print(f"a whole start: {on:.2f} ms with it, {off:.2f} ms without, ratio {on / off:.3f}")


if __name__ == "__main__":
    main()
