"""Private: the ways to get memberships. Each module here is imported, and registers its own.

`--help` reads their settings, so they import what is heavy only when they run.
"""

ELSEWHERE = ("wgdro_plugin.discovery._estimators",)
