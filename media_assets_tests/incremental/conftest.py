import pytest

from media_assets_tests.incremental.probe import Probe


@pytest.fixture
def probe():
    return Probe()
