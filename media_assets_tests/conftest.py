import io
import os
import sys
import uuid
from contextlib import nullcontext
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings
from PIL import Image

import media_assets as ma
from media_assets.cli.main import main
from media_assets_tests.support import Calls, Folder, free_port, mock_s3
from media_assets_tests.versioning.project import Project

for name in [name for name in os.environ if name.startswith(("MEDIA_ASSETS_", "AWS_", "DAGSTER_"))]:
    del os.environ[name]
os.environ.update(
    DAGSTER_DISABLE_TELEMETRY="1",
    AWS_EC2_METADATA_DISABLED="true",
    GCSFS_NO_TELEMETRY="true",
    NO_GCE_CHECK="true",
    AWS_ACCESS_KEY_ID="testing",
    AWS_SECRET_ACCESS_KEY="testing",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    # Whichever test first needs S3 starts the server here, so that no client can ever point anywhere else.
    AWS_ENDPOINT_URL=f"http://127.0.0.1:{free_port()}",
)

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _work_in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def s3():
    """An s3fs file system on a server of our own."""
    import s3fs

    with mock_s3(int(os.environ["AWS_ENDPOINT_URL"].rpartition(":")[2])):
        yield s3fs.S3FileSystem(use_listings_cache=False)


@pytest.fixture
def bucket(s3):
    """The URL of an empty bucket."""
    name = f"test-{uuid.uuid4().hex}"
    s3.mkdir(name)
    return f"s3://{name}"


@pytest.fixture
def store(tmp_path, monkeypatch):
    """The default store, on local disk."""
    monkeypatch.setenv("MEDIA_ASSETS_STORE", str(tmp_path / "store"))
    return ma.Store()


@pytest.fixture(params=["local", "s3"])
def any_store(request, tmp_path, monkeypatch):
    """The default store, once on local disk and once on S3."""
    root = tmp_path if request.param == "local" else request.getfixturevalue("bucket")
    monkeypatch.setenv("MEDIA_ASSETS_STORE", f"{root}/store")
    return ma.Store()


@pytest.fixture
def many_machines(monkeypatch):
    """Builds in this process do not wait for each other."""
    monkeypatch.setattr("media_assets.nodes.runner.turn", lambda *_: nullcontext())


@pytest.fixture
def calls(tmp_path):
    return Calls(str(tmp_path / "calls"))


@pytest.fixture
def project(store, monkeypatch):
    yield (project := Project(store, monkeypatch))
    project.forget()


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path / "media")


class Done(NamedTuple):
    code: int
    data: bytes
    err: str

    @property
    def out(self):
        return self.data.decode()


@pytest.fixture
def cli(monkeypatch, capsysbinary):
    """The command's entry point, called in this process to spare each test its start."""
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(*arguments, code=0, stdin=b""):
        monkeypatch.setattr(sys, "argv", ["media-assets", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        capsysbinary.readouterr()
        with pytest.raises(SystemExit) as ended:
            main()
        out, err = capsysbinary.readouterr()
        done = Done(ended.value.code or 0, out, err.decode())
        assert done.code == code, done
        return done

    yield run
    sys.modules.pop("pipeline", None)


@pytest.fixture
def jpeg():
    def draw(colour):
        data = io.BytesIO()
        Image.new("RGB", (64, 48), colour).save(data, "JPEG")
        return data.getvalue()

    return draw
