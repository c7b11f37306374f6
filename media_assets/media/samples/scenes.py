"""Paints the sample landscapes."""

import math
from random import Random
from typing import NamedTuple

from PIL import Image, ImageChops, ImageColor, ImageDraw, ImageOps


class Palette(NamedTuple):
    zenith: str
    sky: str
    horizon: str
    sun: str
    far: str
    near: str
    stars: int = 0


PALETTES = {
    "sunset": Palette("#3b2a6b", "#e2597a", "#ffc371", "#fff3c9", "#c2557c", "#24143c"),
    "noon": Palette("#1f6fd0", "#6db9ef", "#e3f5fb", "#ffffff", "#79b3cc", "#0f4440"),
    "night": Palette("#060a24", "#182a63", "#4f76b5", "#eef3ff", "#33508f", "#050a1e", stars=160),
    "amber": Palette("#d9622b", "#f7a941", "#ffe9b0", "#fffbe9", "#ec9a4c", "#54200f"),
    "mist": Palette("#3d8c91", "#9fd3c2", "#f4f3d7", "#fffff4", "#8cc2ae", "#0e3538"),
    "dawn": Palette("#5a6fc0", "#d5a6d6", "#ffe0cc", "#fffaf0", "#b493cb", "#2c2a5e", stars=20),
}


class Scene(NamedTuple):
    ridges: int
    relief: float
    roughness: float
    trees: bool = False
    water: bool = False


SCENES = {
    "mountains": Scene(ridges=5, relief=0.2, roughness=0.56),
    "lakes": Scene(ridges=3, relief=0.2, roughness=0.5, water=True),
    "dunes": Scene(ridges=6, relief=0.13, roughness=0.2),
    "forests": Scene(ridges=4, relief=0.1, roughness=0.35, trees=True),
}

_OVERSAMPLING = 2  # Pillow draws without anti-aliasing


def paint(scene_name: str, light: str, size: tuple[int, int], seed: int) -> Image.Image:
    scene, palette, random = SCENES[scene_name], PALETTES[light], Random(seed)
    width, height = size[0], int(size[1] * 0.62) if scene.water else size[1]
    land = _sky(palette, (width * _OVERSAMPLING, height * _OVERSAMPLING), random)
    for ridge in range(scene.ridges):
        _draw_ridge(land, scene, palette, ridge / (scene.ridges - 1), random)
    land = land.reduce(_OVERSAMPLING)
    return _with_reflection(land, size, palette, random) if scene.water else land


def _sky(palette: Palette, size: tuple[int, int], random: Random) -> Image.Image:
    width, height = size
    ramp = ImageOps.colorize(
        Image.linear_gradient("L"), palette.zenith, palette.horizon, palette.sky, midpoint=85, whitepoint=160
    )
    x, y = random.uniform(0.2, 0.8), random.uniform(0.2, 0.36)
    glow = Image.radial_gradient("L").point(lambda distance: int(150 * max(0, 1 - distance / 180) ** 3))
    ramp.paste(palette.sun, (int(256 * x) - 128, int(256 * y) - 128), glow)
    sky = ramp.resize(size, Image.Resampling.NEAREST)
    draw = ImageDraw.Draw(sky)
    for _ in range(palette.stars):
        draw.circle((width * random.random(), height * random.random() ** 2 / 2), random.uniform(1, 2.5), palette.sun)
    draw.circle((width * x, height * y), min(size) * random.uniform(0.05, 0.1), palette.sun)
    return sky


def _draw_ridge(land: Image.Image, scene: Scene, palette: Palette, nearness: float, random: Random) -> None:
    width, height = land.size
    far, near = ImageColor.getrgb(palette.far), ImageColor.getrgb(palette.near)
    fill = tuple(round(a + (b - a) * nearness) for a, b in zip(far, near, strict=True))
    level, relief = 0.53 + 0.37 * nearness, scene.relief * (1 - 0.5 * nearness)
    waves = [(random.uniform(3, 6) * 2**n, random.uniform(0, 7), relief * scene.roughness**n) for n in range(6)]

    def wave(angle: float) -> float:
        """Folded into peaks on rough ground."""
        return abs(math.sin(angle / 2)) - 0.6 if scene.roughness > 0.4 else math.sin(angle) / 2

    crest = [
        (x, height * (level + sum(size * wave(pace * x / width + phase) for pace, phase, size in waves)))
        for x in range(0, width + 8, 8)
    ]
    draw = ImageDraw.Draw(land)
    draw.polygon([(0, height), *crest, (width, height)], fill)
    for x, y in random.sample(crest, int(70 - 55 * nearness)) if scene.trees else ():
        tall = height * (0.04 + 0.16 * nearness) * random.uniform(0.6, 1.2)
        for tier in range(4):
            top, half = y - tall * (1 - 0.2 * tier), tall * (0.1 + 0.045 * tier)
            draw.polygon([(x, top), (x + half, top + tall * 0.45), (x - half, top + tall * 0.45)], fill)


def _with_reflection(land: Image.Image, size: tuple[int, int], palette: Palette, random: Random) -> Image.Image:
    picture = Image.new("RGB", size)
    picture.paste(land)
    mirror = Image.blend(ImageOps.flip(land), Image.new("RGB", land.size, palette.sky), 0.25)
    for depth in range(size[1] - land.height):
        top = depth * land.height // (size[1] - land.height)
        ripple = round(random.gauss(0, 1 + depth / 30))
        picture.paste(
            ImageChops.offset(mirror.crop((0, top, land.width, top + 1)), ripple, 0), (0, land.height + depth)
        )
    return picture
