"""Small media files with known contents."""

import io
import wave

import numpy as np
from PIL import Image

import media_assets as ma

RED, GREEN, BLUE, WHITE = (255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 255)


def image_item(image, format="png", **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return ma.Item.from_bytes(buffer.getvalue(), f"picture.{format}")


def opened(data):
    return Image.open(io.BytesIO(data))


def quadrants(size=(64, 32)):
    """Red and green above, blue and white below."""
    image = Image.new("RGB", (2, 2))
    image.putdata([RED, GREEN, BLUE, WHITE])
    return image.resize(size, Image.Resampling.NEAREST)


def corners(image):
    """The colour of each quadrant, rounded to a pure one."""
    spots = [(image.width * x // 4, image.height * y // 4) for y in (1, 3) for x in (1, 3)]
    return [tuple(255 * (value > 127) for value in image.getpixel(spot)) for spot in spots]


def texture(size, seed=0):
    """Like a photograph, it has detail at every scale."""
    random = np.random.default_rng(seed)
    total = np.zeros((size[1], size[0], 3))
    for cells, weight in ((4, 0.55), (16, 0.25), (64, 0.12), (400, 0.08)):
        coarse = Image.fromarray(random.integers(0, 256, (cells, cells, 3), dtype=np.uint8))
        total += weight * np.asarray(coarse.resize(size))
    return Image.fromarray(total.astype(np.uint8))


def tone_wav(seconds, rate=44_100, hertz=(440,), level=0.5):
    """A sine in each channel."""
    samples = level * np.sin(2 * np.pi * np.outer(np.arange(round(seconds * rate)) / rate, hertz))
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as file:
        file.setparams((len(hertz), 2, rate, 0, "NONE", ""))
        file.writeframes((samples * 32767).astype(np.int16).tobytes())
    return buffer.getvalue()


def counting_frames(count):
    """Frames whose number can be read back with `frame_number`."""
    for number in range(count):
        bits = Image.frombytes("L", (8, 1), bytes(255 * (number >> bit & 1) for bit in range(8)))
        yield bits.resize((64, 32), Image.Resampling.NEAREST).convert("RGB")


def frame_number(image):
    return sum((image.getpixel((8 * bit + 4, 16))[1] > 127) << bit for bit in range(8))


def movie(images, format="mp4", codec="libx264", *, fps=5, sound=None, prepare=None):
    import av

    images, buffer = list(images), io.BytesIO()
    with av.open(buffer, "w", format) as output:
        no_scene_cuts = "0" if codec == "libx264" else "1000000000"
        video = output.add_stream(codec, fps, options={"g": "10", "sc_threshold": no_scene_cuts})
        video.width, video.height = images[0].size
        audio = output.add_stream(sound, 8000, layout="mono") if sound else None
        if prepare:
            prepare(video)
        for number, image in enumerate(images):
            frame = av.VideoFrame.from_image(image)
            frame.pts = number
            output.mux(video.encode(frame))
            if audio:
                output.mux(audio.encode(silence(8000 // fps, 8000, at=number * 8000 // fps)))
        for stream in output.streams:
            output.mux(stream.encode(None))
    return buffer.getvalue()


def silence(samples, rate, at=0):
    import av

    frame = av.AudioFrame.from_ndarray(np.zeros((1, samples), np.float32), "fltp", "mono")
    frame.sample_rate, frame.pts = rate, at
    return frame


def recording(seconds, format, codec, rate=16_000):
    import av

    buffer = io.BytesIO()
    with av.open(buffer, "w", format) as output:
        stream = output.add_stream(codec, rate, layout="mono")
        output.mux(stream.encode(silence(seconds * rate, rate)) + stream.encode(None))
    return buffer.getvalue()
