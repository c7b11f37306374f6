"""Decode, a real model and post-processing: `process_dataframe` against the cores' limit, and against `mtpandas`.

python benchmarks/three_stages.py [--photos 1000]

It needs examples/requirements.txt and, for the comparison, `mtpandas` and `opencv-python-headless`. The limit is the
CPU time of the three stages in a plain loop on one thread, divided by the cores. Loading the model is left out of
every figure, and starting workers is included.
"""

import argparse
import asyncio
import importlib.util
import os
import socket
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

BATCH_SIZE = 32


async def decode(row, iter_id, rng_seed, context_vars=None):
    with Image.open(row["file"]) as image:
        pixels = np.asarray(ImageOps.fit(image, (224, 224)), np.float32) / 255
    return {"pixels": pixels, "iteration": np.array(iter_id)}


async def classify(batch, model, context_vars=None):
    import torch

    with torch.inference_mode():  # mtpandas may hand over a list
        scores = model(torch.from_numpy(np.asarray(batch["pixels"])).permute(0, 3, 1, 2))
    return {"scores": scores.numpy(), "iteration": batch["iteration"]}


async def best_class(tensors, as_row, context_vars=None):
    shares = np.exp(tensors["scores"] - tensors["scores"].max())
    return as_row({"iteration": int(tensors["iteration"]), "share": float(shares.max() / shares.sum())})


def make_photos(folder, count):
    """Twenty different photos of 1600 x 1200, over and over."""
    generator = np.random.default_rng(0)
    for number in range(20):
        shapes = Image.fromarray(generator.integers(0, 240, (12, 16, 3), np.uint8)).resize((1600, 1200))
        grain = generator.integers(0, 12, (1200, 1600, 3), np.uint8)
        Image.fromarray(np.minimum(shapes, 240) + grain).save(Path(folder, f"{number}.jpg"), quality=90)
    return [f"{folder}/{number % 20}.jpg" for number in range(count)]


async def plain_loop(files, model):
    shares = []
    for start in range(0, len(files), BATCH_SIZE):
        rows = [await decode({"file": file}, 0, 0) for file in files[start : start + BATCH_SIZE]]
        batch = await classify({name: np.stack([row[name] for row in rows]) for name in rows[0]}, model)
        shares += [(await best_class({"scores": each, "iteration": 0}, dict))["share"] for each in batch["scores"]]
    return shares


async def ours(files, model):
    import polars as pl

    import media_assets as ma

    stages = (decode, classify, best_class)
    arguments = {"batchprocess_args": (model,), "postprocess_args": (dict,), "batch_size": BATCH_SIZE}
    return (await ma.process_dataframe(pl.DataFrame({"file": files}), *stages, **arguments))["share"]


async def theirs(files, model):
    import pandas as pd
    from mt import logg
    from mt.pandas.dataframe_processing import process_dataframe

    stages = (decode, classify, best_class)
    arguments = {"batchprocess_args": (model,), "postprocess_args": (pd.Series,), "batch_size": BATCH_SIZE}
    arguments |= {"context_vars": {"async": True}, "logger": logg.logger}  # it fails without a logger
    rows = await process_dataframe(pd.DataFrame({"file": files}), *stages, **arguments)
    return rows.sort_values("iteration")["share"]


def timed(contender, files, model, expected):
    start, cpu = time.perf_counter(), sum(os.times()[:4])
    shares = asyncio.run(contender(files, model))
    seconds = time.perf_counter() - start
    print(f"{contender.__name__}: {sum(os.times()[:4]) - cpu:.1f} s of CPU, workers included")
    np.testing.assert_allclose(shares, expected, atol=1e-4)
    return seconds


def unused_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def main():
    import timm
    import torch

    from media_assets.compute.pool import available_cores

    importlib.import_module("media_assets.dataframes.processing")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=int, default=1000)
    count, cores = parser.parse_args().photos, available_cores()
    model = timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True).eval()
    with tempfile.TemporaryDirectory() as folder:
        files, threads = make_photos(folder, count), torch.get_num_threads()
        asyncio.run(plain_loop(files[:BATCH_SIZE], model))  # the first batch prepares the model's kernels
        torch.set_num_threads(1)
        start = time.process_time()
        expected = asyncio.run(plain_loop(files, model))
        limit = (time.process_time() - start) / cores
        torch.set_num_threads(threads)
        print(f"The limit of {cores} cores for {count:,} photos: {limit:.1f} s", flush=True)
        seconds = timed(ours, files, model, expected)
        print(f"process_dataframe: {seconds:.1f} s, {seconds / limit:.2f} times the limit (target 1.10)", flush=True)
        if importlib.util.find_spec("mt"):
            # Its workers each make an S3 client, which is never used here and must not go looking for credentials.
            os.environ.update(
                AWS_EC2_METADATA_DISABLED="true",
                AWS_ACCESS_KEY_ID="unused",
                AWS_SECRET_ACCESS_KEY="unused",
                AWS_ENDPOINT_URL=f"http://127.0.0.1:{unused_port()}",
            )
            importlib.import_module("mt.pandas.dataframe_processing")
            peer = timed(theirs, files, model, expected)
            print(f"mtpandas: {peer:.1f} s, {peer / seconds:.2f} times as long (target 2)")
        else:
            print("mtpandas is not installed")


if __name__ == "__main__":
    main()
