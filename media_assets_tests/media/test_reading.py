"""How the decoders get at an item's bytes."""

import io
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import media_assets as ma
from media_assets.errors import StoreError, TransientError
from media_assets_tests.media.files import image_item, movie, tone_wav


class Remote(io.BytesIO):
    """An item that offers only what a decoder may use, and fails once `budget` bytes have been read."""

    label = "remote"

    def __init__(self, data, budget, error):
        super().__init__(data)
        self.size, self.budget, self.error = len(data), budget, error

    def open(self):
        return self

    def read(self, size=-1):
        data = super().read(size)
        self.budget -= len(data)
        if self.budget < 0:
            raise self.error
        return data


def noise(side, count):
    return map(Image.fromarray, np.random.default_rng(0).integers(0, 256, (count, side, side, 3), np.uint8))


def large_pdf():
    first, *rest = (image.convert("P") for image in noise(900, 12))
    return image_item(first, "pdf", save_all=True, append_images=rest).read()


LARGE = {
    "pdf": (large_pdf, lambda item: ma.pdf.render(item, max_size=32)),
    "audio": (lambda: tone_wav(200), lambda item: ma.audio.clips(item, 5)),
    "video": (lambda: movie(noise(512, 48), "avi", "rawvideo"), lambda item: ma.video.frames(item, max_size=32)),
}


@pytest.mark.parametrize("kind", LARGE)
def test_large_files_stream_and_a_lost_connection_is_not_their_fault(kind):
    if kind != "pdf":
        pytest.importorskip("av")
    make, decode = LARGE[kind]
    data = make()
    results = decode(Remote(data, len(data) // 2, ConnectionResetError("gone")))
    assert next(results)
    with pytest.raises(ConnectionResetError, match="gone"):
        list(results)


@pytest.mark.parametrize("error", [TransientError("gone"), StoreError("gone"), OSError("gone")])
@pytest.mark.parametrize("side", [100, 2400])
def test_a_failed_fetch_of_an_image_comes_out_as_it_is(error, side):
    data = image_item(Image.new("RGB", (side, side)), "bmp").read()
    with pytest.raises(type(error)) as caught:
        ma.images.thumbnail(Remote(data, len(data) // 2, error))
    assert caught.value is error


def test_without_the_extra_a_call_gives_the_install_command():
    script = """
import sys
sys.modules["av"] = None
import media_assets as ma
print(ma.audio.available(), ma.video.available())
for function in (ma.audio.probe, ma.audio.load, ma.audio.clips, ma.video.thumbnail, ma.video.frames, ma.video.clips):
    try:
        function(ma.Item.from_bytes(b""))
    except ma.MediaAssetsError as error:
        print(type(error).__name__, '[av]' in str(error))
"""
    lines = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    assert lines == ["False False"] + ["MissingExtraError True"] * 6
