"""Files that an earlier release stored, in today's form. No other code knows of such a release.

A reader calls `_steps.upgraded` on what it has just read. The file itself is never rewritten.
Every Python start imports this package, for `_old_modules`, so this file imports nothing.

To change a stored form
    Add a module here, whose `@step(kind)` functions change format 1 of that kind in place (the
    kinds are in `_steps.py`), and a test on a fixture that the release itself made.
To add a setting
    Nothing: two commands are compared on the settings that either of them names. If older runs
    did not behave as its default does, put the value that does as they did in `_settings.LACKED`.
To change a default
    Put the old one in `_settings.OLD_DEFAULTS`. A stored run keeps the defaults that it began with.
To change what a method computes
    Raise `revision` on its class (an algorithm, group estimator or noise), or its entry of
    `_REVISIONS` in training/_identity.py (a model, or the way that texts or images are read).
    Finished runs stay complete, unfinished ones are not continued, and no sweep mixes the two.
To change what a pickle holds
    Private modules and classes may be renamed freely. A pickle holds attribute and field names,
    so a renamed one needs a line in `_pickles.py`. See also `wgdro_plugin/pickles.py`.
"""
