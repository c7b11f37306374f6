"""What `models.py` times. The peers are written as their guides to batch inference are, and share our PDF chunks.

python model_pipelines.py SYSTEM WORKLOAD FOLDER
"""

import os
import sys
import time
from pathlib import Path

import numpy as np

MINILM, BATCH_SIZE = "sentence-transformers/all-MiniLM-L6-v2", 32


class ResNet:
    def __init__(self):
        import timm

        self.model = timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True, num_classes=0).eval()

    def __call__(self, batch):
        import torch

        mean, std = (torch.tensor(self.model.pretrained_cfg[name]) for name in ("mean", "std"))
        with torch.inference_mode():
            pixels = (torch.tensor(np.stack(batch["image"])) / 255 - mean) / std
            return {"vector": self.model(pixels.permute(0, 3, 1, 2)).numpy()}


class MiniLM:
    def __init__(self):
        from sentence_transformers import SentenceTransformer

        self.model = SentenceTransformer(MINILM)

    def __call__(self, batch):
        return {"vector": self.model.encode(list(batch["text"]))}


def chunks_of(data: bytes) -> list[str]:
    import pypdfium2
    from semantic_text_splitter import TextSplitter

    pages = (" ".join(page.get_textpage().get_text_bounded().split()) for page in pypdfium2.PdfDocument(data))
    return [chunk for page in pages for chunk in TextSplitter(800, 100).chunks(page)]


def decode(item):
    import media_assets as ma

    return {"image": np.asarray(ma.images.load(item, 300).resize((224, 224)))}


def embed(batch, model):
    return model(batch)


def pages(item):
    import media_assets as ma

    return [{"text": text} for text in ma.pdf.text(item)]


def ours(workload, folder):
    import media_assets as ma

    files = ma.folder_source("files", folder, copy=False)
    if workload == "photos":
        vectors = ma.map_batches("vectors", files, preprocess=decode, batchprocess=embed, setup=ResNet)
    else:
        vectors = ma.models.text_embeddings("vectors", ma.models.chunks("chunks", ma.map_rows(files)(pages)))
    ma.build(vectors)
    ma.Store().table("vectors").scan().sink_parquet("out/vectors.parquet", mkdir=True)


def loop(workload, folder):
    """Notes the CPU time for a file, from a third of them."""
    import media_assets as ma

    files, model = sorted(Path(folder).iterdir()), ResNet() if workload == "photos" else ma.models.TextModel()
    files, began = files[::3], time.process_time()
    if workload == "photos":
        for at in range(0, len(files), BATCH_SIZE):
            model({"image": [decode(ma.Item.from_file(file))["image"] for file in files[at : at + BATCH_SIZE]]})
    else:
        model.embed([chunk for file in files for chunk in chunks_of(file.read_bytes())])
    Path("seconds").write_text(str((time.process_time() - began) / len(files)))


def daft(workload, folder):
    import daft
    from daft import DataType, col, functions

    kind, column = (ResNet, "image") if workload == "photos" else (MiniLM, "text")

    @daft.cls
    class Model:
        def __init__(self):
            self.model = kind()

        @daft.method.batch(return_dtype=DataType.list(DataType.float32()), batch_size=BATCH_SIZE)
        def __call__(self, values):
            return self.model({column: values.to_pylist()})["vector"].tolist()

    rows, data = daft.from_glob_path(f"{folder}/*"), functions.download(col("path"))
    if workload == "photos":
        rows = rows.with_column("image", functions.resize(functions.decode_image(data), 224, 224))
    else:
        # Otherwise Daft calls it on several threads at once, which crashes PDFium.
        rows = rows.with_column("text", daft.func(use_process=True)(chunks_of)(data)).explode("text")
    rows.select("path", vector=Model()(col(column))).write_parquet("out")


def ray(workload, folder):
    import ray

    ray.init(include_dashboard=False, _node_ip_address="127.0.0.1")
    if workload == "photos":
        rows = ray.data.read_images(folder, size=(224, 224))
    else:
        rows = ray.data.read_binary_files(folder).flat_map(lambda row: [{"text": t} for t in chunks_of(row["bytes"])])
    # An actor for each core. Were they to reserve theirs, none would be left for reading.
    actors = {"compute": ray.data.ActorPoolStrategy(size=os.cpu_count()), "num_cpus": 0.01}
    model = ResNet if workload == "photos" else MiniLM
    rows.map_batches(model, batch_size=BATCH_SIZE, **actors).write_parquet(os.path.abspath("out"))


if __name__ == "__main__":
    system, *arguments = sys.argv[1:]
    globals()[system](*arguments)
