import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import ExtraTreesRegressor, GradientBoostingClassifier, RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import trees
from benchmarks.regret_trees.generators import colour, stack
from tests.trees import literal
from tests.trees.tables import problems, shifting

FIGURES = ["gain", "regret", "threshold_regret"]


def literal_figures(X, Y, w, rows, left, feature):
    def least(x):
        cuts = literal.candidates(x[rows])
        everyone = np.ones(rows.sum(), bool)
        return min(literal.loss(cut, everyone, Y[rows], w[rows]) for cut in [*cuts, everyone])

    made, losses = literal.loss(left, rows, Y, w), [least(x) for x in X.T]
    return literal.impurity(Y[rows], w[rows]) - made, made - min(losses), made - losses[feature]


@given(problems(), st.sampled_from([None, 6]), st.sampled_from([1, 4]), st.sampled_from([None, 2]))
def test_the_audit_of_a_scikit_learn_tree_is_the_literal_one(problem, n_leaves, fewest, depth):
    X, y, e, w, is_regression = problem
    model = DecisionTreeRegressor if is_regression else DecisionTreeClassifier
    model = model(max_depth=3, max_leaf_nodes=n_leaves, random_state=0).fit(X, y)
    report = trees.audit(
        model, X, y, e, sample_weight=w, min_samples_environment=fewest, max_depth=depth
    )
    each, overall = report.by_node(by_environment=True), report.by_node()
    reaches, tree = model.decision_path(X).toarray().T > 0, model.tree_
    balanced = w if is_regression else literal.balanced(y, e, w)
    scored = [k for k in set(e) if is_regression or len(set(y[e == k])) > 1]
    is_audited = (tree.feature >= 0) & (tree.compute_node_depths() <= (depth or 3))
    n_found = 0
    for node in np.flatnonzero(is_audited):
        here, left = reaches[node], reaches[tree.children_left[node]]
        groups = {k: here & (e == k) for k in set(e) if (here & (e == k)).sum() >= fewest}
        if not groups:
            continue
        expected = {
            k: literal_figures(X, problem.Y, w, rows, left, tree.feature[node])
            for k, rows in groups.items()
        }
        counted = {k: rows[here] for k, rows in groups.items() if k in scored}
        terms = literal.contrast_terms(left[here], counted, problem.Y[here], balanced[here])
        for k in groups:
            found = each.loc[(0, node, k), [*FIGURES, "contrast_regret"]].to_numpy(float)
            np.testing.assert_allclose(found, [*expected[k], max(0, terms.get(k, 0))], atol=1e-9)
        mean = np.average([*expected.values()], 0, [w[rows].sum() for rows in groups.values()])
        found = overall.loc[(0, node), [*FIGURES, "contrast_regret"]].to_numpy(float)
        np.testing.assert_allclose(found, [*mean, max(0, sum(terms.values()))], atol=1e-9)
        n_found += len(groups)
    assert len(each) == n_found


def test_depth_and_feature_tables_sum_up_the_nodes():
    X, y, e = shifting()
    sites = np.array(["a", "b", "c"])[e]
    report = trees.audit(
        RandomForestClassifier(3, max_depth=3, random_state=0).fit(X, y), X, y, sites
    )
    each, cuts = report.by_node(by_environment=True).xs("b", level=2), report.by_node()
    assert report.by_depth().loc["b", 2] == pytest.approx(each[each.depth == 2].regret.mean())
    on_x1 = cuts[cuts.feature == "x1"]
    assert report.by_feature().loc["x1", "cuts"] == len(on_x1)
    for kind in FIGURES:
        expected = (on_x1[kind] * on_x1.rows / 600).sum() / 3
        assert report.by_feature().loc["x1", kind] == pytest.approx(expected)


@pytest.mark.parametrize(
    "model",
    [
        trees.RegretTreeClassifier(regret_weight=0, max_depth=4),
        trees.RegretForestClassifier(10, regret_weight=0, max_depth=4),
        trees.RegretBoostingClassifier(10, regret_weight=0),
        DecisionTreeClassifier(),
        ExtraTreesRegressor(3),
    ],
    ids=lambda model: type(model).__name__,
)
def test_the_audit_shows_a_shortcut_that_helps_in_every_environment(model):
    X, y, e = stack(colour, (0.1, 0.2), 2000, np.random.default_rng(0))
    frame = pd.DataFrame(X, columns=["a", "b", "noise", "colour"])
    model.set_params(random_state=0).fit(frame, y)
    found = trees.audit(model, frame, y, e).by_feature()
    assert found.index[0] == "colour"
    assert found.loc["colour", "contrast_regret"] > 5 * found.loc["noise", "contrast_regret"]
    assert found.loc["colour", "threshold_regret"] == 0  # a bit has only one cut


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_boosted_trees_are_audited_on_their_own_residuals(n_classes):
    X, y, _ = shifting()
    y = y + (X[:, 2] > 1) * (n_classes != 2)
    model = trees.RegretBoostingClassifier if n_classes else trees.RegretBoostingRegressor
    model = model(4, regret_weight=0, max_bins=None, min_samples_leaf=1).fit(X, y)
    cuts = trees.audit(model, X, y, np.zeros(len(y))).by_node()
    assert cuts["regret"].max() == 0  # on one environment, each cut was the best there was
    assert len(cuts) > 6 * 4 * (3 if n_classes == 3 else 1)


def test_an_oblique_cut_is_audited_along_its_direction():
    X, _, e = shifting()
    y = X[:, 0] + X[:, 2] > 0.3 * e
    model = trees.RegretTreeClassifier(max_depth=1, oblique=True).fit(X, y, environments=e)
    terms = model.tree_.directions[0]
    z = (X[:, terms["feature"]] - terms["centre"]) @ terms["coefficient"]
    left, Y = model.apply(X) == 1, np.eye(2)[y * 1]
    expected = literal_figures(np.column_stack([X, z]), Y, np.ones(600), e == 2, left, 3)
    cut = trees.audit(model, X, y, e).by_node(by_environment=True).loc[0, 0, 2]
    np.testing.assert_allclose(cut[FIGURES].to_numpy(float), expected)
    assert "*x0" in cut["feature"]


def test_text_and_plot_show_each_cut_with_its_regret():
    frame = pd.DataFrame({"$cost$": [0, 1, 2, 3, 0, 1, 2, 3]})
    y, e = list("aabbaaab"), [0, 0, 0, 0, 1, 1, 1, 1]
    model = trees.RegretTreeClassifier(regret_weight=0, max_depth=1).fit(frame, y)
    report = trees.audit(model, frame, y, e)
    assert report.to_text().splitlines() == [
        "$cost$ <= 1.5  [8 rows, regret 0.125, threshold regret 0.125, contrast regret 0]",
        "|  yes: a (100%)  [4 rows]",
        "|  no: b (75%)  [4 rows]",
    ]
    figure = report.plot()
    root = figure.axes[0].texts[0]
    assert "regret 0.125" in root.get_text()
    assert not root.get_parse_math()
    plt.close(figure)


def test_a_tree_without_cuts_has_an_empty_audit():
    X, y, e = shifting()
    model = trees.RegretTreeClassifier(regret="strict").fit(X, y, environments=e)
    report = trees.audit(model, X, y, e)
    assert report.by_node().empty and report.by_depth().empty
    assert report.by_feature()["cuts"].sum() == 0
    assert "600 rows" in report.to_text()
    plt.close(report.plot())
    assert trees.prune(model, X, y, e).get_n_leaves() == 1


def test_what_cannot_be_audited_is_named():
    X, y, e = shifting()
    model = DecisionTreeClassifier().fit(X, y)
    with pytest.raises(ValueError, match="y holds 2, which is not among"):
        trees.audit(model, X, y * 2, e)
    with pytest.raises(ValueError, match="X has 2 features"):
        trees.audit(model, X[:, :2], y, e)
    with pytest.raises(ValueError, match="GradientBoostingClassifier is not"):
        trees.audit(GradientBoostingClassifier(), X, y, e)
    with pytest.raises(NotFittedError):
        trees.audit(trees.RegretTreeClassifier(), X, y, e)
    with pytest.raises(ValueError, match="Did you mean 'contrast_regret'"):
        trees.audit(model, X, y, e).by_depth("contrast")


@pytest.mark.parametrize(
    "model", [DecisionTreeClassifier(), trees.RegretTreeClassifier(regret_weight=0)], ids=str
)
def test_pruning_stops_at_a_stable_cut_unless_it_goes_top_down(model):
    # The root's best cut differs between environments; below it, x1 means the same in both.
    X = np.array([[x0, x1] for x0 in range(8) for x1 in range(2)] * 2)
    e = np.repeat([0, 1], 16)
    y = np.where(X[:, 0] > 5 + e, 2, X[:, 1] * (X[:, 0] < 2))
    before = model.set_params(max_depth=3).fit(X, y).predict_proba(X)
    assert trees.audit(model, X, y, e).by_node().loc[(0, 0), "threshold_regret"] > 0
    assert np.array_equal(trees.prune(model, X, y, e).predict_proba(X), before)
    stump = trees.prune(model, X, y, e, top_down=True)
    assert (stump.get_n_leaves(), stump.get_depth()) == (1, 0)
    np.testing.assert_allclose(stump.predict_proba(X[:1])[0], np.bincount(y) / 32)
    assert np.array_equal(model.predict_proba(X), before)


@pytest.mark.parametrize("top_down", [False, True])
@pytest.mark.parametrize(
    "model",
    [
        RandomForestClassifier(3, max_leaf_nodes=20, random_state=0),
        trees.RegretForestClassifier(3, regret_weight=0, max_depth=5, random_state=0),
    ],
    ids=["scikit-learn", "ours"],
)
def test_pruning_a_forest_keeps_exactly_the_cuts_that_it_should(model, top_down):
    X, y, e = shifting()
    before = trees.audit(model.fit(X, y), X, y, e)
    pruned = trees.prune(model, X, y, e, max_regret=0.03, top_down=top_down)

    def kept(tree, cuts, node=0):
        if tree.children_left[node] < 0:
            return []
        below = kept(tree, cuts, tree.children_left[node])
        below += kept(tree, cuts, tree.children_right[node])
        goes = cuts[node] > 0.03 and (top_down or not below)
        return [] if goes else [tree.threshold[node], *below]

    members = getattr(model, "_trees", None) or [member.tree_ for member in model.estimators_]
    regrets, after = before.by_node()["threshold_regret"], trees.audit(pruned, X, y, e).by_node()
    expected = [t for i, tree in enumerate(members) for t in kept(tree, regrets[i])]
    assert 0 < len(expected) < len(regrets)
    assert sorted(after["threshold"]) == sorted(expected)
    np.testing.assert_allclose(pruned.predict_proba(X).sum(axis=1), 1)
