"""`python -m sweeps`. Its --help imports nothing heavy."""

import sys
from pathlib import Path

from sweeps._report._options import FORMAT, REPORT_FLAGS
from sweeps._sweep_file import preset_names
from wgdro_plugin._flags import Parser, dispatch
from wgdro_plugin._settings import Condition, Setting, resolve, typed

_PROGRAM = "python -m sweeps"
_LAUNCHER = Setting("launcher", str, "local", "where the runs go", choices=("local", "slurm"))
_LOCAL = Condition("to the local launcher", lambda flags: _LAUNCHER.of(flags) == "local")
_SLURM = Condition("with --launcher slurm", lambda flags: _LAUNCHER.of(flags) == "slurm")
_NO_WAIT = Setting("no_wait", bool, False, "submit to Slurm and return", only=_SLURM)
_WAITING = Condition("without --no_wait", lambda flags: not _NO_WAIT.of(flags))
_LAUNCH_FLAGS = (
    _LAUNCHER,
    Setting("dry_run", bool, False, "check the sweep and list its runs"),
    _NO_WAIT,
    Setting("retries", int, 1, "more tries of a run that crashed", within="[0, 99]", only=_WAITING),
    Setting(
        "workers",
        int,
        None,
        "runs at once (default: one per GPU, else as many as the cores allow)",
        within="[1, 1024]",
        only=_LOCAL,
    ),
    Setting(
        "threads",
        int,
        None,
        "of a fine-tuning run (default: 4 or the cores there are, kept from the first launch)",
        within="[1, 1024]",
    ),
)


def main(arguments: list[str] | None = None) -> int:
    commands = {"launch": _launch, "status": _status, "report": _report}
    purposes = {name: str(command.__doc__) for name, command in commands.items()}
    arguments = sys.argv[1:] if arguments is None else arguments
    return dispatch(_PROGRAM, purposes, lambda name, rest: commands[name](rest), arguments)


def _launch(arguments: list[str]) -> int:
    """Run what a sweep's folder still lacks, then report."""
    epilog = "A flag of `wgdro train`, such as --data, replaces that setting in the sweep."
    parser = Parser("launch", _launch.__doc__, _PROGRAM, epilog=epilog)
    parser.add_argument("sweep", help=f"a TOML file, or a preset: {', '.join(preset_names())}")
    parser.add_argument("--output_dir", required=True, help="the sweep's folder")
    parser.add_settings(_LAUNCH_FLAGS)
    if parser.parse_known_args(arguments)[1]:
        from wgdro_plugin.training._config import all_settings

        parser.add_settings(all_settings().values())
    given = parser.given(arguments)
    own = resolve(_LAUNCH_FLAGS, {s.name: given.pop(s.name, None) for s in _LAUNCH_FLAGS})

    from sweeps._launch import Launch, LaunchOptions

    options = typed(LaunchOptions, own)
    launch = Launch.of(given.pop("sweep"), given.pop("output_dir"), options, given)
    if options.dry_run:
        launch.describe()
        return 0
    failed = launch.start()
    if not options.no_wait and failed < len(launch.plan.runs):
        from sweeps._report._write import write_report

        write_report(launch.folder.path, launch.folder.path, {}, "terminal")
    if failed:
        print(f"sweeps: error: failed runs: {failed}. A new launch retries them", file=sys.stderr)
    return 1 if failed else 0


def _status(arguments: list[str]) -> None:
    """List the runs that are not done, or print a run's log."""
    parser = Parser("status", _status.__doc__, _PROGRAM)
    parser.add_argument("folder", help="the output_dir of a launch")
    parser.add_argument("--log", metavar="RUN", help="print this run's log")
    given = parser.given(arguments)

    from sweeps._folder import SweepFolder
    from sweeps._status import print_log, print_status

    folder = SweepFolder(given["folder"])
    print_log(folder, given["log"]) if "log" in given else print_status(folder)


def _report(arguments: list[str]) -> None:
    """Print the tables, and write report.html, .md, .tex, .csv and the figures."""
    parser = Parser("report", _report.__doc__, _PROGRAM)
    parser.add_argument("folder", help="of a sweep, of DomainBed's runs, or of `wgdro train` runs")
    parser.add_argument("--output_dir", help="where the files go (default: that folder)")
    parser.add_settings((FORMAT, *REPORT_FLAGS))
    given = parser.given(arguments)
    flags = {s.name: s.parse(given[s.name]) for s in REPORT_FLAGS if s.name in given}
    shown = FORMAT.of(resolve([FORMAT], given))

    from sweeps._report._write import write_report

    write_report(
        Path(given["folder"]), Path(given.get("output_dir", given["folder"])), flags, shown
    )
