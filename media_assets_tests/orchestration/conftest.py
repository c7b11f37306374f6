import dagster as dg
import pytest


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A lasting Dagster instance's folder, which `ma.build` and the commands record their runs in."""
    home = tmp_path / "dagster_home"
    home.mkdir()
    (home / "dagster.yaml").write_text("telemetry:\n  enabled: false\n")
    monkeypatch.setenv("DAGSTER_HOME", str(home))
    return home


@pytest.fixture
def instance():
    with dg.DagsterInstance.ephemeral(settings={"telemetry": {"enabled": False}}) as instance:
        yield instance


@pytest.fixture
def lasting(home):
    """The instance in `home`."""
    with dg.DagsterInstance.from_config(str(home)) as instance:
        yield instance
