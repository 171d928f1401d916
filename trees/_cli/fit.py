"""`python -m trees fit`."""

import warnings
from dataclasses import dataclass, replace

from trees._cli.problem import Learning, read_problem
from trees._storage import write_model
from wgdro_plugin._overwriting import check_file, is_tree_model
from wgdro_plugin._settings import Config, typed


@dataclass(frozen=True)
class Options:
    output: str
    model: str


def run(config: Config) -> None:
    given, learning = typed(Options, config), typed(Learning, config)
    check_file(given.output, is_tree_model, "python -m trees fit")
    problem = read_problem(config)
    if problem.environments is None and learning.regret_weight != 0:
        warnings.warn(
            "without --environment there is no regret: this is an ordinary model", stacklevel=1
        )
        learning = replace(learning, regret_weight=0)
    model = learning.model(given.model, problem.is_regression)
    model._fit(problem.X, problem.y, problem.environments, problem.subjects)
    table = {
        "encoder": problem.encoder.to_json(),
        "unused": problem.unused,
        "reading": problem.reading,
    }
    write_model(model, given.output, table)
    rounds = f", in {model.n_estimators_:,} rounds" if learning.early_stopping else ""
    print(
        f"Wrote {given.output}: a {type(model).__name__} with regret weight "
        f"{model.regret_weight_:g}, from {len(problem.y):,} rows and "
        f"{model.n_features_in_:,} features{rounds}"
    )
