"""Our packages and commands use no network. Attempts are noted and refused inside the process."""

import socket
import subprocess
import sys

import pytest

from tests import wilds_folders

SESSION = """
import threading
import registry, sweeps, trees, wgdro_plugin
from wgdro_plugin import *
from wgdro_plugin.cli import main

registry.register()
images = "--dataset celebA --root_dir . --backbone ./images --image_size 32"
for command in (
    f"train {images} --steps 5 --output_dir run",
    "train --dataset civilcomments --root_dir . --backbone ./text --steps 5",
    f"embed {images}",
    "audit --data features.npz",
    "predict --run_dir run --data celebA_v1.0/img_align_celeba",
    "leaderboard run --root_dir . --output_dir submission",
    "doctor",
):
    assert main(command.split()) == 0, command
for thread in threading.enumerate()[1:]:
    thread.join(0 if thread.daemon else None)
"""


def run_offline(code, folder):
    with wilds_folders.offline(folder) as environment:
        for variable in ("DOMAINBED_DIR", "WILDS_DIR"):
            environment.pop(variable, None)
        return subprocess.run([sys.executable, "-c", code], cwd=folder, env=environment).returncode


@pytest.mark.slow
def test_imports_and_commands_on_local_data(tmp_path):
    wilds_folders.make_celeba(tmp_path, 48)
    wilds_folders.make_civilcomments(tmp_path, 48)
    wilds_folders.save_image_backbone(tmp_path / "images")
    wilds_folders.save_text_backbone(tmp_path / "text")
    assert run_offline(SESSION, tmp_path) == 0


def test_the_guard_notes_and_refuses_an_attempt(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        with pytest.raises(AssertionError, match=r"socket\.connect"):
            run_offline(
                f"import socket; socket.socket().connect({listener.getsockname()})", tmp_path
            )
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
