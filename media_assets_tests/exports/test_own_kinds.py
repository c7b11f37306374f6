"""An export of the user's own, on `ma.Export`."""

import random
from contextlib import suppress

import polars as pl
import pytest

import media_assets as ma
from media_assets_tests.sources.running import run
from media_assets_tests.support import upload


class ToDict(ma.Export):
    """It can stop after any row."""

    def __init__(self, source):
        super().__init__("mirror", source, "memory")
        self.held, self.written, self.stops_after = {}, 0, None

    def apply(self, changes):
        (key,) = changes.source.key
        for each in list(self.held) if changes.is_snapshot else changes.keys[key]:
            self.held.pop(each, None)
        for row in changes.rows.collect().head(self.stops_after or 1000).to_dicts():
            self.held[row[key]], self.written = row, self.written + 1
        if self.stops_after:
            raise ConnectionError


def test_it_gets_only_what_changed_and_learns_of_a_purge(store):
    upload(store, "m", {"a": "1", "b": "2", "c": "3"})
    ma.build(mirror := ToDict("m"))
    upload(store, "m", {"a": "1", "b": "22"}, delete=["c"])
    summary = ma.build(mirror)["mirror"]
    assert (summary.changed, summary.removed, mirror.written) == (1, 1, 4)
    assert {path: row["size"] for path, row in mirror.held.items()} == {"a": 1, "b": 2}
    assert ma.build(mirror) == {} == ma.build(mirror, branch="other")
    assert store.purge("m", "a").exports == ["mirror"]
    ma.build(mirror)
    assert list(mirror.held) == ["b"]


@pytest.mark.parametrize("seed", range(3))
def test_after_any_history_of_changes_and_errors_it_equals_the_table(store, seed):
    chance, mirror, column = random.Random(seed), ToDict("t"), "x"
    for step in range(25):
        column = chance.choice([column] * 9 + [f"x{step}"])
        with store.table("t").write(chance.choice(["modify"] * 3 + ["replace"]), key="id") as out:
            out.delete_rows(chance.sample(range(6), 2))
            out.write_dataframe(pl.DataFrame({"id": chance.sample(range(6), 3), column: chance.choices([0, 1], k=3)}))
        mirror.stops_after = chance.choice([None, 1, 2])
        with suppress(ConnectionError):
            run(mirror, store)
            assert mirror.held == {row["id"]: row for row in store.table("t").dataframe().to_dicts()}
            assert not mirror.pending(store.head()).reason
