"""WGDRO_EM beside each host's own Group DRO, fine-tuned on Waterbirds under uniform:0.3.

python benchmarks/hosts_finetuned.py ROOT_DIR --output_dir out --wilds_dir DIR --domainbed_dir DIR

It is cut down for a processor: ResNet-18 at 64 pixels, a part of each split, and short runs.
Finished runs are found again.
"""

import argparse
import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

NOISE = "uniform:0.3"
# As `python -m domainbed.scripts.train`, without the question that WILDS puts to PyPI.
TRAIN = (
    "import runpy, sys; sys.modules['outdated'] = None; "
    "runpy.run_module('domainbed.scripts.train', run_name='__main__')"
)


def part_of(source, folder, share):
    """The same folder, with that share of each group of each split."""
    if not folder.exists():
        folder.mkdir(parents=True)
        for species in (path for path in source.iterdir() if path.is_dir()):
            (folder / species.name).symlink_to(species.resolve())
        groups = pd.read_csv(source / "metadata.csv").groupby(["split", "y", "place"])
        groups.sample(frac=share, random_state=0).to_csv(folder / "metadata.csv", index=False)
        (folder / "RELEASE_v1.0.txt").touch()
    return folder.parent


def in_wilds_faster(*run):
    """Its own rates suit 300 epochs. These are the thesis's."""
    return in_wilds(*run, rates=" --lr 1e-3 --weight_decay 1e-4")


def in_wilds(checkout, root, algorithm, random_head, seed, folder, rates=""):
    flags = f"--dataset waterbirds --algorithm {algorithm} --group_noise {NOISE} --model resnet18"
    flags += " --target_resolution 64 64 --n_epochs 2 --batch_size 32" + rates
    flags += " --resize_scale 0.327"  # of 224 pixels: else it crops 64 out of 256
    flags += " --loader_kwargs num_workers=0 pin_memory=False" + " --random_head" * random_head
    places = ["--root_dir", root, "--log_dir", folder, "--seed", str(seed)]
    run([checkout / "examples" / "run_expt.py", *flags.split(), *places], checkout, folder)
    val, test = (pd.read_csv(folder / f"{split}_eval.csv") for split in ("val", "test"))
    scores = val.get("selection_denoised", val["acc_wg"])
    return scores.max(), test["acc_wg"][scores.idxmax()]


def in_domainbed(checkout, root, algorithm, random_head, seed, folder):
    hparams = {"group_noise": NOISE, "backbone": "resnet18.tv_in1k", "image_size": 64}
    hparams |= {"batch_size": 8} | ({"random_head": True} if random_head else {})
    flags = f"--dataset Waterbirds --algorithm {algorithm} --steps 101 --checkpoint_freq 50"
    flags += f" --seed {seed} --trial_seed {seed}"
    places = ["--data_dir", root, "--output_dir", folder, "--hparams", json.dumps(hparams)]
    run(["-c", TRAIN, *flags.split(), *places], checkout, folder)
    summary = json.loads((folder / "summary.json").read_text())
    return summary["selection"]["score"], summary["test"]["worst_group_accuracy"]


def run(words, checkout, folder):
    if (folder / "done").exists():
        return
    done = subprocess.run([sys.executable, "-B", *words], cwd=checkout, capture_output=True)
    if done.returncode:
        sys.exit((done.stdout + done.stderr).decode()[-2000:])
    (folder / "done").touch()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("root_dir", type=Path)
    parser.add_argument("--output_dir", type=Path, required=True)
    parser.add_argument("--wilds_dir", type=Path)
    parser.add_argument("--domainbed_dir", type=Path)
    parser.add_argument("--share", type=float, default=0.4)
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    out = args.output_dir.resolve()
    root = part_of(args.root_dir / "waterbirds_v1.0", out / "data" / "waterbirds_v1.0", args.share)
    hosts = [(train, args.wilds_dir, "groupDRO") for train in (in_wilds, in_wilds_faster)]
    hosts.append((in_domainbed, args.domainbed_dir, "GroupDRO"))
    for train, checkout, theirs in (host for host in hosts if host[1]):
        for algorithm, random_head in [("WGDRO_EM", False), (theirs, False), ("WGDRO_EM", True)]:
            name = f"{train.__name__} {algorithm}{' random_head' * random_head}"
            one = partial(train, checkout.resolve(), root, algorithm, random_head)
            scores = [one(seed, out / f"{name} {seed}") for seed in range(args.seeds)]
            val, test = 100 * np.transpose(scores)
            print(name, f"validation {val.mean():.1f}, test {test.mean():.1f}", test.round(1))


if __name__ == "__main__":
    main()
