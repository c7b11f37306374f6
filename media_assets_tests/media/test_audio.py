import numpy as np
import pytest

import media_assets as ma
from media_assets_tests.media.files import counting_frames, image_item, movie, quadrants, recording, tone_wav

pytest.importorskip("av")


def pitch(samples, rate):
    return np.abs(np.fft.rfft(samples)).argmax() * rate / len(samples)


def test_probe():
    assert ma.audio.probe(ma.Item.from_bytes(tone_wav(1.5, hertz=(440, 880)))) == (1.5, 44_100, 2, "pcm_s16le")


def test_resampling_keeps_length_pitch_and_channels():
    samples = ma.audio.load(ma.Item.from_bytes(tone_wav(1, hertz=(440, 880))), 8000, mono=False)
    assert (samples.shape, samples.dtype) == ((2, 8000), np.float32)
    assert [pitch(channel, 8000) for channel in samples] == [440, 880]


def test_mono_is_the_mean_of_the_channels():
    samples = ma.audio.load(ma.Item.from_bytes(tone_wav(1, hertz=(440, 440), level=0.9)))
    assert samples.shape == (16_000,)
    assert samples.max() == pytest.approx(0.9, abs=0.01)


@pytest.mark.parametrize(("seconds", "lengths"), [(1, [1, 1, 0.5]), (1.25, [1.25, 1.25]), (0.01, [0.01] * 250)])
@pytest.mark.parametrize("mono", [True, False])
def test_clips_add_up_to_the_whole(seconds, lengths, mono):
    item = ma.Item.from_bytes(tone_wav(2.5, hertz=(440, 880)))
    clips = list(ma.audio.clips(item, seconds, mono=mono))
    assert [clip.duration_s for clip in clips] == lengths
    assert [clip.start_s for clip in clips] == pytest.approx([n * seconds for n in range(len(lengths))])
    assert np.array_equal(np.concatenate([clip.samples for clip in clips], axis=-1), ma.audio.load(item, mono=mono))


def test_a_clip_is_written_as_wav_without_loss():
    data = tone_wav(1, 8000, hertz=(440, 880))
    [clip] = ma.audio.clips(ma.Item.from_bytes(data), sample_rate=8000, mono=False)
    assert clip.wav() == data


@pytest.mark.parametrize(
    ("format", "codec"),
    [
        ("mp3", "libmp3lame"),
        ("flac", "flac"),
        ("ogg", "libopus"),
        ("ipod", "aac"),
        ("adts", "aac"),
        ("aiff", "pcm_s16be"),
        ("mp2", "mp2"),
        ("caf", "pcm_s16be"),
        ("wv", "wavpack"),
    ],
)
def test_formats(format, codec):
    item = ma.Item.from_bytes(recording(2, format, codec))
    assert item.mime in ma.audio.MIME_TYPES
    assert len(ma.audio.load(item, 8000)) / 8000 == pytest.approx(2, abs=0.15)


def test_joined_recordings_may_differ_in_rate():
    data = recording(2, "mp3", "libmp3lame", 44_100) + recording(2, "mp3", "libmp3lame", 32_000)
    assert len(ma.audio.load(ma.Item.from_bytes(data), 8000)) / 8000 == pytest.approx(4, abs=0.15)


def test_the_sound_of_a_video():
    item = ma.Item.from_bytes(movie(counting_frames(10), sound="aac"))
    assert len(ma.audio.load(item, 8000)) / 8000 == pytest.approx(2, abs=0.15)
    with pytest.raises(ma.DecodeError, match="no audio track"):
        ma.audio.load(ma.Item.from_bytes(movie(counting_frames(2))))


def test_cover_art_is_not_video():
    picture = b"\0image/jpeg\0\3\0" + image_item(quadrants(), "jpeg").read()
    frame = b"APIC" + len(picture).to_bytes(4) + b"\0\0" + picture
    tag = b"ID3\3\0\0" + bytes(len(frame) >> shift & 0x7F for shift in (21, 14, 7, 0)) + frame
    item = ma.Item.from_bytes(tag + recording(1, "mp3", "libmp3lame"), "song.mp3")
    assert (item.mime, ma.video.probe(item).width, ma.audio.probe(item).codec) == ("audio/mpeg", None, "mp3")
    with pytest.raises(ma.DecodeError, match=r"'song\.mp3'.*no video track"):
        ma.video.thumbnail(item)


def test_damaged_and_empty_recordings_are_refused():
    flac = recording(60, "flac", "flac")
    for data in (b"", b"not sound", tone_wav(0), flac[:-1000]):
        with pytest.raises(ma.DecodeError, match="'bad' as audio"):
            ma.audio.load(ma.Item.from_bytes(data, "bad"))


def test_recordings_with_an_unusual_start():
    mp3 = recording(1, "mp3", "libmp3lame", 44_100)
    for mime, data in {
        "audio/mpeg": bytes(500) + mp3[mp3.index(b"\xff\xfb") :],
        "audio/ac3": recording(1, "ac3", "ac3", 48_000),
        "audio/amr-wb": b"#!AMR-WB\n" + (b"\x04" + bytes(17)) * 50,
    }.items():
        item = ma.Item.from_bytes(data)
        assert (item.mime, len(ma.audio.load(item, 1000))) == (mime, pytest.approx(1000, abs=100))


def test_a_known_format_with_no_decoder_is_not_called_corrupt():
    with pytest.raises(ma.DecodeError, match="audio/midi is not supported"):
        ma.audio.probe(ma.Item.from_bytes(b"MThd\0\0\0\6"))
