"""`python -m trees fit`."""

import warnings

from trees._cli.problem import check_output, read_problem, regret_model
from trees._storage import write_model
from wgdro_plugin._settings import Config


def run(config: Config) -> None:
    check_output(config["output"], config["file"])
    problem = read_problem(config)
    if problem.environments is None and config["regret_weight"] != 0:
        warnings.warn(
            "without --environment there is no regret: this is an ordinary model", stacklevel=1
        )
        config = config | {"regret_weight": 0}
    model = regret_model(config["model"], problem.is_regression, config)
    model.fit(problem.X, problem.y, environments=problem.environments)
    table = {
        "encoder": problem.encoder.to_json(),
        "unused": problem.unused,
        "reading": problem.reading,
    }
    write_model(model, config["output"], table)
    rounds = f", in {model.n_estimators_:,} rounds" if config.get("early_stopping") else ""
    print(
        f"Wrote {config['output']}: a {type(model).__name__} with regret weight "
        f"{model.regret_weight_:g}, from {len(problem.y):,} rows and "
        f"{model.n_features_in_:,} features{rounds}"
    )
