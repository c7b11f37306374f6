from concurrent.futures import ThreadPoolExecutor

import pytest

import media_assets as ma
from media_assets_tests.compute.ray_cluster import RayCluster


@pytest.fixture(scope="module")
def running_cluster():
    with RayCluster({"num_cpus": 1, "num_gpus": 1}, {"num_cpus": 1}) as cluster:
        yield cluster


@pytest.fixture
def cluster(running_cluster, monkeypatch):
    """Afterwards it has nodes like those that it had before."""
    monkeypatch.setenv("MEDIA_ASSETS_RAY_ADDRESS", running_cluster.address)
    before = list(running_cluster.nodes)
    yield running_cluster
    for node in set(running_cluster.nodes) - set(before):
        running_cluster.kill(node)
    for node in set(before) - set(running_cluster.nodes):
        running_cluster.add(**node.options)


@pytest.fixture
def s3_store(bucket, monkeypatch):
    monkeypatch.setenv("MEDIA_ASSETS_STORE", f"{bucket}/store")
    return ma.Store()


@pytest.fixture
def meanwhile():
    """Runs a function in another thread, and raises its error at the end of the test."""
    started = []
    with ThreadPoolExecutor(1) as thread:
        yield lambda function: started.append(thread.submit(function))
    for each in started:
        each.result()
