from pathlib import Path

from media_assets_tests.support import command, upload
from media_assets_tests.transforms.probe import held, named


def materialize(selection):
    examples = Path(__file__).with_name("foundry_examples.py")
    command("dagster", "asset", "materialize", "-f", examples, "--select", selection)


def test_the_examples_run_through_dagster(store):
    def history(name, column):
        return store.media_set(f"examples/{name}").history()[column].to_list()

    for name, size in {"site-north_1": 250, "site-south_2": 700, "office_3": 30}.items():
        upload(store, f"/examples/{name}", {str(number): "x" for number in range(size)})
    for scans in (named("a1", "b1"), named("c1"), named("a2")):
        upload(store, "/examples/scans", scans)
        materialize("*")

    assert history("archive", "mode") == ["replace", "modify", "modify"]
    assert held(store, "examples/archive", deduplicate=False) == ["a1", "a2", "b1", "c1"]
    assert store.table("examples/tally").dataframe().rows() == [(2, 0), (1, 2), (1, 3)]
    assert history("latest", "mode")[1:] == ["modify", "replace"]
    assert held(store, "examples/latest", deduplicate=False) == ["a2", "b1", "c1"]
    assert history("all-sites", "added") == [630, 300, 50]
