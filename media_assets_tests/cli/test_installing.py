"""Installs into environments of their own, outside the checkout. They need the package index."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

import media_assets as ma
from media_assets_tests.orchestration.test_components import DECLARED, write_project
from media_assets_tests.support import REPOSITORY, free_port, wait_until

pytestmark = pytest.mark.long
UV = Path(sys.executable).with_name("uv")


def run(*command, cwd=None):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True, timeout=1200)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def clone(tmp_path):
    """A repository that holds the work tree as it is now."""
    clone = tmp_path / "clone"
    for name in run("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=REPOSITORY).split("\0"):
        if name and os.path.lexists(REPOSITORY / name):
            (clone / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY / name, clone / name, follow_symlinks=False)
    run("git", "init", cwd=clone)
    run("git", "add", ".", cwd=clone)
    run("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-m", "All", cwd=clone)
    return clone


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(*requirements):
        run(UV, "venv", "--python", sys.executable, tmp_path / "env")
        monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "env"))
        monkeypatch.setenv("PATH", str(tmp_path / "env" / "bin"), prepend=os.pathsep)
        run(UV, "pip", "install", *requirements)

    return install


@contextmanager
def serving(*command, cwd):
    with subprocess.Popen(list(map(str, command)), cwd=cwd) as server:
        try:
            yield server
        finally:
            server.terminate()


def has_a_successful_run(port):
    query = "{ runsOrError(filter: {statuses: [SUCCESS]}) { ... on Runs { results { jobName } } } }"
    try:
        answer = httpx.post(f"http://127.0.0.1:{port}/graphql", json={"query": query}, trust_env=False)
    except httpx.TransportError:
        return False
    return "build_all" in json.dumps(answer.json())


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_starts_a_project_and_keeps_it_up_to_date(origin, clone, install, tmp_path):
    if origin == "wheel":
        run(UV, "build", "--out-dir", tmp_path / "dist", clone)  # by way of the source distribution
        (wheel,) = (tmp_path / "dist").glob("*.whl")
        install(wheel)
    else:
        install(f"media-assets @ git+{clone.as_uri()}")
    shutil.rmtree(clone)
    (package,) = tmp_path.glob("env/lib/*/site-packages/media_assets")
    assert (package / "py.typed").exists() and list(package.parent.glob("media_assets-*/licenses/LICENSE"))

    run("media-assets", "init", "mine")
    assert ("git+file" if origin == "git" else ".whl") in Path("mine/requirements.txt").read_text()
    assert "2 in, 2 out" in run("media-assets", "preview", "thumbnails", "-n", 2, "--gallery", "look", cwd="mine")
    port = free_port()
    with serving("media-assets", "up", "--port", port, cwd="mine") as server:
        wait_until(lambda: server.poll() is not None or has_a_successful_run(port), 900)
    store = ma.Store("mine/.media_assets")
    assert len(store.media_set("thumbnails")) == len(store.table("shapes")) == 25


def test_dg_scaffolds_checks_launches_and_serves_the_component(clone, install, tmp_path, monkeypatch):
    install(clone, "dagster-dg-cli")
    project, home = tmp_path / "project", tmp_path / "home"
    write_project(project, DECLARED)
    home.mkdir()
    (home / "dagster.yaml").write_text("telemetry:\n  enabled: false\n")
    (home / "dg.toml").write_text("[cli.telemetry]\nenabled = false\n")
    monkeypatch.setenv("DAGSTER_HOME", str(home))
    monkeypatch.setenv("DG_CLI_CONFIG", str(home / "dg.toml"))
    monkeypatch.setenv("DAGSTER_DG_UPDATE_CHECK_ENABLED", "0")
    monkeypatch.setenv("PYTHONPATH", str(project))

    shutil.rmtree(project / "album/defs/media")
    run("dg", "scaffold", "defs", "media_assets.orchestration.components.MediaPipeline", "media", cwd=project)
    declaration = project / "album/defs/media/defs.yaml"
    assert DECLARED.splitlines()[0] in declaration.read_text()
    declaration.write_text(DECLARED)
    run("dg", "check", "defs", cwd=project)
    run("dg", "launch", "--assets", "*", cwd=project)
    store = ma.Store(project / ".media_assets")
    assert len(store.table("sizes")) == 26
    assert "2 in, 2 out" in run("media-assets", "preview", "small", "-n", 2, "-m", "album.definitions", cwd=project)

    (project / "photos/lakes/sunset.jpg").unlink()
    monkeypatch.setenv("MEDIA_ASSETS_SENSORS", "on")
    port = free_port()
    with serving("dg", "dev", "--host", "127.0.0.1", "--port", port, cwd=project) as server:
        wait_until(lambda: server.poll() is not None or has_a_successful_run(port), 900)
    assert len(store.table("sizes")) == 25
