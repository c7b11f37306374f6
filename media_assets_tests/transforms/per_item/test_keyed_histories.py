"""Random changes before a join, a filter and a group-by, with a per-item step after each."""

import random

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import media_assets as ma
from media_assets_tests.support import Calls, upload

STEPS = ("words", "after_join", "after_filter", "per_team", "after_groups", "after_totals")


def pipeline(calls, limit):
    @ma.map_rows("docs", workers=1, batch_limit=limit)
    def words(item):
        calls.note(["words", text := item.read().decode()])
        return [{"place": place, "word": word} for place, word in enumerate(text.split())]

    @ma.transform(a=ma.TableInput(words), b=ma.TableInput("teams"), out=ma.TableOutput("joined", key=["path", "place"]))
    def joined(a, b, out):
        out.write_dataframe(a.scan().join(b.scan(), on="path"))

    @ma.map_rows(joined, keep=["team"], workers=1, batch_limit=limit)
    def after_join(row):
        calls.note(["after_join", row["word"]])
        return {"length": len(row["word"])}

    @ma.transform(a=ma.TableInput(after_join), out=ma.TableOutput("long", key=["path", "place"]))
    def long(a, out):
        out.write_dataframe(a.scan().filter(pl.col("length") > 1))

    @ma.map_media(long, workers=1)
    def after_filter(row):
        calls.note(["after_filter", f"{row['team']}{row['length']}"])
        return f"{row['team']}{row['length']}"

    @ma.map_groups(after_join, by="team", workers=1, batch_limit=limit)
    def per_team(rows):
        calls.note(["per_team", str(rows.rows())])
        return {"letters": rows["length"].sum(), "first": rows["path"][0]}

    @ma.map_rows(per_team, workers=1)
    def after_groups(row):
        calls.note(["after_groups", str(row["letters"])])
        return {"double": 2 * row["letters"]}

    @ma.transform(a=ma.TableInput(joined), out=ma.TableOutput("totals", key="word"))
    def totals(a, out):
        out.write_dataframe(a.scan().group_by("word").len())

    @ma.map_rows(totals, workers=1)
    def after_totals(row):
        calls.note(["after_totals", str(row["len"])])
        return {"is_odd": row["len"] % 2 == 1}

    return [after_filter, after_groups, after_totals]


def what_is_read(store):
    def rows(name):
        return store.table(name).dataframe()

    groups = rows("after_join").partition_by("team", include_key=False)
    return {
        *(("words", item.read().decode()) for item in store.media_set("docs").items()),
        *(("after_join", word) for word in rows("joined")["word"]),
        *(("after_filter", f"{team}{length}") for team, length in rows("long")["team", "length"].rows()),
        *(("per_team", str(group.rows())) for group in groups),
        *(("after_groups", str(letters)) for letters in rows("per_team")["letters"]),
        *(("after_totals", str(count)) for count in rows("totals")["len"]),
    }


def write(store, docs, teams):
    gone = set(store.media_set("docs").dataframe()["path"]) - set(docs) if "docs" in store.sets() else ()
    upload(store, "docs", docs, delete=gone)
    with store.table("teams").write("replace") as out:
        out.write_dataframe(pl.DataFrame(list(teams.values())))


def counted_build(nodes, calls, *targets):
    plan = ma.plan(nodes, *targets).dataframe().filter(pl.col("set").is_in(STEPS))
    before = len(calls.peek())
    ma.build(nodes, *targets)
    made = [name for name, _ in calls.peek()[before:]]
    for name, least, most in plan["set", "calls_min", "calls_max"].rows():
        assert least <= made.count(name), name
        assert most is None or made.count(name) <= most, name


@pytest.mark.parametrize(
    ("seed", "rounds"), [(0, 3), (1, 2), *(pytest.param(n, 8, marks=pytest.mark.long) for n in range(2, 10))]
)
def test_calls_are_those_whose_values_are_new_and_lie_within_the_plan(store, root, calls, tmp_path, seed, rounds):
    draw, limit = random.Random(seed), 3 if seed % 2 else None
    docs, teams, known = {"keep": "aa"}, {"keep": {"path": "keep", "team": "red"}}, set()
    nodes = pipeline(calls, limit)
    for number in range(rounds):
        for path in draw.sample("abcdef", 4):
            match draw.randrange(5):
                case 0:
                    docs.pop(path, None)
                case 1 if path in docs:
                    docs[draw.choice("abcdef")] = docs.pop(path)
                case _:
                    docs[path] = " ".join(draw.choices(["a", "b", "aa", "bb", "ccc", "dddd"], k=draw.randrange(4)))
            teams[path] = {"path": path, "team": draw.choice(["red", "blue", "green"])} | {f"note{number}": 1}
        write(store, docs, teams)
        for target in ("words", "joined", "after_join", "long", "totals", "per_team") if number % 2 else ():
            counted_build(nodes, calls, target)
        counted_build(nodes, calls)
        made, needed = [tuple(each) for each in calls.take()], what_is_read(store)
        assert set(made) == needed - known
        assert number == 0 or len(made) == len(set(made))
        known |= needed
    write(fresh := ma.Store(f"{root}/fresh"), docs, teams)
    ma.build(pipeline(Calls(str(tmp_path / "other")), None), store=fresh)
    for name, built in fresh.sets().items():
        columns = ["path", "sha256", "metadata"] if built.kind == "media_set" else pl.all()
        assert_frame_equal(store.sets()[name].dataframe().select(columns), built.dataframe().select(columns))
