"""Find a shortcut with the audit and the default fit, then fit a model that does without it."""

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier

import trees

random = np.random.default_rng(0)


def hospital(name, scanner_agrees, n=8000):
    """Two tests tell illness three times in four. The choice of scanner is a local habit."""
    table = pd.DataFrame(random.normal(size=(n, 3)), columns=["blood", "pulse", "height"])
    ill = (table["blood"] + table["pulse"] > 0) ^ (random.random(n) < 0.25)
    return table.assign(scanner=ill ^ (random.random(n) > scanner_agrees), ill=ill, hospital=name)


known, new = pd.concat([hospital("north", 0.9), hospital("south", 0.8)]), hospital("west", 0.1)
features = ["blood", "pulse", "height", "scanner"]
X, y, hospitals = known[features], known["ill"], known["hospital"]

plain = DecisionTreeClassifier(max_depth=3, random_state=0).fit(X, y)
report = trees.audit(plain, X, y, hospitals)
print(report)
report.plot().savefig("trees_audit.png", dpi=90)

# The default fit warns of the scanner. With two hospitals it cannot choose a weight, and says so.
default = trees.RegretBoostingClassifier().fit(X, y, environments=hospitals)
print("Unstable:", default.unstable_features_)

model = trees.RegretBoostingClassifier(regret_weight=100).fit(X, y, environments=hospitals)
trees.save(model, "model.npz")
for name, fitted in (("plain tree", plain), ("regret boosting", trees.load("model.npz"))):
    print(f"{name}: {fitted.score(new[features], new['ill']):.2f} at the new hospital")
