"""A grower for boosting's usual case: bins, every feature, and contrast regret or none.

It grows the general grower's trees, and is faster since it needs no sweep by environment.
"""
