"""summary.json and memberships.npz, beside the host's files."""

from argparse import Namespace

from wgdro_plugin._files import write_json
from wgdro_plugin._settings import Config
from wgdro_plugin.groups._pipeline import Groups, find_groups
from wgdro_plugin.groups._report import estimate_figures
from wgdro_plugin.hosts.domainbed._run import Run
from wgdro_plugin.training._folder import RunFolder
from wgdro_plugin.training._summary import summary_header


def as_labeled(run: Run) -> Groups:
    """The groups of an algorithm that reads them from its environments."""
    given = run.train.observed.one_hot()
    return find_groups(run.train, run.val, run.protocol, supplied=given)


def write_results(run: Run, args: Namespace, groups: Groups, figures: Config) -> None:
    folder = RunFolder(args.output_dir)
    folder.save_groups(groups.estimate, groups.validation, rows=run.draws.train_rows)
    summary = {
        **summary_header(run.config),
        "domainbed": {"args": vars(args), "hparams": run.hparams},
        **estimate_figures(groups.estimate),
        **figures,
    }
    write_json(folder.summary_file, summary)
