import socket
from fractions import Fraction

import pytest
from PIL import Image

import media_assets as ma
from media_assets_tests.media.files import (
    BLUE,
    GREEN,
    RED,
    WHITE,
    corners,
    counting_frames,
    frame_number,
    movie,
    opened,
    quadrants,
)

av = pytest.importorskip("av")

KINDS = [
    ("mp4", "libx264", "aac"),
    ("webm", "libvpx", "libopus"),
    ("matroska", "libx264", "flac"),
    ("mpegts", "libx264", "aac"),
    ("avi", "mpeg4", "pcm_s16le"),
]


@pytest.fixture(scope="module", params=KINDS, ids=lambda kind: kind[0])
def counting(request):
    """30 seconds at 5 frames a second, with a key frame every 2 seconds."""
    format, codec, sound = request.param
    return ma.Item.from_bytes(movie(counting_frames(150), format, codec, sound=sound))


def test_probe(counting):
    info = ma.video.probe(counting)
    assert counting.mime in ma.video.MIME_TYPES
    assert (info.width, info.height, info.fps, info.has_audio) == (64, 32, 5, True)
    assert info.duration_s == pytest.approx(30, abs=0.3)


@pytest.mark.parametrize("tenths", [1, 10, 25, 73, 150, 1000])
def test_frames_are_those_on_screen(counting, tenths):
    found = [(round(time_s * 10), frame_number(image)) for time_s, image in ma.video.frames(counting, tenths / 10)]
    assert found == [(time, time // 2) for time in range(0, 300, tenths)]


def test_poster(counting):
    assert [frame_number(ma.video.poster(counting, at_s)) for at_s in (0, 21.5, 29.9)] == [0, 107, 149]
    assert frame_number(opened(ma.video.thumbnail(counting))) == 15
    with pytest.raises(ma.MediaAssetsError, match="ends before at_s=99"):
        ma.video.poster(counting, 99)


def test_clips_start_at_key_frames_and_lose_nothing(counting):
    clips = list(ma.video.clips(counting, 7))
    items = [ma.Item.from_bytes(clip.data) for clip in clips]
    assert [clip[:2] for clip in clips] == [(0, 8), (8, 6), (14, 8), (22, 6), (28, 2)]
    assert [frame_number(f.image) for item in items for f in ma.video.frames(item, 0.2)] == list(range(150))
    assert [len(ma.audio.load(item, 8000)) / 8000 for item in items] == pytest.approx([8, 6, 8, 6, 2], abs=0.2)
    assert clips == list(ma.video.clips(counting, 7))


@pytest.mark.parametrize(
    ("degrees", "mirrored", "size", "expected"),
    [
        (90, False, (32, 64), [GREEN, WHITE, RED, BLUE]),
        (-90, False, (32, 64), [BLUE, RED, WHITE, GREEN]),
        (180, False, (64, 32), [WHITE, BLUE, GREEN, RED]),
        (0, True, (64, 32), [GREEN, RED, WHITE, BLUE]),
        (90, True, (32, 64), [WHITE, GREEN, BLUE, RED]),
    ],
)
def test_rotation_is_honoured_and_survives_cutting(degrees, mirrored, size, expected):
    data = movie([quadrants()] * 3, prepare=lambda stream: stream.set_display_rotation(degrees, hflip=mirrored))
    [clip] = ma.video.clips(ma.Item.from_bytes(data))
    for item in map(ma.Item.from_bytes, (data, clip.data)):
        assert ma.video.probe(item)[:2] == ma.video.poster(item).size == size
        assert corners(ma.video.poster(item, max_size=32)) == expected


def test_wide_pixels_are_made_square():
    data = movie([quadrants()], prepare=lambda s: setattr(s.codec_context, "sample_aspect_ratio", Fraction(2)))
    item = ma.Item.from_bytes(data)
    assert ma.video.probe(item)[:2] == ma.video.poster(item).size == (128, 32)


def test_the_stated_colour_matrix_is_used():
    def as_bt709(stream):
        stream.codec_context.colorspace = 1

    # The encoder is fed BT.601 values for pure green, which mean a darker green under BT.709.
    green = [Image.new("RGB", (64, 32), GREEN)]
    plain, tagged = (ma.video.poster(ma.Item.from_bytes(movie(green, prepare=p))) for p in (None, as_bt709))
    assert plain.getpixel((9, 9)) == pytest.approx(GREEN, abs=3)
    assert tagged.getpixel((9, 9)) == pytest.approx((0, 216, 0), abs=3)


@pytest.mark.parametrize("format", ["mp4", "matroska"])
def test_a_truncated_video_is_refused(format):
    data = movie(counting_frames(100), format)
    with pytest.raises(ma.DecodeError, match=r"'cut' as video.*truncated or corrupt"):
        list(ma.video.frames(ma.Item.from_bytes(data[: len(data) * 2 // 3], "cut")))


def test_playlists_are_not_followed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other.ts").write_bytes(movie(counting_frames(5), "mpegts"))
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        hls = "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n"
        url = f"http://127.0.0.1:{server.getsockname()[1]}/other.ts"
        for playlist in ("ffconcat version 1.0\nfile other.ts\n", hls.format("other.ts"), hls.format(url)):
            with pytest.raises(ma.DecodeError):
                ma.video.probe(ma.Item.from_bytes(playlist.encode(), "list.m3u8"))
        with pytest.raises(BlockingIOError):
            server.accept()
