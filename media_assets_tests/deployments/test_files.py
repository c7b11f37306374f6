"""What can be told from the deployments' files alone."""

import os
import re
import shutil
import subprocess

import pytest
import yaml
from pydantic.alias_generators import to_snake

from media_assets_tests.support import REPOSITORY

DEPLOYMENTS = REPOSITORY / "deployments"
SECRETS = ("POSTGRES_PASSWORD", "S3_ACCESS_KEY", "S3_SECRET_KEY")


def load(name):
    return yaml.safe_load((DEPLOYMENTS / name).read_text())


def test_compose_publishes_on_loopback_only_and_has_no_default_password():
    services = load("compose/compose.yaml")["services"].values()
    assert {port.partition(":")[0] for each in services for port in each.get("ports", ())} == {"127.0.0.1"}
    secrets = {value for each in services for name, value in each["environment"].items() if re.search("PASS|KEY", name)}
    assert sorted(re.fullmatch(r"\$\{(\w+):\?.*\}", value)[1] for value in secrets) == list(SECRETS)


@pytest.mark.parametrize("folder", ["compose", "kubernetes"])
def test_the_image_does_not_run_as_root_and_its_requirements_are_pinned(folder):
    assert re.findall(r"^USER (.*)", (DEPLOYMENTS / folder / "Dockerfile").read_text(), re.MULTILINE)[-1] == "10001"
    pinned = re.findall(r"^([\w-]+)==", (DEPLOYMENTS / "compose/constraints.txt").read_text(), re.MULTILINE)
    required = re.findall(r"^[\w-]+", (DEPLOYMENTS / folder / "requirements.txt").read_text(), re.MULTILINE)
    assert required and set(required) <= set(pinned)


@pytest.mark.parametrize("file", ["local/dagster.yaml", "compose/dagster.yaml", "kubernetes/values.yaml"])
def test_telemetry_is_off(file):
    assert load(file)["telemetry"] == {"enabled": False}


def test_the_chart_queues_runs_as_the_compose_deployment_does():
    chart = load("kubernetes/values.yaml")["concurrency"]
    assert chart.pop("enabled")
    spelt = {part: {to_snake(name): value for name, value in settings.items()} for part, settings in chart.items()}
    assert spelt == load("compose/dagster.yaml")["concurrency"]


def test_the_runs_and_the_ray_cluster_share_an_image_an_address_and_a_token():
    (code,) = load("kubernetes/values.yaml")["dagster-user-deployments"]["deployments"]
    ray = load("kubernetes/ray-cluster.yaml")
    groups = [ray["spec"]["headGroupSpec"], *ray["spec"]["workerGroupSpecs"]]
    images = {each["image"] for group in groups for each in group["template"]["spec"]["containers"]}
    assert images == {"{repository}:{tag}".format(**code["image"])}
    address = f"ray://{ray['metadata']['name']}-head-svc:10001"
    assert {"name": "MEDIA_ASSETS_RAY_ADDRESS", "value": address} in code["env"]
    token = {"secretKeyRef": {"name": ray["metadata"]["name"], "key": "auth_token"}}
    assert {"name": "RAY_AUTH_TOKEN", "valueFrom": token} in code["env"]
    assert f"\nray=={ray['spec']['rayVersion']}\n" in (DEPLOYMENTS / "compose/constraints.txt").read_text()


@pytest.mark.cluster
@pytest.mark.skipif(not shutil.which("docker-compose"), reason="docker-compose is not on PATH")
def test_docker_compose_accepts_the_file_only_with_the_secrets():
    def config(**secrets):
        check = ["docker-compose", "--env-file", os.devnull, "-f", DEPLOYMENTS / "compose/compose.yaml", "config", "-q"]
        return subprocess.run(check, env={"PATH": os.environ["PATH"], **secrets}, capture_output=True, text=True)

    assert config(**dict.fromkeys(SECRETS, "x")).returncode == 0
    assert "put it in .env" in config().stderr
