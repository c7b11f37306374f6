"""The stated limits that the environment can change. Each is read when it is used."""

import os
from typing import NamedTuple

from media_assets.errors import InvalidInputError


class Limit(NamedTuple):
    variable: str
    default: int
    unit: str

    @property
    def value(self) -> int:
        setting = os.environ.get(self.variable) or str(self.default)
        if not setting.isdecimal() or int(setting) < 1:
            raise InvalidInputError(
                f"{self.variable} is {setting!r}. Set it to a number of {self.unit}, as {2 * self.default}."
            )
        return int(setting)

    def __str__(self) -> str:
        return f"the limit of {self.value:,} {self.unit}"


PIXELS = Limit("MEDIA_ASSETS_MAX_PIXELS", 200_000_000, "pixels")  # just above the largest phone cameras
PAGES = Limit("MEDIA_ASSETS_MAX_PAGES", 100_000, "pages")
METADATA = Limit("MEDIA_ASSETS_MAX_METADATA_BYTES", 1 << 20, "bytes")
MANIFEST = Limit("MEDIA_ASSETS_MAX_MANIFEST_BYTES", 512 << 20, "bytes")
CACHE = Limit("MEDIA_ASSETS_MAX_CACHE_BYTES", 10 << 30, "bytes")
PARTITIONS = Limit("MEDIA_ASSETS_MAX_PARTITIONS", 100_000, "partitions")  # the most that Dagster recommends
FIELDS = Limit("MEDIA_ASSETS_MAX_EXTRA_FIELDS", 1000, "fields")
GROUP = Limit("MEDIA_ASSETS_MAX_GROUP_BYTES", 1 << 30, "bytes")
