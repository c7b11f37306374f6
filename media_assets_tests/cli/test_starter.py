"""What `init` writes for other machines."""

import sys
import tomllib
from pathlib import Path

import yaml
from packaging.requirements import Requirement

from media_assets.cli.pipelines import init as starting
from media_assets_tests.support import REPOSITORY


def test_the_requirement_has_the_extras_that_are_installed(monkeypatch):
    for module in (
        "gcsfs",
        "ray",
        "lancedb",
        "psycopg",
        "rapidocr",
        "semantic_text_splitter",
        "transformers",
        "pyarrow",
    ):
        monkeypatch.setitem(sys.modules, module, None)
    starting.init()
    assert Requirement(Path("requirements.txt").read_text().splitlines()[0]).extras == {"av", "delta", "images"}

    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    assert set(starting._EXTRAS) == set(project["optional-dependencies"]) - {"dev", "search"}  # a sum of others


def test_only_the_steps_that_reach_the_store_get_secrets():
    starting.init()
    for file in Path(".github/workflows").iterdir():
        workflow = yaml.safe_load(file.read_text())
        steps = [step for job in workflow["jobs"].values() for step in job.pop("steps")]
        assert "secrets." not in str(workflow)
        assert ["secrets." in str(step) for step in steps] == ["name" in step for step in steps]
