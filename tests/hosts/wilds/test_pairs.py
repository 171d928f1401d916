"""Each algorithm and group estimator takes a step on each kind of input, or says why it cannot."""

import numpy as np
import pytest

from tests import wilds_folders
from tests.hosts.pairs import NEVER, finds_its_own_groups, pairs

# By dataset: WILDS's default model, the field that names a domain, and the fewest rows that serve.
DATASETS = {
    "civilcomments": ("distilbert-base-uncased", "black", 16),
    "camelyon17": ("densenet121", "hospital", 20),  # 96 pixels
    "waterbirds": ("resnet50", "background", 8),  # 224 pixels
}
CASES = [
    (dataset, *pair)
    for dataset in DATASETS
    for pair in pairs("groupDRO", crossed=dataset == "civilcomments")
]
CHANGE_INPUTS = ("AlignReg", "DIFEX", "MixupGuided", "SDMix", "WR")
# The weights do not matter, but the host must take them for pretrained ones.
UNTRAINED = """
import copy, torchvision
untrained = torchvision.models.resnet50()
torchvision.models.resnet50 = lambda pretrained: copy.deepcopy(untrained)
"""


def reason_to_refuse(dataset, algorithm, estimator):
    if algorithm == "groupDRO" and finds_its_own_groups(estimator):
        return "groups of its own"
    if dataset == "civilcomments" and algorithm in CHANGE_INPUTS:
        return "gets text"
    return NEVER.get(algorithm)


@pytest.mark.parametrize(("dataset", "algorithm", "estimator"), CASES)
def test_it_takes_a_step_or_says_why_not(run_program, tmp_path, dataset, algorithm, estimator):
    model, domain, n_rows = DATASETS[dataset]
    getattr(wilds_folders, f"make_{dataset}")(tmp_path, 60 if estimator == "periods" else n_rows)
    flags = f"--dataset {dataset} --root_dir {tmp_path} --algorithm {algorithm} --n_epochs 1"
    flags += " --batch_size 8 --loader_kwargs num_workers=0 pin_memory=False"
    flags += " --evaluate_all_splits False --save_best False --save_last False"
    flags += f" --group_estimator {estimator}" * bool(estimator)
    flags += " --group_epochs 1" * (estimator in ("em_published", "few_label"))
    flags += " --periods 7" * (estimator == "periods")  # unlike the number of groups in the data
    flags += " --latent_domains 7" * (estimator == "latent")
    if algorithm in ("DIFEX", "MixupGuided", "SDMix", "scDGN"):
        flags += f" --groupby_fields {domain}"
    if dataset == "civilcomments":  # the host then finds a folder with the model's name
        wilds_folders.save_text_backbone(tmp_path / "run" / model, "distilbert")
        flags += " --max_token_length 8"
    reason = reason_to_refuse(dataset, algorithm, estimator)
    before = UNTRAINED * (dataset == "waterbirds")
    run = run_program("run_expt.py", flags, tmp_path / "run", before, status=2 if reason else 0)
    if reason:
        assert reason in run.err
    else:
        assert f"Model: {model}" in run.out
        assert np.isfinite(run.table("train_algo")["objective"]).tolist()[:1] == [True]
