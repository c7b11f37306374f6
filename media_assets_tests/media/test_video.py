import io
import socket
import struct
from bisect import bisect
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


@pytest.mark.parametrize(("size", "expected"), [((1280, 720), (0, 216, 0)), ((720, 576), GREEN)])
def test_hd_that_states_no_matrix_is_bt709(size, expected):
    item = ma.Item.from_bytes(movie([Image.new("RGB", size, GREEN)]))
    assert ma.video.poster(item).getpixel((9, 9)) == pytest.approx(expected, abs=3)


@pytest.mark.parametrize(("transfer", "white"), [(16, 148), (18, 191)], ids=["PQ", "HLG"])
def test_hdr_is_tone_mapped(transfer, white):
    def as_hdr(stream):
        stream.codec_context.color_primaries, stream.codec_context.color_trc = 9, transfer

    paper, lamp = (Image.new("RGB", (64, 32), (level,) * 3) for level in (white, white + 30))
    frames = ma.video.frames(ma.Item.from_bytes(movie([paper, lamp], prepare=as_hdr)), 0.2)
    paper, lamp = (frame.image.getpixel((9, 9))[1] for frame in frames)
    assert 215 < paper < lamp < 255


def test_a_phones_own_date_outranks_that_of_the_export():
    buffer = io.BytesIO()
    with av.open(buffer, "w", "mov", container_options={"movflags": "use_metadata_tags"}) as output:
        output.metadata["creation_time"] = "2024-01-01T00:00:00Z"
        output.metadata["com.apple.quicktime.creationdate"] = "2020-06-01T14:00:00+0200"
        stream = output.add_stream("mpeg4", 5, width=64, height=32)
        output.mux(stream.encode(av.VideoFrame(64, 32)) + stream.encode(None))
    assert str(ma.video.probe(ma.Item.from_bytes(buffer.getvalue())).created_at) == "2020-06-01 12:00:00+00:00"


@pytest.mark.parametrize(
    ("format", "codec", "sound", "extension"),
    [
        ("asf", "wmv2", "adpcm_ms", ".wmv"),
        ("flv", "flv", "nellymoser", ".flv"),
        ("avi", "msmpeg4v2", "adpcm_ms", ".avi"),
        ("3gp", "h263", "aac", ".3gp"),
        ("mov", "libx264", "pcm_s16le", ".mov"),
    ],
)
def test_what_mp4_cannot_hold_is_cut_with_its_sound(format, codec, sound, extension):
    item = ma.Item.from_bytes(movie([quadrants((128, 96))] * 20, format, codec, sound=sound))
    clips = list(ma.video.clips(item, 2))
    items = [ma.Item.from_bytes(clip.data) for clip in clips]
    assert [clip.extension for clip in clips] == [extension] * 2
    assert [corners(ma.video.poster(each)) for each in items] == [[RED, GREEN, BLUE, WHITE]] * 2
    assert sum(len(ma.audio.load(each, 1000)) for each in items) == pytest.approx(4000, abs=400)


def test_amr_with_several_frames_in_a_packet_is_cut():
    buffer = io.BytesIO()
    with av.open(io.BytesIO(b"#!AMR\n" + (b"\x3c" + bytes(31)) * 50)) as sound, av.open(buffer, "w", "3gp") as output:
        video = output.add_stream("h263", 5, width=128, height=96)
        audio = output.add_stream_from_template(sound.streams[0], opaque=True)
        output.mux(video.encode(av.VideoFrame(128, 96)) + video.encode(None))
        for packet in list(sound.demux())[:50]:
            packet.stream = audio
            output.mux(packet)
    # FFmpeg writes no such file, so every five frames are then declared one sample.
    data = buffer.getvalue().replace(
        struct.pack(">4sIII", b"stsz", 0, 32, 50), struct.pack(">4sIII", b"stsz", 0, 160, 10)
    )
    data = data.replace(struct.pack(">III", 1, 50, 160), struct.pack(">III", 1, 10, 800))
    assert data != buffer.getvalue()
    [clip] = ma.video.clips(ma.Item.from_bytes(data))
    assert len(ma.audio.load(ma.Item.from_bytes(clip.data), 1000)) == pytest.approx(1000, abs=50)


@pytest.mark.parametrize("count", [2, 5, 30])
@pytest.mark.parametrize("format", ["mp4", "matroska"])
def test_hevc_is_cut_for_apples_players(format, count):
    def tagged(stream):
        # With fewer frames than it holds back for B-frames, x265 gives packets random decoding times.
        stream.codec_context.options = {"x265-params": "log-level=none" + (":bframes=0" if count < 3 else "")}
        if format == "mp4":
            stream.codec_context.codec_tag = "hvc1"

    [clip] = ma.video.clips(ma.Item.from_bytes(movie(counting_frames(count), format, "libx265", prepare=tagged)))
    assert b"hvc1" in clip.data and b"hev1" not in clip.data
    assert [frame_number(f.image) for f in ma.video.frames(ma.Item.from_bytes(clip.data), 0.2)] == list(range(count))


def spoiled(data, kind, numbers):
    with av.open(io.BytesIO(data)) as container:
        packets, data = list(container.demux(**{kind: 0})), bytearray(data)
        for packet in map(packets.__getitem__, numbers):
            data[packet.pos : packet.pos + packet.size] = b"\xff" * packet.size
    return ma.Item.from_bytes(bytes(data))


def test_one_bad_packet_is_passed_over_but_many_are_not():
    data = movie(counting_frames(50), sound="aac")
    assert [frame_number(f.image) for f in ma.video.frames(spoiled(data, "video", [19]), 2)] == [0, 10, 20, 30, 40]
    assert len(ma.audio.load(spoiled(data, "audio", [20]), 8000)) == len(ma.audio.load(ma.Item.from_bytes(data), 8000))
    with pytest.raises(ma.DecodeError, match="30 of its audio packets"):
        ma.audio.load(spoiled(data, "audio", range(20, 50)))


def test_a_padded_webm_and_a_mov_that_starts_with_free_space():
    webm = movie([quadrants()], "webm", "libvpx")
    webm = webm[:4] + bytes([webm[4] + 1]) + webm[5:].replace(b"\x84webm", b"\x85webm\0", 1)
    for data, mime in (webm, "video/webm"), (movie([quadrants()], "mov").replace(b"ftyp", b"free"), "video/quicktime"):
        item = ma.Item.from_bytes(data)
        assert (item.mime, ma.video.poster(item).size) == (mime, (64, 32))


@pytest.mark.parametrize("every_s", [0.1, 0.37, 1, 6])
def test_frames_that_are_reordered_and_unevenly_spaced(every_s):
    ticks = [number + 40 * (number // 23) for number in range(200)]  # at 25 a second, with pauses
    buffer = io.BytesIO()
    with av.open(buffer, "w", "mp4") as output:
        stream = output.add_stream("libx264", 25, width=64, height=32, options={"x264-params": "b-adapt=0:scenecut=0"})
        for tick, image in zip(ticks, counting_frames(200), strict=True):
            frame = av.VideoFrame.from_image(image)
            frame.pts = tick
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
    frames = list(ma.video.frames(ma.Item.from_bytes(buffer.getvalue()), every_s))
    assert len(frames) > 20 / every_s
    assert [frame_number(f.image) for f in frames] == [bisect(ticks, f.time_s * 25 + 0.01) - 1 for f in frames]
