"""Evidence as people really pass it gives the clean result, or a message."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_validate

from tests.synthetic import flipped, shortcut
from wgdro_plugin import WeightedGroupDROClassifier, estimate_groups, worst_group_scorer

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
N = 300
X, Y, VALUE = shortcut(N, agreement=0.5)
VOTES = pd.DataFrame({name: flipped(VALUE, 0.2, i) for i, name in enumerate(["ann", "bo"], 5)})
COLUMN, FEW = flipped(VALUE, 0.2, 9), np.arange(N) < 60
P = 0.2 + 0.6 * flipped(VALUE, 0.2, 10)


def memberships(*attributes, x=X, **evidence):
    return estimate_groups(x, Y, *attributes, random_state=0, **evidence).memberships


@pytest.mark.parametrize(
    ("evidence", "message"),
    [
        ({"votes": VOTES.mask(np.c_[FEW, ~FEW], -1)}, "'ann' holds -1"),
        ({"checked": np.where(FEW, VALUE, -1)}, "'checked' holds -1"),
        ({"checked": FEW}, "verified values themselves"),
        ({"checked": {3: 1, 5: 0}}, "an entry for every row"),
        ({"known": np.where(FEW & (VALUE == 1), "yes", None)}, "'known' has 'yes', where"),
        ({"votes": {"no": 3 * (1 - VALUE), "yes": 3 * VALUE}}, "as counts of each value do"),
        ({"proxy": P}, "which value it is the probability of"),
        ({"votes": {"ann": VALUE, "bo": VALUE[:9]}}, "'bo' has 9 rows"),
        ({"votes": {"ann": VOTES["ann"], "bo": VOTES["bo"][::-1]}}, "differ in their order"),
        ({"x": pd.DataFrame(X).add_prefix("x").join(VOTES), "votes": VOTES}, "'ann' is both in X"),
    ],
)
def test_what_would_be_misread_is_refused(evidence, message):
    with pytest.raises(ValueError, match=message):
        memberships(COLUMN, **evidence)


def test_minus_one_may_be_a_value():
    assert memberships(votes=2 * VOTES - 1) == pytest.approx(memberships(votes=VOTES))


def test_votes_may_be_a_list_or_a_dictionary_for_each_row():
    usual = memberships(votes=VOTES.assign(bo=VOTES["bo"].mask(FEW)))
    rows = [list(row[: 2 - few]) for row, few in zip(VOTES.to_numpy(), FEW, strict=True)]
    assert memberships(votes=rows) == pytest.approx(usual)
    records = [dict(zip(VOTES, row, strict=False)) for row in rows]
    assert memberships(votes=records) == pytest.approx(usual)


def test_a_proxys_name_may_end_in_prob():
    assert memberships(COLUMN, proxy={"1_prob": P}) == pytest.approx(
        memberships(COLUMN, proxy={1: P})
    )


def test_a_fold_may_have_no_checked_row():
    with pytest.warns(UserWarning, match="'checked' has no label in these rows"):
        assert memberships(COLUMN, checked=[None] * N) == pytest.approx(memberships(COLUMN))
    with pytest.raises(ValueError, match="'checked' has no label at all"):
        memberships(checked=[None] * N)


def test_a_fit_refuses_evidence_that_it_would_misread_or_ignore():
    model, words = WeightedGroupDROClassifier(), np.array(["north", "south"])[VALUE]
    with pytest.raises(ValueError, match="attributes_val has 'north', 'south', where"):
        model.fit(X, Y, votes=VOTES, X_val=X + 1, y_val=Y, attributes_val=words)
    with pytest.raises(ValueError, match="Leave out votes"):
        model.fit(X, Y, votes=VOTES, memberships=np.eye(2)[VALUE])


@pytest.mark.parametrize("denoise", [True, False])
def test_a_search_can_be_scored_by_votes(denoise):
    def scores(**params):
        scoring = worst_group_scorer(denoise=denoise)
        found = cross_validate(LogisticRegression(), X, Y, cv=2, scoring=scoring, params=params)
        return found["test_score"]

    with sklearn.config_context(enable_metadata_routing=True):
        by_votes = scores(votes=np.c_[VALUE, VALUE])
        assert by_votes == pytest.approx(scores(attributes=VALUE), abs=0.03)
