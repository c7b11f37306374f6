"""The name of an increment, which is its Dagster partition key."""

import re
from typing import NamedTuple

from media_assets.errors import InvalidInputError

_KEY = re.compile(r"([^:~]+)(?:~(\d+))?:([^:]+):(\d+)")


class PartitionKey(NamedTuple):
    """`main:2-9f3a:00007` is the seventh increment since the second snapshot on `main`."""

    branch: str
    incarnation: int
    series: str
    number: int

    @classmethod
    def parse(cls, text: str) -> "PartitionKey":
        if not (match := _KEY.fullmatch(text)):
            raise InvalidInputError(f"{text!r} is not an increment. `media-assets plan` lists the waiting ones.")
        return cls(match[1], int(match[2] or 0), match[3], int(match[4]))

    def __str__(self) -> str:
        return f"{self.branch}{f'~{self.incarnation}' if self.incarnation else ''}:{self.series}:{self.number:05}"

    def later(self, increments: int) -> "PartitionKey":
        return self._replace(number=self.number + increments)

    def leads_to(self, other: "PartitionKey") -> bool:
        return self[:3] == other[:3] and self.number <= other.number
