"""No value changes on its way into a column, and an odd one costs no other item's call."""

import datetime as dt

import polars as pl
import pytest

import media_assets as ma
from media_assets_tests.support import upload

LONG = 1234567890123456789


def evaluating(calls, **options):
    @ma.map_rows("texts", workers=1, **options)
    def out(item):
        calls.note(text := item.read().decode())
        names = {"dt": dt} | {short: __import__(name) for short, name in LIBRARIES.items() if f"{short}." in text}
        return {"v": VALUES[text](**names) if text in VALUES else int(text)}

    return out


LIBRARIES = {"np": "numpy", "pd": "pandas"}
VALUES = {
    "auto": lambda **_: "auto",
    "nan": lambda **_: float("nan"),
    "2.9": lambda **_: 2.9,
    "3.0": lambda **_: 3.0,
    "mixed list": lambda **_: [1, "a"],
    "long list": lambda **_: [LONG, 0.5],
    "fractions": lambda **_: [2.9],
    "field": lambda **_: {"n": 2.9},
    "1e300": lambda **_: 1e300,
    "noon": lambda dt: dt.datetime(2020, 1, 1, 12),
    "zoned time": lambda dt: dt.time(1, tzinfo=dt.UTC),
    "np.long": lambda np, **_: np.int64(LONG),
    "np.masked array": lambda np, **_: np.ma.array([1.0, 2.0], mask=[False, True]),
    "np.masked": lambda np, **_: np.ma.masked,
    "np.nanoseconds": lambda np, **_: np.datetime64("2020-01-01T12", "ns"),
    "np.NaT": lambda np, **_: np.datetime64("NaT", "ns"),
    "pd.NaT": lambda pd, **_: pd.NaT,
    "pd.NA": lambda pd, **_: pd.NA,
    "pd.Timedelta": lambda pd, **_: pd.Timedelta(seconds=3),
}


def values(store):
    return store.table("out").dataframe()["v"].to_list()


def failed(store):
    return dict(store.table("out").failures()["path", "error"].rows())


def test_a_clash_names_the_item_and_loses_no_call(store, calls):
    upload(store, "texts", {f"{number:02}": str(number) for number in range(20)} | {"07": "auto"})
    for _ in range(2):
        with pytest.raises(ma.InvalidInputError, match=r"out: column 'v' is .* those of '07'\. All results are kept"):
            ma.build(evaluating(calls))
    assert len(calls.take()) == 20
    upload(store, "texts", {"07": "7"})
    ma.build(evaluating(calls))
    assert (calls.take(), values(store)) == (["7"], list(range(20)))


@pytest.mark.parametrize("long", [str(LONG), "np.long"])
def test_a_float_never_rounds_a_long_number(store, calls, long):
    upload(store, "texts", {"a": long, "b": "nan"})
    with pytest.raises(ma.InvalidInputError, match="whole numbers that a float would change"):
        ma.build(evaluating(calls))
    upload(store, "texts", delete=["b"])
    ma.build(evaluating(calls))
    assert (values(store), len(calls.take())) == ([LONG], 2)


def test_a_result_at_odds_with_itself_fails_alone(store, calls):
    upload(store, "texts", {text: text for text in ("1", "mixed list", "long list", "zoned time")})
    ma.build(evaluating(calls))
    assert (values(store), list(failed(store))) == ([1], ["long list", "mixed list", "zoned time"])


@pytest.mark.parametrize(
    ("dtype", "fitting", "stored", "misfits"),
    [
        (pl.Int64, ["1", "3.0"], [1, 3], ["2.9", "auto", "nan"]),
        (pl.Int8, ["1"], [1], ["300"]),
        (pl.Boolean, ["1"], [True], ["2"]),
        (pl.Float32, ["1", "2.9"], [1, pytest.approx(2.9)], [str(LONG), "1e300"]),
        (pl.List(pl.Int64), [], [], ["fractions"]),
        (pl.Struct({"n": pl.Int64}), [], [], ["field"]),
        (pl.Date, [], [], ["noon"]),
        (pl.String, ["1", "auto"], ["1", "auto"], []),
    ],
)
def test_with_a_schema_an_item_that_does_not_fit_fails_alone(store, calls, dtype, fitting, stored, misfits):
    upload(store, "texts", {text: text for text in fitting + misfits})
    ma.build(evaluating(calls, schema={"v": dtype}))
    assert (values(store), list(failed(store))) == (stored, sorted(misfits))
    assert all("column 'v' does not fit" in error for error in failed(store).values())


@pytest.mark.parametrize(
    ("texts", "stored"),
    [
        (["np.masked array"], [[1.0, None]]),
        (["1", "np.masked", "pd.NA"], [1, None, None]),
        (["np.NaT", "np.nanoseconds", "pd.NaT"], [None, dt.datetime(2020, 1, 1, 12), None]),
        (["pd.Timedelta"], [dt.timedelta(seconds=3)]),
    ],
)
def test_what_libraries_call_missing_is_null(store, calls, texts, stored):
    upload(store, "texts", {text: text for text in texts})
    ma.build(evaluating(calls))
    assert (values(store), failed(store)) == (stored, {})


def words():
    @ma.map_rows("texts", workers=1)
    def words(item):
        word, _, extra = item.read().decode().partition(" ")
        return {"word": word} | ({extra: 1} if extra else {})

    return words


@pytest.mark.parametrize(
    ("read", "expected_calls"),
    [(lambda row: row["word"], 1), (lambda row: row.get("extra", "absent"), 3), (lambda row: sorted(row), 3)],
    ids=["another column", "a miss", "all columns"],
)
def test_a_new_column_costs_calls_only_where_it_was_read(store, calls, root, read, expected_calls):
    @ma.map_rows(words(), workers=1)
    def out(row):
        calls.note(row["word"])
        return [] if row["word"] == "c" else [{"v": str(read(row))}] * 2

    upload(store, "texts", texts := {name: name for name in "abc"})
    ma.build(out)
    calls.take()
    upload(store, "texts", {"d": "d extra"})
    ma.build(out)
    assert len(calls.take()) == expected_calls

    store.gc(keep_days=0, grace_hours=0)
    upload(store, "texts", {"e": "e more"})
    ma.build(out)
    assert len(calls.take()) == (4 if "path" in read({"word": "", "path": ""}) else 1)
    upload(scratch := ma.Store(f"{root}/scratch"), "texts", texts | {"d": "d extra", "e": "e more"})
    ma.build(out, store=scratch)
    assert store.table("out").dataframe().equals(scratch.table("out").dataframe())


@pytest.mark.parametrize(("read", "is_held"), [(lambda row: row["word"], False), (lambda row: str(dict(row)), True)])
def test_max_recompute_holds_a_new_column_that_would_cost_many_calls(store, read, is_held):
    out = ma.map_rows(source := words(), name="out", max_recompute=2, workers=1)(lambda row: {"v": read(row)})
    upload(store, "texts", {name: name for name in "abc"})
    ma.build(out)
    upload(store, "texts", {"d": "d extra"})
    ma.build(source)
    assert ma.plan(out).steps[-1].pending.held == is_held
