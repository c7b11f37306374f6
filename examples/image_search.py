"""Image embeddings, and a search for pictures that look like one.

python examples/image_search.py ~/Pictures query.jpg
"""

import sys

import numpy as np
from PIL import ImageOps

import media_assets as ma


def decode(item):
    return {"pixels": np.asarray(ImageOps.fit(ma.images.load(item, 448), (224, 224)))}


def load_model():
    import timm  # here, so that the workers that only decode do not import PyTorch

    return timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True, num_classes=0).eval()


def embed(batch, model):
    import torch

    mean, std = (torch.tensor(model.pretrained_cfg[name]) for name in ("mean", "std"))
    with torch.inference_mode():
        pixels = (torch.tensor(batch["pixels"]) / 255 - mean) / std
        return {"vector": torch.nn.functional.normalize(model(pixels.permute(0, 3, 1, 2)))}


def pipeline(folder):
    photos = ma.folder_source("photos", folder, copy=False)
    return ma.map_batches(
        "embeddings", photos, accepts=ma.images.MIME_TYPES, preprocess=decode, batchprocess=embed, setup=load_model
    )


def search(file, count=5):
    query = embed({"pixels": decode(ma.Item.from_file(file))["pixels"][None]}, load_model())["vector"][0].numpy()
    table = ma.Store().table("embeddings").dataframe()
    scored = table.with_columns(similarity=table["vector"].to_numpy() @ query).drop("vector")
    return scored.sort("similarity", descending=True).head(count)


if __name__ == "__main__":
    folder, query = sys.argv[1:]
    ma.build(pipeline(folder))
    for path, similarity in search(query).rows():
        print(f"{similarity:.3f} {path}")
