"""Scans, speech and a video to search for."""

import io
import subprocess

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

import media_assets as ma
from media_assets.media.samples.scenes import paint
from media_assets_tests.media.files import movie

INVOICE = ("Invoice ZX-4471", "Repair of the gas boiler and two radiators.", "Payment is due within thirty days.")
LEASE = ("Tenancy agreement", "The tenant may not keep dogs or cats", "without the written consent of the landlord.")
RECIPE = ("Sourdough loaf", "Mix flour, water, salt and starter.", "Let it rise overnight, then put it in a hot oven.")
TICKET = ("Boarding pass", "From Manchester to Lisbon", "Gate 14, seat 22C")
PRESCRIPTION = ("Prescription", "Amoxicillin 500 mg", "Three times a day for one week.")


def scan(lines, size=(1240, 1754)):
    """A page at 150 dpi: askew, blurred and grainy."""
    page = Image.new("L", size, 245)
    ImageDraw.Draw(page).multiline_text((60, 40), "\n".join(lines), 20, ImageFont.load_default(28), spacing=20)
    pixels = np.asarray(page.rotate(1, Image.Resampling.BICUBIC, fillcolor=245).filter(ImageFilter.GaussianBlur(0.6)))
    return Image.fromarray((pixels + np.random.default_rng(0).normal(0, 6, pixels.shape)).clip(0, 255).astype(np.uint8))


def saved(format, first, *others, **options):
    first.save(buffer := io.BytesIO(), format, save_all=bool(others), append_images=others, **options)
    return buffer.getvalue()


def speech(*sentences, pause_s=0):
    """A WAV file, by eSpeak NG."""
    parts = []
    for sentence in sentences:
        subprocess.run(["espeak-ng", "-v", "en-us", "-s", "145", "-w", "spoken.wav", sentence], check=True)
        parts += [np.zeros(16_000 * pause_s * bool(parts), np.float32), ma.audio.load(ma.Item.from_file("spoken.wav"))]
    return ma.audio.Clip(0, np.concatenate(parts), 16_000).wav()


def files():
    scenes = [paint(name, "amber", (480, 320), seed=1) for name in ("lakes", "dunes", "forests")]
    return {
        "made/scan-1.pdf": saved("pdf", scan(INVOICE), scan(LEASE), resolution=150),
        "made/scan-2.jpg": saved("jpeg", scan(RECIPE)),
        "made/scan-3.tiff": saved("tiff", scan(TICKET), scan(PRESCRIPTION), compression="tiff_lzw"),
        "made/speech-1.wav": speech("Hello, this is the dental clinic. Your check up is on Tuesday at ten."),
        "made/speech-2.wav": speech(
            "Water the tomatoes every evening, and tie the stems to a stick.",
            "Now we will discuss the quarterly budget and the cost of the new office.",
            pause_s=33,
        ),
        "made/tour.mp4": movie([scene for scene in scenes for _ in range(10)], fps=1),
    }
