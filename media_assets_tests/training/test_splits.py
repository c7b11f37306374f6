import polars as pl
import pytest

import media_assets as ma


def assigned(keys, **shares):
    return pl.DataFrame({"key": keys}).select(ma.split("key", **shares))["split"].to_list()


def test_the_hash_is_that_of_every_release():
    # SHA-256 of "abc" begins with ba7816bf (0.728), of "" with e3b0c442 (0.889), and of "1" with 6b86b273 (0.420).
    assert assigned(["abc", "", "1"], a=0.42, b=0.308, c=0.001, d=0.271) == ["c", "d", "b"]
    assert assigned([1], none=0, a=0.42, b=0.001, c=0.579) == ["b"]


def test_shares_are_met_groups_stay_together_and_nothing_moves_when_rows_are_added():
    rows = pl.LazyFrame({"n": range(20_000)}).with_columns(group=pl.col("n") // 2)
    split = ma.split(pl.col("group"), train=0.8, val=0.1, test=0.1)
    every = rows.with_columns(split).collect()
    assert dict(every["split"].value_counts(normalize=True).rows()) == pytest.approx(
        {"train": 0.8, "val": 0.1, "test": 0.1}, abs=0.02
    )
    assert every.unique(["group", "split"]).height == 10_000
    for count in 0, 100:
        assert rows.tail(count).with_columns(split).collect().equals(every.tail(count))


@pytest.mark.parametrize("shares", [{}, {"train": 0.9}, {"train": 90, "val": 10}, {"a": 1.5, "b": -0.5}, {"a": "1"}])
def test_shares_must_add_up(shares):
    with pytest.raises(ma.InvalidInputError, match="add up to 1"):
        ma.split("key", **shares)


@pytest.mark.parametrize("keys", [["a", None], [0.5]])
def test_a_key_needs_a_stable_text(keys):
    with pytest.raises(ma.InvalidInputError, match="text or a whole number"):
        assigned(keys, train=1)
