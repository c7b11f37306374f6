"""Embeddings of images and of text in one space, with SigLIP and models like it."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import media_assets as ma
from media_assets.models.weights import IMAGE, Model, counted, pinned, torch_model, unsuitable

_PURPOSE = "Embedding images"
_DECODED_SIZE = 640


class ImageModel:
    def __init__(self, model: Model = IMAGE) -> None:
        folder, self._module = torch_model("AutoModel", model, _PURPOSE)
        if not hasattr(self._module, "get_text_features"):
            raise unsuitable(model, _PURPOSE, "it does not embed both images and text")
        from transformers import AutoProcessor

        self._processor = AutoProcessor.from_pretrained(folder, backend="pil")

    def embed_images(self, images: Sequence[Any]) -> NDArray[np.float32]:
        """A vector of length 1 for each item, Pillow image or array of RGB pixels."""
        pixels = [_decode(each)["pixels"] if isinstance(each, ma.Item) else each for each in images]
        inputs = self._processor(images=pixels, input_data_format="channels_last", return_tensors="pt")
        return _unit(self._module.get_image_features(**inputs.to(self._module.device)))

    def embed_texts(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """A vector for each text, near those of the images that it describes."""
        length = self._module.config.text_config.max_position_embeddings  # SigLIP was trained on padded text
        inputs = self._processor(
            text=list(texts), padding="max_length", max_length=length, truncation=True, return_tensors="pt"
        )
        return _unit(self._module.get_text_features(**inputs.to(self._module.device)))


def image_embeddings(name: str, source: Any, *, model: Model = IMAGE, batch_size: int = 16, **options: Any) -> Any:
    """A table with a `vector` for each image of a media set."""
    model = pinned(model)
    return ma.map_batches(
        name,
        source,
        preprocess=_decode,
        batchprocess=_embed,
        setup=partial(ImageModel, model),
        batch_size=batch_size,
        **counted(model, {"accepts": "image/*"} | options),
    )


def _decode(item: ma.Item) -> dict[str, Any]:
    return {"pixels": np.asarray(ma.images.load(item, _DECODED_SIZE))}


def _embed(batch: dict[str, Any], model: ImageModel) -> dict[str, Any]:
    """A vector for each image, near those of images that look alike and of text that describes it."""
    return {"vector": model.embed_images(batch["pixels"])}


def _unit(features: Any) -> NDArray[np.float32]:
    vectors = features.pooler_output
    return np.asarray((vectors / vectors.norm(dim=1, keepdim=True)).cpu())
