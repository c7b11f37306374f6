"""A `DecodeError` is a verdict on the file, so a fault in the software must never be one."""

import io
import sys
from pathlib import Path

import pytest

import media_assets as ma
from media_assets.errors import TransientError
from media_assets.media.stills import private_pillow
from media_assets_tests.media.files import counting_frames, image_item, movie, quadrants, silence, tone_wav
from media_assets_tests.support import Switch

av = pytest.importorskip("av")

DECODES = {
    "audio": lambda: ma.audio.load(ma.Item.from_bytes(tone_wav(0.1))),
    "video": lambda: ma.video.thumbnail(ma.Item.from_bytes(movie(counting_frames(2)))),
    "image": lambda: ma.images.thumbnail(image_item(quadrants(), "jpeg"), 50),
    "pdf": lambda: ma.pdf.thumbnail(image_item(quadrants(), "pdf")),
}


@pytest.mark.parametrize("error", [TypeError, AttributeError, ValueError, KeyError, OSError])
@pytest.mark.parametrize(
    ("kind", "function"),
    [
        ("audio", "av.open"),
        ("audio", "av.AudioResampler"),
        ("video", "media_assets.media.pictures.fit"),
        ("image", "pic_scale.resize"),
        ("image", "media_assets.media.colour.to_srgb"),
        ("pdf", "pypdfium2.PdfPage.render"),
    ],
)
def test_an_error_in_our_code_or_at_a_library_s_door_is_no_verdict(monkeypatch, kind, function, error):
    def broken(*arguments, **options):
        raise error("changed")

    monkeypatch.setattr(function, broken)
    with pytest.raises(TransientError, match=rf"{error.__name__}: .*changed.* the file is not at fault"):
        DECODES[kind]()


def test_a_plugin_that_does_not_fit_pillow_is_no_verdict(monkeypatch):
    monkeypatch.delattr(private_pillow.plugin("Png").Image, "_getdecoder")
    with pytest.raises(TransientError, match="AttributeError"):
        DECODES["image"]()


def test_a_library_that_is_installed_and_cannot_be_loaded_is_no_verdict(monkeypatch):
    Path("av.py").write_text("raise ImportError('libavcodec.so: cannot open shared object file')")
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.delitem(sys.modules, "av")
    with pytest.raises(TransientError, match="libavcodec"):
        DECODES["audio"]()


def test_a_damaged_file_is_a_verdict_even_where_pillow_raises_a_type_error():
    offsets_as_numbers, offsets_as_text = b"\x11\x01\x04\x00", b"\x11\x01\x02\x00"
    data = image_item(quadrants(), "tiff").read().replace(offsets_as_numbers, offsets_as_text)
    with pytest.raises(ma.DecodeError, match="truncated or corrupt") as caught:
        ma.images.load(ma.Item.from_bytes(data))
    assert isinstance(caught.value.__cause__, TypeError)


def test_a_plain_build_takes_up_what_a_broken_decoder_left(store):
    broken = Switch("broken")

    @ma.map_rows("files", retries=0)
    def lengths(item):
        with pytest.MonkeyPatch.context() as patch:
            if broken:
                patch.setattr("av.open", lambda: None)
            return {"seconds": ma.audio.probe(item).duration_s if item.mime == "audio/wav" else 0.0}

    with store.media_set("files").write() as out:
        out.put_media_item(tone_wav(1), "tone.wav")
        out.put_media_item(b"words", "notes.txt")
    broken.turn()
    ma.build(lengths)
    assert store.table("lengths").failures()["path"].to_list() == ["tone.wav"]
    broken.turn(False)
    ma.build(lengths)
    assert sorted(store.table("lengths").dataframe().rows()) == [("notes.txt", 0), ("tone.wav", 1)]


def test_tags_that_are_not_utf_8_spoil_nothing():
    buffer = io.BytesIO()
    with av.open(buffer, "w", "flac") as output:
        output.metadata["title"] = "cafe"
        stream = output.add_stream("flac", 16_000, layout="mono")
        output.mux(stream.encode(silence(16_000, 16_000)) + stream.encode(None))
    assert ma.audio.probe(ma.Item.from_bytes(buffer.getvalue().replace(b"cafe", b"caf\xe9"))).duration_s == 1


@pytest.mark.parametrize(("format", "codec", "extension"), [("flv", "flv", ".flv"), ("asf", "wmv2", ".wmv")])
def test_codecs_that_matroska_does_not_hold_are_cut_in_their_own_format(format, codec, extension):
    clips = list(ma.video.clips(ma.Item.from_bytes(movie(counting_frames(20), format, codec)), 2))
    assert [(clip.extension, ma.video.probe(ma.Item.from_bytes(clip.data)).width) for clip in clips] == [
        (extension, 64)
    ] * 2
