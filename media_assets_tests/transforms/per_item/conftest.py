"""Every test here runs on the local pool, and under the marker `cluster` on Ray too."""

import itertools

import pytest

import media_assets as ma
from media_assets.compute.pool import available_cores
from media_assets_tests.compute.ray_cluster import RayCluster
from media_assets_tests.sources.places import BucketPlace, LocalPlace

_NODES = ({"num_cpus": 1}, {"num_cpus": 1})
_A_NODE_IS_LOST_EVERY = 5
_KILLS = pytest.StashKey[int]()


@pytest.fixture(scope="package")
def ray_cluster(request):
    """The cluster, and for each test whether it is to lose a node."""
    with RayCluster(*_NODES) as cluster:
        yield cluster, (number % _A_NODE_IS_LOST_EVERY == 1 for number in itertools.count())
        request.config.stash[_KILLS] = cluster.kills


@pytest.fixture(autouse=True, params=["pool", pytest.param("ray", marks=pytest.mark.cluster)])
def on_ray(request, monkeypatch):
    if request.param == "pool":
        yield False
        return
    cluster, losses = request.getfixturevalue("ray_cluster")
    monkeypatch.setenv("MEDIA_ASSETS_RAY_ADDRESS", cluster.address)
    monkeypatch.setenv("MEDIA_ASSETS_RAY_ENV", "AWS_CONFIG_FILE,AWS_SHARED_CREDENTIALS_FILE")
    if next(losses):
        with cluster.losing_a_node():
            yield True
    else:
        yield True


@pytest.fixture
def cores(on_ray):
    return sum(node["num_cpus"] for node in _NODES) if on_ray else available_cores()


@pytest.fixture
def root(request, on_ray, tmp_path):
    """A place that workers can reach."""
    return request.getfixturevalue("bucket") if on_ray else str(tmp_path)


@pytest.fixture
def store(root, monkeypatch):
    monkeypatch.setenv("MEDIA_ASSETS_STORE", f"{root}/store")
    return ma.Store()


@pytest.fixture
def reachable_folder(request, on_ray, root, tmp_path):
    """For a source with copy=False."""
    return BucketPlace(request.getfixturevalue("s3"), f"{root}/media") if on_ray else LocalPlace(tmp_path / "media")


def pytest_terminal_summary(terminalreporter, config):
    if _KILLS in config.stash:
        terminalreporter.write_line(f"{config.stash[_KILLS]} Ray nodes were killed during builds.")


def pytest_collection_modifyitems(items):
    """A cluster refuses a local store."""

    def is_refused(item):
        given = item.callspec.params if hasattr(item, "callspec") else {}
        return (given.get("on_ray"), given.get("any_store")) == ("ray", "local")

    items[:] = itertools.filterfalse(is_refused, items)
