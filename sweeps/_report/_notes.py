"""The marks of a table's rows and cells, and the notes that explain them."""

from collections import Counter
from collections.abc import Iterable

from sweeps._report._comparison import Cell, Comparison
from sweeps._roles import spelled
from wgdro_plugin._render import printable
from wgdro_plugin.groups._by_group import DENOISED_GROUPS, FEWEST_ROWS, KEPT_GROUPS

_MOST_RUNS_NAMED = 10
_UNVERIFIED = {
    KEPT_GROUPS: "Where a run kept the labels, its figures and intervals are as labelled.",
    DENOISED_GROUPS: "Where a run changed the labels, its group figures are a denoised estimate, "
    "and the worst has an interval only if the run's report gives one.",
}


def marks(*cells: Cell) -> str:
    estimated = any(run.is_estimate for c in cells for run in c.chosen.values())
    return "†" * estimated + "*" * any(not cell.is_complete for cell in cells)


def row_start(comparisons: list[Comparison], row: str) -> list[str]:
    """The method, and the rule that selected its models."""
    runs = [run for comparison in comparisons for run in comparison.chosen_in(row)]
    rules = dict.fromkeys(run.selection["rule"] for run in runs)
    signs = "‡" * any(run.fits_on_validation for run in runs) + "§" * any(r.is_oracle for r in runs)
    return [comparisons[0].shown(row) + signs, "/".join(rules) or "-"]


def notes(comparisons: list[Comparison]) -> list[str]:
    runs = [run for comparison in comparisons for run in comparison.runs]
    done = [run for run in runs if run.state == "done"]
    plain_last = sorted(done, key=lambda run: not run.fits_on_validation)  # DFR's words add to them
    rules = {run.selection["rule"]: run.selection["description"] for run in plain_last}
    seeds = sorted({run.seed for run in runs}, key=lambda seed: (len(seed), seed))
    found = [f"Seeds: {', '.join(seeds)}." + " One seed gives no spread." * (len(seeds) == 1)]
    found += [f"Selection {rule}: {words}." for rule, words in sorted(rules.items())]
    if tuned := _tuned_names(cell for c in comparisons for cell in c.cells.values()):
        found.append(f"Chosen by that rule, for each seed: {', '.join(tuned)} (see runs.csv).")
    if kinds := {run.groups_are for run in done if run.is_estimate}:
        words = " ".join(_UNVERIFIED[kind] for kind in sorted(kinds))
        found.append(f"† The true test groups are unknown. {words}")
    elif any(run.groups("test") and not run.is_held_out for run in done):
        found.append("Test groups are the true ones.")
    if any(group.get("too_small") for run in done for group in run.groups("test")):
        found.append(f"Test groups of under {FEWEST_ROWS} rows do not count as the worst group.")
    if any(run.fits_on_validation for run in done):
        found.append("‡ Fits on validation data.")
    if any(run.is_oracle for run in done):
        found.append("§ An oracle: it selects on the true validation groups, which a user lacks.")
    if len(versions := sorted({run.version for run in done} - {""})) > 1:
        found.append(printable(f"The runs come from several releases: {', '.join(versions)}."))
    if len(done) == len(runs):
        return [*found, f"All {len(runs)} runs finished." if len(runs) > 1 else "The run finished."]
    found.append("* Some runs of this cell are missing or failed; n counts the seeds that it has.")
    for state, count in Counter(run.state for run in runs if run.state != "done").items():
        names = [run.path.name for run in runs if run.state == state][:_MOST_RUNS_NAMED]
        more = ", and more in runs.csv" if count > len(names) else ""
        found.append(printable(f"{count} of {len(runs)} runs {state}: {', '.join(names)}{more}."))
    return found


def _tuned_names(cells: Iterable[Cell]) -> list[str]:
    names = {
        name: None
        for cell in cells
        for run in cell.runs
        for name, value in run.settings["tuned"].items()
        if spelled(value) != spelled(cell.runs[0].settings["tuned"].get(name))
    }
    return list(names)
