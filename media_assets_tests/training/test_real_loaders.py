"""With PyTorch, `webdataset` and `datasets` themselves."""

import json
import random
import subprocess
import sys

import polars as pl
import pytest
from PIL import Image, ImageDraw

import media_assets as ma
from media_assets_tests.store.helpers import put
from media_assets_tests.support import REPOSITORY, command, upload
from media_assets_tests.training.helpers import ODD_NAMES, fill, write_rows

pytestmark = pytest.mark.models


@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.parametrize("ranks", [1, 3])
def test_a_loader_gives_each_sample_once_and_resumes(any_store, method, ranks):
    from torch.utils.data import DataLoader

    def loaded(source, **options):
        loader = DataLoader(source, batch_size=4, num_workers=2, multiprocessing_context=method, timeout=300, **options)
        return (
            sample for batch in loader for sample in zip(batch["path"], batch["data"], batch["n"].tolist(), strict=True)
        )

    files = fill(any_store)
    write_rows(any_store, {"path": list(files), "n": range(100)})
    expected = [(path, data, n) for n, (path, data) in enumerate(files.items())]
    dataset = any_store.tag("v1").dataset("s", rows="labels")
    shares = [list(loaded(dataset.stream(seed=1, rank=rank, world_size=ranks))) for rank in range(ranks)]
    assert sorted(sample for share in shares for sample in share) == expected
    resumed = dataset.stream(seed=1, rank=ranks - 1, world_size=ranks, start=12, batch_size=4)
    assert list(loaded(resumed)) == shares[-1][12:]
    if ranks == 1:
        assert sorted(loaded(dataset, shuffle=True)) == expected


STREAM_FIRST = """
import sys
import media_assets as ma
stream = ma.Store().dataset("s").stream()
assert "torch" not in sys.modules
from torch.utils.data import DataLoader
loader = DataLoader(stream, batch_size=10)
assert len(loader) == len(list(loader)) == 10
"""


def test_pytorch_is_not_imported_and_may_be_later(store):
    fill(store)
    subprocess.run([sys.executable, "-c", STREAM_FIRST], check=True)


RANK = """
import os, sys
import torch.distributed
import media_assets as ma
torch.distributed.init_process_group("gloo", f"file://{os.getcwd()}/group", rank=int(sys.argv[1]), world_size=2)
torch.distributed.barrier()
ma.Store().dataset("s").stream()
"""


def test_under_several_ranks_a_stream_must_be_told_of_them(store, monkeypatch):
    fill(store, packs=1)
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
    ranks = [subprocess.Popen([sys.executable, "-c", RANK, rank], stderr=subprocess.PIPE, text=True) for rank in "01"]
    errors = [rank.communicate(timeout=300)[1] for rank in ranks]
    assert any("every rank would get the same samples" in error for error in errors), errors


def test_webdataset_keeps_every_name_apart(store, tmp_path):
    import webdataset

    upload(store, "s", {name: json.dumps([name]) for name in ODD_NAMES})
    write_rows(store, {"path": ODD_NAMES * 2, "n": range(2 * len(ODD_NAMES))})
    ma.build(ma.shard_export("shards", "s", "out", rows="labels", shard_bytes=9000))
    found = []
    for sample in webdataset.WebDataset(sorted(map(str, tmp_path.glob("out/*.tar"))), shardshuffle=False):
        (data,) = (value for field, value in sample.items() if field != "json" and not field.startswith("__"))
        found.append(json.loads(sample["json"]) | {"data": data})
    assert sorted(found, key=lambda sample: sample["n"]) == list(store.dataset("s", rows="labels"))


@pytest.mark.parametrize("format", ["webdataset", "parquet"])
def test_datasets_loads_pictures_with_their_labels(store, jpeg, tmp_path, monkeypatch, format):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)  # or it reports each load
    put(store, "s", {name: jpeg((20 * n, 0, 0)) for n, name in enumerate(ODD_NAMES)})
    rows = pl.DataFrame(
        {"path": ODD_NAMES, "red": range(0, 20 * len(ODD_NAMES), 20), "box": [[0.5, 1.0]] * len(ODD_NAMES)}
    )
    rows = rows.with_columns(kind=pl.lit("a", pl.Enum(["a", "b"])), vector=pl.col("box").list.to_array(2))
    write_rows(store, rows)
    ma.build(ma.shard_export("shards", "s", "out", rows="labels", format=format, shard_bytes=4000))
    files = sorted(map(str, tmp_path.glob("out/shard-*")))
    for streaming in False, True:
        loaded = list(
            datasets.load_dataset(format, data_files=files, split="train", streaming=streaming, cache_dir="hf")
        )
        pairs = [(each.pop("data"), each) if format == "parquet" else (each["jpg"], each["json"]) for each in loaded]
        assert len(files) > 1 and [row for _, row in pairs] == rows.sort("path").to_dicts()
        assert all(abs(picture.getpixel((0, 0))[0] - row["red"]) < 5 for picture, row in pairs)


def test_the_example_learns_and_its_first_run_is_reproduced_from_the_tag(store, folder, cli):
    def run(*arguments):
        return command("python", REPOSITORY / "examples/classifier.py", *arguments).stdout.splitlines()[-1]

    chance, labels = random.Random(0), {}
    for number in range(200):
        picture, colour = Image.new("RGB", (96, 96), "grey"), chance.choice(["red", "green", "blue"])
        for x, y in ((chance.randrange(80), chance.randrange(80)) for _ in range(6)):
            ImageDraw.Draw(picture).ellipse((x, y, x + 20, y + 20), colour)
        picture.save(folder.root / f"{number}.png")
        labels[f"{number}.png"] = colour
    for name, side in ("copy.jpg", 90), ("tiny.jpg", 16):
        picture.resize((side, side)).save(folder.root / name)
        labels[name] = colour
    rows = pl.DataFrame({"path": list(labels), "label": list(labels.values())})
    rows.with_columns(label=pl.when(pl.row_index() < 5).then(pl.lit("wrong")).otherwise("label")).write_csv(
        "labels.csv"
    )

    first = run("v1", folder.root, "labels.csv")
    assert float(first.split()[2].rstrip(",")) > 0.85
    assert (len(store.media_set("pictures")), len(store.table("examples"))) == (201, 200)
    rows.write_csv("labels.csv")
    assert run("v2", folder.root, "labels.csv").split()[-1] != first.split()[-1]
    assert store.media_set("pictures").version == 1
    assert len(json.loads(cli("diff", "examples", "--tag", "v2", "--against", "v1", "--json").out)) == 2 * 5

    folder.delete(*labels)
    store.delete_tag("v2")
    for name in store.sets():
        store.drop(name)
    store.gc(keep_days=0, grace_hours=0)
    assert run("v1") == first
