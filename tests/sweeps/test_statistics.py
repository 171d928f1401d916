import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from sweeps._report._statistics import paired_difference, ranking_point, worst_group_interval

# OoD-Bench's diversity-shift table (Ye et al. 2022), as Haohan Wang's tutorial slides show it:
# PACS, OfficeHome, TerraIncognita, Camelyon17, and the arrows beside them.
ERM = [(81.5, 0.0), (63.3, 0.2), (42.6, 0.9), (94.7, 0.1)]
OOD_BENCH = {
    "RSC": ([82.8, 62.9, 43.6, 94.9], "↑↓↑↑"),
    "MMD": ([81.7, 63.8, 38.3, 94.9], "↑↑↓↑"),
    "SagNet": ([81.6, 62.7, 42.3, 95.0], "↑↓ ↑"),
    "ERM": ([81.5, 63.3, 42.6, 94.7], "    "),
    "IGA": ([80.9, 63.6, 41.3, 95.1], "↓↑↓↑"),
    "CORAL": ([81.6, 63.8, 38.3, 94.2], "↑↑↓↓"),
    "IRM": ([81.1, 63.0, 42.0, 95.0], "↓↓ ↑"),
    "VREx": ([81.8, 63.5, 40.7, 94.1], "↑ ↓↓"),
    "GroupDRO": ([80.4, 63.2, 36.8, 95.2], "↓ ↓↑"),
    "ERDG": ([80.5, 63.0, 41.3, 95.5], "↓↓↓↑"),
    "DANN": ([81.1, 62.9, 39.5, 94.9], "↓↓↓↑"),
    "MTL": ([81.2, 62.9, 38.9, 95.0], "↓↓↓↑"),
    "Mixup": ([79.8, 63.3, 39.8, 94.6], "↓ ↓ "),
    "ANDMask": ([79.5, 62.0, 39.8, 95.3], "↓↓↓↑"),
    "ARM": ([81.0, 63.2, 39.4, 93.5], "↓ ↓↓"),
    "MLDG": ([73.0, 52.4, 27.4, 91.2], "↓↓↓↓"),
}


@pytest.mark.parametrize("unit", [1, 0.01])
def test_ranking_points_are_the_published_arrows(unit):
    for means, arrows in OOD_BENCH.values():
        points = [
            ranking_point(unit * mean, unit * erm, unit * error)
            for mean, (erm, error) in zip(means, ERM, strict=True)
        ]
        assert points == ["↓ ↑".index(arrow) - 1 for arrow in arrows]


@given(st.integers(1, 500), st.floats(0, 1))
def test_one_groups_interval_is_wilsons(count, share):
    right = round(share * count)
    expected = stats.binomtest(right, count).proportion_ci(method="wilson")
    assert worst_group_interval([(right / count, count)]) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("truth", [[0.85] * 4, [0.95, 0.9, 0.7, 0.9], [0.8, 0.9, 0.83, 0.99]])
def test_the_interval_covers_the_worst_groups_accuracy(truth):
    counts = np.array([2000, 2000, 60, 600])
    samples = np.random.default_rng(0).binomial(counts, truth, (1000, 4)) / counts
    ends = np.array([worst_group_interval([*zip(s, counts, strict=True)]) for s in samples])
    assert ((ends[:, 0] <= min(truth)) & (min(truth) <= ends[:, 1])).mean() >= 0.95
    assert (ends[:, 1] - ends[:, 0]).mean() < 0.3


def test_differences_are_paired_by_seed():
    ours, theirs = {"0": 0.9, "1": 0.6, "2": 0.8, "3": 0.1}, {"2": 0.7, "1": 0.55, "0": 0.7}
    mean, half, n = paired_difference(ours, theirs)
    expected = stats.ttest_rel([0.9, 0.6, 0.8], [0.7, 0.55, 0.7]).confidence_interval()
    assert n == 3 and (mean - half, mean + half) == pytest.approx(expected)
    assert paired_difference({"0": 0.5}, theirs) == (pytest.approx(-0.2), None, 1)
    assert paired_difference({"9": 0.5}, theirs) is None
