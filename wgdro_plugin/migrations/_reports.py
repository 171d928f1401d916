"""A report of format 1 gave intervals on any basis, and knew no baseline. It keeps its figures."""

from pathlib import Path

from wgdro_plugin.migrations._steps import Content, step

_LACKED = {
    "checked_rows": 0,
    "subjects": None,
    "attribute": "",
    "baseline": None,
    "against_baseline": None,
    "against_baseline_as_labeled": None,
}


def _basis(interval: object) -> str:
    """From that of the noise rate. A stated rate has none."""
    return "unknown" if isinstance(interval, list | tuple) and not interval[0] else "denoised"


@step("summary")
def name_the_basis(summary: Content, path: Path) -> None:
    if report := summary.get("report"):
        noise = report["noise"]
        basis = _basis(noise["estimated_noise_rate_interval"]) if noise else "given"
        report |= {"basis": basis, **_LACKED}


@step("pickle")
def name_the_basis_of_a_pickle(pickled: Content, path: Path) -> None:
    state = pickled["state"]
    if "worst_group_interval" in state and state.get("estimate") is not None:
        state["basis"] = _basis(state["estimate"].noise_rate_interval)
