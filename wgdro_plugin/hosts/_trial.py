"""One real training step in each host, for `wgdro doctor`: on noise, and with no download.

Each function gives the arguments of a Python that starts in the checkout, and saves its model in
`scratch / "run"`.
"""

import random
from pathlib import Path

_DOMAINBED_PROGRAM = """
import copy, runpy, torchvision
from wgdro_plugin.data.wilds._bridges import import_wilds
import_wilds()
untrained = torchvision.models.resnet18()
torchvision.models.resnet18 = lambda pretrained: copy.deepcopy(untrained)
runpy.run_module("domainbed.scripts.train", run_name="__main__")
"""


def domainbed_step(scratch: Path) -> list[str]:
    hparams = '{"batch_size": 2, "resnet18": true, "resnet50_augmix": false}'
    flags = "--algorithm WGDRO_EM --dataset Debug224 --steps 1 --output_dir"
    return ["-c", _DOMAINBED_PROGRAM, *flags.split(), str(scratch / "run"), "--hparams", hparams]


def wilds_step(scratch: Path) -> list[str]:
    from PIL import Image

    folder, rng = scratch / "waterbirds_v1.0", random.Random(0)
    folder.mkdir()
    lines = ["img_filename,y,place,split"]
    for row in range(24):  # each split has two rows of each group
        Image.frombytes("RGB", (32, 32), rng.randbytes(3 * 32 * 32)).save(folder / f"{row}.png")
        lines.append(f"{row}.png,{row % 2},{row // 2 % 2},{row // 8}")
    (folder / "metadata.csv").write_text("\n".join(lines))
    flags = "--algorithm WGDRO_EM --dataset waterbirds --n_epochs 1 --save_best False"
    flags += " --model resnet18 --model_kwargs pretrained=False --target_resolution 32 32"
    places = ["--root_dir", str(scratch), "--log_dir", str(scratch / "run")]
    return ["examples/run_expt.py", *flags.split(), *places]
