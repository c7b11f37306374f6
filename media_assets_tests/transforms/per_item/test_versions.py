"""What a change of code recomputes, and what readers see meanwhile."""

import polars as pl
import pytest

import media_assets as ma
from media_assets_tests.support import Switch, contents, upload

TEXTS = {f"{number:02}.txt": str(number) for number in range(20)}


def suffixing(calls, suffix, breaks=(), **options):
    @ma.map_media("texts", **options)
    def out(item):
        calls.note(item.read().decode())
        if int(item.read()) in breaks:
            raise ValueError("a bug")
        return item.read() + suffix.encode()

    return out


def expected(suffix):
    return {path: text + suffix for path, text in TEXTS.items()}


@pytest.fixture(autouse=True)
def _texts(store):
    upload(store, "texts", TEXTS)


def test_new_code_recomputes_everything_and_reverting_it_costs_nothing(store, calls):
    for suffix, cost in (("a", 20), ("b", 20), ("a", 0)):
        ma.build(suffixing(calls, suffix))
        assert len(calls.take()) == cost
        assert contents(store, "out") == expected(suffix)


def test_a_recompute_is_out_of_sight_until_its_last_increment(store, calls):
    ma.build(suffixing(calls, "a", batch_limit=8))
    version, new = store.media_set("out").version, suffixing(calls, "b", batch_limit=8)
    calls.take()

    keys = ma.plan(new).dataframe()["increments"].item()
    ma.build(new, partition=keys[1])
    assert len(calls.take()) == 16
    assert contents(store, "out") == expected("a")

    ma.build(new)
    assert len(calls.take()) == 4
    assert contents(store, "out") == expected("b")
    assert store.media_set("out").version == version + 1


def test_a_recompute_with_the_same_results_makes_no_new_version(store, calls):
    ma.build(suffixing(calls, "a"))
    ma.build(suffixing(calls, "a", breaks=(99,)))
    assert len(calls.take()) == 40
    assert store.media_set("out").version == 1


def test_a_pinned_version_takes_over_from_the_code(store, calls):
    for suffix, version, cost in (("a", 1, 20), ("b", 1, 0), ("b", 2, 20)):
        ma.build(suffixing(calls, suffix, version=version))
        assert len(calls.take()) == cost


def test_a_file_in_depends_on_counts_even_within_one_process(tmp_path, calls):
    (weights := tmp_path / "weights").write_text("one")
    node = suffixing(calls, "a", depends_on=[weights])
    ma.build(node)
    weights.write_text("other")
    ma.build(node)
    ma.build(node)
    assert len(calls.take()) == 40


def test_new_code_may_change_a_columns_type(store):
    for convert, dtype in ((int, pl.Int64), (bytes, pl.Binary)):
        ma.build(ma.map_rows("texts", name="values")(lambda item, convert=convert: {"n": convert(item.read())}))
        assert store.table("values").dataframe().schema["n"] == dtype


def test_accepting_new_code_costs_no_calls_now_or_after_a_rename(store, calls):
    ma.build(suffixing(calls, "a"))
    calls.take()
    new = suffixing(calls, "b")

    assert ma.accept(new) == ["out"]
    upload(store, "texts", {"renamed.txt": "0", "new.txt": "77"})
    ma.build(new)

    assert calls.take() == ["77"]
    assert contents(store, "out") == expected("a") | {"renamed.txt": "0a", "new.txt": "77b"}


def test_a_forced_build_reuses_nothing(calls):
    ma.build(suffixing(calls, "a"))
    ma.build(suffixing(calls, "a"), strategy="forced")
    assert len(calls.take()) == 40


def test_a_recompute_that_breaks_more_than_a_tenth_publishes_nothing(store, calls):
    ma.build(suffixing(calls, "a", batch_limit=5))
    for _ in range(2):
        with pytest.raises(ma.BuildError, match=r"3 of the 20 items that used to succeed.*a bug"):
            ma.build(suffixing(calls, "b", breaks=(1, 7, 19), batch_limit=5))
        assert contents(store, "out") == expected("a")
        assert store.media_set("out").failures().is_empty()
    assert len(calls.take()) == 20 + 20 + 3 + 3  # a failure with no success beside it is checked by one call

    ma.build(suffixing(calls, "b", breaks=(1, 7)))
    assert len(contents(store, "out")) == 18
    assert store.media_set("out").failures()["path"].to_list() == ["01.txt", "07.txt"]


def test_a_recompute_waits_for_items_that_are_out_of_reach(store, tmp_path, calls):
    ma.build(suffixing(calls, "a"))
    calls.take()
    (outage := Switch("outage")).turn()

    @ma.map_media("texts", retries=0)
    def out(item):
        calls.note(item.read().decode())
        if item.read() == b"3" and outage:
            raise ConnectionError("down")
        return item.read() + b"b"

    with pytest.raises(ma.BuildError, match="not published yet"):
        ma.build(out)
    assert contents(store, "out") == expected("a")

    calls.take()
    outage.turn(on=False)
    ma.build(out)
    assert calls.take() == ["3"]
    assert contents(store, "out") == expected("b")
