import pytest

from media_assets_tests.store.s3_proxy import s3_proxy


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """The folder under which datasets keep what they read from S3."""
    for variable in "HOME", "XDG_CACHE_HOME":
        monkeypatch.setenv(variable, str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def proxy(s3):
    with s3_proxy() as server:
        yield server
