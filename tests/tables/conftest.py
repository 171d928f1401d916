import pytest

from wgdro_plugin.tables import warn_once


@pytest.fixture(autouse=True)
def fresh_warnings():
    warn_once.cache_clear()
