import random
from itertools import combinations

import pytest
from PIL import Image, ImageEnhance

import media_assets as ma
from media_assets_tests.media.files import image_item, texture


def by_all_pairs(hashes, distance):
    groups = list(range(len(hashes)))
    for a, b in combinations(range(len(hashes)), 2):
        if (hashes[a] ^ hashes[b]).bit_count() <= distance and groups[a] != groups[b]:
            kept, dropped = sorted((groups[a], groups[b]))
            groups = [kept if group == dropped else group for group in groups]
    return groups


def test_copies_are_grouped_and_other_pictures_are_not():
    original = texture((400, 300))
    items = [
        image_item(original),
        image_item(texture((400, 300), seed=1)),
        image_item(original.resize((200, 150)), "jpeg", quality=40),
        image_item(ImageEnhance.Brightness(original).enhance(0.8), "webp"),
        image_item(texture((400, 300), seed=2)),
    ]
    hashes = [ma.images.perceptual_hash(item) for item in items]
    assert ma.images.group_near_duplicates(hashes) == [0, 1, 0, 0, 4]
    assert all(0 <= value < 2**63 for value in hashes)


def test_a_plain_picture_hashes_to_zero():
    assert ma.images.perceptual_hash(image_item(Image.new("RGB", (90, 70), "teal"))) == 0


@pytest.mark.parametrize("distance", [0, 1, 4, 7, 12])
@pytest.mark.parametrize("families", [1, 5, 100])
def test_groups_equal_those_from_comparing_all_pairs(distance, families):
    choose = random.Random(distance * families)
    centres = [choose.getrandbits(64) for _ in range(families)]
    flips = (choose.sample(range(64), choose.randint(0, distance + 2)) for _ in range(400))
    hashes = [choose.choice(centres) ^ sum(1 << bit for bit in bits) for bits in flips]
    assert ma.images.group_near_duplicates(hashes, distance) == by_all_pairs(hashes, distance)


@pytest.mark.parametrize(
    ("hashes", "groups"), [([], []), ([7], [0]), ([0, 2**64 - 1], [0, 1]), ([-1, 2**64 - 2], [0, 0])]
)
def test_few_hashes_signed_or_not(hashes, groups):
    assert ma.images.group_near_duplicates(hashes) == groups


def test_crowds_too_large_for_all_pairs():
    near = [sum(1 << bit for bit in bits) for bits in combinations(range(64), 3)]
    groups = ma.images.group_near_duplicates(near + [2**64 - 1] * 100_000)
    assert groups == [0] * len(near) + [len(near)] * 100_000
