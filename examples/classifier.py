"""From a folder of pictures and a CSV file of `path,label` to a trained classifier, which its tag can reproduce.

python examples/classifier.py v1 ~/Pictures labels.csv    # build, tag and train
python examples/classifier.py v2 ~/Pictures labels.csv    # again, once some labels are corrected
python examples/classifier.py v1                          # the first run, whatever has become of the files
"""

import hashlib
import io
import sys
from functools import partial

import numpy as np
import polars as pl
from PIL import Image

import media_assets as ma

SIDE = 32


def pipeline(folder, labels_file):
    photos = ma.folder_source("photos", folder, copy=False)

    @ma.map_media(photos, accepts=ma.images.MIME_TYPES)
    def pictures(item):
        """Small copies of the photos that are large enough."""
        if min(ma.images.probe(item)[:2]) < SIDE:
            return None
        small = ma.images.thumbnail(item, 128)
        return ma.File(small, metadata={"look": ma.images.perceptual_hash(ma.Item.from_bytes(small))})

    @ma.transform(
        pictures=ma.MediaSetInput(pictures),
        labels=ma.VirtualTableInput(labels_file),
        out=ma.TableOutput("examples", key="path"),
    )
    def examples(pictures, labels, out):
        """One labelled picture from each group of near-duplicates, with its split."""
        rows = pictures.dataframe(metadata=True).join(labels.dataframe(), left_on="derived_from_path", right_on="path")
        rows = rows.sort("path")
        distinct = rows.filter(pl.Series(ma.images.group_near_duplicates(rows["look"])).is_first_distinct())
        out.write_dataframe(distinct.select("path", "label", ma.split("path", train=0.8, val=0.2)))

    return examples


def decode(classes, sample):
    pixels = np.asarray(Image.open(io.BytesIO(sample["data"])).resize((SIDE, SIDE)), np.float32)
    return pixels.transpose(2, 0, 1) / 128 - 1, classes.index(sample["label"])


def train(store, epochs=5):
    """The model, and its accuracy on the validation split."""
    import torch  # here, so that the pipeline's workers do not import PyTorch
    from torch import nn
    from torch.utils.data import DataLoader

    classes = store.table("examples").dataframe()["label"].unique().sort().to_list()
    training, validation = (
        store.dataset("pictures", rows="examples", where=pl.col("split") == split, decode=partial(decode, classes))
        for split in ("train", "val")
    )
    torch.manual_seed(0)
    layers = nn.Conv2d(3, 16, 5, 2), nn.ReLU(), nn.Conv2d(16, 32, 3, 2), nn.ReLU(), nn.AdaptiveMaxPool2d(1)
    model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(32, len(classes)))
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for epoch in range(epochs):
        for pixels, labels in DataLoader(training.stream(epoch=epoch), batch_size=16, num_workers=2):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(pixels), labels).backward()
            optimizer.step()
    with torch.inference_mode():
        right = sum(int((model(pixels).argmax(1) == labels).sum()) for pixels, labels in DataLoader(validation, 64))
    return model, right / len(validation)


if __name__ == "__main__":
    tag, *files = sys.argv[1:]
    if files:
        ma.build(pipeline(*files))
        ma.Store().tag(tag)
    model, accuracy = train(ma.Store(tag=tag))
    weights = hashlib.sha256(b"".join(each.numpy().tobytes() for each in model.state_dict().values()))
    print(f"{tag}: accuracy {accuracy:.3f}, weights {weights.hexdigest()[:12]}")
