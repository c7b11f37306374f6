import io
import sys
from typing import NamedTuple

import pytest
from PIL import Image

from media_assets.cli.main import main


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
