import pytest

from media_assets_tests.transforms.probe import Probe


@pytest.fixture
def probe():
    return Probe()
